#include "capture/same_cpu/reader.h"

#include "base/remote_memory.h"
#include "capture/capture.h"
#include "capture/same_cpu/memory_log.h"
#include "capture/same_cpu/standstill.h"
#include "unwind/runtime/runtime.h"
#include "unwind/unwinder.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

/* Its default is to be ignored, so one that goes astray does no harm. */
#define WAKE_SIGNAL SIGURG

#define MAX_RATE 4000 /* samples a second on one CPU, above which deep stacks are not worth it */

/* A reader starts when two samples need it within so many, and stops when none has for as many, and a while.
 */
#define NEED_WITHIN_SAMPLES 100
#define MAX_LINGER (2 * NS_PER_SECOND)
#define FIRST_REST (50 * NS_PER_MS)
#define MAX_REST (64 * NS_PER_SECOND)

#define MAX_WAIT_FOR_READER (10 * NS_PER_MS)
#define MAX_LOGGED_WORDS (4 * MIB)
#define OUTER_FRAMES_SIZE (4 * KIB) /* of the native frames that start an interpreter */

struct reader {
    struct stack_reader for_worker;
    struct readers *all;
    struct cpu_ring *ring;

    /* The ring's worker's. */
    uint64_t last_need;
    struct memory_log replayed;

    pthread_mutex_t lock;
    pthread_cond_t progress;
    pthread_t thread;
    bool has_thread, is_wanted;
    atomic_bool is_ending;
    uint64_t rest, rests_until; /* after turns in a row that helped no sample */
    uint64_t done_until;        /* no log will come for a sample up to this time */
    VECTOR(struct memory_log) logs;
    size_t logged_words;

    pthread_mutex_t walk_lock;
    struct reader_walk *walker;
};

/* The state of a reader's thread. */
struct reader_walk {
    struct stack_reader for_walk;
    struct standstill standstill;
    struct locator locator;
    struct stack stack;
    struct memory_logger logger;
    uint8_t wrapped[UINT16_MAX];
};

struct readers {
    struct producer producer;
    bool for_deep_stacks;
    atomic_bool has_seen_runtime;
    _Atomic uint64_t first_need, last_need; /* of a series of turns with short gaps, on any CPU */
    uint64_t need_within, round;
    size_t count;
    struct reader *_Atomic items; /* by ring */
};

static bool is_served(const struct capture *capture, const struct event *event)
{
    return capture->event_fds.plans.items[event->index].unwinds && sampling_known_rate(&event->attr);
}

static uint64_t now(const struct reader *reader)
{
    return capture_now(reader->all->producer.capture);
}

/* The reader's thread. */

static struct extra_memory *read_thread(struct stack_reader *for_walk, const struct sample *sample,
                                        uint64_t stack_pointer, enum stack_need need)
{
    (void)sample;
    (void)stack_pointer;
    (void)need;
    struct reader_walk *walker = container_of(for_walk, struct reader_walk, for_walk);
    return &walker->logger.memory;
}

static void drop_oldest_log(struct reader *reader)
{
    reader->logged_words -= memory_log_size(&reader->logs.items[0]);
    vector_remove(&reader->logs, 0);
}

/* Takes over the log, which may be empty. */
static void publish(struct reader *reader, struct memory_log *log, uint64_t done_until)
{
    WITH_BUSY_LOCK(&reader->lock);
    while (reader->logged_words > MAX_LOGGED_WORDS) {
        struct memory_log oldest = reader->logs.items[0];
        drop_oldest_log(reader);
        memory_log_free(&oldest);
    }
    reader->logged_words += memory_log_size(log);
    if (memory_log_size(log))
        vector_push(&reader->logs, *log);
    else
        memory_log_free(log);
    *log = (struct memory_log){0};
    reader->done_until = done_until;
    pthread_cond_signal(&reader->progress);
}

/* A walk would only lengthen the pause, if the copy has all of the stack up to the outermost heap frame. */
static bool copy_reaches(const struct cpu_ring *ring, const struct sample *sample, const struct event *event,
                         const heap_frames *frames, uint64_t stack_pointer)
{
    size_t size = sample->user_stack.size;
    bool reaches_top = size < event->attr.sample_stack_user / 2 && !copy_ladder_has(&ring->ladder, size);
    return reaches_top || (frames->count && size > OUTER_FRAMES_SIZE &&
                           vector_last(frames)->anchor - stack_pointer < size - OUTER_FRAMES_SIZE);
}

