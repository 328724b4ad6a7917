/* Starting, restarting, resetting, swapping and counting. All that these pay for is off the writers' path. */
#include "base/sized.h"
#include "lib/trace/tracer.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RESET_POLL_NS 50000

/* Far longer than any store stays in a CPU's buffer. */
#define BARRIER_FALLBACK_NS (10 * NS_PER_MS)

int ringside_trace_start(const struct ringside_trace_options *given)
{
    struct ringside_trace_options options;
    if (!sized_take_options(&options, sizeof options, (const size_t *)given) ||
        options.when_full > RINGSIDE_DROP || options.buffer_size > (size_t)1 << LAYOUT_MAX_BUFFER_BITS)
        return -EINVAL;
    if (!tracer.region.header)
        return tracer.failure ? -tracer.failure : -EAGAIN;
    unsigned bits = options.buffer_size ? LAYOUT_MIN_BUFFER_BITS : 0;
    while (bits && (size_t)1 << bits < options.buffer_size)
        bits++;
    store_relaxed(&tracer.buffer_bits, bits);
    store_relaxed(&tracer.drops, options.when_full == RINGSIDE_DROP);
    __atomic_fetch_or(&tracer.region.header->gate, LAYOUT_GATE_PROGRAM, __ATOMIC_RELEASE);
    return 0;
}

void ringside_trace_stop(void)
{
    if (tracer.region.header)
        __atomic_fetch_and(&tracer.region.header->gate, ~LAYOUT_GATE_PROGRAM, __ATOMIC_RELAXED);
}

uint64_t ringside_trace_ticks(void)
{
    return ticks_now(tracer.clock);
}

/* The unread events that are overwritten already, though no reader has come to find that out. */
static uint64_t count_overwritten(const struct lane_buffer *buffer)
{
    struct page_cursor cursor = buffer->unread;
    struct page_copy copy;
    return page_fetch(&buffer->source, &cursor, PAGE_RACING, &copy) == PAGE_COPIED ? copy.overwritten : 0;
}

static void skip_unread(struct lane_buffer *buffer, struct page_cursor to, uint64_t overwritten)
{
    uint64_t passed = to.written - buffer->unread.written;
    add_relaxed(&tracer.overwritten, MIN(overwritten, passed));
    add_relaxed(&tracer.cleared, passed - MIN(overwritten, passed));
    lane_set_unread(buffer, to);
}

/* Nothing that a writer uses is reset. The cursor frees the room, and the timestamp hides late commits. */
static void start_trace_in(struct lane_buffer *buffer, uint64_t ticks)
{
    uint64_t overwritten = count_overwritten(buffer);
    struct page_cursor end = buffer->unread;
    struct page_copy copy;
    if (page_fetch(&buffer->source, &end, PAGE_LATEST, &copy) == PAGE_DAMAGED)
        tracer_report_corrupt(buffer->lane);
    end.dropped = load_relaxed(&buffer->source.shared->dropped);
    skip_unread(buffer, end, overwritten);
    buffer->start = ticks;
}

void ringside_trace_restart(void)
{
    WITH_TRACER_LOCK;
    each_lane (lane)
        start_trace_in(lane->live, 0);
    /* Taken last, so that no event of the new trace was passed over. */
    uint64_t now = ticks_now(tracer.clock);
    each_lane (lane)
        lane->live->start = now;
    store_relaxed(&tracer.start, now);
}

static void sleep_for(uint64_t nanoseconds)
{
    struct timespec time = {0, (long)nanoseconds};
    while (nanosleep(&time, &time) != 0 && errno == EINTR)
        continue;
}

/* The other half of the barrier that writers leave out. */
static void barrier_on_all_threads(void)
{
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) != 0 ||
        syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0)
        sleep_for(BARRIER_FALLBACK_NS);
}

static bool wait_for_writers(void)
{
    uint64_t deadline = ticks_of_kernel_clock(CLOCK_MONOTONIC) + RINGSIDE_RESET_WAIT_MS * NS_PER_MS;
    barrier_on_all_threads();
    each_lane (lane) {
        while (lane_is_writing(lane)) {
            if (ticks_of_kernel_clock(CLOCK_MONOTONIC) > deadline)
                return false;
            sleep_for(RESET_POLL_NS);
        }
    }
    return true;
}

/*
 * Positions and counts go on from where they were, on a new page, so an outside reader can tell what it
 * missed.
 */
static void reset_buffer(struct lane_buffer *buffer)
{
    struct layout_buffer *shared = buffer->source.shared;
    if (!(load_relaxed(&tracer.disabled) & TRACER_CORRUPT))
        lane_publish(buffer);
    uint64_t overwritten = count_overwritten(buffer);
    uint64_t page = align_up(load_relaxed(&buffer->published), LAYOUT_PAGE);
    struct page_cursor start = {page + sizeof(struct layout_page), load_relaxed(&buffer->written),
                                load_relaxed(&shared->dropped)};
    store_relaxed(&shared->reserved, start.position);
    store_relaxed(&shared->floor, page);
    arch_fence();
    *(struct layout_page *)(buffer->source.pages + (page & (buffer->source.size - 1))) =
        (struct layout_page){start.written, start.dropped};
    store_relaxed(&buffer->published, start.position);
    store_release(&shared->committed, start.position);
    skip_unread(buffer, start, overwritten);
    buffer->snapshot = start;
}

