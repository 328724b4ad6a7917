/* The seven rules of the trace ring, which docs/library.md lists, and what follows from them. */
#include "lib/trace/ring_support.h"

#include "base/thread.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static int status_of_child(int (*run)(void))
{
    int status;
    pid_t child = fork();
    if (child == 0)
        syscall(SYS_exit_group, run());
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

TEST(nothing_happens_until_tracing_is_on)
{
    int evaluated = 0;
    RINGSIDE_MARK("early", evaluated++);
    ringside_trace_mark("early", 5, 0);
    assert_null(ringside_trace_reserve("early", 8));
    assert_int_equal(evaluated + counted().lanes + counted().dropped, 0);
    start_afresh(RINGSIDE_OVERWRITE);
    RINGSIDE_MARK("on", 0);
    ringside_trace_stop();
    RINGSIDE_MARK("late", 0);
    assert_string_equal(names_in(RINGSIDE_LIVE), "on ");
}

static int write_without_system_calls(void)
{
    struct sock_filter only_exit[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    RINGSIDE_MARK("first", 0);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){countof(only_exit), only_exit}) != 0)
        return EXIT_SKIPPED;
    for (int i = 0; i < 10000; i++) {
        RINGSIDE_BEGIN("span");
        void *data = ringside_trace_reserve("data", 100);
        RINGSIDE_MARK("mark", i);
        ringside_trace_commit(data);
        RINGSIDE_END();
        if (!data)
            return 1;
    }
    return 0;
}

TEST(rule_1_writers_make_no_system_call)
{
    if (SANITIZED || shared_header()->clock != LAYOUT_CLOCK_COUNTER)
        skip_because("a sanitizer, or this machine's clock, makes system calls of its own");
    start_afresh(RINGSIDE_OVERWRITE);
    int status = status_of_child(write_without_system_calls);
    if (WEXITSTATUS(status) == EXIT_SKIPPED)
        skip_because("needs seccomp");
    assert_int_equal(status, 0);
}

#define TRAP_FLAG UINT64_C(0x100)

static volatile int steps, chosen_step, interruptions;

/* Each trap is dear in a virtual machine, so stepping ends here. */
static void write_at_chosen_step(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    (void)info;
    if (++steps != chosen_step)
        return;
    RINGSIDE_BEGIN("inner");
    RINGSIDE_END();
    interruptions++;
#ifdef __x86_64__
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= (greg_t)~TRAP_FLAG;
#else
    (void)context;
#endif
}

/* Raises SIGTRAP after every instruction while it is on. */
__attribute__((noinline)) static void single_step(bool on)
{
#ifdef __x86_64__
    uint64_t flags = __builtin_ia32_readeflags_u64();
    __builtin_ia32_writeeflags_u64(on ? flags | TRAP_FLAG : flags & ~TRAP_FLAG);
#else
    (void)on;
#endif
}

static void prepare_to_step(void)
{
#if !defined(__x86_64__) || defined(__SANITIZE_THREAD__)
    skip_because("needs x86-64's trap flag, and signals that ThreadSanitizer does not delay");
#endif
    start_afresh(RINGSIDE_OVERWRITE);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = write_at_chosen_step, .sa_flags = SA_SIGINFO},
              NULL);
}

static void check_interrupted_write(struct ringside_reader *reader)
{
    uint32_t outer_depth = UINT32_MAX;
    int inner = 0, data = 0, ends = 0;
    for (const struct ringside_event *event; (event = ringside_reader_next(reader));) {
        if (event->kind == RINGSIDE_EVENT_BEGIN && memcmp(event->name, "inner", 5) == 0) {
            assert_true(event->depth != outer_depth);
            inner++;
        } else if (event->kind == RINGSIDE_EVENT_BEGIN) {
            assert_memory_equal(event->name, "outer", 5);
            assert_int_equal(outer_depth = event->depth, 0);
        } else if (event->kind == RINGSIDE_EVENT_END) {
            outer_depth = event->depth == outer_depth ? UINT32_MAX : outer_depth;
            ends++;
        } else {
            data += event->kind == RINGSIDE_EVENT_DATA && has_pattern(event->data, 8, 77);
        }
    }
    assert_int_equal(inner, interruptions);
    assert_int_equal(ends, interruptions + 1);
    assert_int_equal(data, 1);
}

