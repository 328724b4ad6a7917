#include "perfdata/features.h"

#include "base/file.h"
#include "base/text.h"
#include "event/sideband.h"

#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#define ANONYMOUS_GROUP "{anon_group}"

#define STRING_ALIGNMENT 64
#define BUILD_ID_HAS_SIZE (1 << 15)

struct buffer *features_begin(struct features *features, unsigned number)
{
    features->present |= UINT64_C(1) << number;
    features->sections[number].size = 0;
    return &features->sections[number];
}

struct features features_copy(const struct features *features)
{
    struct features copy = {features->present};
    for (size_t i = 0; i < FEATURE_COUNT; i++)
        buffer_add_bytes(&copy.sections[i], buffer_bytes(&features->sections[i]));
    buffer_add_bytes(&copy.tags, buffer_bytes(&features->tags));
    buffer_terminate(&copy.tags);
    return copy;
}

void features_free(struct features *features)
{
    for (size_t i = 0; i < FEATURE_COUNT; i++)
        buffer_free(&features->sections[i]);
    buffer_free(&features->tags);
    features->present = 0;
}

void features_pack(const struct features *features, struct buffer *out)
{
    for (unsigned number = 0; number < FEATURE_COUNT; number++) {
        if (features_has(features, number)) {
            buffer_varint(out, number);
            buffer_varint(out, features->sections[number].size);
            buffer_add_bytes(out, buffer_bytes(&features->sections[number]));
        }
    }
}

void features_unpack(struct features *features, struct bytes packed)
{
    for (struct cursor in = cursor_over(packed); cursor_left(&in);) {
        uint64_t number = cursor_varint(&in);
        struct bytes section = cursor_bytes(&in, cursor_varint(&in));
        if (!cursor_overran(&in) && number < FEATURE_COUNT && !features_has(features, (unsigned)number))
            buffer_add_bytes(features_begin(features, (unsigned)number), section);
    }
}

struct cursor features_cursor(const struct features *features, unsigned number)
{
    return cursor_over(buffer_bytes(&features->sections[number]));
}

const char *features_take_string(struct cursor *in)
{
    struct cursor padded = cursor_over(cursor_bytes(in, cursor_u32(in)));
    return cursor_string(&padded);
}

const char *features_string(const struct features *features, unsigned number)
{
    struct cursor in = features_cursor(features, number);
    return features_take_string(&in);
}

struct time_range features_sample_times(const struct features *features)
{
    struct cursor in = features_cursor(features, FEATURE_SAMPLE_TIME);
    struct time_range times;
    times.first = cursor_u64(&in);
    times.last = cursor_u64(&in);
    return times.first <= times.last ? times : (struct time_range){0};
}

uint64_t features_wall_shift(const struct features *features)
{
    struct cursor in = features_cursor(features, FEATURE_CLOCK_DATA);
    cursor_skip(&in, 2 * sizeof(uint32_t)); /* the section's version, and the clock */
    uint64_t wall = cursor_u64(&in), timestamp = cursor_u64(&in);
    return cursor_overran(&in) ? 0 : wall - timestamp;
}

void features_name_events(const struct features *features, struct events *events)
{
    struct cursor in = features_cursor(features, FEATURE_EVENT_DESCRIPTIONS);
    uint32_t count = cursor_u32(&in), attr_size = cursor_u32(&in);
    for (uint32_t i = 0; i < count && !cursor_overran(&in); i++) {
        cursor_skip(&in, attr_size);
        uint32_t id_count = cursor_u32(&in);
        const char *name = features_take_string(&in);
        struct bytes ids = cursor_array(&in, id_count, sizeof(uint64_t));
        struct event *event = ids.size ? map_get(&events->by_id, load_u64(ids.data)) : NULL;
        if (!event && count == events->all.count)
            event = events->all.items[i];
        if (event && *name && !event->name)
            event_set_name(event, name);
    }
}

