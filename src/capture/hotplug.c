#include "capture/hotplug.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

/* Hypervisors announce hundreds that never come. */
#define MAX_ABSENT_CPUS 4

struct online_cpu {
    int cpu, leader, member;
};

static int open_dummy(const struct kernel *kernel, int cpu, int leader)
{
    struct perf_event_attr attr = {PERF_TYPE_SOFTWARE,  sizeof attr,
                                   PERF_COUNT_SW_DUMMY, .read_format = PERF_FORMAT_GROUP,
                                   .disabled = 1,       .exclude_kernel = 1};
    return kernel->open_event(&attr, (struct kernel_place){-1, cpu, leader});
}

bool hotplug_is_offline(const struct kernel *kernel, int cpu)
{
    AUTO_CLOSE int fd = open_dummy(kernel, cpu, -1);
    return fd == -ENODEV;
}

/* Returns false if the CPU is on its way in or out, when sysfs lists it and yet it takes no event. */
static bool add_cpu(struct hotplug *hotplug, int cpu)
{
    struct online_cpu added = {cpu, -1, -1};
    if (hotplug->has_cpu_events)
        added.leader = open_dummy(hotplug->kernel, cpu, -1);
    if (added.leader == -ENODEV)
        return false;
    if (added.leader >= 0)
        added.member = open_dummy(hotplug->kernel, cpu, added.leader);
    vector_push(&hotplug->online, added);
    return true;
}

static void close_cpu(struct online_cpu *cpu)
{
    file_close(&cpu->member);
    file_close(&cpu->leader);
}

void hotplug_open(struct hotplug *hotplug, const struct kernel *kernel, const int_vector *online,
                  bool has_cpu_events)
{
    *hotplug = (struct hotplug){kernel, has_cpu_events, .polled_at = thread_now()};
    vector_each (cpu, online)
        add_cpu(hotplug, *cpu);
}

void hotplug_close(struct hotplug *hotplug)
{
    vector_each (cpu, &hotplug->online)
        close_cpu(cpu);
    vector_free(&hotplug->online);
    vector_free(&hotplug->left);
    vector_free(&hotplug->reopened);
}

static bool has_lost_its_events(const struct online_cpu *cpu)
{
    uint64_t group[3]; /* its size, and a count for each */
    return cpu->member >= 0 && read(cpu->leader, group, sizeof group) > 0 && group[0] == 1;
}

static bool is_known(const struct hotplug *hotplug, int cpu)
{
    vector_each (known, &hotplug->online)
        if (known->cpu == cpu)
            return true;
    return false;
}

struct hotplug_changes hotplug_poll(struct hotplug *hotplug)
{
    struct hotplug_changes changes = {0};
    hotplug->polled_before = hotplug->polled_at;
    hotplug->polled_at = thread_now();
    AUTO_VECTOR int_vector listed = {0};
    if (!kernel_online_cpus(hotplug->kernel, &listed, &(struct error){0}))
        return changes;
    for (size_t i = hotplug->online.count; i--;) {
        struct online_cpu *cpu = &hotplug->online.items[i];
        if (int_vector_has(&listed, cpu->cpu) && !has_lost_its_events(cpu))
            continue;
        vector_push(&changes.left, cpu->cpu);
        int_vector_add_sorted(&hotplug->left, cpu->cpu);
        close_cpu(cpu);
        vector_remove(&hotplug->online, i);
    }
    vector_each (cpu, &listed)
        if (!is_known(hotplug, *cpu) && add_cpu(hotplug, *cpu))
            vector_push(&changes.came, *cpu);
    return changes;
}

void hotplug_changes_free(struct hotplug_changes *changes)
{
    vector_free(&changes->left);
    vector_free(&changes->came);
}

void hotplug_note_reopened(struct hotplug *hotplug, int cpu)
{
    int_vector_add_sorted(&hotplug->reopened, cpu);
    hotplug->longest_gap = MAX(hotplug->longest_gap, thread_now() - hotplug->polled_before);
}

/* "CPU 3" or "CPUs 1,3". Returns false if there is none. */
static bool describe_cpus(struct buffer *out, const int_vector *cpus, const int_vector *chosen)
{
    AUTO_BUFFER struct buffer list = {0};
    vector_each (cpu, cpus)
        if (!chosen->count || int_vector_has(chosen, *cpu))
            buffer_format(&list, "%s%d", list.size ? "," : "", *cpu);
    const char *text = buffer_terminate(&list);
    buffer_format(out, "CPU%s %s", strchr(text, ',') ? "s" : "", text);
    return *text;
}

void hotplug_warn(const struct hotplug *hotplug, const int_vector *chosen, struct warnings *warnings)
{
    AUTO_BUFFER struct buffer left = {0}, reopened = {0};
    if (describe_cpus(&left, &hotplug->left, chosen))
        warnings_add(warnings, "%s went offline during the run", buffer_terminate(&left));
    if (describe_cpus(&reopened, &hotplug->reopened, chosen))
        warnings_add(warnings, "%s came online during the run; up to %" PRIu64 " ms after that went unseen",
                     buffer_terminate(&reopened), hotplug->longest_gap / NS_PER_MS + 1);
}

static void read_cpus(const struct kernel *kernel, const char *name, int_vector *cpus)
{
    AUTO_FREE char *list = file_read_line(AT_FDCWD, "%s/sys/devices/system/cpu/%s", kernel->root, name);
    if (list && !text_to_numbers(list, cpus))
        cpus->count = 0;
}

void hotplug_spare_cpus(const struct kernel *kernel, const int_vector *online, int_vector *present,
                        int_vector *absent)
{
    AUTO_VECTOR int_vector possible = {0}, all_present = {0};
    read_cpus(kernel, "possible", &possible);
    read_cpus(kernel, "present", &all_present);
    vector_each (cpu, &possible) {
        if (int_vector_has(online, *cpu))
            continue;
        if (int_vector_has(&all_present, *cpu))
            vector_push(present, *cpu);
        else if (absent->count < MAX_ABSENT_CPUS)
            vector_push(absent, *cpu);
    }
}
