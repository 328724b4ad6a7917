#include "profile/ranking.h"

struct summing {
    struct ranking *ranking;
    const struct ledger *ledger;
    struct ranking_scope scope;
    uint32_t *places; /* by subject: one more than the index of its rank, or 0 */

    struct ledger_stack stack;
    size_t stacks_taken;
    const struct ledger_subject *thread;
};

static struct summing begin(struct ranking *ranking, const struct ledger *ledger, struct ranking_scope scope)
{
    ranking->ranks.count = 0;
    ranking->of_task = ranking->of_event = (struct weight){0};
    return (struct summing){ranking, ledger, scope,
                            memory_zeroed(table_count(&ledger->subjects), sizeof(uint32_t))};
}

static bool passes_through(const struct ledger_stack *stack, uint32_t function)
{
    bool found = stack->leaf == function;
    for (size_t i = 0; i < stack->depth; i++)
        found |= stack->functions[i] == function;
    return found;
}

/* Steps to the next stack in scope. */
static bool take_stack(struct summing *summing)
{
    const struct ledger *ledger = summing->ledger;
    const struct ranking_scope *scope = &summing->scope;
    while (summing->stacks_taken < table_count(&ledger->stacks)) {
        struct ledger_stack stack = summing->stack = ledger_stack(ledger, summing->stacks_taken++);
        if (stack.event != scope->event || stack.weight.samples == 0)
            continue;
        weight_add(&summing->ranking->of_event, stack.weight);
        summing->thread = ledger_subject(ledger, stack.thread);
        if (scope->task && summing->thread->part_of[ledger_subject(ledger, scope->task)->kind] != scope->task)
            continue;
        weight_add(&summing->ranking->of_task, stack.weight);
        if (stack.thread && (!scope->function || passes_through(&stack, scope->function)))
            return true;
    }
    return false;
}

/* Adds the stack to a subject's total, once however often the subject is in it. */
static inline struct rank *charge(struct summing *summing, uint32_t id)
{
    struct ranking *ranking = summing->ranking;
    uint32_t command = summing->thread->part_of[SUBJECT_COMMAND];
    if (unlikely(!summing->places[id])) {
        vector_push(&ranking->ranks,
                    (struct rank){id, ledger_subject(summing->ledger, id), .command = command});
        summing->places[id] = (uint32_t)ranking->ranks.count;
    }
    struct rank *rank = &ranking->ranks.items[summing->places[id] - 1];
    if (rank->last_stack == summing->stacks_taken)
        return rank;
    rank->last_stack = summing->stacks_taken;
    weight_add(&rank->total, summing->stack.weight);

    /* Boyer and Moore's majority vote. */
    rank->several_commands |= command != rank->command;
    rank->lead += command == rank->command ? summing->stack.weight.period : -summing->stack.weight.period;
    if (rank->lead < 0) {
        rank->lead = -rank->lead;
        rank->command = command;
    }
    return rank;
}

static uint32_t library_of(const struct summing *summing, uint32_t function)
{
    return ledger_subject(summing->ledger, function)->part_of[SUBJECT_LIBRARY];
}

static bool is_in_library(const struct summing *summing, uint32_t function)
{
    return !summing->scope.library || library_of(summing, function) == summing->scope.library;
}

static void charge_code(struct summing *summing, enum subject_kind kind)
{
    const struct ledger_stack *stack = &summing->stack;
    for (size_t i = 0; i <= stack->depth; i++) {
        uint32_t function = i ? stack->functions[i - 1] : stack->leaf;
        if (!is_in_library(summing, function))
            continue;
        struct rank *rank =
            charge(summing, kind == SUBJECT_LIBRARY ? library_of(summing, function) : function);
        if (i == 0)
            weight_add(&rank->self, stack->weight);
    }
}

void ranking_of_kind(struct ranking *ranking, const struct ledger *ledger, struct ranking_scope scope,
                     enum subject_kind kind)
{
    struct summing summing = begin(ranking, ledger, scope);
    while (take_stack(&summing)) {
        if (kind == SUBJECT_FUNCTION || kind == SUBJECT_LIBRARY)
            charge_code(&summing, kind);
        else if (is_in_library(&summing, summing.stack.leaf))
            weight_add(&charge(&summing, summing.thread->part_of[kind])->self, summing.stack.weight);
    }
    free(summing.places);
}

void ranking_of_neighbours(struct ranking *ranking, const struct ledger *ledger, struct ranking_scope scope,
                           bool callers)
{
    struct summing summing = begin(ranking, ledger, scope);
    while (take_stack(&summing)) {
        const uint32_t *functions = summing.stack.functions;
        for (size_t outer = 1; outer < summing.stack.depth; outer++)
            if (functions[outer - callers] == scope.function)
                charge(&summing, functions[outer - !callers]);
    }
    free(summing.places);
}

static int by_name(const void *left, const void *right)
{
    const struct rank *a = left, *b = right;
    int order = strcmp(a->subject->name, b->subject->name);
    if (!order)
        order = COMPARE(a->subject->number, b->subject->number);
    return order ? order : COMPARE(a->id, b->id);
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
