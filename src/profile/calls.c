#include "profile/calls.h"

#include "base/text.h"
#include "event/wait.h"

#include <stdio.h>

/* How the scripts that make folded stacks mark a kernel function. */
#define FOLDED_KERNEL_SUFFIX "_[k]"

const char *calls_text(struct calls *calls, const char *text)
{
    return text ? table_intern_text(&calls->texts, text, strlen(text)) : NULL;
}

static uint32_t intern_function(struct table *functions, const struct function *function)
{
    return table_index(table_intern(functions, function, sizeof *function, NULL));
}

static enum function_kind kind_of(const struct site *site)
{
    /* Our own folded stacks end a wait so. */
    if (site->function &&
        (text_equal(site->function, "[blocked]") || text_equal(site->function, "[preempted]")))
        return FUNCTION_WAITING;
    if (site->in_kernel || (site->function && text_ends_with(site->function, FOLDED_KERNEL_SUFFIX)))
        return FUNCTION_KERNEL;
    if (text_equal(site->object, SITE_TRUNCATED) ||
        (!site->function && text_equal(site->object, OBJECT_UNKNOWN_PATH)))
        return FUNCTION_OTHER;
    const char *so = strstr(site->object, ".so");
    bool is_shared = so && (!so[3] || so[3] == '.' || so[3] == ' ');
    return is_shared || text_starts_with(site->object, "[vdso") ? FUNCTION_LIBRARY : FUNCTION_PROGRAM;
}

static uint32_t function_of_site(struct calls *calls, const struct site *site)
{
    AUTO_FREE char *bracketed =
        site->function ? NULL : memory_format(site->object[0] == '[' ? "%s" : "[%s]", site->object);
    bool has_object =
        !text_equal(site->object, OBJECT_UNKNOWN_PATH) && !text_equal(site->object, SITE_TRUNCATED);
    return intern_function(&calls->functions,
                           &(struct function){calls_text(calls, site->function ? site->function : bracketed),
                                              calls_text(calls, has_object ? site->object : ""),
                                              kind_of(site), site->inlined,
                                              !site->function || (site->symbol && site->symbol->range_only)});
}

struct adding {
    struct calls *calls;
    enum side side;
    const bool *chosen;
    const struct table *run_of_file;
    struct slots slots;
    struct sites sites;
    uint32_t *function_of_site;
};

static uint32_t thread_of(struct calls *calls, const struct context *context)
{
    struct call_thread thread = {calls_text(calls, context->comm), context->pid, context->tid};
    return table_index(table_intern(&calls->threads, &thread, sizeof thread, NULL));
}

static uint64_t clock_period(const struct perf_event_attr *attr)
{
    return MAX(attr->freq && attr->sample_freq ? NS_PER_SECOND / attr->sample_freq : attr->sample_period, 1);
}

static void end_in_wait(struct calls *calls, struct call_stack *stack, enum wait_state state)
{
    char name[32];
    snprintf(name, sizeof name, "[%s]", wait_state_name(state));
    struct function function = {calls_text(calls, name), calls_text(calls, ""), FUNCTION_WAITING};
    stack->functions[stack->depth++] = intern_function(&calls->functions, &function);
    stack->counts.samples = MAX(stack->counts.period / clock_period(&calls->sides[stack->side].attr), 1);
}