#define STEPPED_WRITES 4

/* Steps through only one of its writes. */
static void write_a_span_around_data(int stepped)
{
    single_step(stepped == 0);
    RINGSIDE_BEGIN("outer");
    single_step(stepped == 1);
    uint64_t *data = ringside_trace_reserve("data", 8);
    *data = 77;
    single_step(stepped == 2);
    ringside_trace_commit(data);
    single_step(stepped == 3);
    RINGSIDE_END();
    single_step(false);
}

TEST(rule_1_a_handler_may_write_after_any_instruction_of_a_write)
{
    prepare_to_step();
    struct ringside_reader *reader = open_reader(RINGSIDE_LIVE);
    /* Each write in the middle of a page, and then the first again where it does not fit its page. */
    for (int round = 0; round < STEPPED_WRITES + 1; round++) {
        for (interruptions = 1, chosen_step = 1; interruptions; chosen_step++) {
            assert_int_equal(ringside_trace_reset(), 0);
            if (round == STEPPED_WRITES) {
                ringside_trace_discard(ringside_trace_reserve("", 2000));
                ringside_trace_discard(ringside_trace_reserve("", 2016));
            }
            steps = interruptions = 0;
            write_a_span_around_data(round % STEPPED_WRITES);
            check_interrupted_write(reader);
        }
        assert_true(chosen_step > 30);
    }
    ringside_reader_close(reader);
    assert_int_equal(counted().dropped + counted().corrupt, 0);
}

static void *step_through_first_event(void *unused)
{
    single_step(true);
    RINGSIDE_MARK("first", 0);
    single_step(false);
    return unused;
}

TEST(a_signal_on_a_thread_with_no_lane_yet_drops_its_event_and_counts_it)
{
    prepare_to_step();
    interruptions = 0;
    int threads = 0;
    for (chosen_step = 1; interruptions == threads; chosen_step += 3 + chosen_step / 8, threads++) {
        steps = 0;
        run_thread(step_through_first_event, NULL);
    }
    assert_true(counted().dropped > 0);
    assert_int_equal(counted().written + counted().dropped, threads + 2 * interruptions);
}

TEST(rule_2_a_commit_goes_to_the_buffer_of_its_reserve)
{
    start_afresh(RINGSIDE_OVERWRITE);
    void *data = ringside_trace_reserve("reserved", 8);
    assert_int_equal(ringside_trace_swap(RINGSIDE_ALL_LANES), 0);
    RINGSIDE_MARK("after", 0);
    assert_string_equal(names_in(RINGSIDE_SNAPSHOT), "");
    ringside_trace_commit(data);
    assert_string_equal(names_in(RINGSIDE_SNAPSHOT), "reserved ");
    assert_string_equal(names_in(RINGSIDE_LIVE), "after ");
}

struct slow_writer {
    atomic_bool reserved, may_commit, committing;
};

/* Commits when it may, or soon after it sees that writers are disabled. */
static void *write_slowly(void *argument)
{
    struct slow_writer *writer = argument;
    void *data = ringside_trace_reserve("slow", 8);
    writer->reserved = true;
    for (void *probe; (probe = ringside_trace_reserve("probe", 0)); usleep(20000))
        ringside_trace_discard(probe);
    for (int i = 0; i < 10 || !writer->may_commit; i++)
        usleep(2000);
    writer->committing = true;
    ringside_trace_commit(data);
    return NULL;
}