/* Returns whether the sample needed more than its copy, and the log now has that. */
static bool read_stack(struct reader_walk *walker, const struct event *event, const struct sample *sample,
                       const struct stack_copy *copy)
{
    struct memory_log *log = &walker->logger.log;
    bool has_rest = memory_logger_read_rest(&walker->logger, copy);
    if (!has_rest)
        stack_build(&walker->stack, &walker->locator, event, sample, arch_of_host());
    if (!has_rest && !log->words.count)
        return false;
    bool is_whole = has_rest || walker->stack.extent == STACK_WHOLE;
    /* A walk that took too long to be proved has still shown where the stack ends. */
    if (is_whole)
        memory_logger_learn(&walker->logger, copy);
    if (standstill_prove(&walker->standstill, sample, copy->start))
        return is_whole;
    memory_log_drop_words(log);
    return false;
}

/*
 * Fills the log with what is proved, and returns whether that helps. Heap frames are proved before any walk,
 * since the longer a thread waits, the likelier another CPU takes it.
 */
static bool read_sample(const struct reader *reader, struct reader_walk *walker, const struct event *event,
                        const struct sample *sample, uint64_t stack_pointer)
{
    struct memory_log *log = &walker->logger.log;
    heap_frames *frames = &log->memory.frames;
    memory_logger_start(&walker->logger, sample->identity.tid, sample->identity.time);
    struct stack_copy copy = {stack_pointer, sample->user_stack};
    bool has_runtime = runtimes_read_frames(&walker->locator, &copy, frames);
    if (frames->count && !standstill_prove(&walker->standstill, sample, stack_pointer)) {
        frames->count = 0;
        return false;
    }
    if (!reader->all->for_deep_stacks ||
        (has_runtime && copy_reaches(reader->ring, sample, event, frames, stack_pointer)))
        return frames->count;
    return read_stack(walker, event, sample, &copy) || frames->count;
}

/* Returns whether the newest sample was helped. */
static bool read_newest(struct reader *reader, struct reader_walk *walker, uint64_t woke)
{
    const struct capture *capture = reader->all->producer.capture;
    struct bytes newest =
        ring_peek_newest(&reader->ring->ring, reader->ring->backlog.newest, walker->wrapped);
    struct record record;
    if (!record_take(&newest, &record) || record.type != PERF_RECORD_SAMPLE)
        return false;
    const struct event *event = events_find_for_sample(&capture->event_fds.events, &record);
    struct sample sample = {0};
    if (!event || !sample_decode_next(&event->attr, &record, &sample) ||
        !standstill_begin(&walker->standstill, sample.identity.time, woke))
        return false;
    uint64_t stack_pointer = unwinder_stack_pointer(arch_of_host(), event->attr.sample_regs_user, &sample);
    if (!is_served(capture, event) || !stack_pointer)
        return false;
    WITH_LOCK(&reader->walk_lock);
    locator_choose(&walker->locator, sample.identity.pid, sample.identity.tid, sample.identity.time);
    bool helps = read_sample(reader, walker, event, &sample, stack_pointer);
    locator_forget_tasks(&walker->locator);
    return helps;
}

static void await_signal(uint64_t longest)
{
    sigset_t wake;
    sigemptyset(&wake);
    sigaddset(&wake, WAKE_SIGNAL);
    sigtimedwait(&wake, NULL,
                 &(struct timespec){(time_t)(longest / NS_PER_SECOND), (long)(longest % NS_PER_SECOND)});
}

/* Has the kernel signal each sample to a thread, or to none. */
static void signal_samples(const struct reader *reader, int tid)
{
    struct capture *capture = reader->all->producer.capture;
    vector_each (event, &capture->event_fds.events.all)
        if (is_served(capture, *event))
            event_fds_signal(&capture->event_fds, *event, reader->ring, tid, WAKE_SIGNAL);
}

/* Returns until when to stay. A need that has lasted is likely to return, while one in start-up soon ends. */
static uint64_t extend_turn(struct readers *all, uint64_t time)
{
    if (time > atomic_exchange(&all->last_need, time) + MAX_LINGER)
        all->first_need = time;
    uint64_t lasted = time - MIN(all->first_need, time);
    return time + (all->has_seen_runtime ? MAX_LINGER : MIN(4 * lasted, MAX_LINGER));
}

/* Returns whether it helped any sample. */
static bool read_while_needed(struct reader *reader, struct reader_walk *walker)
{
    const struct capture *capture = reader->all->producer.capture;
    bool has_helped = false;
    signal_samples(reader, thread_id());
    /* Waiting costs nothing, so it stays for a program that sleeps, or runs on another CPU for now. */
    for (uint64_t woke = now(reader), until = extend_turn(reader->all, woke), in_vain = 0;
         (woke < until || in_vain < NEED_WITHIN_SAMPLES) && !capture->stopping && !reader->is_ending;) {
        standstill_rest(&walker->standstill, now(reader));
        await_signal(MAX_REST);
        woke = now(reader);
        in_vain++;
        if (read_newest(reader, walker, woke)) {
            has_helped = true;
            until = extend_turn(reader->all, woke);
            in_vain = 0;
        }
        publish(reader, &walker->logger.log, woke);
    }
    signal_samples(reader, 0);
    return has_helped;
}

