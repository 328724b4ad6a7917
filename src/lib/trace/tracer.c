/* Start-up, fork, and giving lanes to threads. */
#include "lib/trace/tracer.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Where the thread's struct rseq is. Weak, since glibc has these only from 2.35, and keeps them in ld.so. */
extern const ptrdiff_t rseq_offset __asm__("__rseq_offset") __attribute__((weak));
extern const unsigned rseq_size __asm__("__rseq_size") __attribute__((weak));
#define RSEQ_CPU_OFFSET 4

#define DEFAULT_BUFFER_BITS 20

/* A smaller buffer may share one of the machine's pages with its spare. */
#define MIN_SEPARATE_BITS 16

/*
 * Of an address space that has to fit RLIMIT_MEMLOCK, a recorder takes one part in this many for each thread.
 */
#define LOCKABLE_SHARES 128

/* A new thread asks after this many owners before it makes a new lane. */
#define MAX_PROBES 64

/* A thread that got no lane drops events for this long before it tries again. */
#define RETRY_NS (100 * NS_PER_MS)

static const uint32_t closed_gate;
const uint32_t *ringside_trace_gate = &closed_gate;

struct tracer tracer;
STATIC_TLS struct lane *tracer_own_lane;
static STATIC_TLS uint64_t no_claim_before;

struct tracer_hold tracer_lock(void)
{
    struct tracer_hold hold = {.saved_errno = errno, .cancel_state = cancel_disable()};
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &hold.mask);
    pthread_mutex_lock(&tracer.lock);
    return hold;
}

void tracer_unlock(struct tracer_hold *hold)
{
    pthread_mutex_unlock(&tracer.lock);
    pthread_sigmask(SIG_SETMASK, &hold->mask, NULL);
    cancel_restore(&hold->cancel_state);
    errno = hold->saved_errno;
}

void tracer_report_corrupt(const struct lane *lane)
{
    if (!lane->orphaned &&
        !(__atomic_fetch_or(&tracer.disabled, TRACER_CORRUPT, __ATOMIC_RELAXED) & TRACER_CORRUPT))
        store_relaxed(&tracer.region.header->corrupt, lane->index + 1);
}

/*
 * Lanes are taken from the dead rather than handed back at thread exit: a destructor cannot be registered
 * from a signal handler, and would run before others that still write events.
 */
static struct lane *take_dead_lane(int32_t tid, uint32_t max_probes)
{
    uint32_t count = load_relaxed(&tracer.lane_count);
    pid_t pid = getpid();
    for (uint32_t probes = 0; probes < MIN(count, max_probes); probes++) {
        uint32_t index = count <= max_probes ? probes : add_relaxed(&tracer.next_to_probe, 1) % count;
        struct lane *lane = tracer_lane(index);
        if (!lane)
            continue;
        int32_t owner = load_relaxed(&lane->owner);
        bool dead = owner == tid || (syscall(SYS_tgkill, pid, owner, 0) != 0 && errno == ESRCH);
        if (dead && __atomic_compare_exchange_n(&lane->owner, &owner, tid, false, __ATOMIC_ACQ_REL,
                                                __ATOMIC_RELAXED)) {
            lane_abandon_writes(&lane->buffers[0]);
            lane_abandon_writes(&lane->buffers[1]);
            return lane;
        }
    }
    return NULL;
}

static bool program_traces(void)
{
    return load_relaxed(&tracer.region.header->gate) & LAYOUT_GATE_PROGRAM;
}

/*
 * A recorder's default is large because untouched pages cost nothing, which does not hold for locked memory.
 */
static uint64_t limit_default_size(uint64_t size, enum memlock_mode memlock)
{
    const uint64_t usual = UINT64_C(1) << DEFAULT_BUFFER_BITS;
    if (memlock != MEMLOCK_NONE)
        return MIN(size, usual);
    uint64_t share = memlock_address_space_limit() / LOCKABLE_SHARES;
    return MIN(size, MAX(share, program_traces() ? usual : UINT64_C(1) << MIN_SEPARATE_BITS));
}

