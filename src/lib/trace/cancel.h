/*
 * Keeps a thread from being cancelled while libringside holds something. A request waits for the end of the
 * scope.
 */
#pragma once

#include "base/macros.h"

#include <pthread.h>

/* Returns the state to restore. */
static inline int cancel_disable(void)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

static inline void cancel_restore(const int *state)
{
    pthread_setcancelstate(*state, &(int){0});
}

#define WITHOUT_CANCELLATION \
    __attribute__((unused)) CLEANUP(cancel_restore) const int cancel_state_ = cancel_disable()