static void end_turn(struct reader *reader, bool has_helped)
{
    WITH_LOCK(&reader->lock);
    reader->is_wanted = false;
    reader->rests_until = now(reader) + (has_helped ? 0 : reader->rest);
    reader->rest = has_helped ? 0 : MIN(2 * reader->rest + FIRST_REST, MAX_REST);
    pthread_cond_signal(&reader->progress);
}

static bool await_turn(struct reader *reader)
{
    for (;; await_signal(MAX_REST)) {
        WITH_LOCK(&reader->lock);
        if (reader->is_wanted || reader->is_ending)
            return !reader->is_ending;
    }
}

static void *run_reader(void *argument)
{
    struct reader *reader = argument;
    struct reader_walk *walker = reader->walker;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    while (await_turn(reader)) {
        bool has_helped =
            standstill_open(&walker->standstill, reader->ring->cpu) && read_while_needed(reader, walker);
        standstill_close(&walker->standstill);
        end_turn(reader, has_helped);
    }
    return NULL;
}

/* The ring's worker. */

static void make_walker(struct reader *reader)
{
    WITH_LOCK(&reader->walk_lock);
    if (reader->walker)
        return;
    reader->walker = memory_new(struct reader_walk);
    reader->walker->for_walk.ask = read_thread;
    reader->walker->stack.reader = &reader->walker->for_walk;
    locator_open(&reader->walker->locator, reader->all->producer.capture->model);
}

static bool may_read(int32_t tid, uint64_t address)
{
    uint8_t byte;
    return remote_memory_read(tid, address, &byte, 1) || errno != EPERM;
}

/* The kernel's copy ends at a page that was never touched. Once it has been read, later copies go on past it.
 */
static void read_untouched_pages(const struct sample *sample, uint64_t stack_pointer)
{
    uint8_t byte;
    uint64_t page = (uint64_t)getpagesize();
    for (uint64_t at = sample->user_stack.size; at + page < ABI_LARGEST_RECORD; at += page)
        if (!remote_memory_read(sample->identity.tid, stack_pointer + at, &byte, 1))
            return;
}

/* The caller has the lock. */
static void begin_turn(struct reader *reader)
{
    make_walker(reader);
    if (reader->has_thread)
        pthread_kill(reader->thread, WAKE_SIGNAL);
    else
        reader->has_thread = thread_start(&reader->thread, run_reader, reader) == 0;
    reader->is_wanted = reader->has_thread;
    reader->done_until = now(reader);
}

static void note_need(struct reader *reader, const struct sample *sample, uint64_t stack_pointer,
                      enum stack_need need)
{
    uint64_t time = sample->identity.time, since_last = time - reader->last_need;
    reader->last_need = time;
    if (need == NEED_BYTES && reader->all->for_deep_stacks)
        read_untouched_pages(sample, stack_pointer);
    if (need == NEED_BYTES && (!reader->all->for_deep_stacks || since_last > reader->all->need_within))
        return;
    bool may_begin = !reader->is_wanted && time >= reader->rests_until;
    if (!may_begin && need == NEED_BYTES)
        return;
    bool is_allowed = may_read(sample->identity.tid, stack_pointer);
    if (is_allowed && may_begin)
        begin_turn(reader);
    if (!is_allowed && need == NEED_HEAP_FRAMES)
        warnings_add(reader->all->producer.capture->model->warnings,
                     "Python frames were not read: that takes the right to trace the process (see "
                     "kernel.yama.ptrace_scope)");
}

/* The worker may come to a sample while the reader is still at it. */
static void await_reader(struct reader *reader, uint64_t time)
{
    uint64_t age = now(reader) - time,
             until = thread_now() + MAX_WAIT_FOR_READER - MIN(age, MAX_WAIT_FOR_READER);
    struct timespec deadline = {(time_t)(until / NS_PER_SECOND), (long)(until % NS_PER_SECOND)};
    while (reader->is_wanted && reader->done_until < time)
        if (pthread_cond_timedwait(&reader->progress, &reader->lock, &deadline) != 0)
            return;
}

