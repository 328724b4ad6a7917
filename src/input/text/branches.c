/* Blocks are read in parallel, except that one with side-band waits for those before it, and holds up the
 * rest. */
#include "input/text/branches.h"

#include "input/text/blocks.h"
#include "input/text/mappings.h"
#include "input/text/script_line.h"

#define LOWEST_KERNEL_ADDRESS (UINT64_C(1) << 63)

struct branch_source {
    struct text_blocks blocks;
    struct text_mappings mappings;
    pthread_rwlock_t mappings_lock;
    const int_vector *pids;
    uint64_t offset; /* of the next block, under the blocks' lock */
    _Atomic uint64_t without_pid, with_stack, with_stray_stack; /* counts of samples */
};

struct branch_reader {
    struct branch_source *source;
    unsigned worker;
    struct text_block block;
    uint64_t block_offset;
    uint64_t without_pid, with_stack, with_stray_stack;
    struct branch_sample sample;
    VECTOR(struct text_frame) frames;
};

/* Reads "0xADDRESS", and "(PATH)" if perf was asked for objects. Returns their end, or NULL. */
static inline const char *take_branch_end(const char *text, const char *end, uint64_t *address)
{
    const char *at = text[0] == '0' && text[1] == 'x' ? script_take_hex(text + 2, address) : NULL;
    if (!at)
        return NULL;
    if (likely(*at == '/') || at[*at == ' '] != '(')
        return at;
    do
        at = memchr(at + 1, ')', (size_t)(end - at - 1));
    while (at && at[1] != '/');
    return at ? at + 1 : NULL;
}

static bool read_branches(struct token text, struct place_finder *finder, struct branch_sample *sample,
                          struct error *err)
{
    while (text.start[0] == '0' && text.start[1] == 'x') {
        uint64_t from, to;
        const char *at = take_branch_end(text.start, text.end, &from);
        at = at && *at == '/' ? take_branch_end(at + 1, text.end, &to) : NULL;
        if (unlikely(!at || (*at != '/' && (uint8_t)*at > ' ')))
            break;
        vector_push(&sample->branches, (struct taken_branch){place_find(finder, from), place_find(finder, to),
                                                             at[0] == '/' && at[1] == 'M'});
        while ((uint8_t)*at > ' ')
            at++;
        while (is_blank(*at))
            at++;
        text.start = at;
    }
    if (!token_starts_with(text, "0x") && !script_find_branches(text))
        return true;
    return error_set(err, "'%.*s' is not a branch, which is written 0xFROM/0xTO/FLAGS",
                     (int)MIN(token_length(text), 40), text.start);
}

/* Most versions of perf write a stack's frames as offsets into their objects, and some as addresses. */
static bool has_offsets(const struct branch_reader *reader, struct place_finder *finder)
{
    vector_each (frame, &reader->frames) {
        if (!frame->object.start || frame->object.start[0] != '/' || frame->address >= LOWEST_KERNEL_ADDRESS)
            continue;
        const struct object *object = place_find(finder, frame->address).object;
        if (!object || !token_is(frame->object, object->identity.path))
            return true;
    }
    return false;
}

static struct object *object_named(struct objects *objects, const struct place_finder *finder,
                                   struct token name)
{
    AUTO_FREE char *path = memory_format("%.*s", TOKEN_ARGS(name));
    const struct mapping *mapping = space_find_path(finder->first, path);
    if (!mapping)
        mapping = space_find_path(finder->second, path);
    return mapping ? mapping->object
                   : objects_intern(objects, &(struct object_identity){OBJECT_FILE, path}, 0);
}

static void place_frames(struct branch_reader *reader, struct place_finder *finder)
{
    struct branch_sample *sample = &reader->sample;
    bool offsets = has_offsets(reader, finder);
    struct object *object = NULL;
    vector_each (frame, &reader->frames) {
        if (!offsets || !frame->object.start) {
            vector_push(&sample->frames, place_find(finder, frame->address));
            continue;
        }
        if (!object || !token_is(frame->object, object->identity.path))
            object = object_named(reader->source->mappings.objects, finder, frame->object);
        vector_push(&sample->frames, (struct code_place){object, frame->address});
    }
    sample->has_stack = reader->source->mappings.consumer->wants_stacks;
    sample->ip = sample->frames.items[0];
    if (sample->branches.count && sample->branches.items[0].to.object) {
        reader->with_stack++;
        reader->with_stray_stack += !sample->ip.object && sample->ip.offset < LOWEST_KERNEL_ADDRESS;
    }
}

/* The sample's process, or 0. A lone number before a branch record is an address, unless it is a known PID.
 */
static int32_t find_pid(const struct text_mappings *mappings, const struct text_sample *text)
{
    const struct text_header *header = &text->header;
    int32_t pid = text_mappings_pid(mappings, MAX(header->identity.pid, 0));
    bool is_alone = header->fields == PERF_SAMPLE_TID && !header->comm.start && !text->frames.count;
    return is_alone && !text_mappings_space(mappings, pid) ? 0 : pid;
}

static struct place_finder spaces_of(const struct branch_source *source, int32_t pid)
{
    const struct text_mappings *mappings = &source->mappings;
    if (!pid && source->pids->count)
        return (struct place_finder){text_mappings_space(mappings, source->pids->items[0])};
    /* A forked child whose FORK line is missing runs code that only its parent mapped. */
    return (struct place_finder){pid ? text_mappings_space(mappings, pid) : NULL, mappings->shared};
}

