#include "event/wait.h"

const char *wait_state_name(enum wait_state state)
{
    static const char *const names[WAIT_STATES] = {"running", "blocked", "preempted"};
    return names[state];
}

enum wait_state wait_state_named(const char *name)
{
    enum wait_state state = 0;
    while (state < WAIT_STATES && !(name && strcmp(name, wait_state_name(state)) == 0))
        state++;
    return state;
}

void wait_encode(struct buffer *out, const struct wait *wait, const struct sample_identity *identity,
                 uint64_t duration, uint64_t ip, struct bytes callchain)
{
    /* A kernel thread has no user code, so its address is the one after the callchain's first mark. */
    bool in_kernel = !ip && callchain.size >= 2 * sizeof ip;
    size_t start = synthetic_begin(out, identity, in_kernel ? load_u64(callchain.data + sizeof ip) : ip,
                                   in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);
    buffer_u64(out, duration);
    buffer_u64(out, callchain.size / sizeof ip);
    buffer_add_bytes(out, callchain);
    const int32_t data[] = {wait->waker_tid, (int32_t)wait->origin};
    synthetic_end(out, start,
                  &(struct synthetic){SYNTHETIC_WAIT, (uint16_t)wait->state, (int64_t)wait->delay,
                                      wait->waker, bytes_of(data, sizeof data)});
}

bool wait_decode(const struct synthetic *synthetic, struct wait *out)
{
    struct cursor in = cursor_over(synthetic->data);
    uint32_t waker_tid = cursor_u32(&in), origin = cursor_u32(&in);
    if (synthetic->kind != SYNTHETIC_WAIT || synthetic->depth >= WAIT_STATES || cursor_overran(&in))
        return false;
    *out =
        (struct wait){(enum wait_state)synthetic->depth, (enum wait_origin)MIN(origin, WAIT_STACK_ESTIMATED),
                      (int32_t)waker_tid, synthetic->name, (uint64_t)synthetic->value};
    return true;
}