static int reset_all(void)
{
    WITH_TRACER_LOCK;
    if (tracer.snapshot_readers)
        return -EBUSY;
    each_lane (lane) {
        reset_buffer(&lane->buffers[0]);
        if (lane->buffers[1].source.pages)
            reset_buffer(&lane->buffers[1]);
    }
    store_relaxed(&tracer.start, ticks_now(tracer.clock));
    store_relaxed(&tracer.worst_ticks, 0);
    tracer.worst_start = tracer.worst_end = tracer.snapshot_start = tracer.snapshot_end = 0;
    tracer.refused = 0;
    store_relaxed(&tracer.region.header->corrupt, 0);
    __atomic_fetch_and(&tracer.disabled, ~TRACER_CORRUPT, __ATOMIC_RELAXED);
    return 0;
}

int ringside_trace_reset(void)
{
    if (!tracer.region.header)
        return 0;
    if (tracer_own_lane && lane_is_writing(tracer_own_lane))
        return -EDEADLK;
    WITHOUT_CANCELLATION;
    /* The wait is outside the lock, which a writer may want before it commits. */
    __atomic_fetch_add(&tracer.disabled, TRACER_RESETTING, __ATOMIC_SEQ_CST);
    int result = wait_for_writers() ? reset_all() : -ETIMEDOUT;
    __atomic_fetch_sub(&tracer.disabled, TRACER_RESETTING, __ATOMIC_RELEASE);
    return result;
}

static bool map_spares(enum ringside_lanes lanes, struct lane *own)
{
    if (lanes == RINGSIDE_THIS_LANE)
        return !own || lane_map_spare(own);
    each_lane (lane)
        if (!lane_map_spare(lane))
            return false;
    return true;
}

static void swap_lane(struct lane *lane, uint64_t now)
{
    struct lane_buffer *spare = lane_spare(lane);
    /* A lane that was made during this swap belongs to the new trace. */
    if (!spare->source.pages)
        return;
    start_trace_in(spare, now);
    lane->live->snapshot = lane->live->unread;
    store_release(&lane->live, spare);
}

/* Only a lane's owner swaps it alone, so the check for a commit is made here and never by a writer. */
static int swap_locked(enum ringside_lanes lanes, uint64_t start, uint64_t end)
{
    struct lane *own = load_relaxed(&tracer_own_lane);
    if (tracer.snapshot_readers) {
        lane_write_note("swap refused: the snapshot is being read");
        return tracer.refused = -EBUSY;
    }
    if (lanes == RINGSIDE_THIS_LANE && own && lane_is_writing(own)) {
        lane_write_note("swap refused: a commit is in progress");
        return tracer.refused = -EINPROGRESS;
    }
    if (!map_spares(lanes, own)) {
        lane_write_note("swap refused: there is no memory for a spare buffer");
        return tracer.refused = -ENOMEM;
    }
    uint64_t now = ticks_now(tracer.clock);
    if (lanes == RINGSIDE_ALL_LANES) {
        each_lane (lane)
            swap_lane(lane, now);
    } else if (own) {
        swap_lane(own, now);
    }
    tracer.snapshot_scale = tracer.scale;
    tracer.snapshot_start = start;
    tracer.snapshot_end = end;
    return tracer.refused = 0;
}

int ringside_trace_swap(enum ringside_lanes lanes)
{
    if (lanes != RINGSIDE_ALL_LANES && lanes != RINGSIDE_THIS_LANE)
        return -EINVAL;
    WITH_TRACER_LOCK;
    ticks_scale_update(&tracer.scale);
    return swap_locked(lanes, 0, 0);
}

static int keep_if_worst(enum ringside_lanes lanes, uint64_t start, uint64_t end)
{
    WITH_TRACER_LOCK;
    if (end - start <= tracer.worst_ticks)
        return 0;
    ticks_scale_update(&tracer.scale);
    store_relaxed(&tracer.worst_ticks, end - start);
    tracer.worst_start = ticks_to_time(&tracer.scale, start);
    tracer.worst_end = ticks_to_time(&tracer.scale, end);
    int result = swap_locked(lanes, start, end);
    return result ? result : 1;
}

int ringside_trace_keep_worst(enum ringside_lanes lanes, uint64_t start_ticks)
{
    uint64_t end = ticks_now(tracer.clock);
    if ((lanes != RINGSIDE_ALL_LANES && lanes != RINGSIDE_THIS_LANE) || start_ticks > end)
        return -EINVAL;
    return end - start_ticks > load_relaxed(&tracer.worst_ticks) ? keep_if_worst(lanes, start_ticks, end) : 0;
}

int ringside_trace_get_stats(struct ringside_trace_stats *out)
{
    if (out->size < sizeof out->size)
        return -EINVAL;
    WITH_TRACER_LOCK;
    struct ringside_trace_stats stats = {
        .size = out->size,
        .dropped = tracer.region.header ? load_relaxed(&tracer.region.header->laneless) : 0,
        .overwritten = load_relaxed(&tracer.overwritten),
        .cleared = load_relaxed(&tracer.cleared),
        .corrupt = load_relaxed(&tracer.disabled) & TRACER_CORRUPT,
        .worst_latency = tracer.worst_end - tracer.worst_start,
        .worst_start = tracer.worst_start,
        .worst_end = tracer.worst_end,
        .refused = tracer.refused,
    };
    each_lane (lane) {
        stats.lanes++;
        for (size_t i = 0; i < countof(lane->buffers); i++) {
            stats.written += load_relaxed(&lane->buffers[i].written);
            stats.dropped += load_relaxed(&lane->buffers[i].source.shared->dropped);
            stats.overwritten += count_overwritten(&lane->buffers[i]);
        }
    }
    sized_copy(out, stats.size, &stats, MIN(stats.size, sizeof stats));
    return 0;
}
