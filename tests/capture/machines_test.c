/*
 * Plays whole machines that no real kernel here could stand in for. An event is a memory file, which serves
 * as its ring and as what it reads; this program's own ioctl() and getpagesize() do the rest.
 */
#include "support.h"

#include "flight/backward.h"
#include "played_capture.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MANY_CPUS 1024

static struct {
    int page_size;
    size_t opened_on[MANY_CPUS]; /* sampling events, by CPU */
    int (*refuse)(const struct perf_event_attr *attr, struct kernel_place place);
    uint64_t running[2]; /* what CPUs 0 and 1 read, of 1,000 enabled */
    int pauses;
    long timer_resolution;
    int group_on[MANY_CPUS]; /* the latest leader that is read as a group, by CPU */
    uint64_t last_id;
} machine;

int clock_getres(clockid_t clock, struct timespec *resolution)
{
    (void)clock;
    *resolution = (struct timespec){0, machine.timer_resolution};
    return 0;
}

/* ThreadSanitizer calls it before it is ready to check anything. */
__attribute__((no_sanitize("thread"))) int getpagesize(void)
{
    return machine.page_size ? machine.page_size : (int)sysconf(_SC_PAGESIZE);
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (_IOC_TYPE(request) != '$')
        return (int)syscall(SYS_ioctl, fd, request, argument);
    if (request == PERF_EVENT_IOC_ID)
        *(uint64_t *)argument = ++machine.last_id;
    machine.pauses += request == PERF_EVENT_IOC_PAUSE_OUTPUT;
    return 0;
}

static int open_event(const struct perf_event_attr *attr, struct kernel_place place)
{
    int refusal = machine.refuse ? machine.refuse(attr, place) : 0;
    int fd = refusal ? -1 : memfd_create("event", 0);
    if (fd < 0)
        return refusal ? -refusal : -errno;
    uint64_t reading[] = {0, 1000, machine.running[place.cpu & 1], (uint64_t)fd, 0};
    assert_int_equal(ftruncate(fd, 64 * MIB), 0);
    if (attr->read_format & SAMPLING_READ_TIMES)
        assert_int_equal(pwrite(fd, reading, sizeof reading, 0), sizeof reading);
    if (!event_is_dummy(attr) && place.cpu >= 0)
        machine.opened_on[place.cpu]++;
    if ((attr->read_format & PERF_FORMAT_GROUP) && place.group_fd < 0)
        machine.group_on[place.cpu] = fd;
    return fd;
}

static void set_online(const char *cpus)
{
    hybrid_root_put("sys/devices/system/cpu/online", cpus);
}

static int set_up(__attribute__((unused)) void **state)
{
    memset(&machine, 0, sizeof machine);
    play_kernel(open_event);
    return 0;
}

static bool open_capture(const char *events, size_t ring_size)
{
    plan_capture(events, ring_size);
    return capture_open(&run.capture, &run.warnings, &run.err);
}

static const char *closing_note(void)
{
    static char all[4096];
    capture_conclude(&run.capture);
    all[0] = '\0';
    table_each (const char, entry, &run.warnings.texts)
        strncat(all, table_key(&run.warnings.texts, entry), sizeof all - strlen(all) - 1);
    return all;
}

