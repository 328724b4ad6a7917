/* The constants of perf.data. docs/format.md describes the parts that are our own. */
#pragma once

#include "base/buffer.h"
#include "event/event.h"

#define FORMAT_MAGIC "PERFILE2"
#define FORMAT_MAGIC_SWAPPED "2ELIFREP"
#define FORMAT_MAGIC_ANCIENT "PERFFILE"
#define FORMAT_MAGIC_SIZE 8
#define FORMAT_PIPE_HEADER_SIZE 16

/* In a directory, the header has this name, and each ring's records are in "data.N". */
#define FORMAT_DIRECTORY_HEADER "data"
#define FORMAT_DIRECTORY_PART FORMAT_DIRECTORY_HEADER ".%u"

/* Where we write that header before it replaces the last. */
#define FORMAT_DIRECTORY_HEADER_DRAFT ".header"

struct file_section {
    uint64_t offset, size;
};

struct file_header {
    char magic[FORMAT_MAGIC_SIZE];
    uint64_t size;
    uint64_t attr_size; /* of an attr and the section of ids that follows it */
    struct file_section attrs, data, event_types;
    uint64_t features[4];
};

/* Records that perf itself writes, as opposed to the kernel. */
enum {
    FORMAT_FIRST_TOOL_RECORD = 64,
    FORMAT_RECORD_ATTR = 64,
    FORMAT_RECORD_EVENT_TYPE = 65,
    FORMAT_RECORD_TRACING_DATA = 66,
    FORMAT_RECORD_BUILD_ID = 67,
    FORMAT_RECORD_FINISHED_ROUND = 68,
    FORMAT_RECORD_AUXTRACE = 71,
    FORMAT_RECORD_EVENT_UPDATE = 78,
    FORMAT_RECORD_FEATURE = 80,
    FORMAT_RECORD_COMPRESSED = 81,
    FORMAT_RECORD_COMPRESSED2 = 83,
    FORMAT_RECORD_TYPES = 128, /* any type from here on is counted as unknown */
};

enum {
    FEATURE_TRACING_DATA = 1,
    FEATURE_BUILD_ID = 2,
    FEATURE_HOSTNAME = 3,
    FEATURE_OS_RELEASE = 4,
    FEATURE_VERSION = 5,
    FEATURE_ARCH = 6,
    FEATURE_CPU_COUNT = 7,
    FEATURE_CPU_DESCRIPTION = 8,
    FEATURE_CPU_ID = 9,
    FEATURE_TOTAL_MEMORY = 10,
    FEATURE_COMMAND_LINE = 11,
    FEATURE_EVENT_DESCRIPTIONS = 12,
    FEATURE_BRANCH_STACK = 15,
    FEATURE_GROUPS = 17,
    FEATURE_SAMPLE_TIME = 21,
    FEATURE_DIRECTORY = 24,
    FEATURE_COMPRESSED = 27,
    FEATURE_CLOCK_DATA = 29,
    FEATURE_COUNT = 64, /* later ones are passed over */
};

/* The kind of EVENT_UPDATE record that names an event. */
#define FORMAT_EVENT_UPDATE_NAME 2

/* Limits on what a file may claim, far above real use. */
#define FORMAT_MAX_EVENTS 65536
#define FORMAT_MAX_LATE_EVENTS 64 /* that a stream announces after its first samples */
#define FORMAT_MAX_TAGS (32 * KIB)
#define FORMAT_MAX_SECTION (1024 * MIB)

/* Whether it starts as perf.data of any kind does, even one that is refused. */
static inline bool format_has_magic(struct bytes start)
{
    return bytes_start_with(start, FORMAT_MAGIC, FORMAT_MAGIC_SIZE) ||
           bytes_start_with(start, FORMAT_MAGIC_SWAPPED, FORMAT_MAGIC_SIZE) ||
           bytes_start_with(start, FORMAT_MAGIC_ANCIENT, FORMAT_MAGIC_SIZE);
}

/* Whether the start of perf.data is that of a directory's header. */
bool format_starts_directory(struct bytes start);

/* perf's name for a record type, without "PERF_RECORD_", or NULL. */
const char *format_record_name(uint32_t type);

/* How many bytes follow a record without being part of it. */
uint64_t format_payload_size(const struct record *record);

static inline bool format_is_compressed(uint32_t type)
{
    return type == FORMAT_RECORD_COMPRESSED || type == FORMAT_RECORD_COMPRESSED2;
}

/* Reads an attr of any size. Fields that it lacks are zero, and those that we do not know are dropped. */
struct perf_event_attr format_read_attr(struct bytes bytes);

/* The least size that holds each of the attrs. perf refuses a file whose attrs are larger than its own. */
uint32_t format_attr_size(const struct events *events);
void format_add_attr(struct buffer *out, const struct perf_event_attr *attr, uint32_t size);
