#include "pipeline/cuts.h"

#define MIN_CUT_STACKS 20
#define NOTABLE_PERCENT 2
#define MANY_PERCENT 10
#define MAX_PLACES 3

static void add_count(struct cut_tally *tally, uint64_t key, uint64_t count)
{
    *(uint64_t *)map_intern(&tally->counts, key, sizeof count) += count;
}

void cut_tally_add_cut(struct cut_tally *tally, const struct stack *stack, uint64_t samples)
{
    add_count(tally, (uint64_t)stack->frames[stack->count - 1].frame_id * CUT_CAUSES + stack->cut, samples);
}

void cut_tally_merge(struct cut_tally *sum, const struct cut_tally *part)
{
    sum->stacks += part->stacks;
    map_each (slot, &part->counts)
        add_count(sum, slot->key, *(const uint64_t *)slot->value);
}

void cut_tally_free(struct cut_tally *tally)
{
    map_delete_all(&tally->counts);
}

static char *describe_place(uint64_t key, const struct frames *frames)
{
    static const char *const causes[CUT_CAUSES] = {
        [CUT_UNEXPLAINED] = "for a cause that was not recorded",
        [CUT_NO_BYTES] = "where the copied part of the stack ends",
        [CUT_NO_RULE] = "where neither CFI nor the instructions prove a caller",
        [CUT_NO_BINARY] = "where the binary was not found",
        [CUT_TOO_DEEP] = "at the limit on a stack's depth",
    };
    const char *cause = causes[key % CUT_CAUSES];
    if (!frames)
        return memory_string(cause);
    struct frame *frame = frames_at(frames, (uint32_t)(key / CUT_CAUSES));
    return memory_format("in %s, %s", frame_name(frame) ? frame_name(frame) : frame->key.object->name, cause);
}

struct cut_place {
    const char *text;
    uint64_t count;
};

static int compare_places(const void *left, const void *right)
{
    const struct cut_place *a = left, *b = right;
    return a->count != b->count ? COMPARE(b->count, a->count) : strcmp(a->text, b->text);
}

static double percent_of(uint64_t count, const struct cut_tally *tally)
{
    return 100.0 * (double)count / (double)tally->stacks;
}

char *cut_tally_describe(const struct cut_tally *tally, const struct frames *frames)
{
    uint64_t cut = 0;
    map_each (slot, &tally->counts)
        cut += *(const uint64_t *)slot->value;
    if (cut < MIN_CUT_STACKS || percent_of(cut, tally) < NOTABLE_PERCENT)
        return NULL;
    CLEANUP(table_free) struct table by_text = TABLE_OF(uint64_t);
    map_each (slot, &tally->counts) {
        AUTO_FREE char *text = describe_place(slot->key, frames);
        *(uint64_t *)table_intern(&by_text, text, strlen(text), NULL) += *(const uint64_t *)slot->value;
    }
    AUTO_VECTOR VECTOR(struct cut_place) places = {0};
    table_each (uint64_t, count, &by_text)
        vector_push(&places, (struct cut_place){table_key(&by_text, count), *count});
    vector_sort(&places, compare_places);

    AUTO_BUFFER struct buffer line = {0};
    buffer_format(&line, "%s stacks end early (%.1f%%)",
                  percent_of(cut, tally) < MANY_PERCENT ? "some" : "many", percent_of(cut, tally));
    for (size_t i = 0; i < MIN(places.count, MAX_PLACES); i++)
        if (!i || places.items[i].count >= cut / 20)
            buffer_format(&line, "%s %.1f%% %s", i ? ";" : ":", percent_of(places.items[i].count, tally),
                          places.items[i].text);
    return memory_string(buffer_terminate(&line));
}
