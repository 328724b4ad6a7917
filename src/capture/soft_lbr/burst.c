#include "capture/soft_lbr/burst.h"

#include "base/thread.h"
#include "capture/clocks.h"
#include "event/event.h"
#include "event/sideband.h"

/*
 * A burst starts by time, so it should cover a fixed time of the program's too, and instructions are the
 * nearest that we can count. A fixed number of branches would overweigh code that takes few of them.
 * Stopping the thread and fetching its pages cost as much as evaluating some 30,000 instructions.
 */
#define BURST_INSTRUCTIONS 65536
#define SPARE_INSTRUCTIONS 16384 /* in which to find a good place to end */
#define MAX_BREAKPOINTS 128

/* A sample ends at the first good place after the usual depth. */
#define USUAL_DEPTH 128
#define GREATEST_DEPTH 256

/* The thread runs on for a random time, so that one that sleeps often is not always caught in one place. */
#define SHORTEST_RUN_UP 20000
#define RUN_UP_SPREAD 65536

/* The branch record of the sample that is being made. */
struct lbr {
    struct burst *burst;
    bool with_stack;
    struct perf_branch_entry branches[GREATEST_DEPTH]; /* filled from the end, so the newest is first */
    size_t depth;
    size_t repeated;                      /* 1 if the oldest was also the newest of the last sample */
    struct evaluator_registers registers; /* at the target of the newest */
    uint64_t stack_pointer;
    uint64_t instructions_left;
    u64_vector periods_at; /* offsets in the samples */
};

static void add_stack(struct lbr *lbr, struct buffer *out)
{
    size_t registers = (size_t)__builtin_popcountll(lbr->burst->attr->sample_regs_user);
    buffer_add(out, &lbr->registers, (1 + registers) * sizeof(uint64_t));
    uint8_t *room = buffer_room(out, sizeof(uint64_t) + BURST_STACK_COPY);
    size_t size = shadow_read(&lbr->burst->evaluator->memory, lbr->stack_pointer, room + sizeof(uint64_t),
                              BURST_STACK_COPY) &
                  ~(size_t)7;
    buffer_u64(out, size);
    out->size += size;
    if (size)
        buffer_u64(out, size);
}

static void write_sample(struct lbr *lbr)
{
    if (lbr->depth == lbr->repeated)
        return;
    struct burst *burst = lbr->burst;
    struct buffer *out = &burst->samples;
    const struct perf_branch_entry *newest = &lbr->branches[GREATEST_DEPTH - lbr->depth];
    size_t start = sideband_begin(out, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER);
    buffer_u64(out, burst->identity.id);
    buffer_u64(out, newest->to);
    buffer_u32(out, (uint32_t)burst->identity.pid);
    buffer_u32(out, (uint32_t)burst->identity.tid);
    buffer_u64(out, burst->identity.time++);
    buffer_u64(out, (uint32_t)burst->identity.cpu);
    vector_push(&lbr->periods_at, out->size);
    buffer_u64(out, lbr->depth - lbr->repeated); /* until share_period() */
    if (lbr->with_stack)
        buffer_u64(out, 0);
    buffer_u64(out, lbr->depth);
    buffer_add(out, newest, lbr->depth * sizeof *newest);
    if (lbr->with_stack)
        add_stack(lbr, out);
    sideband_end(out, start);
}

static void end_sample(struct lbr *lbr)
{
    write_sample(lbr);
    lbr->depth = lbr->repeated = 0;
}

/* Readers count the code between two branches of one sample, so samples overlap by a branch. */
static void begin_next_sample(struct lbr *lbr)
{
    write_sample(lbr);
    lbr->branches[GREATEST_DEPTH - 1] = lbr->branches[GREATEST_DEPTH - lbr->depth];
    lbr->depth = lbr->repeated = 1;
}

static void share_period(const struct lbr *lbr)
{
    struct burst *burst = lbr->burst;
    vector_each (offset, &lbr->periods_at) {
        uint8_t *period = burst->samples.data + *offset;
        store_u64(period, MAX(burst->period * load_u64(period) / burst->branches, 1));
    }
}

