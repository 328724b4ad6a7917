#include "input/pprof/message.h"

#include <pprof.pb-c.h>

#define MAX_SIZE (1024 * MIB)
#define FIELDS_TO_RECOGNIZE 8
#define SAMPLE_TAG (2 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)

/* Steps over a field of a Profile. Returns false if it cannot be one. It is not whole if the cursor overran.
 */
static bool skip_field(struct cursor *in, bool may_be_unknown)
{
    uint64_t tag = cursor_varint(in), number = tag >> 3, wire_type = tag & 7;
    bool is_delimited = wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    if (cursor_overran(in))
        return true;
    if (!number || (!is_delimited && wire_type != PROTOBUF_C_WIRE_TYPE_VARINT))
        return false;
    /* 13 is a list of numbers, which may be packed. */
    if (number > 15 ? !may_be_unknown : number != 13 && is_delimited != (number <= 6 || number == 11))
        return false;
    uint64_t value = cursor_varint(in);
    cursor_skip(in, is_delimited ? value : 0);
    return true;
}

bool pprof_recognizes(struct stream *input)
{
    struct bytes start;
    if (!stream_peek(input, KIB, &start, &(struct error){0}))
        return false;
    struct cursor in = cursor_over(start);
    for (size_t i = 0; i < FIELDS_TO_RECOGNIZE && cursor_left(&in); i++)
        if (!skip_field(&in, false))
            return false;
    /* Our export starts with a sample, whose stack can be long. No text starts with that tag. */
    if (start.size && start.data[0] == SAMPLE_TAG)
        return true;
    /* Text can pass for a few fields, but has none of the low tags and numbers that a profile starts with. */
    for (size_t i = 0; i < MIN(start.size, 32); i++)
        if (start.data[i] < '\t')
            return true;
    return false;
}

static bool read_all(struct stream *input, struct buffer *bytes, struct error *err)
{
    for (size_t got = 1; got; bytes->size += got) {
        if (bytes->size > MAX_SIZE)
            return error_set(err, "a pprof profile is over the limit of 1 GiB");
        if (!stream_read(input, buffer_room(bytes, MIB), MIB, MIB, &got, err))
            return false;
    }
    return true;
}

static void *allocate(void *arena, size_t size)
{
    return arena_allocate(arena, size);
}

static void release(void *arena, void *block)
{
    (void)arena;
    (void)block;
}

bool pprof_message_read(struct pprof_message *message, struct stream *input, struct error *err)
{
    *message = (struct pprof_message){0};
    AUTO_BUFFER struct buffer bytes = {0};
    if (!read_all(input, &bytes, err))
        return false;
    struct cursor in = cursor_over(buffer_bytes(&bytes));
    size_t whole = 0;
    while (cursor_left(&in)) {
        if (!skip_field(&in, true))
            return error_at(err, whole, "this is not a field of a pprof profile");
        whole = cursor_overran(&in) ? whole : cursor_offset(&in);
    }
    ProtobufCAllocator allocator = {allocate, release, &message->arena};
    const Pprof__Profile *profile = message->profile = pprof__profile__unpack(&allocator, whole, bytes.data);
    if (!profile)
        return error_set(err, "the pprof profile is damaged");
    message->is_cut = whole < bytes.size || input->is_cut || !profile->n_strings;
    message->strings = memory_zeroed(profile->n_strings, sizeof *message->strings);
    for (size_t i = 0; i < profile->n_strings; i++)
        if (profile->strings[i].len && profile->strings[i].data[0])
            message->strings[i] =
                arena_text(&message->arena, (char *)profile->strings[i].data, profile->strings[i].len);
    for (size_t i = 0; i < profile->n_mappings; i++)
        map_put(&message->mappings, profile->mappings[i]->id, profile->mappings[i]);
    for (size_t i = 0; i < profile->n_locations; i++)
        map_put(&message->locations, profile->locations[i]->id, profile->locations[i]);
    for (size_t i = 0; i < profile->n_functions; i++)
        map_put(&message->functions, profile->functions[i]->id, profile->functions[i]);
    /* Writers put the strings last, so a cut between two of them shows only in what refers to the rest. */
    for (size_t i = 0; i < profile->n_functions; i++)
        pprof_string(message, MAX(profile->functions[i]->name, profile->functions[i]->file));
    return true;
}

void pprof_message_free(struct pprof_message *message)
{
    map_free(&message->mappings);
    map_free(&message->locations);
    map_free(&message->functions);
    free((void *)message->strings);
    arena_free(&message->arena);
}

const char *pprof_string(struct pprof_message *message, int64_t index)
{
    if ((uint64_t)index < message->profile->n_strings)
        return message->strings[index];
    message->is_cut = true;
    return NULL;
}
