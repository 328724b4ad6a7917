/* The records are framed as in the notes, and a counter has 64 bits. A negative length stands for zeros. */
#include "pgo/gcda/counters.h"

#define MAGIC_GCDA 0x67636461
#define TAG_ARC_COUNTERS 0x01a10000
#define TAG_TOPN_COUNTERS 0x01a70000
#define TAG_INDIRECT_CALL_COUNTERS 0x01a90000
#define TAG_OBJECT_SUMMARY 0xa1000000

/* "ring", in the header's checksum, which gcc does not check. */
#define OUR_CHECKSUM 0x676e6972

/* A histogram is a total, a number of values, and each value with its count. */
#define EMPTY_HISTOGRAM_SIZE (2 * sizeof(uint64_t))

/* A generous bound on a function's divisions and copies of variable size, which the notes do not list. */
#define TOPN_PER_FUNCTION 4096
#define TOPN_PER_BLOCK_OR_LINE 4

static void write_record(uint32_t tag, const struct buffer *body, struct buffer *out)
{
    buffer_u32(out, tag);
    buffer_u32(out, (uint32_t)body->size);
    buffer_add_bytes(out, buffer_bytes(body));
}

/* gcc promotes only a target that has half of the calls. Returns all zeros for none. */
static struct gcov_target majority_of(const struct gcov_indirect_call *call)
{
    vector_each (target, &call->targets)
        if (2 * target->count >= call->count)
            return *target;
    return (struct gcov_target){0};
}

/*
 * gcc knows a call only by how many come before it, so the calls must match the graph's one for one. They may
 * not if one ran much more than its block, as when it stands for two in a macro. Nor if one ran much less: it
 * is then the fallback for a target that gcc guessed, and gcc merges such fallbacks.
 */
static bool has_calls_to_promote(const struct gcov_function *function)
{
    bool has_majority = false;
    vector_each (call, &function->indirect_calls) {
        uint64_t entered = 0;
        vector_each (arc, &block_at(function, call->block)->in)
            entered += function->arcs.items[*arc].count;
        if (call->count < entered / 2 || call->count / 7 > entered / 4)
            return false;
        has_majority |= majority_of(call).count != 0;
    }
    return has_majority;
}

/* A static function of a header has a different ident in each unit. */
static uint32_t ident_in(const struct gcov_unit *unit, const struct gcov_function *function)
{
    vector_each (member, &unit->members)
        if (member->function == function)
            return member->ident;
    return function->ident;
}

static void add_histogram(const struct gcov_unit *unit, const struct gcov_indirect_call *call,
                          struct buffer *counters)
{
    struct gcov_target majority = majority_of(call);
    buffer_u64(counters, call->count);
    buffer_u64(counters, majority.count != 0);
    if (!majority.count)
        return;
    buffer_u64(counters, ident_in(unit, majority.function));
    buffer_u64(counters, majority.count);
}

/* gcc reads as many histograms as it expects, wherever the record ends, so each record has some to spare. */
static void write_value_profiles(const struct gcov_unit *unit, const struct gcov_function *function,
                                 struct buffer *out)
{
    AUTO_BUFFER struct buffer counters = {0};
    for (uint32_t block = 0; block < function->blocks.count; block++)
        vector_each (call, &function->indirect_calls)
            if (call->block == block)
                add_histogram(unit, call, &counters);
    size_t spare = function->blocks.count + function->lines.count;
    /* gcc crashes on a function that has one kind of histogram and lacks the other. */
    size_t topn = TOPN_PER_FUNCTION + TOPN_PER_BLOCK_OR_LINE * spare;
    buffer_u32(out, TAG_TOPN_COUNTERS);
    buffer_u32(out, -(uint32_t)(topn * EMPTY_HISTOGRAM_SIZE));
    buffer_fill(&counters, 0, spare * EMPTY_HISTOGRAM_SIZE);
    write_record(TAG_INDIRECT_CALL_COUNTERS, &counters, out);
}

static void write_function(const struct gcov_unit *unit, const struct gcov_member *member, struct buffer *out)
{
    const struct gcov_function *function = member->function;
    AUTO_BUFFER struct buffer counters = {0};
    vector_each (arc, &function->arcs)
        if (!(arc->flags & ARC_ON_TREE))
            buffer_u64(&counters, arc->count);
    const uint32_t heading[] = {GCOV_TAG_FUNCTION, 3 * sizeof(uint32_t), member->ident,
                                function->lineno_checksum, function->cfg_checksum};
    buffer_add(out, heading, sizeof heading);
    write_record(TAG_ARC_COUNTERS, &counters, out);
    if (has_calls_to_promote(function))
        write_value_profiles(unit, function, out);
}

void counters_write(const struct gcov_unit *unit, uint64_t greatest_count, struct buffer *out)
{
    const uint32_t header[] = {MAGIC_GCDA, unit->version, unit->stamp, OUR_CHECKSUM}, runs = 1,
                   summary[] = {TAG_OBJECT_SUMMARY, 2 * sizeof(uint32_t), runs,
                                (uint32_t)MIN(greatest_count, UINT32_MAX)};
    buffer_add(out, header, sizeof header);
    buffer_add(out, summary, sizeof summary);
    vector_each (member, &unit->members)
        write_function(unit, member, out);
    buffer_u32(out, 0);
}

bool counters_are_ours(struct bytes start)
{
    struct cursor in = cursor_over(start);
    cursor_skip(&in, 3 * sizeof(uint32_t));
    return cursor_u32(&in) == OUR_CHECKSUM;
}