static void set_descriptor_limit(rlim_t most)
{
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    if (most != RLIM_INFINITY && most > limit.rlim_max)
        skip_because("needs a higher hard limit on open files");
    limit.rlim_cur = MIN(most, limit.rlim_max);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

TEST(a_thousand_cpus_each_get_their_events_in_a_bounded_share_of_memory)
{
    set_descriptor_limit(5 * MANY_CPUS);
    set_online("0-1023");
    assert_true(open_capture("cpu-clock", 0));
    for (int cpu = 0; cpu < MANY_CPUS; cpu++)
        assert_int_equal(machine.opened_on[cpu], 1);
    const struct rings *rings = &run.capture.rings;
    size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize();
    assert_true((rings->sample_size + rings->sideband.items[0].ring.size) * MANY_CPUS <=
                MAX(memory / 32, 1024 * MIB));
    assert_true(run.capture.event_fds.events.all.items[0]->attr.sample_stack_user * 8 <= rings->sample_size);
    assert_int_equal(run.capture.jobs, 1 + MIN(thread_usable_cpus(), MANY_CPUS));
}

TEST(a_thousand_cpus_with_a_thousand_descriptors_are_told_what_to_raise)
{
    set_online("0-1023");
    set_descriptor_limit(MANY_CPUS);
    bool opened = open_capture("cpu-clock", 0);
    set_descriptor_limit(RLIM_INFINITY);
    assert_false(opened);
    assert_contains(run.err.hint, "ulimit -n");
}

TEST(a_cpu_that_comes_online_unforeseen_is_noted)
{
    set_online("0,2-3,7");
    assert_true(open_capture("cpu-clock", 0));
    assert_memory_equal(machine.opened_on, ((size_t[]){1, 0, 1, 1, 0, 0, 0, 1}), 8 * sizeof(size_t));
    set_online("0-3,7");
    assert_contains(closing_note(), "CPU 1 came online");
}

TEST(an_offline_cpu_that_was_asked_for_is_refused)
{
    set_online("0,2");
    vector_push(&run.target.cpus, 1);
    assert_false(open_capture("cpu-clock", 0));
    assert_contains(run.err.message, "CPU 1: it is offline");
}

static void set_pluggable(const char *present, const char *possible)
{
    hybrid_root_put("sys/devices/system/cpu/present", present);
    hybrid_root_put("sys/devices/system/cpu/possible", possible);
}

TEST(a_task_has_events_waiting_on_offline_cpus_and_on_a_few_absent_ones)
{
    set_pluggable("0-2", "0-239");
    assert_true(open_capture("cpu-clock", 0));
    assert_memory_equal(machine.opened_on, ((size_t[]){1, 1, 1, 1, 1, 1, 1, 0}), 8 * sizeof(size_t));
    set_online("0-3");
    assert_string_equal(closing_note(), "");
}

TEST(a_whole_cpu_that_comes_online_gets_events_whose_ids_were_listed_at_the_start)
{
    set_pluggable("0-2", "0-2");
    run.target.whole_cpus = true;
    assert_true(open_capture("cpu-clock,faults", 0));
    const struct event *faults = run.capture.event_fds.events.all.items[1];
    assert_true(faults->ids.count == 3 && machine.opened_on[2] == 0);
    uint64_t next_id = machine.last_id + 1;
    set_online("0-2");
    capture_follow_cpus(&run.capture);
    assert_memory_equal(machine.opened_on, ((size_t[]){2, 2, 2}), 3 * sizeof(size_t));
    uint64_t sample[] = {UINT64_C(16) << 48 | PERF_RECORD_SAMPLE, next_id + 1};
    id_aliases_apply(&run.capture.rings.samples.items[2].aliases, (uint8_t *)sample, sizeof sample);
    assert_true(faults->ids.count == 3 && sample[1] == faults->ids.items[2]);
    assert_contains(closing_note(), "CPU 2 came online during the run; up to ");
}

TEST(a_whole_cpu_that_left_and_returned_between_two_looks_is_opened_again)
{
    run.target.whole_cpus = true;
    assert_true(open_capture("cpu-clock", 0));
    capture_follow_cpus(&run.capture);
    assert_memory_equal(machine.opened_on, ((size_t[]){1, 1}), 2 * sizeof(size_t));
    int leader = machine.group_on[1];
    assert_int_equal(pwrite(leader, &(uint64_t){1}, 8, lseek(leader, 0, SEEK_CUR)), 8);
    capture_follow_cpus(&run.capture);
    assert_memory_equal(machine.opened_on, ((size_t[]){1, 2}), 2 * sizeof(size_t));
    assert_contains(closing_note(), "CPU 1 went offline during the run");
}

TEST(a_clock_is_sampled_no_faster_than_the_timers_fire)
{
    machine.timer_resolution = 4 * NS_PER_MS;
    assert_true(open_capture("cpu-clock,task-clock/period=1000/,faults", 0));
    struct event **events = run.capture.event_fds.events.all.items;
    assert_int_equal(events[0]->attr.sample_freq, 250);
    assert_int_equal(events[1]->attr.sample_period, 4 * NS_PER_MS);
    assert_int_equal(events[2]->attr.sample_freq, 999);
    assert_contains(closing_note(), "sampling at 250 Hz");
}

static int unplug_cpu_1(const struct perf_event_attr *attr, struct kernel_place place)
{
    (void)attr;
    if (place.pid != -1 || place.cpu != 1)
        return 0;
    set_online("0,2");
    return ENODEV;
}

TEST(a_cpu_that_goes_offline_while_events_are_opened_costs_only_itself)
{
    set_online("0-2");
    machine.refuse = unplug_cpu_1;
    run.target.whole_cpus = true;
    assert_true(open_capture("cpu-clock", 0));
    assert_memory_equal(machine.opened_on, ((size_t[]){1, 0, 1}), 3 * sizeof(size_t));
}

TEST(with_large_pages_rings_are_whole_pages_and_follow_the_control_page)
{
    machine.page_size = 64 * KIB;
    assert_true(open_capture("cpu-clock", 64 * KIB));
    const struct rings *rings = &run.capture.rings;
    const struct ring *both[] = {&rings->samples.items[0].ring, &rings->sideband.items[0].ring};
    for (size_t i = 0; i < countof(both); i++) {
        assert_int_equal(both[i]->size % (64 * KIB), 0);
        assert_int_equal(both[i]->data - (const uint8_t *)both[i]->control, 64 * KIB);
    }
    assert_in_range(run.capture.event_fds.events.all.items[0]->attr.sample_stack_user, 4 * KIB, 8 * KIB);
}

TEST(a_thread_that_moves_between_kinds_of_core_is_not_taken_for_multiplexed)
{
    machine.running[0] = 700;
    machine.running[1] = 300;
    assert_true(open_capture("cycles,instructions", 0));
    assert_memory_equal(machine.opened_on, ((size_t[]){2, 2}), 2 * sizeof(size_t));
    assert_string_equal(closing_note(), "");
}

TEST(events_that_take_turns_at_the_counters_are_noted)
{
    machine.running[0] = 350;
    machine.running[1] = 150;
    assert_true(open_capture("cycles,instructions,cpu-clock", 0));
    assert_contains(closing_note(), "only 50% of the time");
}

static int as_linux_5_4(const struct perf_event_attr *attr, struct kernel_place place)
{
    (void)place;
    const uint8_t zeros[sizeof *attr - PERF_ATTR_SIZE_VER5] = {0};
    if (memcmp((const char *)attr + PERF_ATTR_SIZE_VER5, zeros, sizeof zeros) != 0)
        return E2BIG;
    bool unknown = load_u64((const char *)attr + ABI_FLAGS_OFFSET) >> 32 || attr->read_format >> 4 ||
                   attr->sample_type >> 20 || attr->branch_sample_type >> 17;
    bool unsafe_clock = attr->type == PERF_TYPE_HARDWARE && attr->clockid == CLOCK_REALTIME;
    return unknown || unsafe_clock || (attr->inherit && (attr->sample_type & PERF_SAMPLE_READ)) ? EINVAL : 0;
}

TEST(linux_5_4_takes_everything_that_a_flight_asks_for)
{
    machine.refuse = as_linux_5_4;
    run.sampling.overwrite = run.sampling.switch_events = run.sampling.data_addresses = true;
    assert_true(open_capture("cycles,cpu-clock/call-graph=unwind/", 0));
    assert_true(run.capture.event_fds.events.all.items[0]->attr.write_backward);
    assert_false(event_fds_sideband_event(&run.capture.event_fds)->attr.write_backward);
    assert_int_equal(event_fds_lost(&run.capture.event_fds, run.capture.rings.samples.items), 0);
}

TEST(linux_5_4_cannot_read_a_group_in_children_and_says_so)
{
    machine.refuse = as_linux_5_4;
    assert_false(open_capture("{cpu-clock,faults}:S", 0));
    assert_contains(run.err.message, "--no-inherit");
}

TEST(a_clock_that_an_interrupt_cannot_read_is_named_as_the_cause)
{
    machine.refuse = as_linux_5_4;
    run.sampling.clock = CLOCK_REALTIME;
    assert_false(open_capture("cycles", 0));
    assert_contains(run.err.message, "-k monotonic");
}

static int exit_after_one_event(const struct perf_event_attr *attr, struct kernel_place place)
{
    (void)attr;
    return place.pid > 0 && machine.opened_on[0] ? ESRCH : 0;
}

TEST(a_target_that_exits_halfway_through_attaching_is_said_to_have)
{
    machine.refuse = exit_after_one_event;
    run.target = (struct target){0};
    vector_push(&run.target.pids, getpid());
    assert_false(open_capture("cpu-clock", 0));
    assert_contains(run.err.message, "exited before it could be attached");
}

/* As the kernel does. A record that is not published is one that is still being written. */
static void write_backward(struct cpu_ring *owner, uint64_t number, size_t size, bool publishes)
{
    uint8_t *data =
        mmap(NULL, (size_t)getpagesize() + owner->ring.size, PROT_WRITE, MAP_SHARED, owner->fd, 0);
    struct perf_event_mmap_page *control = (void *)data;
    uint64_t head = control->data_head - size;
    for (size_t at = 0; at < size; at += sizeof number)
        store_u64(data + getpagesize() + ((head + at) & (owner->ring.size - 1)),
                  at ? number : (uint64_t)size << 48 | PERF_RECORD_SAMPLE);
    if (publishes)
        control->data_head = head;
    munmap(data, (size_t)getpagesize() + owner->ring.size);
}

TEST(a_backward_ring_gives_no_record_torn_or_twice_though_a_write_is_under_way)
{
    run.sampling.overwrite = true;
    assert_true(open_capture("cpu-clock", 64 * KIB));
    struct backward backward;
    backward_open(&backward, &run.capture);
    uint64_t seed = 1, written = 0, saved = 0;
    for (int turn = 0; turn < 60; turn++) {
        for (uint64_t count = random_below(&seed, 250); count; count--)
            write_backward(run.capture.rings.samples.items, ++written, 8 * (2 + random_below(&seed, 140)),
                           true);
        write_backward(run.capture.rings.samples.items, 0, 1136, false);
        ring_copy_vector copies = backward_save(&backward);
        uint64_t expected = written;
        struct bytes rest = buffer_bytes(&copies.items[0].records);
        for (struct record record; record_take(&rest, &record); expected--)
            assert_int_equal(load_u64(record.bytes.data + record.bytes.size - 8), expected);
        assert_true(copies.items[0].overrun ? expected > saved && written - expected > 50
                                            : expected == saved);
        saved = written;
        ring_copies_free(&copies);
    }
    assert_true(machine.pauses && machine.pauses % 2 == 0);
    backward_close(&backward);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SET_UP(a_thousand_cpus_each_get_their_events_in_a_bounded_share_of_memory),
        WITH_SET_UP(a_thousand_cpus_with_a_thousand_descriptors_are_told_what_to_raise),
        WITH_SET_UP(a_cpu_that_comes_online_unforeseen_is_noted),
        WITH_SET_UP(an_offline_cpu_that_was_asked_for_is_refused),
        WITH_SET_UP(a_task_has_events_waiting_on_offline_cpus_and_on_a_few_absent_ones),
        WITH_SET_UP(a_whole_cpu_that_comes_online_gets_events_whose_ids_were_listed_at_the_start),
        WITH_SET_UP(a_whole_cpu_that_left_and_returned_between_two_looks_is_opened_again),
        WITH_SET_UP(a_clock_is_sampled_no_faster_than_the_timers_fire),
        WITH_SET_UP(a_cpu_that_goes_offline_while_events_are_opened_costs_only_itself),
        WITH_SET_UP(with_large_pages_rings_are_whole_pages_and_follow_the_control_page),
        WITH_SET_UP(a_thread_that_moves_between_kinds_of_core_is_not_taken_for_multiplexed),
        WITH_SET_UP(events_that_take_turns_at_the_counters_are_noted),
        WITH_SET_UP(linux_5_4_takes_everything_that_a_flight_asks_for),
        WITH_SET_UP(linux_5_4_cannot_read_a_group_in_children_and_says_so),
        WITH_SET_UP(a_clock_that_an_interrupt_cannot_read_is_named_as_the_cause),
        WITH_SET_UP(a_target_that_exits_halfway_through_attaching_is_said_to_have),
        WITH_SET_UP(a_backward_ring_gives_no_record_torn_or_twice_though_a_write_is_under_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
