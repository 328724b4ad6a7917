#include "catalog/generic.h"

#include "base/text.h"

#include <inttypes.h>
#include <strings.h>

/* Each table is indexed by the kernel's number. The first spelling is the usual one. */
typedef const char *const spellings[5];

static spellings hardware_names[] = {
    {"cycles", "cpu-cycles"},
    {"instructions"},
    {"cache-references"},
    {"cache-misses"},
    {"branches", "branch-instructions"},
    {"branch-misses"},
    {"bus-cycles"},
    {"stalled-cycles-frontend", "idle-cycles-frontend"},
    {"stalled-cycles-backend", "idle-cycles-backend"},
    {"ref-cycles"},
};

static spellings software_names[] = {
    {"cpu-clock"},
    {"task-clock"},
    {"page-faults", "faults"},
    {"context-switches", "cs"},
    {"cpu-migrations", "migrations"},
    {"minor-faults"},
    {"major-faults"},
    {"alignment-faults"},
    {"emulation-faults"},
    {"dummy"},
    {"bpf-output"},
    {"cgroup-switches"},
};

static spellings cache_names[] = {
    {"L1-dcache", "l1-data", "l1-d", "l1d"},
    {"L1-icache", "l1-instruction", "l1-i", "l1i"},
    {"LLC", "L2"},
    {"dTLB", "d-tlb", "data-tlb"},
    {"iTLB", "i-tlb", "instruction-tlb"},
    {"branch", "bpu", "btb", "bpc"},
    {"node"},
};

static spellings operation_names[] = {
    {"load", "loads", "read"},
    {"store", "stores", "write"},
    {"prefetch", "prefetches", "speculative-read", "speculative-load"},
};

static spellings result_names[] = {
    {"refs", "reference", "ops", "access"},
    {"misses", "miss"},
};

/* Matches the longest spelling that is followed by a dash or the end, and steps past it. */
static int take_word(const char **text, spellings *table, size_t count)
{
    int found = -1;
    size_t longest = 0;
    for (size_t number = 0; number < count; number++) {
        for (const char *const *word = table[number]; *word; word++) {
            size_t length = strlen(*word);
            if (length > longest && strncasecmp(*text, *word, length) == 0 &&
                (!(*text)[length] || (*text)[length] == '-')) {
                found = (int)number;
                longest = length;
            }
        }
    }
    *text += longest;
    if (found >= 0 && **text && (*text)[1])
        ++*text;
    return found;
}

static bool lookup_in(spellings *table, size_t count, uint32_t type, const char *name,
                      struct perf_event_attr *attr)
{
    int number = take_word(&name, table, count);
    if (number < 0 || *name)
        return false;
    attr->type = type;
    attr->config = (uint64_t)number;
    return true;
}

static bool lookup_cache(const char *name, struct perf_event_attr *attr)
{
    int cache = take_word(&name, cache_names, countof(cache_names));
    int operation = take_word(&name, operation_names, countof(operation_names));
    int result = take_word(&name, result_names, countof(result_names));
    if (cache < 0 || *name)
        return false;
    attr->type = PERF_TYPE_HW_CACHE;
    attr->config = (uint64_t)(cache | MAX(operation, 0) << 8 | MAX(result, 0) << 16);
    return true;
}

bool generic_lookup(const char *name, struct perf_event_attr *attr)
{
    return lookup_in(hardware_names, countof(hardware_names), PERF_TYPE_HARDWARE, name, attr) ||
           lookup_in(software_names, countof(software_names), PERF_TYPE_SOFTWARE, name, attr) ||
           lookup_cache(name, attr);
}

bool generic_lookup_raw(const char *name, struct perf_event_attr *attr)
{
    uint64_t code;
    if (*name++ != 'r' || !text_take_hex(&name, &code) || *name)
        return false;
    attr->type = PERF_TYPE_RAW;
    attr->config = code;
    return true;
}

static char *cache_name(size_t cache, size_t operation, bool misses)
{
    return misses ? memory_format("%s-%s-misses", cache_names[cache][0], operation_names[operation][0])
                  : memory_format("%s-%s", cache_names[cache][0], operation_names[operation][1]);
}

void generic_list(uint32_t type, string_vector *names)
{
    for (size_t i = 0; type == PERF_TYPE_HARDWARE && i < countof(hardware_names); i++)
        vector_push(names, memory_string(hardware_names[i][0]));
    for (size_t i = 0; type == PERF_TYPE_SOFTWARE && i < countof(software_names); i++)
        vector_push(names, memory_string(software_names[i][0]));
    for (size_t cache = 0; type == PERF_TYPE_HW_CACHE && cache < countof(cache_names); cache++) {
        for (size_t operation = 0; operation < countof(operation_names); operation++) {
            vector_push(names, cache_name(cache, operation, false));
            vector_push(names, cache_name(cache, operation, true));
        }
    }
}

static char *plain_name(const struct perf_event_attr *attr)
{
    uint32_t low = (uint32_t)attr->config;
    size_t cache = low & 0xff, operation = low >> 8 & 0xff, result = low >> 16;
    if (attr->type == PERF_TYPE_HARDWARE && low < countof(hardware_names))
        return memory_string(hardware_names[low][0]);
    if (attr->type == PERF_TYPE_SOFTWARE && attr->config < countof(software_names))
        return memory_string(software_names[low][0]);
    if (attr->type == PERF_TYPE_HW_CACHE && cache < countof(cache_names) &&
        operation < countof(operation_names) && result < countof(result_names))
        return cache_name(cache, operation, result);
    if (attr->type == PERF_TYPE_RAW)
        return memory_format("raw 0x%" PRIx64, (uint64_t)attr->config);
    if (attr->type == PERF_TYPE_TRACEPOINT)
        return memory_format("tracepoint %" PRIu64, (uint64_t)attr->config);
    return memory_format("type %u config 0x%" PRIx64, attr->type, (uint64_t)attr->config);
}

char *generic_describe(const struct perf_event_attr *attr)
{
    AUTO_FREE char *name = plain_name(attr);
    bool some = attr->exclude_kernel || attr->exclude_user || attr->exclude_hv;
    return memory_format("%s%s%s%s%s%.*s", name, some || attr->precise_ip ? ":" : "",
                         some && !attr->exclude_kernel ? "k" : "", some && !attr->exclude_user ? "u" : "",
                         some && !attr->exclude_hv ? "h" : "", (int)attr->precise_ip, "ppp");
}
