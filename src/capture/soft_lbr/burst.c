#include "capture/soft_lbr/burst.h"

#include "base/thread.h"
#include "event/event.h"
#include "event/sideband.h"

/*
 * A burst is counted in branches, not time, so that code which is slow to evaluate is not slighted. It is
 * long, since its start is chosen by time, which favours slow code.
 */
#define BURST_BRANCHES 2048
#define MAX_INSTRUCTIONS (256 * BURST_BRANCHES)
#define MAX_MEETINGS 128

/* A sample ends at the first good place after the usual depth. */
#define USUAL_DEPTH 128
#define GREATEST_DEPTH 256

/* The thread runs on for a random time, so that one that sleeps often is not always caught in one place. */
#define SHORTEST_RUN_UP 20000
#define RUN_UP_SPREAD 65536

struct trail {
    struct burst *burst;
    struct perf_branch_entry branches[GREATEST_DEPTH]; /* filled from the end, so the newest is first */
    size_t depth;
    struct arch_registers registers; /* at the target of the newest */
    uint64_t stack_pointer;
    uint64_t instructions;
    u64_vector periods_at; /* offsets in the samples */
};

static void add_stack(struct trail *trail, struct buffer *out)
{
    buffer_add(out, &trail->registers, sizeof trail->registers);
    uint8_t *room = buffer_room(out, sizeof(uint64_t) + BURST_STACK_COPY);
    size_t size = shadow_read(arch_memory(trail->burst->evaluator), trail->stack_pointer,
                              room + sizeof(uint64_t), BURST_STACK_COPY) &
                  ~(size_t)7;
    buffer_u64(out, size);
    out->size += size;
    if (size)
        buffer_u64(out, size);
}

static void end_sample(struct trail *trail)
{
    if (!trail->depth)
        return;
    struct burst *burst = trail->burst;
    struct buffer *out = &burst->samples;
    const struct perf_branch_entry *newest = &trail->branches[GREATEST_DEPTH - trail->depth];
    bool with_stack = event_copies_stacks(burst->attr);
    size_t start = sideband_begin(out, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER);
    buffer_u64(out, burst->identity.id);
    buffer_u64(out, newest->to);
    buffer_u32(out, (uint32_t)burst->identity.pid);
    buffer_u32(out, (uint32_t)burst->identity.tid);
    buffer_u64(out, burst->identity.time++);
    buffer_u64(out, (uint32_t)burst->identity.cpu);
    vector_push(&trail->periods_at, out->size);
    buffer_u64(out, trail->depth); /* until share_period() */
    if (with_stack)
        buffer_u64(out, 0);
    buffer_u64(out, trail->depth);
    buffer_add(out, newest, trail->depth * sizeof *newest);
    if (with_stack)
        add_stack(trail, out);
    sideband_end(out, start);
    trail->depth = 0;
}

static void share_period(const struct trail *trail)
{
    struct burst *burst = trail->burst;
    vector_each (offset, &trail->periods_at) {
        uint8_t *period = burst->samples.data + *offset;
        store_u64(period, MAX(burst->period * load_u64(period) / burst->branches, 1));
    }
}

/* Returns whether the burst wants more. */
static bool add_branch(struct trail *trail, uint64_t from, enum arch_outcome how)
{
    struct burst *burst = trail->burst;
    struct evaluator *evaluator = burst->evaluator;
    trail->branches[GREATEST_DEPTH - ++trail->depth] =
        (struct perf_branch_entry){.from = from, .to = arch_instruction_pointer(evaluator)};
    trail->stack_pointer = arch_save_registers(evaluator, &trail->registers);
    burst->branches++;
    /* llvm-profgen does not trust a stack that was taken in a prologue or an epilogue. */
    if (trail->depth == GREATEST_DEPTH ||
        (trail->depth >= USUAL_DEPTH && how == ARCH_JUMPED && !arch_is_in_epilogue(evaluator)))
        end_sample(trail);
    return trail->depth || burst->branches < BURST_BRANCHES;
}

/* Evaluates for as long as it can. Returns whether the burst could go on once the thread has caught up. */
static bool run_ahead(struct trail *trail)
{
    struct evaluator *evaluator = trail->burst->evaluator;
    while (trail->instructions++ < MAX_INSTRUCTIONS) {
        uint64_t from = arch_instruction_pointer(evaluator);
        enum arch_outcome outcome = arch_step(evaluator);
        if (outcome == ARCH_NEEDS_THREAD || outcome == ARCH_ENDED)
            return outcome == ARCH_NEEDS_THREAD;
        if (outcome != ARCH_WENT_ON && !add_branch(trail, from, outcome))
            break;
    }
    return false;
}

static void note_time(struct burst *burst)
{
    struct timespec now;
    clock_gettime(burst->attr->clockid, &now);
    burst->identity.time = (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static void follow(struct trail *trail, struct hold *hold)
{
    struct burst *burst = trail->burst;
    struct evaluator *evaluator = burst->evaluator;
    struct arch_meeting meeting = {0};
    bool held = hold_after(hold, SHORTEST_RUN_UP + (hash_u64(thread_now()) >> 32) % RUN_UP_SPREAD);
    for (unsigned meetings = 0; held && arch_load(evaluator, hold->tid); meetings++) {
        if (arch_instruction_pointer(evaluator) != meeting.address)
            end_sample(trail);
        note_time(burst);
        if (!run_ahead(trail) || meetings == MAX_MEETINGS)
            break;
        meeting = arch_meeting(evaluator);
        /* If the thread does not come, it will be too late to copy the stack for the last sample. */
        size_t depth = trail->depth, count = trail->periods_at.count, size = burst->samples.size;
        end_sample(trail);
        held = hold_at(hold, meeting);
        if (held && !meeting.skips_branches) {
            trail->depth = depth;
            trail->periods_at.count = count;
            burst->samples.size = size;
        }
    }
    end_sample(trail);
}

static void *trace(void *argument)
{
    struct burst *burst = argument;
    struct hold hold = {burst->kernel, burst->identity.pid, burst->identity.tid, burst->stopping};
    struct trail trail = {burst};
    burst->refusal = hold_open(&hold);
    if (!burst->refusal)
        follow(&trail, &hold);
    hold_close(&hold);
    burst->cost = hold.cost;
    share_period(&trail);
    vector_free(&trail.periods_at);
    return NULL;
}

/* Each burst holds this for reading. */
static pthread_rwlock_t pause_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

void burst_pause_all(void)
{
    pthread_rwlock_wrlock(&pause_lock);
}

void burst_resume_all(void)
{
    pthread_rwlock_unlock(&pause_lock);
}

void burst_take(struct burst *burst)
{
    burst->samples.size = burst->branches = burst->cost = 0;
    pthread_t tracer;
    pthread_rwlock_rdlock(&pause_lock);
    int code = thread_start(&tracer, trace, burst);
    if (code)
        burst->refusal = code;
    else
        pthread_join(tracer, NULL);
    pthread_rwlock_unlock(&pause_lock);
}
