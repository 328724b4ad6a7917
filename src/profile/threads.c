#include "profile/threads.h"

#define OTHER_THREADS "other threads"

struct group {
    const char *label;
    uint64_t weight;
    uint8_t sides;
    uint32_t number;
};

static int compare_groups(const void *left, const void *right)
{
    const struct group *a = *(struct group *const *)left, *b = *(struct group *const *)right;
    return a->weight != b->weight ? COMPARE(b->weight, a->weight) : strcmp(a->label, b->label);
}

/* Returns each thread's group, to be freed. */
static struct group **gather_groups(const struct calls *calls, bool by_name, struct table *groups)
{
    struct group **group_of = memory_zeroed(table_count(&calls->threads), sizeof(struct group *));
    for (size_t i = 0; i < table_count(&calls->threads); i++) {
        const struct call_thread *thread = calls_thread(calls, i);
        const char *name = thread->name ? thread->name : "";
        AUTO_FREE char *label =
            by_name || thread->tid < 0 ? memory_string(name) : memory_format("%s (%d)", name, thread->tid);
        group_of[i] = table_intern(groups, label, strlen(label), NULL);
        group_of[i]->label = table_key(groups, group_of[i]);
    }
    vector_each (stack, &calls->stacks) {
        group_of[stack->thread]->weight += stack->side == SIDE_NEW ? stack->counts.period : 0;
        group_of[stack->thread]->sides |= (uint8_t)(1 << stack->side);
    }
    return group_of;
}

void threads_group(struct calls *calls, size_t most)
{
    bool compared = calls_are_compared(calls);
    struct table groups = TABLE_OF(struct group), threads = {0};
    AUTO_FREE struct group **group_of =
        gather_groups(calls, compared || table_count(&calls->threads) > most, &groups);
    size_t count = table_count(&groups);
    AUTO_FREE struct group **sorted = memory_zeroed(count, sizeof(struct group *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = table_at(&groups, i);
    qsort((void *)sorted, count, sizeof(struct group *), compare_groups);
    for (size_t i = 0; i < count; i++) {
        bool alone = (count <= most || i + 1 < most) && sorted[i]->label[0] &&
                     (!compared || sorted[i]->sides == (1 << SIDE_NEW | 1 << SIDE_OLD));
        struct call_thread thread = {calls_text(calls, alone ? sorted[i]->label : OTHER_THREADS)};
        sorted[i]->number = table_index(table_intern(&threads, &thread, sizeof thread, NULL));
    }
    vector_each (stack, &calls->stacks)
        stack->thread = group_of[stack->thread]->number;
    table_free(&calls->threads);
    calls->threads = threads;
    table_free(&groups);
}

const char *threads_main_name(const struct calls *calls)
{
    struct table groups = TABLE_OF(struct group);
    AUTO_FREE struct group **group_of = gather_groups(calls, true, &groups);
    size_t best = 0, count = table_count(&calls->threads);
    for (size_t i = 1; i < count; i++)
        if (compare_groups(&group_of[i], &group_of[best]) < 0)
            best = i;
    table_free(&groups);
    return count ? calls_thread(calls, best)->name : NULL;
}