static void add_shard(const struct adding *adding, const struct profile_shard *shard)
{
    struct calls *calls = adding->calls;
    AUTO_FREE uint32_t *threads = memory_zeroed(table_count(&shard->contexts), sizeof *threads);
    AUTO_FREE uint32_t *runs = memory_zeroed(table_count(&shard->contexts), sizeof *runs);
    for (size_t i = 0; i < table_count(&shard->contexts); i++) {
        const struct context *context = profile_context(shard, i);
        if (!adding->chosen[context->event])
            continue;
        threads[i] = thread_of(calls, context);
        if (adding->run_of_file)
            runs[i] = *(uint32_t *)table_find(adding->run_of_file, context->file, strlen(context->file));
    }

    u32_vector slots = {0};
    vector_reserve(&calls->stacks, calls->stacks.count + table_count(&shard->stacks));
    for (size_t i = 0; i < table_count(&shard->stacks); i++) {
        struct counted_stack counted = profile_stack(shard, i);
        const struct context *context = profile_context(shard, counted.context);
        if (!adding->chosen[context->event] || !counted.counts.period)
            continue;
        slots.count = 0;
        slots_of_stack(&adding->slots, &counted, &slots);
        struct call_stack stack = {.depth = (uint32_t)MAX(slots.count, 1),
                                   .own = adding->function_of_site[adding->sites.of_leaf[counted.leaf]],
                                   .thread = threads[counted.context],
                                   .run = runs[counted.context],
                                   .side = (uint8_t)adding->side,
                                   .counts = counted.counts};
        /* There is room for a process before it, and for a wait after it. */
        stack.functions = (uint32_t *)arena_allocate(&calls->arena, (stack.depth + 2) * sizeof(uint32_t)) + 1;
        stack.functions[0] = stack.own;
        for (size_t k = 0; k < slots.count; k++)
            stack.functions[slots.count - 1 - k] =
                adding->function_of_site[adding->sites.of_slot[slots.items[k]]];
        if (context->state)
            end_in_wait(calls, &stack, context->state);
        stack.waiting = calls_function(calls, stack.functions[stack.depth - 1])->kind == FUNCTION_WAITING;
        vector_push(&calls->stacks, stack);
        counts_add(&calls->sides[adding->side].counts, stack.counts);
    }
    vector_free(&slots);
}

static void describe_side(struct calls *calls, struct calls_side *side, const struct calls_source *source)
{
    side->name = calls_text(calls, source->name);
    side->lost = source->lost;
    side->runs = source->run_names ? (uint32_t)source->run_names->count : 1;
    side->files = source->run_of_file ? (uint32_t)table_count(source->run_of_file) : 0;
    side->unit = UNIT_SAMPLES;
    side->event = "samples";
    side->attr.type = PERF_TYPE_MAX;
    vector_each (item, &source->events->all) {
        const struct event *event = *item;
        if (!source->chosen[event->index])
            continue;
        side->event = calls_text(calls, event->name);
        side->attr = event->attr;
        side->wall = event->wall;
        if (event_is_clock(&event->attr))
            side->unit = UNIT_NANOSECONDS;
        else if (event->attr.type != PERF_TYPE_MAX || (event->attr.sample_type & PERF_SAMPLE_PERIOD))
            side->unit = UNIT_EVENTS;
        return;
    }
}

static int compare_runs(const void *left, const void *right)
{
    return COMPARE(((const struct call_stack *)left)->run, ((const struct call_stack *)right)->run);
}

/* The side's stacks are those from `first` on. */
static void group_runs(struct calls *calls, struct calls_side *side, const string_vector *names, size_t first)
{
    if (side->runs == 1 || first == calls->stacks.count)
        return;
    qsort(calls->stacks.items + first, calls->stacks.count - first, sizeof(struct call_stack), compare_runs);
    uint32_t unseen = 0;
    for (size_t i = first; i < calls->stacks.count; i++)
        unseen += calls->stacks.items[i].run == unseen;
    if (unseen < side->runs)
        side->empty_run = calls_text(calls, names->items[unseen]);
}

void calls_add(struct calls *calls, enum side side, const struct calls_source *source)
{
    const struct profile *profile = source->profile;
    struct adding adding = {calls, side, source->chosen, source->run_of_file};
    size_t first = calls->stacks.count;
    describe_side(calls, &calls->sides[side], source);
    slots_open(&adding.slots, profile->model->frames, profile->wants_sources);
    sites_open(&adding.sites, &adding.slots, SITE_FUNCTION);
    adding.function_of_site = memory_zeroed(table_count(&adding.sites.all), sizeof(uint32_t));
    for (uint32_t i = 0; i < table_count(&adding.sites.all); i++)
        adding.function_of_site[i] = function_of_site(calls, sites_at(&adding.sites, i));
    for (unsigned i = 0; i < profile->shard_count; i++)
        add_shard(&adding, &profile->shards[i]);
    if (source->run_names)
        group_runs(calls, &calls->sides[side], source->run_names, first);
    free(adding.function_of_site);
    sites_close(&adding.sites);
    slots_close(&adding.slots);
}