/* Returns whether the burst wants more. */
static bool add_branch(struct lbr *lbr, enum evaluated how)
{
    struct burst *burst = lbr->burst;
    struct evaluator *evaluator = burst->evaluator;
    lbr->branches[GREATEST_DEPTH - ++lbr->depth] =
        (struct perf_branch_entry){.from = evaluator->from, .to = evaluator->ip};
    if (lbr->with_stack)
        lbr->stack_pointer = evaluator->ops->save_registers(evaluator, &lbr->registers);
    burst->branches++;
    bool is_over = lbr->instructions_left < SPARE_INSTRUCTIONS, is_due = is_over || lbr->depth >= USUAL_DEPTH;
    /* llvm-profgen does not trust a stack that was taken in a prologue or an epilogue. */
    bool is_good_end = is_due && how == EVALUATED_JUMP && !evaluator->ops->is_in_epilogue(evaluator);
    if (!is_good_end && lbr->depth < GREATEST_DEPTH)
        return true;
    begin_next_sample(lbr);
    return !is_over;
}

/* Evaluates for as long as it can. Returns whether the burst could go on once the thread has caught up. */
static bool run_ahead(struct lbr *lbr)
{
    struct evaluator *evaluator = lbr->burst->evaluator;
    for (;;) {
        enum evaluated outcome = evaluator->ops->run(evaluator, &lbr->instructions_left);
        if (outcome != EVALUATED_JUMP && outcome != EVALUATED_CALL)
            return outcome == EVALUATED_NEEDS_THREAD;
        if (!add_branch(lbr, outcome))
            return false;
    }
}

static void follow(struct lbr *lbr, struct tracee *tracee)
{
    struct burst *burst = lbr->burst;
    struct evaluator *evaluator = burst->evaluator;
    struct breakpoint breakpoint = {0};
    bool is_stopped =
        tracee_run_for(tracee, SHORTEST_RUN_UP + (hash_u64(thread_now()) >> 32) % RUN_UP_SPREAD);
    for (unsigned breakpoints = 0; is_stopped && evaluator->ops->load(evaluator, tracee->tid);
         breakpoints++) {
        if (evaluator->ip != breakpoint.address)
            end_sample(lbr);
        burst->identity.time = clocks_now(burst->attr->clockid);
        if (!run_ahead(lbr) || breakpoints == MAX_BREAKPOINTS)
            break;
        breakpoint = evaluator->breakpoint;
        /* If the thread does not come, it will be too late to copy the stack for the last sample. */
        size_t count = lbr->periods_at.count, size = burst->samples.size;
        write_sample(lbr);
        is_stopped = tracee_run_to(tracee, breakpoint);
        if (is_stopped && !breakpoint.skips_branches) {
            lbr->periods_at.count = count;
            burst->samples.size = size;
        } else {
            lbr->depth = lbr->repeated = 0;
        }
    }
    end_sample(lbr);
}

static void *trace(void *argument)
{
    struct burst *burst = argument;
    struct tracee tracee = {burst->kernel, burst->evaluator->ops, burst->identity.pid, burst->identity.tid,
                            burst->stopping};
    struct lbr lbr = {burst, event_copies_stacks(burst->attr),
                      .instructions_left = BURST_INSTRUCTIONS + SPARE_INSTRUCTIONS};
    burst->refusal = tracee_open(&tracee);
    if (!burst->refusal)
        follow(&lbr, &tracee);
    tracee_close(&tracee);
    burst->cost = tracee.cost;
    share_period(&lbr);
    vector_free(&lbr.periods_at);
    return NULL;
}

/* Each burst holds this for reading. */
static struct fair_rwlock pause_lock = FAIR_RWLOCK_INITIALIZER;

void burst_pause_all(void)
{
    fair_rwlock_write(&pause_lock);
}

void burst_resume_all(void)
{
    fair_rwlock_unlock(&pause_lock);
}

void burst_take(struct burst *burst)
{
    burst->samples.size = burst->branches = burst->cost = 0;
    pthread_t tracer;
    fair_rwlock_read(&pause_lock);
    int code = thread_start(&tracer, trace, burst);
    if (code)
        burst->refusal = code;
    else
        pthread_join(tracer, NULL);
    fair_rwlock_unlock(&pause_lock);
}