static unsigned bits_for_recorder(enum memlock_mode memlock)
{
    uint64_t asked = load_relaxed(&tracer.region.header->invitation.buffer_size);
    if (asked & LAYOUT_SIZE_IS_DEFAULT)
        asked = limit_default_size(asked, memlock);
    unsigned bits = asked ? 63 - (unsigned)__builtin_clzll(asked) : DEFAULT_BUFFER_BITS;
    return MIN(MAX(bits, LAYOUT_MIN_BUFFER_BITS), LAYOUT_MAX_BUFFER_BITS);
}

/* A recorder never swaps. So the spare waits for the first swap, unless the program would have it anyway. */
static bool map_buffers(struct lane *lane)
{
    unsigned chosen = load_relaxed(&tracer.buffer_bits);
    unsigned bits = chosen ? chosen : bits_for_recorder(lane->memlock);
    bool has_spare =
        bits < MIN_SEPARATE_BITS || (program_traces() && (chosen || bits <= DEFAULT_BUFFER_BITS));
    size_t size = LAYOUT_UNIT + ((size_t)1 << (bits + has_spare));
    lane->offset = region_allot(&tracer.region, layout_lane_size(bits));
    uint8_t *memory = lane->offset ? region_map(&tracer.region, lane->offset, size, lane->memlock) : NULL;
    if (!memory)
        return false;
    for (size_t i = 0; i < countof(lane->buffers); i++)
        lane->buffers[i] = (struct lane_buffer){page_source_of(memory, bits, i), .lane = lane};
    if (!has_spare)
        lane->buffers[1].source.pages = NULL;
    return true;
}

bool lane_map_spare(struct lane *lane)
{
    struct page_source *spare = &lane->buffers[1].source;
    if (!spare->pages)
        spare->pages =
            region_map(&tracer.region, lane->offset + LAYOUT_UNIT + spare->size, spare->size, lane->memlock);
    return spare->pages;
}

static void each_mapping(const struct lane *lane, int (*act)(void *memory, size_t size))
{
    const struct page_source *first = &lane->buffers[0].source, *second = &lane->buffers[1].source;
    if (first->shared)
        act(first->shared, LAYOUT_UNIT + first->size);
    if (second->pages)
        act(second->pages, second->size);
}

static void free_lane(struct lane *lane)
{
    each_mapping(lane, munmap);
    munmap(lane, sizeof *lane);
}

static bool take_index(uint32_t *index)
{
    *index = load_relaxed(&tracer.lane_count);
    while (*index < LAYOUT_MAX_LANES)
        if (__atomic_compare_exchange_n(&tracer.lane_count, index, *index + 1, true, __ATOMIC_SEQ_CST,
                                        __ATOMIC_RELAXED))
            return true;
    return false;
}

static struct lane *make_lane(int32_t tid)
{
    if (load_relaxed(&tracer.lane_count) == LAYOUT_MAX_LANES)
        return NULL;
    enum memlock_mode memlock;
    struct lane *lane = memlock_map_private(sizeof *lane, &memlock);
    if (!lane)
        return NULL;
    *lane = (struct lane){
        .live = lane->buffers, .gate = &tracer.region.header->gate, .owner = tid, .memlock = memlock};
    if (!map_buffers(lane) || !take_index(&lane->index)) {
        free_lane(lane);
        return NULL;
    }
    uint32_t index = lane->index;
    store_release(&tracer.lanes[index], lane);

    struct layout_header *header = tracer.region.header;
    store_release(&header->lanes[index],
                  lane->offset | (unsigned)__builtin_ctzll(lane->buffers[0].source.size));
    for (uint32_t seen = load_relaxed(&header->lane_count);
         seen <= index && !__atomic_compare_exchange_n(&header->lane_count, &seen, index + 1, true,
                                                       __ATOMIC_RELEASE, __ATOMIC_RELAXED);)
        continue;
    return lane;
}

static const int32_t *find_own_cpu(void)
{
    if (!&rseq_size || !rseq_size)
        return NULL;
    return (const int32_t *)(arch_thread_pointer() + rseq_offset + RSEQ_CPU_OFFSET);
}

static void find_lane(void)
{
    WITHOUT_CANCELLATION;
    int32_t tid = (int32_t)syscall(SYS_gettid);
    struct lane *lane = take_dead_lane(tid, MAX_PROBES);
    if (!lane)
        lane = make_lane(tid);
    if (!lane)
        lane = take_dead_lane(tid, LAYOUT_MAX_LANES);
    if (!lane)
        return;
    store_relaxed(&lane->tid_field, layout_put((uint64_t)tid, LAYOUT_TID));
    store_relaxed(&lane->cpu, find_own_cpu());
    store_relaxed(&lane->depth, 0);
    store_release(&tracer_own_lane, lane);
}

