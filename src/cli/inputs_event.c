/* Chooses the one event that a view holds. */
#include "cli/inputs.h"

#include "base/text.h"

/* Several inputs merge whatever their modifiers, but one recording's "cycles:u" and "cycles:k" stay two. */
static bool can_be_added(const struct inputs *inputs, const struct event *a, const struct event *b)
{
    if (!events_are_twins(a, b))
        return false;
    if (inputs->members.count > 1)
        return true;
    /* There, a name without a PMU already covers every CPU. */
    if (!strchr(a->name, '/') != !strchr(b->name, '/'))
        return false;
    if (a->attr.size)
        return a->attr.exclude_user == b->attr.exclude_user &&
               a->attr.exclude_kernel == b->attr.exclude_kernel;
    AUTO_FREE char *first = event_name_without_pmu(a->name), *second = event_name_without_pmu(b->name);
    return text_equal(first, second);
}

/* Chooses an event, and the same on each other PMU that the name allows. Their sum goes by no PMU's name. */
static void choose_with_twins(struct inputs *inputs, const struct event *first, const char *name,
                              bool *chosen)
{
    AUTO_VECTOR VECTOR(const struct event *) parts = {0};
    vector_push(&parts, first);
    vector_each (event, &inputs->events->all) {
        bool is_part = !name || event_is_called(*event, name);
        for (size_t i = 0; is_part && i < parts.count; i++)
            is_part = can_be_added(inputs, parts.items[i], *event);
        if (is_part)
            vector_push(&parts, *event);
    }
    vector_each (part, &parts)
        chosen[(*part)->index] = true;
    free(inputs->chosen_event.name);
    inputs->chosen_event = *first;
    inputs->chosen_event.name =
        parts.count > 1 ? event_name_without_pmu(first->name) : memory_string(first->name);
}

static bool has_samples(const struct inputs *inputs, const struct event *event)
{
    if (inputs->fields.weight && !event->weight)
        return false;
    return totals_samples(&inputs->totals, event) || event->wall;
}

/* Without a name, the first with samples. A whole name goes before one that leaves out the modifiers. */
static const struct event *find_event(const struct inputs *inputs, const char *name)
{
    const struct event *best = NULL;
    int best_rank = name ? -1 : 0;
    vector_each (item, &inputs->events->all) {
        const struct event *event = *item;
        if (event->synthetic || (name && !event_is_called(event, name)))
            continue;
        AUTO_FREE char *without_pmu = event_name_without_pmu(event->name);
        bool is_whole = name && (text_equal(event->name, name) || text_equal(without_pmu, name));
        int rank = has_samples(inputs, event) + (is_whole ? 2 : 0);
        if (rank > best_rank) {
            best = event;
            best_rank = rank;
        }
    }
    return best;
}

bool inputs_check_event_name(const struct inputs *inputs, const char *name, struct error *err)
{
    for (enum synthetic_kind kind = SYNTHETIC_BEGIN; kind < SYNTHETIC_KINDS; kind++) {
        if (kind == SYNTHETIC_WAIT || !inputs->totals.synthetic[kind] ||
            !text_equal(name, synthetic_name(kind)))
            continue;
        (void)error_set(err, "%s: %s cannot be chosen, since spans and marks are not samples", inputs->name,
                        name);
        return error_hint(err, "`script` and `export --format trace` show them all");
    }
    return true;
}

static bool refuse_event(const struct inputs *inputs, const char *name, const char *others, struct error *err)
{
    if (events_tell_wall_time(inputs->events) && text_equal(name, synthetic_name(SYNTHETIC_WAIT))) {
        (void)error_set(err, "%s: %s cannot be chosen, since waits count as samples of the clock",
                        inputs->name, name);
        return error_hint(err, "leave out --event; the stacks of waits end in [blocked] or [preempted]");
    }
    if (!inputs_check_event_name(inputs, name, err))
        return false;
    bool is_listed = false;
    vector_each (event, &inputs->events->all) {
        if (event_is_called(*event, name) && inputs->fields.weight && !(*event)->weight)
            return error_set(err, "%s: %s has no field '%s'", inputs->name, name, inputs->fields.weight);
        is_listed |= event_is_called(*event, name);
    }
    return error_set(err, "%s: it has no %s '%s'; it has: %s", inputs->name,
                     is_listed ? "samples of the event" : "event", name, *others ? others : "no samples");
}

static void note_unmatched_event(struct inputs *inputs, const bool *chosen, const char *name)
{
    size_t count = table_count(&inputs->profile.labels);
    for (size_t i = 0; i < count; i++)
        if (chosen[profile_labels(&inputs->profile, i)->event])
            return;
    if (count)
        warnings_add(&inputs->warnings, "%s: it has no sample of %s%s", inputs->name, name,
                     inputs->filter_option ? " that matches the filters" : "");
}

bool *inputs_choose_event(struct inputs *inputs, const char *name, struct error *err)
{
    bool *chosen = memory_zeroed(inputs->events->all.count, sizeof *chosen);
    const struct event *first = find_event(inputs, name);
    if (first)
        choose_with_twins(inputs, first, name, chosen);
    bool any_sampled = false, is_ambiguous = false;
    AUTO_BUFFER struct buffer others = {0};
    vector_each (item, &inputs->events->all) {
        const struct event *event = *item;
        if (!has_samples(inputs, event))
            continue;
        any_sampled |= chosen[event->index];
        if (chosen[event->index])
            continue;
        is_ambiguous |= !name || event_is_called(event, name);
        buffer_format(&others, "%s%s", others.size ? ", " : "", event->name);
    }
    if (name && !any_sampled && !(first && inputs->is_compared)) {
        free(chosen);
        (void)refuse_event(inputs, name, buffer_terminate(&others), err);
        return NULL;
    }
    if (first && is_ambiguous)
        warnings_add(&inputs->warnings, "%s: took %s only; --event chooses another: %s", inputs->name,
                     inputs->chosen_event.name, buffer_terminate(&others));
    if (first)
        note_unmatched_event(inputs, chosen, inputs->chosen_event.name);
    return chosen;
}

const struct event *inputs_chosen_event(const struct inputs *inputs)
{
    return inputs->chosen_event.name ? &inputs->chosen_event : NULL;
}