/* The offset in the text of some part of a sample, which must have branches or an address. */
static uint64_t offset_of(const struct branch_reader *reader, const struct text_sample *text)
{
    const char *part = text->branches.start;
    if (!part)
        part = text->frames.count ? text->frames.items[0].start : text->header.frame.start;
    return reader->block_offset + (uint64_t)(part - (const char *)reader->block.text.data);
}

static bool take_sample(void *context, const struct text_sample *text, struct error *err)
{
    struct branch_reader *reader = context;
    struct text_mappings *mappings = &reader->source->mappings;
    if (token_starts_with(text->header.sideband, SCRIPT_SIDEBAND_MARK))
        return text_mappings_take(mappings, text->header.sideband, err);
    struct text_frame frame;
    reader->frames.count = 0;
    vector_each (line, &text->frames) {
        script_parse_frame(*line, &frame);
        if (!frame.inlined)
            vector_push(&reader->frames, frame);
    }
    if (!text->branches.start && !reader->frames.count && !text->header.frame.start)
        return true;

    int32_t pid = find_pid(mappings, text);
    const int_vector *pids = reader->source->pids;
    struct place_finder finder = spaces_of(reader->source, pid);
    struct branch_sample *sample = &reader->sample;
    *sample = (struct branch_sample){.count = text->count,
                                     .moment = offset_of(reader, text),
                                     .other_process = pid && pids->count && !int_vector_has(pids, pid),
                                     .other_event = text->header.trace.start && !text->branches.start,
                                     .link_addresses = !mappings->any,
                                     .frames = sample->frames,
                                     .branches = sample->branches};
    sample->frames.count = sample->branches.count = 0;
    reader->without_pid += !pid;
    if (text->branches.start && !read_branches(text->branches, &finder, sample, err))
        return false;
    if (reader->frames.count) {
        place_frames(reader, &finder);
    } else if (!text->branches.start) {
        script_parse_frame(text->header.frame, &frame);
        sample->ip = place_find(&finder, frame.address);
    }
    mappings->consumer->take(mappings->consumer, reader->worker, sample);
    return true;
}

static bool has_sideband(struct buffer *block)
{
    /* Of the mark's characters, only this one is rare among branches. */
    size_t before = strcspn(SCRIPT_SIDEBAND_MARK, "_");
    const char *text = buffer_terminate(block);
    for (const char *at = text + MIN(before, block->size); (at = strchr(at, '_')); at++)
        if (text_starts_with(at - before, SCRIPT_SIDEBAND_MARK))
            return true;
    return false;
}

/* On success the caller holds the lock on the mappings. */
static bool take_block(struct branch_reader *reader)
{
    struct branch_source *source = reader->source;
    struct text_block *block = &reader->block;
    WITH_BUSY_LOCK(&source->blocks.lock);
    if (!text_blocks_next(&source->blocks, block))
        return false;
    reader->block_offset = source->offset;
    source->offset += block->text.size;
    if (has_sideband(&block->text))
        pthread_rwlock_wrlock(&source->mappings_lock);
    else
        pthread_rwlock_rdlock(&source->mappings_lock);
    return true;
}

static void work(void *context, size_t index)
{
    struct branch_source *source = context;
    struct branch_reader reader = {source, (unsigned)index};
    while (take_block(&reader)) {
        text_blocks_read(&source->blocks, &reader.block, take_sample, &reader);
        pthread_rwlock_unlock(&source->mappings_lock);
    }
    source->without_pid += reader.without_pid;
    source->with_stack += reader.with_stack;
    source->with_stray_stack += reader.with_stray_stack;
    buffer_free(&reader.block.text);
    branch_sample_free(&reader.sample);
    vector_free(&reader.frames);
}

static void warn_of_doubts(const struct branch_source *source, const struct recording *recording)
{
    if (source->without_pid && source->mappings.contested && !source->pids->count)
        warnings_add(
            recording->model->warnings,
            "%s: samples have no pid, so where %s and other processes' code lie is ambiguous, and the "
            "latest mapping wins; add pid to `perf script -F`",
            recording->name, source->mappings.contested->name);
    if (source->with_stray_stack > source->with_stack / 2 && source->mappings.consumer->needs_whole_stacks)
        warnings_add(
            recording->model->warnings,
            "%s: its stacks hold offsets into objects that it does not name, so contexts reach only as far "
            "as each branch record; add dso to `perf script -F`, or use --perfdata",
            recording->name);
}

bool text_branches_run(struct recording *recording, struct branch_consumer *consumer, const int_vector *pids,
                       unsigned jobs, struct error *err)
{
    if (recording_holds_totals(recording))
        return error_set(err, "%s: %s hold no addresses", recording->name, recording_format_name(recording));
    struct branch_source source = {.mappings = {recording->model->objects, consumer},
                                   .mappings_lock = PTHREAD_RWLOCK_INITIALIZER,
                                   .pids = pids};
    text_blocks_open(&source.blocks, recording);
    source.blocks.layout.has_repeat_counts = source.blocks.layout.is_recognized = true;
    thread_for_each(jobs, jobs, work, &source);
    bool done = text_blocks_close(&source.blocks, err);
    if (done)
        warn_of_doubts(&source, recording);
    text_mappings_free(&source.mappings);
    return done;
}