void features_read_build_ids(struct bytes entries, struct objects *objects)
{
    for (struct record entry; record_take(&entries, &entry);) {
        struct cursor in = record_body(&entry);
        cursor_u32(&in); /* the machine: -1 for the host */
        struct bytes id = cursor_bytes(&in, BUILD_ID_MAX);
        size_t size = cursor_u8(&in);
        cursor_skip(&in, 3);
        const char *path = cursor_string(&in);
        unsigned mode = record_cpu_mode(&entry);
        if (cursor_overran(&in) || mode == PERF_RECORD_MISC_GUEST_KERNEL ||
            mode == PERF_RECORD_MISC_GUEST_USER)
            continue;
        if (entry.misc & BUILD_ID_HAS_SIZE)
            id.size = MIN(id.size, size);
        struct build_id build_id = build_id_from(id);
        /* The kernel is listed under the path of its image, if perf found one. */
        bool is_kernel =
            mode == PERF_RECORD_MISC_KERNEL && path[0] == '/' && !strstr(text_base_name(path), ".ko");
        objects_add_build_id(objects, is_kernel ? OBJECT_KERNEL_PATH : path, &build_id);
    }
}

static void add_padded(struct buffer *out, const char *string)
{
    buffer_text(out, string);
    buffer_fill(out, 0, STRING_ALIGNMENT - strlen(string) % STRING_ALIGNMENT);
}

static void add_string(struct buffer *out, const char *string)
{
    buffer_u32(out, (uint32_t)align_up(strlen(string) + 1, STRING_ALIGNMENT));
    add_padded(out, string);
}

static void describe_cpu(struct features *features)
{
    struct buffer *out = features_begin(features, FEATURE_CPU_COUNT);
    buffer_u32(out, (uint32_t)sysconf(_SC_NPROCESSORS_CONF));
    buffer_u32(out, (uint32_t)sysconf(_SC_NPROCESSORS_ONLN));

    /* The first CPU is enough, and the whole file is slow to read on a large machine. */
    char text[1024] = {0};
    AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, "/proc/cpuinfo", 0, NULL);
    if (fd < 0 || read(fd, text, sizeof text - 1) <= 0)
        return;
    char *line = strstr(text, "model name");
    char *model = line ? strstr(text_take_line(&line), ": ") : NULL;
    if (model)
        add_string(features_begin(features, FEATURE_CPU_DESCRIPTION), model + 2);
}