TEST(rule_3_a_reset_disables_writers_and_waits_for_them)
{
    start_afresh(RINGSIDE_OVERWRITE);
    struct slow_writer writer = {.may_commit = true};
    pthread_t thread;
    pthread_create(&thread, NULL, write_slowly, &writer);
    while (!writer.reserved)
        usleep(100);
    assert_int_equal(ringside_trace_reset(), 0);
    assert_true(writer.committing);
    pthread_join(thread, NULL);
    assert_string_equal(names_in(RINGSIDE_LIVE), "");
    assert_int_equal(counted().dropped, 1);
    assert_int_equal(counted().cleared, 1);

    void *data = ringside_trace_reserve("own", 8);
    assert_int_equal(ringside_trace_reset(), -EDEADLK);
    ringside_trace_commit(data);
    assert_string_equal(names_in(RINGSIDE_LIVE), "own ");
}

static void *die_in_a_write(void *tid)
{
    ringside_trace_reserve("unfinished", 8);
    RINGSIDE_MARK("behind", 0);
    *(pid_t *)tid = gettid();
    return NULL;
}

static void *write_one_mark(void *name)
{
    RINGSIDE_MARK(name, gettid());
    return NULL;
}

static void wait_until_gone(pid_t tid)
{
    while (tgkill(getpid(), tid, 0) == 0)
        usleep(100);
}

static pthread_barrier_t all_have_lanes;

static void *hold_a_lane(void *unused)
{
    ringside_trace_discard(ringside_trace_reserve("", 0));
    pthread_barrier_wait(&all_have_lanes);
    return unused;
}

