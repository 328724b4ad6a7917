#include "fleet/slice.h"

#include "base/tags.h"
#include "base/text.h"
#include "binary/object.h"
#include "catalog/generic.h"
#include "export/pprof.h"
#include "profile/rewrite.h"

#define TRUNCATED_LOCATION 0
#define KERNEL_ADDRESSES (UINT64_C(1) << 63)

struct slice {
    struct profile profile;
    struct objects *objects;
    struct table locations; /* of numbers, by frame ID */
    u32_vector stack;
};

/* NULL if it is empty, or there is none. */
static char *take_field(char **line)
{
    char *field = strsep(line, "\t");
    return field && *field ? field : NULL;
}

static bool take_number(char **line, const char *separator, int64_t *number)
{
    return *line && text_to_signed(strsep(line, separator), number);
}

/* Without a build ID, a file would be taken for the one that has its path on this machine. */
static struct object *find_object(const struct slice *slice, const char *path, const char *build_id,
                                  bool in_kernel)
{
    struct object_identity identity = {OBJECT_PLAIN, path};
    if (build_id)
        identity.build_id = build_id_parse(&build_id);
    if (identity.build_id.size && !in_kernel)
        identity.kind = OBJECT_FILE;
    return objects_intern(slice->objects, &identity, 0);
}

static bool read_frame(struct slice *slice, char *line)
{
    struct profile *profile = &slice->profile;
    int64_t id, in_kernel, address;
    if (!take_number(&line, "\t", &id) || !take_number(&line, "\t", &in_kernel) ||
        !take_number(&line, "\t", &address))
        return false;
    uint32_t *number = table_intern(&slice->locations, &id, sizeof id, NULL);
    const char *path = take_field(&line);
    const char *build_id = take_field(&line);
    if (!path) {
        *number = TRUNCATED_LOCATION;
        return true;
    }
    /* A named frame has no address, but readers know the kernel by one. */
    struct location location = {find_object(slice, path, build_id, in_kernel),
                                in_kernel && !address ? KERNEL_ADDRESSES + profile->locations.count
                                                      : (uint64_t)address,
                                .first_call = (uint32_t)profile->calls.count};
    do {
        location.function = profile_add_function(profile, (struct function){take_field(&line), path});
        vector_push(&profile->calls, (struct call){.function = location.function});
    } while (line);
    *number = profile_add_location(profile, location);
    return true;
}

static uint32_t read_labels(struct slice *slice, char *line)
{
    struct labels labels = {.state = (uint16_t)(wait_state_named(take_field(&line)) % WAIT_STATES)};
    labels.comm = take_field(&line);
    labels.span = take_field(&line);
    labels.host = take_field(&line);
    AUTO_BUFFER struct buffer tags = {0};
    while (line) {
        const char *key = strsep(&line, "\t");
        tags_add(&tags, key, line ? strsep(&line, "\t") : "");
    }
    labels.tags = tags_in(&tags);
    return profile_add_labels(&slice->profile, labels);
}

static bool read_sample(struct slice *slice, char *line)
{
    int64_t samples, period, id;
    if (!take_number(&line, "\t", &samples) || !take_number(&line, "\t", &period))
        return false;
    u32_vector *stack = &slice->stack;
    stack->count = 0;
    for (char *ids = take_field(&line); ids;) {
        const uint32_t *number =
            take_number(&ids, " ", &id) ? table_find(&slice->locations, &id, sizeof id) : NULL;
        if (!number)
            return false;
        vector_push(stack, *number);
    }
    if (!stack->count)
        return false;
    struct profile_sample *sample = profile_begin_sample(slice->profile.shards, stack->count);
    *sample = (struct profile_sample){{(uint64_t)samples, (uint64_t)period},
                                      read_labels(slice, line),
                                      stack->items[0],
                                      (uint32_t)stack->count};
    memcpy(sample->stack, stack->items, stack->count * sizeof *stack->items);
    profile_end_sample(slice->profile.shards, sample);
    return true;
}

static bool read_lines(struct slice *slice, char *text, bool (*read)(struct slice *slice, char *line))
{
    for (char *line; (line = text_take_line(&text));)
        if (!read(slice, line))
            return false;
    return true;
}

static bool print(struct profile *profile, const char *name, const struct output *output, struct error *err)
{
    struct event event = {.attr.type = PERF_TYPE_MAX, .name = (char *)name, .wall = text_equal(name, "wall")};
    AUTO_FREE char *bare = memory_format("%.*s", (int)event_bare_length(&event), name);
    (void)generic_lookup(event.wall ? "cpu-clock" : bare, &event.attr);
    profile_finish(profile);
    profile_sort(profile, &(bool){true}, true);
    return pprof_print(profile, &(struct pprof_style){&event, true}, output, err);
}

bool fleet_print_slice(const char *event, char *frames, char *samples, const struct output *output,
                       struct error *err)
{
    CLEANUP(warnings_free) struct warnings warnings = {0};
    struct slice slice = {.objects = objects_new(&(struct object_search){0}, &warnings),
                          .locations = TABLE_OF(uint32_t)};
    profile_open(&slice.profile, 1);
    profile_add_flat(&slice.profile, (struct function){PROFILE_TRUNCATED, PROFILE_TRUNCATED});
    bool done = read_lines(&slice, frames, read_frame) && read_lines(&slice, samples, read_sample)
                    ? print(&slice.profile, event, output, err)
                    : error_set(err, "the table is damaged: a stack or a frame of its samples is missing");
    profile_close(&slice.profile);
    objects_free(slice.objects);
    table_free(&slice.locations);
    vector_free(&slice.stack);
    return done;
}
