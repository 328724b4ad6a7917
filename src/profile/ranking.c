#include "profile/ranking.h"

#include "base/map.h"
#include "base/text.h"
#include "profile/rows.h"

struct ranking_pass {
    const struct profile *profile;
    const struct ranking_scope *scope;
    enum subject_kind kind;
    struct map processes;      /* the labels that name each, by pid */
    struct table groups, code; /* of subjects */
};

void ranking_rename(void *context, uint32_t id, struct function *function)
{
    (void)context;
    (void)id;
    *function = (struct function){function->name ? function->name : RANKING_UNKNOWN, function->object,
                                  function->name ? function->address : 0, .in_kernel = function->in_kernel,
                                  .inlined = function->inlined};
}

/* A process may change its name. */
bool rank_subjects_equal(const struct rank_subject *a, const struct rank_subject *b)
{
    if (a->kind == SUBJECT_PROCESS)
        return b->kind == SUBJECT_PROCESS && a->number == b->number;
    return a->name == b->name && a->library == b->library && a->number == b->number && a->pid == b->pid &&
           a->kind == b->kind && a->in_kernel == b->in_kernel && a->inlined == b->inlined;
}

static struct rank_subject code_subject(const struct function *function, enum subject_kind kind)
{
    if (kind == SUBJECT_LIBRARY)
        return (struct rank_subject){function->object, .kind = (uint16_t)kind,
                                     .in_kernel = function->in_kernel};
    return (struct rank_subject){function->name, function->object, function->address,
                                 .in_kernel = function->in_kernel, .inlined = function->inlined};
}

static struct rank_subject task_subject(const struct ranking_pass *pass, const struct labels *labels,
                                        enum subject_kind kind)
{
    struct rank_subject subject = {.kind = (uint16_t)kind};
    if (kind == SUBJECT_PROCESS) {
        subject.number = (uint32_t)labels->pid;
        labels = map_get(&pass->processes, subject.number);
    } else if (kind == SUBJECT_THREAD) {
        subject.number = (uint32_t)labels->tid;
        subject.pid = labels->pid;
    }
    subject.name = labels->comm ? labels->comm : RANKING_UNKNOWN;
    return subject;
}

static bool is_within(const struct rank_subject *scope, struct rank_subject subject)
{
    return !scope->name || rank_subjects_equal(scope, &subject);
}

static uint32_t intern_subject(struct table *subjects, struct rank_subject subject)
{
    return table_index(table_intern(subjects, &subject, sizeof subject, NULL));
}

static const struct rank_subject *subject_at(const struct table *subjects, size_t index)
{
    return table_key(subjects, table_at(subjects, index));
}

static bool is_code(enum subject_kind kind)
{
    return kind == SUBJECT_FUNCTION || kind == SUBJECT_LIBRARY;
}

/* In a ranking of tasks, all the code in scope is one site. */
static uint32_t site_of(void *context, const struct location *location, struct call call)
{
    (void)location;
    struct ranking_pass *pass = context;
    const struct function *function = profile_function(pass->profile, call.function);
    if (!is_within(&pass->scope->library, code_subject(function, SUBJECT_LIBRARY)) ||
        !is_within(&pass->scope->function, code_subject(function, SUBJECT_FUNCTION)))
        return NO_ID;
    return is_code(pass->kind) ? intern_subject(&pass->code, code_subject(function, pass->kind)) : 0;
}

/* Returns the group of each set of labels: its command if code is ranked, or else its task. */
static uint32_t *group_labels(struct ranking_pass *pass)
{
    const struct profile *profile = pass->profile;
    const struct rank_subject *task = &pass->scope->task;
    size_t count = table_count(&profile->labels);
    /* A process goes by the name of its first thread, or else of any. */
    for (size_t i = 0; i < count; i++) {
        const struct labels *labels = profile_labels(profile, i);
        if (labels->pid == labels->tid || !map_get(&pass->processes, (uint32_t)labels->pid))
            map_put(&pass->processes, (uint32_t)labels->pid, (void *)labels);
    }
    uint32_t *groups = memory_zeroed(count, sizeof *groups);
    for (size_t i = 0; i < count; i++) {
        const struct labels *labels = profile_labels(profile, i);
        groups[i] = NO_ID;
        if (labels->event == pass->scope->event && is_within(task, task_subject(pass, labels, task->kind)))
            groups[i] = intern_subject(
                &pass->groups,
                task_subject(pass, labels, is_code(pass->kind) ? SUBJECT_COMMAND : pass->kind));
    }
    map_free(&pass->processes);
    return groups;
}

static void sum_scope(struct ranking *ranking, const struct ranking_pass *pass, const uint32_t *groups)
{
    const struct profile *profile = pass->profile;
    uint32_t event = pass->scope->event;
    ranking->of_event =
        event < profile->filtered_out.count ? profile->filtered_out.items[event] : (struct counts){0};
    ranking->of_task = pass->scope->task.name ? (struct counts){0} : ranking->of_event;
    vector_each (sample, &profile->samples) {
        if (profile_labels(profile, (*sample)->labels)->event == event)
            counts_add(&ranking->of_event, (*sample)->counts);
        if (groups[(*sample)->labels] != NO_ID)
            counts_add(&ranking->of_task, (*sample)->counts);
    }
}

