#include "capture/aggregation.h"

#include "base/file.h"
#include "base/text.h"

#include <stdio.h>

#define CPU_FOLDER "%s/sys/devices/system/cpu/cpu%d"

/* What a machine does not have or know is missing, or -1. */
static int topology_id(const struct kernel *kernel, int cpu, const char *name)
{
    AUTO_FREE char *path = memory_format(CPU_FOLDER "/topology/%s", kernel->root, cpu, name);
    int64_t id = file_read_number(AT_FDCWD, path, 0);
    return (int)MAX(id, 0);
}

static int node_of(const struct kernel *kernel, int cpu)
{
    AUTO_FREE char *path = memory_format(CPU_FOLDER, kernel->root, cpu);
    CLEANUP(string_vector_free) string_vector names = {0};
    file_list(AT_FDCWD, path, &names);
    uint64_t node;
    vector_each (name, &names)
        if (text_starts_with(*name, "node") && text_to_unsigned(*name + strlen("node"), &node))
            return (int)node;
    return 0;
}

/* The ids of dies and cores begin again in each socket. */
static struct aggregate part_of_socket(const struct kernel *kernel, enum aggregation aggregation, int cpu)
{
    int socket = topology_id(kernel, cpu, "physical_package_id"), die = topology_id(kernel, cpu, "die_id");
    struct aggregate part = {(uint64_t)socket, "S", socket};
    if (aggregation == AGGREGATE_SOCKET)
        return part;
    part = (struct aggregate){part.key << 16 | (uint16_t)die, .number = die};
    snprintf(part.prefix, sizeof part.prefix, "S%d-D", socket);
    if (aggregation == AGGREGATE_DIE)
        return part;
    part.number = topology_id(kernel, cpu, "core_id");
    part.key = part.key << 24 | (uint64_t)part.number;
    snprintf(part.prefix, sizeof part.prefix, "S%d-D%d-C", socket, die);
    return part;
}

static struct aggregate thread_named(int tid)
{
    struct aggregate thread = {(uint64_t)tid, .number = tid};
    AUTO_FREE char *name = file_read_line(AT_FDCWD, "/proc/%d/comm", tid);
    snprintf(thread.prefix, sizeof thread.prefix, "%.30s-", name ? name : "unknown");
    return thread;
}

struct aggregate aggregate_of(const struct kernel *kernel, enum aggregation aggregation, int member)
{
    switch (aggregation) {
    case AGGREGATE_ALL:
        return (struct aggregate){0};
    case AGGREGATE_CPU:
        return (struct aggregate){(uint64_t)member, "CPU", member};
    case AGGREGATE_NODE: {
        int node = node_of(kernel, member);
        return (struct aggregate){(uint64_t)node, "N", node};
    }
    case AGGREGATE_THREAD:
        return thread_named(member);
    default:
        return part_of_socket(kernel, aggregation, member);
    }
}
