/*
 * Notices CPUs that go offline and come online. One thread at a time.
 *
 * A task's events outlast that. A whole CPU's are taken off it for good, also by a suspend, and the kernel
 * does not say so. But it breaks up their groups, so a disabled group of two on each CPU tells of even the
 * shortest absence. Reading it does not interrupt that CPU.
 */
#pragma once

#include "base/warnings.h"
#include "event/kernel.h"

struct hotplug {
    const struct kernel *kernel;
    bool has_cpu_events;
    VECTOR(struct online_cpu) online;
    int_vector left, reopened; /* ever */
    uint64_t polled_at, polled_before, longest_gap;
};

struct hotplug_changes {
    int_vector left, came; /* a CPU can be in both */
};

/* Call it before opening the events on `online`. Without `has_cpu_events` it goes by sysfs alone. */
void hotplug_open(struct hotplug *hotplug, const struct kernel *kernel, const int_vector *online,
                  bool has_cpu_events);
void hotplug_close(struct hotplug *hotplug);

/* What has happened since the last call. */
struct hotplug_changes hotplug_poll(struct hotplug *hotplug);
void hotplug_changes_free(struct hotplug_changes *changes);

/* Notes that a CPU which came online has its events again. */
void hotplug_note_reopened(struct hotplug *hotplug, int cpu);

/* Says which CPUs left and were reopened, of those in `chosen` unless that is empty. */
void hotplug_warn(const struct hotplug *hotplug, const int_vector *chosen, struct warnings *warnings);

/* For ENODEV from an event on a whole CPU. */
bool hotplug_is_offline(const struct kernel *kernel, int cpu);

/* The offline CPUs to be ready for: all that are present, and then the next few that could be added. */
void hotplug_spare_cpus(const struct kernel *kernel, const int_vector *online, int_vector *present,
                        int_vector *absent);
