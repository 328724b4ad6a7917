/* Running work on several threads, and locks that release themselves. */
#pragma once

#include "base/error.h"

#include <pthread.h>

static inline pthread_mutex_t *thread_lock(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void thread_unlock(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Holds the mutex until the end of the enclosing block. */
#define WITH_LOCK(mutex) \
    __attribute__((unused)) CLEANUP(thread_unlock) pthread_mutex_t *held_ = thread_lock(mutex)

/* The same, for a lock that is held for tens of microseconds at a time: it spins before it sleeps. */
pthread_mutex_t *thread_lock_busily(pthread_mutex_t *mutex);
#define WITH_BUSY_LOCK(mutex) \
    __attribute__((unused)) CLEANUP(thread_unlock) pthread_mutex_t *held_ = thread_lock_busily(mutex)

/* A lock whose readers cannot starve a writer, as they can with the C library's default. */
struct fair_rwlock {
    pthread_mutex_t entry;
    pthread_rwlock_t lock;
};
#define FAIR_RWLOCK_INITIALIZER                               \
    {                                                         \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_RWLOCK_INITIALIZER \
    }

void fair_rwlock_read(struct fair_rwlock *lock);
void fair_rwlock_write(struct fair_rwlock *lock);
void fair_rwlock_unlock(struct fair_rwlock *lock);

/* gettid() and tgkill() need glibc 2.30. */
int thread_id(void);
bool thread_can_be_signalled(int pid, int tid);

/* The CPUs that this process may run on. */
unsigned thread_usable_cpus(void);

/* Starts a thread with a stack deep enough for the demangler. Returns 0 or an errno value. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* Sets the error for a result of that. Its EAGAIN stands for two limits, and this tells which. */
bool thread_explain_failure(int code, struct error *err);

/*
 * Calls work(context, item) once for each item below `count`, on up to `jobs` threads including this
 * one, and returns when all are done. Items are started in order.
 */
void thread_for_each(unsigned jobs, size_t count, void (*work)(void *context, size_t item), void *context);

/* Keeps the calling thread on one CPU, if that is among those that it may use. */
bool thread_pin(int cpu);

/* CLOCK_MONOTONIC, in nanoseconds. */
uint64_t thread_now(void);
