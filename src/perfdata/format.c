#include "perfdata/format.h"

static const char *const kernel_names[] = {"MMAP",
                                           "LOST",
                                           "COMM",
                                           "EXIT",
                                           "THROTTLE",
                                           "UNTHROTTLE",
                                           "FORK",
                                           "READ",
                                           "SAMPLE",
                                           "MMAP2",
                                           "AUX",
                                           "ITRACE_START",
                                           "LOST_SAMPLES",
                                           "SWITCH",
                                           "SWITCH_CPU_WIDE",
                                           "NAMESPACES",
                                           "KSYMBOL",
                                           "BPF_EVENT",
                                           "CGROUP",
                                           "TEXT_POKE",
                                           "AUX_OUTPUT_HW_ID",
                                           "CALLCHAIN_DEFERRED"};

static const char *const tool_names[] = {
    "ATTR",          "EVENT_TYPE",  "TRACING_DATA",   "BUILD_ID",   "FINISHED_ROUND", "ID_INDEX",
    "AUXTRACE_INFO", "AUXTRACE",    "AUXTRACE_ERROR", "THREAD_MAP", "CPU_MAP",        "STAT_CONFIG",
    "STAT",          "STAT_ROUND",  "EVENT_UPDATE",   "TIME_CONV",  "FEATURE",        "COMPRESSED",
    "FINISHED_INIT", "COMPRESSED2", "BPF_METADATA",
};

bool format_starts_directory(struct bytes start)
{
    return start.size >= sizeof(struct file_header) &&
           load_u64(start.data + offsetof(struct file_header, size)) != FORMAT_PIPE_HEADER_SIZE &&
           (load_u64(start.data + offsetof(struct file_header, features)) >> FEATURE_DIRECTORY & 1);
}

const char *format_record_name(uint32_t type)
{
    if (type - PERF_RECORD_MMAP < countof(kernel_names))
        return kernel_names[type - PERF_RECORD_MMAP];
    type -= FORMAT_FIRST_TOOL_RECORD;
    return type < countof(tool_names) ? tool_names[type] : NULL;
}

uint64_t format_payload_size(const struct record *record)
{
    struct cursor in = record_body(record);
    if (record->type == FORMAT_RECORD_TRACING_DATA)
        return cursor_u32(&in);
    return record->type == FORMAT_RECORD_AUXTRACE ? cursor_u64(&in) : 0;
}

struct perf_event_attr format_read_attr(struct bytes bytes)
{
    struct perf_event_attr attr = {0};
    if (bytes.size)
        memcpy(&attr, bytes.data, MIN(bytes.size, sizeof attr));
    attr.size = sizeof attr;
    return attr;
}

uint32_t format_attr_size(const struct events *events)
{
    uint32_t size = PERF_ATTR_SIZE_VER0;
    vector_each (event, &events->all)
        size = MAX(size, abi_attr_size(&(*event)->attr));
    return size;
}

void format_add_attr(struct buffer *out, const struct perf_event_attr *attr, uint32_t size)
{
    struct perf_event_attr sized = *attr;
    sized.size = size;
    buffer_add(out, &sized, size);
}
