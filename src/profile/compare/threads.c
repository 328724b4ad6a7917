#include "profile/compare/threads.h"

#define OTHER_THREADS "other threads"

struct thread_group {
    const char *title, *comm;
    uint64_t weight;
    uint8_t sides;
    uint32_t number;
};

static int compare_groups(const void *left, const void *right)
{
    const struct thread_group *a = *(struct thread_group *const *)left,
                              *b = *(struct thread_group *const *)right;
    return a->weight != b->weight ? COMPARE(b->weight, a->weight) : strcmp(a->title, b->title);
}

/* Fills the table, and returns the group of each set of labels, to be freed. */
static struct thread_group **gather_groups(const struct profile *profile, bool by_name, struct table *groups)
{
    struct thread_group **group_of =
        memory_zeroed(table_count(&profile->labels), sizeof(struct thread_group *));
    for (size_t i = 0; i < table_count(&profile->labels); i++) {
        const struct labels *labels = profile_labels(profile, i);
        const char *name = labels->comm ? labels->comm : "";
        AUTO_FREE char *title =
            by_name || labels->tid < 0 ? memory_string(name) : memory_format("%s (%d)", name, labels->tid);
        group_of[i] = table_intern(groups, title, strlen(title), NULL);
        group_of[i]->title = table_key(groups, group_of[i]);
        group_of[i]->comm = labels->comm;
    }
    vector_each (sample, &profile->samples) {
        uint32_t side = profile_labels(profile, (*sample)->labels)->side;
        group_of[(*sample)->labels]->weight += side == SIDE_NEW ? (*sample)->counts.period : 0;
        group_of[(*sample)->labels]->sides |= (uint8_t)(1 << side);
    }
    return group_of;
}

void thread_list_open(struct thread_list *list, const struct comparison *comparison, size_t max)
{
    const struct profile *profile = &comparison->profile;
    bool compared = comparison->has_two_sides;
    CLEANUP(table_free) struct table groups = TABLE_OF(struct thread_group);
    AUTO_FREE struct thread_group **group_of = gather_groups(profile, compared, &groups);
    if (!compared && table_count(&groups) > max) {
        free((void *)group_of);
        table_free(&groups);
        group_of = gather_groups(profile, true, &groups);
    }
    size_t count = table_count(&groups);
    AUTO_FREE struct thread_group **sorted = memory_zeroed(count, sizeof(struct thread_group *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = table_at(&groups, i);
    qsort((void *)sorted, count, sizeof(struct thread_group *), compare_groups);
    *list = (struct thread_list){.of_labels = memory_zeroed(table_count(&profile->labels), sizeof(uint32_t))};
    for (size_t i = 0; i < count; i++) {
        bool has_room = count <= max || i + 1 < max;
        bool is_matched = !compared || sorted[i]->sides == (1 << SIDE_NEW | 1 << SIDE_OLD);
        const char *title = has_room && is_matched && sorted[i]->title[0] ? sorted[i]->title : OTHER_THREADS;
        sorted[i]->number = table_index(table_intern(&list->names, title, strlen(title), NULL));
    }
    for (size_t i = 0; i < table_count(&profile->labels); i++)
        list->of_labels[i] = group_of[i]->number;
}

void thread_list_close(struct thread_list *list)
{
    table_free(&list->names);
    free(list->of_labels);
}

const char *threads_main_name(const struct comparison *comparison)
{
    CLEANUP(table_free) struct table groups = TABLE_OF(struct thread_group);
    AUTO_FREE struct thread_group **group_of = gather_groups(&comparison->profile, true, &groups);
    const struct labels *best = NULL;
    struct thread_group *best_group = NULL;
    for (size_t i = 0; i < table_count(&comparison->profile.labels); i++) {
        const struct labels *labels = profile_labels(&comparison->profile, i);
        int order = best ? COMPARE(best->pid == best->tid, labels->pid == labels->tid) : -1;
        if (order < 0 || (!order && compare_groups((void *)&group_of[i], (void *)&best_group) < 0)) {
            best = labels;
            best_group = group_of[i];
        }
    }
    return best ? best->comm : NULL;
}