static struct extra_memory *find_log(struct stack_reader *for_worker, const struct sample *sample,
                                     uint64_t stack_pointer, enum stack_need need)
{
    struct reader *reader = container_of(for_worker, struct reader, for_worker);
    struct memory_log *log = &reader->replayed;
    /* The thread may move to a CPU that was idle, whose reader must then start as soon. */
    if (need == NEED_BYTES && reader->all->for_deep_stacks)
        reader->all->producer.capture->urged_at = thread_now();
    WITH_BUSY_LOCK(&reader->lock);
    await_reader(reader, sample->identity.time);
    while (reader->logs.count && reader->logs.items[0].time <= sample->identity.time) {
        memory_log_free(log);
        *log = reader->logs.items[0];
        drop_oldest_log(reader);
    }
    if (log->time == sample->identity.time && log->tid == sample->identity.tid)
        return &log->memory;
    note_need(reader, sample, stack_pointer, need);
    return NULL;
}

/* The producer. */

static bool open_readers(struct producer *producer, struct error *err)
{
    (void)producer;
    (void)err;
    return true;
}

/* Every sample of Python will need a reader, so none waits to be asked. */
static void begin_all_turns(struct readers *all)
{
    struct reader *items = all->items;
    for (size_t i = 0; items && i < all->count; i++) {
        WITH_LOCK(&items[i].lock);
        if (!items[i].is_wanted && !items[i].ring->is_spare)
            begin_turn(&items[i]);
    }
}

static void see_mapping(struct producer *producer, const struct sideband_mmap *mmap)
{
    struct readers *all = container_of(producer, struct readers, producer);
    if (!producer->capture->model->runtimes || !runtime_needs_reader(mmap->path))
        return;
    all->has_seen_runtime = true;
    begin_all_turns(all);
}

static void start_readers(struct producer *producer)
{
    struct readers *all = container_of(producer, struct readers, producer);
    struct capture *capture = producer->capture;
    uint64_t rate = 0;
    vector_each (event, &capture->event_fds.events.all)
        rate += is_served(capture, *event) ? sampling_known_rate(&(*event)->attr) : 0;
    if (!rate)
        return;
    all->need_within = NEED_WITHIN_SAMPLES * NS_PER_SECOND / rate;
    all->for_deep_stacks &= rate <= MAX_RATE;
    all->count = capture->rings.samples.count;
    struct reader *items = memory_zeroed(all->count, sizeof *items);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    for (size_t i = 0; i < all->count; i++) {
        items[i] = (struct reader){{find_log}, all, &capture->rings.samples.items[i]};
        pthread_cond_init(&items[i].progress, &monotonic);
        items[i].ring->stack_reader = &items[i].for_worker;
    }
    pthread_condattr_destroy(&monotonic);
    all->items = items;
    if (all->has_seen_runtime)
        begin_all_turns(all);
}

/* Garbage collection counts on every locator being refreshed in each round. */
static bool refresh_locators(struct producer *producer, struct worker *worker, bool last, struct error *err)
{
    (void)worker;
    (void)last;
    (void)err;
    struct readers *all = container_of(producer, struct readers, producer);
    struct reader *items = all->items;
    uint64_t round = producer->capture->round;
    for (size_t i = 0; items && all->round != round && i < all->count; i++) {
        WITH_LOCK(&items[i].walk_lock);
        if (items[i].walker)
            locator_refresh(&items[i].walker->locator);
    }
    all->round = round;
    return true;
}

static void end_thread(struct reader *reader)
{
    pthread_mutex_lock(&reader->lock);
    reader->is_ending = true;
    pthread_kill(reader->thread, WAKE_SIGNAL);
    pthread_mutex_unlock(&reader->lock);
    pthread_join(reader->thread, NULL);
}

static void stop_readers(struct producer *producer)
{
    struct readers *all = container_of(producer, struct readers, producer);
    for (size_t i = 0; i < all->count; i++) {
        struct reader *reader = &all->items[i];
        if (reader->has_thread)
            end_thread(reader);
        if (reader->walker)
            locator_close(&reader->walker->locator);
        free(reader->walker);
        vector_each (log, &reader->logs)
            memory_log_free(log);
        vector_free(&reader->logs);
        memory_log_free(&reader->replayed);
        pthread_cond_destroy(&reader->progress);
        reader->ring->stack_reader = NULL;
    }
    free(atomic_exchange(&all->items, NULL));
}

static void close_readers(struct producer *producer)
{
    free(container_of(producer, struct readers, producer));
}

struct producer *same_cpu_readers_new(bool for_deep_stacks)
{
    struct readers *all = memory_new(struct readers);
    all->producer = (struct producer){open_readers, close_readers,    start_readers,
                                      stop_readers, refresh_locators, .see_mapping = see_mapping};
    all->for_deep_stacks = for_deep_stacks;
    return &all->producer;
}
