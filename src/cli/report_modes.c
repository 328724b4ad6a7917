#include "cli/report_modes.h"

#include "view/text/report/callers_text.h"
#include "view/text/report/tasks_text.h"

struct task_pass {
    struct inputs *inputs;
    struct task_tree tree;
    const struct input_extent *extent; /* of the next input */
};

static bool add_tasks(void *context, struct error *err)
{
    struct task_pass *pass = context;
    const struct recording *recording = pass->inputs->recording;
    const struct input_extent *extent = pass->extent++;
    if (recording_holds_totals(recording))
        return error_set(err, "%s: %s hold only totals, so --tasks has no processes to list", recording->name,
                         recording_format_name(recording));
    if (extent->is_untimed)
        return error_set(err, "%s: its samples have no times, which --tasks needs", recording->name);
    if (!inputs_run(pass->inputs, &pass->tree.consumer, false, err))
        return false;
    if (recording->events->all.count && !(events_sample_fields(recording->events) & PERF_SAMPLE_TID))
        return error_set(err, "%s: its samples have no pids, which --tasks needs", recording->name);
    task_tree_take(&pass->tree, recording->events, extent->run, extent->basis.origin);
    return true;
}

bool report_tasks_run(struct inputs *inputs, struct report_style style, bool as_json, struct error *err)
{
    struct task_pass pass = {inputs, .extent = inputs->extents};
    task_tree_open(&pass.tree, inputs->jobs);
    bool done = inputs_each(inputs, add_tasks, &pass, err);
    if (done) {
        task_tree_finish(&pass.tree, !inputs->filter_option);
        if (!pass.tree.processes.count && !inputs->filter_option)
            warnings_add(&inputs->warnings, "%s: it holds no samples", inputs->name);
        else if (inputs->totals.text_inputs)
            warnings_add(&inputs->warnings,
                         "%s: text has no forks or arguments, so --tasks lists only what was sampled",
                         inputs->name);
        else if (!pass.tree.has_arguments)
            warnings_add(
                &inputs->warnings,
                "%s: no command line was recorded; `ringside record` stores them, unless given --no-cmdline",
                inputs->name);
        struct output output = output_standard();
        done = (as_json ? tasks_json_print : tasks_text_print)(
            &pass.tree, (struct tasks_style){style.brief, style.min_share}, &output, err);
    }
    task_tree_close(&pass.tree);
    return done;
}

bool report_callers_run(struct inputs *inputs, const char *function, struct report_style style, bool as_json,
                        struct error *err)
{
    struct profile *profile = inputs_profile(inputs, PROFILE_STACKS | inputs_inlines(inputs), err);
    if (!profile)
        return false;
    if (!inputs_has_stacks(inputs))
        return error_set(err, "%s: --callers needs call stacks, and there are none to show", inputs->name);
    if (profile->cuts)
        warnings_add(&inputs->warnings, "%s: %s", inputs->name, profile->cuts);
    struct callers_report report = {profile, inputs->events, .fits_terminal = style.brief,
                                    .show_samples = style.show_samples, .min_share = style.min_share};
    if (!callers_choose(profile, function, &report.function, err))
        return error_prefix(err, "%s", inputs->name);
    struct output output = output_standard();
    return (as_json ? callers_json_print : callers_text_print)(&report, &output, err);
}

static bool are_one_run(struct inputs *inputs)
{
    CLEANUP(warnings_free) struct warnings unheard = {0};
    runs_finish(&inputs->runs, &unheard);
    return inputs->runs.names.count == 1;
}

bool report_find_chart(struct inputs *inputs, struct chart *chart)
{
    const struct activity *activity = inputs->activity;
    if (inputs->members.count > 1 && !are_one_run(inputs))
        return false;
    *chart = (struct chart){activity, activity->times.first, activity->times};
    if (!inputs->extents)
        return true;
    /* Filters other than --time show where their samples lie in the whole. */
    struct time_basis basis = inputs->extents->basis;
    chart->origin = basis.origin + basis.wall_shift;
    if (!inputs->times)
        chart->shown = (struct time_range){chart->origin, basis.end + basis.wall_shift};
    return true;
}

/* As in perf, all the events make one group if none were recorded as one. */
report_group_vector report_group_events(const struct inputs *inputs, bool together)
{
    const struct features *features = inputs->recording ? &inputs->recording->features : NULL;
    bool as_recorded = together && features && features_has(features, FEATURE_GROUPS);
    report_group_vector groups = {0};
    uint64_t end = 0;
    vector_each (item, &inputs->events->all) {
        const struct event *event = *item;
        bool is_idle = event_is_dummy(&event->attr) && !totals_samples(&inputs->totals, event);
        if (event->synthetic || is_idle || (inputs->fields.weight && !event->weight))
            continue;
        if (!groups.count || (event->index >= end && (as_recorded || !together))) {
            struct feature_group recorded = {.count = 1};
            if (as_recorded)
                recorded = features_group_of(features, event->index);
            const char *name = recorded.name ? recorded.name : "anon group";
            vector_push(&groups, (struct report_group){recorded.count > 1 ? name : NULL});
            end = (uint64_t)event->index + recorded.count;
        }
        vector_push(&vector_last(&groups)->events, event);
    }
    return groups;
}

void report_groups_free(report_group_vector *groups)
{
    vector_each (group, groups)
        vector_free(&group->events);
    vector_free(groups);
}
