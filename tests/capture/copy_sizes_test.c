/* Plays the kernel, to see which of an event's descriptors is enabled and connected after each ioctl(). */
#include "support.h"

#include "capture/copy_sizes.h"
#include "played_capture.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define MAX_FD 256

/* With these, a copy has 16 KiB at first. */
#define RING (256 * KIB)
#define RATE 999

static struct {
    struct played_event {
        struct perf_event_attr attr;
        int cpu;
        bool is_enabled, is_connected;
    } events[MAX_FD]; /* by descriptor */
    size_t with_copies;
    uint32_t refused_size;
    uint64_t last_id;
} machine;

/* The size of the copies that a CPU's ring gets, or 0 if it gets none. */
static uint32_t size_on(int cpu)
{
    uint32_t size = 0;
    for (const struct played_event *event = machine.events; event < machine.events + MAX_FD; event++) {
        if (event->cpu != cpu || !event->is_enabled || !event->attr.sample_stack_user)
            continue;
        assert_true(event->is_connected && !size);
        size = event->attr.sample_stack_user;
    }
    return size;
}

static struct played_event *find_event(int cpu, uint32_t size)
{
    for (struct played_event *event = machine.events; event < machine.events + MAX_FD; event++)
        if (event->cpu == cpu && event->attr.sample_stack_user == size)
            return event;
    fail();
    return NULL;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (fd < 0 || _IOC_TYPE(request) != '$')
        return -1;
    struct played_event *event = &machine.events[fd];
    if (request == PERF_EVENT_IOC_ID)
        *(uint64_t *)argument = ++machine.last_id;
    if (request == PERF_EVENT_IOC_SET_OUTPUT)
        event->is_connected = (int)(intptr_t)argument != -1;
    if (request == PERF_EVENT_IOC_DISABLE)
        event->is_enabled = false;
    if (request == PERF_EVENT_IOC_ENABLE) {
        event->is_enabled = true;
        size_on(event->cpu);
    }
    return 0;
}

static int open_event(const struct perf_event_attr *attr, struct kernel_place place)
{
    if (attr->sample_stack_user && attr->sample_stack_user == machine.refused_size)
        return -ENOMEM;
    int fd = memfd_create("event", 0);
    assert_in_range(fd, 0, MAX_FD - 1);
    assert_int_equal(ftruncate(fd, 64 * MIB), 0);
    machine.events[fd] = (struct played_event){*attr, place.cpu, !attr->disabled};
    machine.with_copies += attr->sample_stack_user != 0;
    return fd;
}

static int set_up(__attribute__((unused)) void **state)
{
    memset(&machine, 0, sizeof machine);
    play_kernel(open_event);
    run.sampling.frequency = RATE;
    return 0;
}

static void open_capture(const char *events, size_t ring_size)
{
    plan_capture(events, ring_size);
    assert_true(capture_try(&run.capture, &run.warnings, &run.err));
}

static void execute(void)
{
    for (int fd = 0; fd < MAX_FD; fd++)
        machine.events[fd].is_enabled |= machine.events[fd].attr.enable_on_exec;
}

/* CPU 0's worker finds that many samples, each of which needed that many bytes. */
static void drain(uint64_t samples, size_t bytes)
{
    struct copy_needs needs = {0};
    needs.samples[copy_needs_class(bytes)] = samples;
    copy_sizes_follow(&run.capture.event_fds, &run.capture.rings.samples.items[0], &needs, 0);
}

TEST(an_exec_starts_the_usual_size_and_then_each_cpu_follows_its_own_stacks)
{
    open_capture("cpu-clock", RING);
    assert_int_equal(run.capture.event_fds.events.all.items[0]->ids.count, 2 * COPY_LADDER_RUNGS);
    assert_int_equal(size_on(0), 0);
    execute();
    assert_int_equal(size_on(0), 16 * KIB);
    drain(10, 20 * KIB);
    assert_true(size_on(0) == 32 * KIB && size_on(1) == 16 * KIB);
    assert_false(find_event(0, 16 * KIB)->is_connected);
    drain(10000, 100);
    drain(10000, 100);
    assert_true(size_on(0) == 4 * KIB && size_on(1) == 16 * KIB);
}