void calls_free(struct calls *calls)
{
    table_free(&calls->texts);
    table_free(&calls->functions);
    table_free(&calls->threads);
    vector_free(&calls->stacks);
    arena_free(&calls->arena);
}

void calls_root_in_processes(struct calls *calls)
{
    size_t count = table_count(&calls->threads);
    bool many_names = false, many_processes = false;
    for (size_t i = 1; i < count; i++) {
        many_names |= calls_thread(calls, i)->name != calls_thread(calls, 0)->name;
        many_processes |= calls_thread(calls, i)->pid != calls_thread(calls, 0)->pid;
    }
    if (!many_names || !many_processes)
        return;
    AUTO_FREE uint32_t *roots = memory_zeroed(count, sizeof *roots);
    for (size_t i = 0; i < count; i++) {
        const char *name = calls_thread(calls, i)->name;
        roots[i] = intern_function(&calls->functions,
                                   &(struct function){name ? name : calls_text(calls, OBJECT_UNKNOWN_PATH),
                                                      calls_text(calls, ""), FUNCTION_OTHER});
    }
    vector_each (stack, &calls->stacks) {
        *--stack->functions = roots[stack->thread];
        stack->depth++;
    }
}

static int compare_functions(const void *left, const void *right)
{
    const struct function *a = *(const struct function *const *)left,
                          *b = *(const struct function *const *)right;
    int order = strcmp(a->name, b->name);
    if (!order)
        order = strcmp(a->object, b->object);
    if (!order)
        order = COMPARE(a->kind, b->kind);
    return order ? order : COMPARE(a->inlined, b->inlined);
}

void calls_renumber(struct calls *calls, const struct function *replacements)
{
    size_t count = table_count(&calls->functions);
    AUTO_FREE const struct function **sorted = memory_zeroed(count, sizeof(struct function *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = replacements ? &replacements[i] : calls_function(calls, i);
    qsort((void *)sorted, count, sizeof(struct function *), compare_functions);
    struct table functions = {0};
    for (size_t i = 0; i < count; i++)
        intern_function(&functions, sorted[i]);
    AUTO_FREE uint32_t *numbers = memory_zeroed(count, sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = intern_function(&functions, replacements ? &replacements[i] : calls_function(calls, i));
    table_free(&calls->functions);
    calls->functions = functions;

    vector_each (stack, &calls->stacks) {
        uint32_t depth = 0, previous = UINT32_MAX;
        for (uint32_t i = 0; i < stack->depth; i++) {
            uint32_t id = stack->functions[i];
            /* A function that calls a split-off part of itself has not recursed. */
            if (!depth || id == previous || numbers[id] != stack->functions[depth - 1])
                stack->functions[depth++] = numbers[id];
            previous = id;
        }
        stack->depth = depth;
        stack->own = numbers[stack->own];
    }
}

static void add_to_total(struct function_sum *sum, const struct call_stack *stack)
{
    if (sum->last_stack != stack)
        counts_add(&sum->total, stack->counts);
    sum->last_stack = stack;
}

void calls_sum(const struct call_stack *stack, struct function_sum *sums)
{
    counts_add(&sums[stack->own].self, stack->counts);
    add_to_total(&sums[stack->own], stack);
    for (uint32_t i = 0; i < stack->depth; i++)
        add_to_total(&sums[stack->functions[i]], stack);
}

struct function_spread *calls_spread(const struct calls *calls)
{
    struct function_spread *spreads = memory_zeroed(table_count(&calls->functions), sizeof *spreads);
    if (!calls_have_several_runs(calls))
        return spreads;
    vector_each (stack, &calls->stacks) {
        spread_add(&spreads[stack->own].self, stack);
        for (uint32_t i = 0; i <= stack->depth; i++) {
            struct function_spread *function = &spreads[i < stack->depth ? stack->functions[i] : stack->own];
            if (function->last_stack != stack)
                spread_add(&function->total, stack);
            function->last_stack = stack;
        }
    }
    return spreads;
}