void features_describe_machine(struct features *features, int argc, char *const *argv)
{
    struct utsname system;
    uname(&system);
    add_string(features_begin(features, FEATURE_HOSTNAME), system.nodename);
    add_string(features_begin(features, FEATURE_OS_RELEASE), system.release);
    add_string(features_begin(features, FEATURE_VERSION), "ringside " RINGSIDE_VERSION);
    add_string(features_begin(features, FEATURE_ARCH), system.machine);
    describe_cpu(features);
    buffer_u64(features_begin(features, FEATURE_TOTAL_MEMORY),
               (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize() / KIB);
    struct buffer *out = features_begin(features, FEATURE_COMMAND_LINE);
    buffer_u32(out, (uint32_t)argc);
    for (int i = 0; i < argc; i++)
        add_string(out, argv[i]);
}

struct feature_group features_group_of(const struct features *features, uint32_t leader)
{
    struct cursor in = features_cursor(features, FEATURE_GROUPS);
    for (uint32_t left = cursor_u32(&in); left && !cursor_overran(&in); left--) {
        const char *name = features_take_string(&in);
        uint32_t first = cursor_u32(&in), count = cursor_u32(&in);
        if (first == leader && count > 1 && !cursor_overran(&in))
            return (struct feature_group){strcmp(name, ANONYMOUS_GROUP) == 0 ? NULL : name, leader, count};
    }
    return (struct feature_group){NULL, leader, 1};
}

static void describe_groups(struct features *features, const struct events *events)
{
    AUTO_BUFFER struct buffer groups = {0};
    uint32_t count = 0;
    for (uint32_t leader = 0, end; leader < events->all.count; leader = end) {
        for (end = leader + 1; end < events->all.count && events->all.items[end]->leader == leader;)
            end++;
        if (end - leader == 1)
            continue;
        count++;
        add_string(&groups, ANONYMOUS_GROUP);
        buffer_u32(&groups, leader);
        buffer_u32(&groups, end - leader);
    }
    if (count) {
        struct buffer *out = features_begin(features, FEATURE_GROUPS);
        buffer_u32(out, count);
        buffer_add_bytes(out, buffer_bytes(&groups));
    }
}

/* The events' clock beside the time of day, at one moment. */
static void describe_clock(struct features *features, clockid_t clock)
{
    struct timespec times[2];
    if (clock_gettime(CLOCK_REALTIME, &times[0]) != 0 || clock_gettime(clock, &times[1]) != 0)
        return;
    struct buffer *out = features_begin(features, FEATURE_CLOCK_DATA);
    buffer_u32(out, 1); /* the section's version */
    buffer_u32(out, (uint32_t)clock);
    for (size_t i = 0; i < countof(times); i++)
        buffer_u64(out, (uint64_t)times[i].tv_sec * NS_PER_SECOND + (uint64_t)times[i].tv_nsec);
}

void features_describe_events(struct features *features, const struct events *events)
{
    struct buffer *out = features_begin(features, FEATURE_EVENT_DESCRIPTIONS);
    buffer_u32(out, (uint32_t)events->all.count);
    uint32_t attr_size = format_attr_size(events);
    buffer_u32(out, attr_size);
    vector_each (item, &events->all) {
        const struct event *event = *item;
        /* A reader matches a description to its attr by the first id, so that one is enough. */
        uint32_t id_count = event->ids.count != 0;
        format_add_attr(out, &event->attr, attr_size);
        buffer_u32(out, id_count);
        add_string(out, event->name);
        buffer_add(out, event->ids.items, id_count * sizeof(uint64_t));
        if ((event->attr.sample_type & PERF_SAMPLE_BRANCH_STACK) &&
            !(event->attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK))
            features_begin(features, FEATURE_BRANCH_STACK);
    }
    describe_groups(features, events);
    const struct perf_event_attr *first = &events->all.items[0]->attr;
    if (first->use_clockid)
        describe_clock(features, first->clockid);
}

void features_describe_compression(struct features *features, int level, size_t largest_unpacked)
{
    struct buffer *out = features_begin(features, FEATURE_COMPRESSED);
    buffer_u32(out, 0); /* the section's version */
    buffer_u32(out, 1); /* zstd */
    buffer_u32(out, (uint32_t)level);
    buffer_u32(out, 0); /* the ratio, which is not known yet */
    buffer_u32(out, (uint32_t)largest_unpacked);
}

void features_set_capture_time(struct features *features, uint64_t timestamp)
{
    struct buffer *section = &features->sections[FEATURE_CLOCK_DATA];
    uint64_t shift = features_wall_shift(features);
    if (section->size < 2 * sizeof(uint32_t) + 2 * sizeof(uint64_t))
        return;
    section->size = 2 * sizeof(uint32_t); /* the section's version, and the clock */
    buffer_u64(section, timestamp + shift);
    buffer_u64(section, timestamp);
}

void features_set_sample_times(struct features *features, struct time_range times)
{
    struct buffer *out = features_begin(features, FEATURE_SAMPLE_TIME);
    buffer_u64(out, times.first);
    buffer_u64(out, times.last);
}

void features_list_build_ids(struct features *features, const struct frames *frames)
{
    struct buffer *out = features_begin(features, FEATURE_BUILD_ID);
    CLEANUP(map_free) struct map listed = {0};
    for (uint32_t i = 0; i < frames_count(frames); i++) {
        struct object *object = frames_at(frames, i)->key.object;
        if (map_get(&listed, object->index))
            continue;
        map_put(&listed, object->index, object);
        struct build_id id = object_build_id(object);
        if (!id.size)
            continue;
        uint16_t mode = object_is_kernel(object) ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
        size_t start = sideband_begin(out, 0, mode | BUILD_ID_HAS_SIZE);
        buffer_u32(out, UINT32_MAX);
        buffer_add(out, id.bytes, BUILD_ID_MAX);
        buffer_char(out, (char)id.size);
        buffer_fill(out, 0, 3);
        add_padded(out, object->identity.path);
        sideband_end(out, start);
    }
}