TEST(rule_3_a_reset_gives_up_on_a_dead_writer_until_its_lane_is_reused)
{
    start_afresh(RINGSIDE_OVERWRITE);
    pid_t tid;
    run_thread(die_in_a_write, &tid);
    RINGSIDE_MARK("kept", 0);
    uint64_t began = thread_now();
    assert_int_equal(ringside_trace_reset(), -ETIMEDOUT);
    assert_true(thread_now() - began >= RINGSIDE_RESET_WAIT_MS * NS_PER_MS);
    RINGSIDE_MARK("enabled", 0);
    assert_string_equal(names_in(RINGSIDE_LIVE), "kept enabled ");

    wait_until_gone(tid);
    pthread_t threads[64];
    unsigned count = (unsigned)MIN(counted().lanes, countof(threads));
    pthread_barrier_init(&all_have_lanes, NULL, count);
    for (unsigned i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, hold_a_lane, NULL);
    for (unsigned i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    assert_string_equal(names_in(RINGSIDE_LIVE), "behind ");
    assert_int_equal(ringside_trace_reset(), 0);
}

TEST(rule_3_a_new_trace_starts_at_a_timestamp)
{
    start_afresh(RINGSIDE_OVERWRITE);
    RINGSIDE_MARK("old", 0);
    void *data = ringside_trace_reserve("straddling", 8);
    ringside_trace_restart();
    ringside_trace_commit(data);
    RINGSIDE_MARK("new", 0);
    assert_int_equal(ringside_trace_swap(RINGSIDE_ALL_LANES), 0);
    assert_string_equal(names_in(RINGSIDE_SNAPSHOT), "new ");
    assert_int_equal(counted().cleared, 2);

    /* The same holds for a buffer that comes back into use under a write. */
    data = ringside_trace_reserve("straddling", 8);
    ringside_trace_swap(RINGSIDE_ALL_LANES);
    ringside_trace_swap(RINGSIDE_ALL_LANES);
    ringside_trace_commit(data);
    RINGSIDE_MARK("newer", 0);
    assert_string_equal(names_in(RINGSIDE_LIVE), "newer ");
}

TEST(rule_4_swapping_one_lane_during_a_commit_is_refused_with_a_note)
{
    start_afresh(RINGSIDE_OVERWRITE);
    run_thread(write_one_mark, "other");
    void *data = ringside_trace_reserve("own", 8);
    assert_int_equal(ringside_trace_swap(RINGSIDE_THIS_LANE), -EINPROGRESS);
    ringside_trace_commit(data);
    assert_string_equal(names_in(RINGSIDE_SNAPSHOT), "");
    assert_int_equal(ringside_trace_swap(RINGSIDE_THIS_LANE), 0);
    assert_string_equal(names_in(RINGSIDE_SNAPSHOT), "own swap refused: a commit is in progress ");
    assert_string_equal(names_in(RINGSIDE_LIVE), "other ");
}

TEST(rule_5_a_snapshot_is_not_replaced_while_it_is_read)
{
    start_afresh(RINGSIDE_OVERWRITE);
    RINGSIDE_MARK("first", 0);
    ringside_trace_swap(RINGSIDE_ALL_LANES);
    struct ringside_reader *reader = open_reader(RINGSIDE_SNAPSHOT);
    RINGSIDE_MARK("second", 0);
    assert_int_equal(ringside_trace_swap(RINGSIDE_ALL_LANES), -EBUSY);
    assert_int_equal(ringside_trace_swap(RINGSIDE_THIS_LANE), -EBUSY);
    assert_int_equal(ringside_trace_reset(), -EBUSY);
    assert_string_equal(names_in(RINGSIDE_SNAPSHOT), "first ");
    assert_memory_equal(ringside_reader_next(reader)->name, "first", 5);
    ringside_reader_close(reader);
    assert_int_equal(ringside_trace_swap(RINGSIDE_ALL_LANES), 0);
    assert_contains(names_in(RINGSIDE_SNAPSHOT), "second swap refused: the snapshot is being read");
}

TEST(rule_6_events_of_every_length_are_read_whole_across_pages)
{
    start_afresh(RINGSIDE_DROP);
    char name[300];
    memset(name, 'n', sizeof name);
    struct ringside_reader *reader = open_reader(RINGSIDE_LIVE);
    for (size_t size = 0; size <= RINGSIDE_DATA_MAX; size++) {
        size_t length = size % sizeof name;
        name[length] = 0;
        RINGSIDE_MARK(name, -(int64_t)size);
        uint8_t *data = ringside_trace_reserve(name, size);
        fill_pattern(data, size, size);
        ringside_trace_commit(data);
        name[length] = (char)('a' + size % 26);

        assert_int_equal(ringside_reader_next(reader)->value, -(int64_t)size);
        const struct ringside_page *page = ringside_reader_next_page(reader);
        assert_int_equal(page->count, 1);
        assert_int_equal(page->events[0]->data_size, size);
        assert_true(has_pattern(page->events[0]->data, size, size));
        assert_int_equal(page->events[0]->name_length, MIN(length, RINGSIDE_NAME_MAX));
        assert_true(memcmp(page->events[0]->name, name, page->events[0]->name_length) == 0);
    }
    assert_null(ringside_trace_reserve("large", RINGSIDE_DATA_MAX + 1));
    assert_null(ringside_reader_next(reader));
    ringside_reader_close(reader);
    assert_int_equal(counted().dropped, 1);
}

#define FLOOD 5000

/* Returns how many marks were read, after checking that each gap in their values is told as lost. */
static uint64_t flood_and_read(int64_t *next)
{
    for (int i = 0; i < FLOOD; i++) {
        RINGSIDE_MARK("kept", i);
        if (i < 100 || !counted().dropped)
            ringside_trace_discard(ringside_trace_reserve("discarded", (size_t)i % 50));
    }
    uint64_t read = 0;
    struct ringside_reader *reader = open_reader(RINGSIDE_LIVE);
    for (const struct ringside_event *event; (event = ringside_reader_next(reader)); read++) {
        assert_int_equal(event->value, *next + (int64_t)event->lost);
        *next = event->value + 1;
    }
    ringside_reader_close(reader);
    assert_in_range(read, 50, FLOOD / 2);
    return read;
}

TEST(marks_keep_names_of_every_length_at_every_depth)
{
    char name[RINGSIDE_NAME_MAX + 9];
    for (size_t i = 0; i < sizeof name; i++)
        name[i] = (char)i;
    start_afresh(RINGSIDE_DROP);
    struct ringside_reader *reader = open_reader(RINGSIDE_LIVE);
    for (uint32_t depth = 0; depth < 1100; depth++) {
        size_t length = depth % sizeof name;
        ringside_trace_mark(name, length, depth);
        const struct ringside_event *mark = ringside_reader_next(reader);
        assert_int_equal(mark->value, depth);
        assert_int_equal(mark->depth, MIN(depth, 1023));
        assert_int_equal(mark->name_length, MIN(length, RINGSIDE_NAME_MAX));
        assert_memory_equal(mark->name, name, mark->name_length);
        RINGSIDE_BEGIN("deeper");
        assert_int_equal(ringside_reader_next(reader)->depth, MIN(depth, 1023));
    }
    for (int depth = 1099; depth >= -2; depth--) {
        RINGSIDE_END();
        assert_int_equal(ringside_reader_next(reader)->depth, MIN(MAX(depth, 0), 1023));
    }
    ringside_reader_close(reader);
}

TEST(rule_6_overwritten_events_are_counted_exactly_and_discarded_ones_are_not)
{
    start_afresh(RINGSIDE_OVERWRITE);
    int64_t next = 0;
    uint64_t read = flood_and_read(&next);
    assert_int_equal(next, FLOOD);
    assert_int_equal(counted().written, FLOOD);
    assert_int_equal(counted().overwritten, FLOOD - read);
    assert_int_equal(counted().dropped + counted().cleared, 0);
}

TEST(rule_6_dropped_events_are_counted_exactly)
{
    start_afresh(RINGSIDE_DROP);
    int64_t next = 0;
    uint64_t read = flood_and_read(&next), dropped = counted().dropped;
    assert_int_equal(next, read);
    assert_int_equal(counted().written, read);
    /* The first to be dropped may have been one that was going to be discarded. */
    assert_in_range(dropped, FLOOD - read, FLOOD - read + 1);
    RINGSIDE_MARK("room again", 0);
    struct ringside_reader *reader = open_reader(RINGSIDE_LIVE);
    assert_int_equal(ringside_reader_next(reader)->lost, dropped);
    ringside_reader_close(reader);
    assert_int_equal(counted().overwritten, 0);
}

TEST(an_unfinished_write_is_never_overwritten)
{
    start_afresh(RINGSIDE_OVERWRITE);
    uint8_t *data = ringside_trace_reserve("long", 100);
    fill_pattern(data, 100, 5);
    for (int i = 0; i < FLOOD; i++)
        RINGSIDE_MARK("nested", i);
    assert_true(has_pattern(data, 100, 5));
    ringside_trace_commit(data);
    assert_int_equal(counted().written + counted().dropped, FLOOD + 1);
}

TEST(rule_7_a_corrupt_lane_disables_all_lanes_and_says_so)
{
    start_afresh(RINGSIDE_OVERWRITE);
    uint64_t *data = ringside_trace_reserve("overrun", 8);
    RINGSIDE_MARK("victim", 0);
    memset(data, 0xfe, 32);
    data[2] = 1; /* the next event now claims a length of 0 */
    ringside_trace_commit(data);
    assert_true(counted().corrupt && shared_header()->corrupt);
    run_thread(write_one_mark, "elsewhere");
    assert_int_equal(counted().dropped, 1);
    assert_string_equal(names_in(RINGSIDE_LIVE), "");

    assert_int_equal(ringside_trace_reset(), 0);
    RINGSIDE_MARK("mended", 0);
    assert_string_equal(names_in(RINGSIDE_LIVE), "mended ");
}

TEST(rule_7_an_event_that_runs_past_what_is_committed_is_damage)
{
    static uint64_t pages[BUFFER_SIZE / sizeof(uint64_t)];
    struct layout_buffer shared = {.reserved = 32, .committed = 32};
    struct page_source source = {&shared, (uint8_t *)pages, sizeof pages};
    for (uint64_t words = 2; words <= 3; words++) {
        struct page_copy copy = {0};
        pages[2] = layout_put(LAYOUT_DISCARDED, LAYOUT_KIND) | layout_put(words, LAYOUT_WORDS);
        assert_int_equal(page_fetch(&source, &(struct page_cursor){0}, PAGE_RACING, &copy),
                         words == 2 ? PAGE_COPIED : PAGE_DAMAGED);
    }
}

TEST(rule_7_no_damage_to_a_lane_crashes_the_program)
{
    uint8_t *lane = map_first_lane();
    uint64_t seed = 7, noticed = 0;
    for (int round = 0; round < 1500; round++) {
        start_afresh((enum ringside_when_full)(round % 2));
        for (int step = 0; step < 20; step++) {
            void *data = ringside_trace_reserve("data", random_below(&seed, 900));
            RINGSIDE_MARK("nested", step);
            struct page_source source = page_source_of(lane, LAYOUT_MIN_BUFFER_BITS, random_below(&seed, 2));
            uint8_t *victim = random_below(&seed, 30)
                                  ? source.pages + (random_below(&seed, BUFFER_SIZE) & ~UINT64_C(6))
                                  : (uint8_t *)source.shared + random_below(&seed, 32);
            *victim = (uint8_t)random_below(&seed, 256);
            ringside_trace_commit(data);
            RINGSIDE_BEGIN("span");
            RINGSIDE_END();
            if (step == 10)
                ringside_trace_swap(RINGSIDE_ALL_LANES);
        }
        names_in(RINGSIDE_LIVE);
        names_in(RINGSIDE_SNAPSHOT);
        noticed += counted().corrupt;
    }
    assert_true(noticed > 100);
}

static const char *printed(void)
{
    static char text[4 * KIB];
    AUTO_CLOSE int fd = memfd_create("text", 0);
    assert_int_equal(ringside_trace_print(fd), 0);
    text[MAX(pread(fd, text, sizeof text - 1, 0), 0)] = 0;
    return text;
}

TEST(the_worst_span_keeps_its_latency_even_when_the_swap_is_refused)
{
    start_afresh(RINGSIDE_OVERWRITE);
    RINGSIDE_MARK("before", 0);
    uint64_t earliest = thread_now(), first = ringside_trace_ticks();
    usleep(2000);
    uint64_t second = ringside_trace_ticks();
    RINGSIDE_MARK("inside", 3);
    usleep(50000);
    assert_int_equal(ringside_trace_keep_worst(RINGSIDE_THIS_LANE, second), 1);
    assert_string_equal(names_in(RINGSIDE_SNAPSHOT), "inside ");
    assert_contains(printed(), "mark inside = 3");
    assert_int_equal(ringside_trace_keep_worst(RINGSIDE_THIS_LANE, ringside_trace_ticks()), 0);
    struct ringside_trace_stats kept = counted();

    void *data = ringside_trace_reserve("open", 0);
    assert_int_equal(ringside_trace_keep_worst(RINGSIDE_THIS_LANE, first), -EINPROGRESS);
    ringside_trace_commit(data);
    struct ringside_trace_stats refused = counted();
    assert_true(refused.worst_latency > kept.worst_latency + NS_PER_MS &&
                kept.worst_latency > 49 * NS_PER_MS);
    assert_in_range(refused.worst_start, earliest - 100000, kept.worst_start);
    assert_in_range(refused.worst_end, kept.worst_end, thread_now());
    AUTO_FREE char *line = memory_format("# latency: %.3f us, start: ", (double)refused.worst_latency / 1e3);
    assert_contains(printed(), line);
    assert_contains(printed(), "refused, since a commit was in progress");
}

TEST(threads_that_come_and_go_reuse_lanes)
{
    start_afresh(RINGSIDE_OVERWRITE);
    uint64_t lanes = counted().lanes;
    struct ringside_reader *reader = open_reader(RINGSIDE_LIVE);
    for (int i = 0; i < 200; i++) {
        run_thread(write_one_mark, "tid");
        const struct ringside_event *event = ringside_reader_next(reader);
        assert_int_equal(event->tid, event->value);
        wait_until_gone(event->tid);
    }
    ringside_reader_close(reader);
    assert_in_range(counted().lanes, lanes, lanes + 1);
}

static void *reserved_in_parent;

static int trace_in_child(void)
{
    memset(reserved_in_parent, 0xcc, 8);
    ringside_trace_commit(reserved_in_parent);
    RINGSIDE_MARK("child", 0);
    return !text_equal(names_in(RINGSIDE_LIVE), "child ");
}

TEST(a_forked_child_gets_its_own_lanes_even_in_the_middle_of_a_write)
{
    start_afresh(RINGSIDE_OVERWRITE);
    RINGSIDE_MARK("parent", 0);
    fill_pattern(reserved_in_parent = ringside_trace_reserve("open", 8), 8, 1);
    assert_int_equal(status_of_child(trace_in_child), 0);
    assert_true(has_pattern(reserved_in_parent, 8, 1));
    ringside_trace_commit(reserved_in_parent);
    assert_string_equal(names_in(RINGSIDE_LIVE), "parent open ");
}

static int trace_after_losing_the_descriptor(void)
{
    int other = memfd_create("other", 0);
    dup2(other, find_trace_file());
    RINGSIDE_MARK("daemon", 0);
    return !text_equal(names_in(RINGSIDE_LIVE), "daemon ") || lseek(other, 0, SEEK_END) != 0;
}

TEST(a_program_may_close_the_librarys_descriptor)
{
    start_afresh(RINGSIDE_OVERWRITE);
    assert_int_equal(status_of_child(trace_after_losing_the_descriptor), 0);
}

TEST(options_of_other_versions_are_taken_unless_they_ask_for_more)
{
    struct {
        struct ringside_trace_options known;
        uint64_t later;
    } options = {{sizeof options, BUFFER_SIZE}};
    assert_int_equal(ringside_trace_start(&options.known), 0);
    options.later = 1;
    assert_int_equal(ringside_trace_start(&options.known), -EINVAL);
    assert_int_equal(ringside_trace_start(&(struct ringside_trace_options){0}), -EINVAL);
    struct ringside_trace_stats earlier = {offsetof(struct ringside_trace_stats, dropped), .dropped = 123};
    assert_int_equal(ringside_trace_get_stats(&earlier), 0);
    assert_true(earlier.written && earlier.dropped == 123);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_happens_until_tracing_is_on),
        cmocka_unit_test(rule_1_writers_make_no_system_call),
        cmocka_unit_test(rule_1_a_handler_may_write_after_any_instruction_of_a_write),
        cmocka_unit_test(a_signal_on_a_thread_with_no_lane_yet_drops_its_event_and_counts_it),
        cmocka_unit_test(rule_2_a_commit_goes_to_the_buffer_of_its_reserve),
        cmocka_unit_test(rule_3_a_reset_disables_writers_and_waits_for_them),
        cmocka_unit_test(rule_3_a_reset_gives_up_on_a_dead_writer_until_its_lane_is_reused),
        cmocka_unit_test(rule_3_a_new_trace_starts_at_a_timestamp),
        cmocka_unit_test(rule_4_swapping_one_lane_during_a_commit_is_refused_with_a_note),
        cmocka_unit_test(rule_5_a_snapshot_is_not_replaced_while_it_is_read),
        cmocka_unit_test(rule_6_events_of_every_length_are_read_whole_across_pages),
        cmocka_unit_test(marks_keep_names_of_every_length_at_every_depth),
        cmocka_unit_test(rule_6_overwritten_events_are_counted_exactly_and_discarded_ones_are_not),
        cmocka_unit_test(rule_6_dropped_events_are_counted_exactly),
        cmocka_unit_test(an_unfinished_write_is_never_overwritten),
        cmocka_unit_test(rule_7_a_corrupt_lane_disables_all_lanes_and_says_so),
        cmocka_unit_test(rule_7_an_event_that_runs_past_what_is_committed_is_damage),
        cmocka_unit_test(rule_7_no_damage_to_a_lane_crashes_the_program),
        cmocka_unit_test(the_worst_span_keeps_its_latency_even_when_the_swap_is_refused),
        cmocka_unit_test(threads_that_come_and_go_reuse_lanes),
        cmocka_unit_test(a_forked_child_gets_its_own_lanes_even_in_the_middle_of_a_write),
        cmocka_unit_test(a_program_may_close_the_librarys_descriptor),
        cmocka_unit_test(options_of_other_versions_are_taken_unless_they_ask_for_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