TEST(a_change_of_size_enables_no_event_that_is_paused_or_stopped)
{
    open_capture("cpu-clock", RING);
    struct event_fds *event_fds = &run.capture.event_fds;
    execute();
    event_fds_pause(event_fds, event_fds->events.all.items[0], true);
    drain(10, 20 * KIB);
    drain(0, 0);
    assert_int_equal(size_on(0), 0);
    event_fds_pause(event_fds, event_fds->events.all.items[0], false);
    assert_true(size_on(0) == 32 * KIB && size_on(1) == 16 * KIB);
    event_fds_stop(event_fds);
    drain(10000, 100);
    drain(0, 0);
    assert_true(size_on(0) == 0 && size_on(1) == 0);
}

TEST(a_child_that_was_born_with_the_state_before_a_change_is_put_right)
{
    open_capture("cpu-clock", RING);
    execute();
    drain(10, 20 * KIB);
    find_event(0, 16 * KIB)->is_enabled = true;
    find_event(0, 32 * KIB)->is_enabled = false;
    drain(0, 0);
    assert_int_equal(size_on(0), 32 * KIB);
}

TEST(a_cpu_that_returns_goes_on_with_the_size_that_it_had)
{
    run.target.whole_cpus = true;
    open_capture("cpu-clock", RING);
    struct event_fds *event_fds = &run.capture.event_fds;
    event_fds_start(event_fds);
    drain(10, 20 * KIB);
    assert_true(event_fds_reopen(event_fds, 0, true, &run.err));
    assert_int_equal(machine.with_copies, 3 * COPY_LADDER_RUNGS);
    assert_int_equal(size_on(0), 32 * KIB);
    drain(10000, 100);
    assert_int_equal(size_on(0), 16 * KIB);
    assert_int_equal(event_fds->events.all.items[0]->ids.count, 2 * COPY_LADDER_RUNGS);
}

TEST(a_size_that_the_kernel_refuses_leaves_the_usual_one)
{
    machine.refused_size = 32 * KIB;
    open_capture("cpu-clock", RING);
    execute();
    assert_int_equal(size_on(0), 16 * KIB);
    assert_int_equal(run.capture.rings.samples.items[0].ladder.count, 0);
}

TEST(there_is_one_size_where_the_ring_is_ample_or_the_size_is_not_ours_to_change)
{
    static const struct {
        const char *events;
        size_t ring, descriptors;
        bool overwrite;
    } cases[] = {
        {"cpu-clock", 8 * MIB, 2},
        {"cpu-clock/call-graph=dwarf/", RING, 2},
        {"{cpu-clock,task-clock}", RING, 4},
        {"cpu-clock,faults/period=1/", RING, 4},
        {"cpu-clock/call-graph=unwind/", RING, 2, .overwrite = true},
    };
    for (size_t i = 0; i < countof(cases); i++) {
        run.sampling.overwrite = cases[i].overwrite;
        open_capture(cases[i].events, cases[i].ring);
        assert_int_equal(machine.with_copies, cases[i].descriptors);
        tear_down(NULL);
        set_up(NULL);
    }
    run.sampling.call_graph = (struct call_graph){CALL_GRAPH_UNWIND, 16 * KIB};
    open_capture("cpu-clock", RING);
    assert_int_equal(machine.with_copies, 2);
}

TEST(there_is_one_size_where_descriptors_are_scarce)
{
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    hybrid_root_put("sys/devices/system/cpu/online", "0-15");
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, limit.rlim_max}), 0);
    open_capture("cpu-clock", RING);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(machine.with_copies, 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SET_UP(an_exec_starts_the_usual_size_and_then_each_cpu_follows_its_own_stacks),
        WITH_SET_UP(a_change_of_size_enables_no_event_that_is_paused_or_stopped),
        WITH_SET_UP(a_child_that_was_born_with_the_state_before_a_change_is_put_right),
        WITH_SET_UP(a_cpu_that_returns_goes_on_with_the_size_that_it_had),
        WITH_SET_UP(a_size_that_the_kernel_refuses_leaves_the_usual_one),
        WITH_SET_UP(there_is_one_size_where_the_ring_is_ample_or_the_size_is_not_ours_to_change),
        WITH_SET_UP(there_is_one_size_where_descriptors_are_scarce),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