static void rank_code(struct ranking *ranking, const struct ranking_pass *pass, const row_vector *rows)
{
    AUTO_FREE size_t *places = memory_zeroed(table_count(&pass->code), sizeof *places);
    vector_each (row, rows) {
        if (!row->total.samples)
            continue;
        if (!places[row->site]) {
            vector_push(&ranking->ranks, (struct rank){*subject_at(&pass->code, row->site)});
            places[row->site] = ranking->ranks.count;
        }
        struct rank *rank = &ranking->ranks.items[places[row->site] - 1];
        counts_add(&rank->self, row->self);
        counts_add(&rank->total, row->total);
        rank->several_commands = rank->command;
        if (!rank->command || row->total.period > rank->command_period) {
            rank->command = subject_at(&pass->groups, row->group)->name;
            rank->command_period = row->total.period;
        }
    }
}

static void rank_tasks(struct ranking *ranking, const struct ranking_pass *pass, const row_vector *rows)
{
    vector_each (row, rows) {
        struct counts counts = pass->scope->function.name ? row->total : row->self;
        if (counts.samples)
            vector_push(&ranking->ranks,
                        (struct rank){*subject_at(&pass->groups, row->group), counts, counts});
    }
}

/* `counted` is the pass's profile, or a view of it with other samples. */
static void rank_samples(struct ranking *ranking, struct ranking_pass *pass, const struct profile *counted)
{
    AUTO_FREE uint32_t *groups = group_labels(pass);
    CLEANUP(projection_close) struct projection sites;
    projection_open(&sites, pass->profile, site_of, pass);
    CLEANUP(rows_free)
    row_vector rows = rows_sum(
        counted, (struct grouping){&sites, rows_group_by_labels, groups, table_count(&pass->groups)});
    ranking->ranks.count = 0;
    sum_scope(ranking, pass, groups);
    (is_code(pass->kind) ? rank_code : rank_tasks)(ranking, pass, &rows);
    table_free(&pass->groups);
    table_free(&pass->code);
}

void ranking_of_kind(struct ranking *ranking, const struct profile *profile,
                     const struct ranking_scope *scope, enum subject_kind kind)
{
    rank_samples(ranking, &(struct ranking_pass){profile, scope, kind}, profile);
}

/* Each sample that has the function is counted with a stack of only its neighbours. */
void ranking_of_neighbours(struct ranking *ranking, const struct profile *profile,
                           const struct ranking_scope *scope, bool callers)
{
    uint32_t function = 0;
    while (function < profile->locations.count &&
           !is_within(&scope->function, code_subject(profile_function(profile, function), SUBJECT_FUNCTION)))
        function++;
    struct profile neighbours = {.jobs = profile->jobs};
    CLEANUP(arena_free) struct arena arena = {0};
    AUTO_BUFFER struct buffer scratch = {0};
    vector_each (item, &profile->samples) {
        const struct profile_sample *from = *item;
        struct profile_sample *sample = (void *)buffer_room(&scratch, profile_sample_size(from->depth));
        *sample = (struct profile_sample){from->counts, from->labels};
        for (uint32_t outer = 1; outer < from->depth; outer++)
            if (from->stack[outer - callers] == function)
                sample->leaf = sample->stack[sample->depth++] = from->stack[outer - !callers];
        if (sample->depth)
            vector_push(&neighbours.samples, arena_copy(&arena, sample, profile_sample_size(sample->depth)));
    }
    struct ranking_scope any_code = {scope->event, scope->task};
    rank_samples(ranking, &(struct ranking_pass){profile, &any_code, SUBJECT_FUNCTION}, &neighbours);
    vector_each (rank, &ranking->ranks)
        rank->self = (struct counts){0};
    vector_free(&neighbours.samples);
}

static int by_name(const void *left, const void *right)
{
    const struct rank_subject *a = &((const struct rank *)left)->subject,
                              *b = &((const struct rank *)right)->subject;
    int order = strcmp(a->name, b->name);
    if (!order)
        order = COMPARE(a->number, b->number);
    return order ? order : text_compare(a->library, b->library);
}

static int by_self(const void *left, const void *right)
{
    const struct rank *a = left, *b = right;
    int order = COMPARE(b->self.period, a->self.period);
    if (!order)
        order = COMPARE(b->total.period, a->total.period);
    return order ? order : by_name(a, b);
}

/* Among equal totals, a caller stands above its callee. */
static int by_total(const void *left, const void *right)
{
    const struct rank *a = left, *b = right;
    int order = COMPARE(b->total.period, a->total.period);
    if (!order)
        order = COMPARE(a->self.period, b->self.period);
    return order ? order : by_name(a, b);
}

void ranking_sort(struct ranking *ranking, enum ranking_order order)
{
    static int (*const comparers[])(const void *, const void *) = {by_self, by_total, by_name};
    vector_sort(&ranking->ranks, comparers[order]);
}

void ranking_free(struct ranking *ranking)
{
    vector_free(&ranking->ranks);
}