struct lane *tracer_claim_lane(void)
{
    if (!tracer.region.header)
        return NULL;
    int saved_errno = errno;
    uint64_t now = ticks_of_kernel_clock(CLOCK_MONOTONIC);
    if (now >= load_relaxed(&no_claim_before)) {
        /* This also turns away a signal handler that interrupts the search. */
        store_relaxed(&no_claim_before, UINT64_MAX);
        compiler_barrier();
        if (!load_relaxed(&tracer_own_lane))
            find_lane();
        compiler_barrier();
        store_relaxed(&no_claim_before, now + RETRY_NS);
    }
    errno = saved_errno;
    struct lane *lane = load_relaxed(&tracer_own_lane);
    if (!lane)
        add_relaxed(&tracer.region.header->laneless, 1);
    return lane;
}

static void open_region(const struct layout_invitation *invitation, uint32_t gate)
{
    tracer.failure = region_open(&tracer.region, tracer.clock, invitation);
    if (tracer.failure)
        return;
    __atomic_fetch_or(&tracer.region.header->gate, gate, __ATOMIC_RELAXED);
    ringside_trace_gate = &tracer.region.header->gate;
}

static int make_private(void *memory, size_t size)
{
    void *mapped = mmap(memory, size, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return mapped == memory ? 0 : -1;
}

/* A write that was under way at the fork goes on in the child, so it keeps its lane, over private memory. */
static void leave_parents_lanes(void)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < tracer.lane_count; i++) {
        struct lane *lane = tracer.lanes[i];
        if (!lane)
            continue;
        if (lane->orphaned || (lane == tracer_own_lane && lane_is_writing(lane))) {
            each_mapping(lane, make_private);
            lane->live = NULL;
            lane->orphaned = true;
            kept = i + 1;
        } else {
            free_lane(lane);
            tracer.lanes[i] = NULL;
        }
    }
    tracer.lane_count = kept;
    tracer_own_lane = NULL;
    no_claim_before = 0;
}

static void start_child(void)
{
    if (!tracer.region.header)
        return;
    tracer.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    WITH_TRACER_LOCK;
    uint32_t gate = load_relaxed(&tracer.region.header->gate);
    struct layout_invitation invitation = tracer.region.header->invitation;
    ringside_trace_gate = &closed_gate;
    leave_parents_lanes();
    region_close(&tracer.region);
    tracer.disabled = 0;
    memset(&tracer.start, 0, offsetof(struct tracer, lanes) - offsetof(struct tracer, start));
    ticks_scale_open(&tracer.scale, tracer.clock, CLOCK_MONOTONIC);
    open_region(gate & LAYOUT_GATE_RECORDER ? &invitation : NULL, gate & LAYOUT_GATE_PROGRAM);
}

/* "ADDRESS:TOKEN:SIZE" in hexadecimal. A later recorder may add more. */
static bool read_invitation(struct layout_invitation *out)
{
    char *text = secure_getenv(LAYOUT_VARIABLE);
    uint64_t *const fields[] = {&out->address, &out->token, &out->buffer_size};
    for (size_t i = 0; i < countof(fields); i++) {
        if (!text || (i && *text++ != ':'))
            return false;
        *fields[i] = strtoull(text, &text, 16);
    }
    return true;
}

/* Before the program's own constructors, which may write events. */
__attribute__((constructor(101))) static void start_process(void)
{
    WITHOUT_CANCELLATION;
    int saved_errno = errno;
    const char *clock = secure_getenv("RINGSIDE_CLOCK");
    tracer.clock = clock && strcmp(clock, "monotonic") == 0 ? LAYOUT_CLOCK_MONOTONIC : ticks_best_clock();
    ticks_scale_open(&tracer.scale, tracer.clock, CLOCK_MONOTONIC);
    struct layout_invitation invitation;
    tracer.failure = pthread_atfork(NULL, NULL, start_child);
    if (!tracer.failure)
        open_region(read_invitation(&invitation) ? &invitation : NULL, 0);
    errno = saved_errno;
}
