#include "base/text.h"
#include "cli/commands/profgen.h"
#include "cli/console.h"

#define MAX_JOBS 1024
#define DEFAULT_MAX_JOBS 16

enum {
    OPTION_BINARY = OPTION_LONG_ONLY,
    OPTION_DEBUG_BINARY,
    OPTION_PERFDATA,
    OPTION_PERFSCRIPT,
    OPTION_UNSYMBOLIZED,
    OPTION_BUILD_ID_LIST,
    OPTION_FORMAT,
    OPTION_PID,
    OPTION_JOBS,
    OPTION_COMPRESS_RECURSION,
    OPTION_CONTEXT_DEPTH,
    OPTION_COLD_DEPTH,
    OPTION_HOT_COUNT,
    OPTION_COLD_COUNT,
    /* From here on they are switches. */
    OPTION_SKIP_SYMBOLIZATION,
    OPTION_IGNORE_STACKS,
    OPTION_MD5,
    OPTION_TAIL_CALLS,
    OPTION_PREINLINER,
    OPTION_MERGE_COLD,
    OPTION_TRIM_COLD,
    OPTION_NEST,
};

static const struct option options[] = {
    {OPTION_BINARY, "binary", ARGUMENT_REQUIRED, "FILE",
     "a program or library to make a profile for;\nmay be repeated"},
    {OPTION_DEBUG_BINARY, "debug-binary", ARGUMENT_REQUIRED, "FILE",
     "its debug information, if that is kept apart"},
    {OPTION_PERFDATA, "perfdata", ARGUMENT_REQUIRED, "FILE",
     "a recording, a folder of them, or - for standard\ninput; may be repeated (perf.data)"},
    {OPTION_PERFDATA, "pd", ARGUMENT_REQUIRED},
    {OPTION_PERFSCRIPT, "perfscript", ARGUMENT_REQUIRED, "FILE",
     "the text of `perf script --show-mmap-events\n-F pid,ip,dso,brstack`; may be repeated"},
    {OPTION_PERFSCRIPT, "ps", ARGUMENT_REQUIRED},
    {'i', "input", ARGUMENT_REQUIRED, "FILE", "either of those two"},
    {OPTION_BUILD_ID_LIST, "buildid-list", ARGUMENT_REQUIRED, "FILE",
     "the text of `perf buildid-list`, so that text is\nmatched by build ID"},
    {OPTION_UNSYMBOLIZED, "unsymbolized-profile", ARGUMENT_REQUIRED, "FILE",
     "start from what --skip-symbolization wrote"},
    {OPTION_UNSYMBOLIZED, "up", ARGUMENT_REQUIRED},
    {'o', "output", ARGUMENT_REQUIRED, "FILE",
     "the profile, or - for standard output; a folder\nfor several binaries (NAME.prof)"},
    {OPTION_FORMAT, "format", ARGUMENT_REQUIRED, "FORMAT",
     "extbinary or text for clang and rustc, gcov for\ngcc, or bolt (extbinary)"},
    {OPTION_PID, "pid", ARGUMENT_REQUIRED, "LIST", "only these processes"},
    {OPTION_JOBS, "jobs", ARGUMENT_REQUIRED, "N", "read with N threads (one for each CPU, up to 16)"},
    {OPTION_SKIP_SYMBOLIZATION, "skip-symbolization", ARGUMENT_ATTACHED, "0|1",
     "write counts of ranges and branches"},
    {OPTION_IGNORE_STACKS, "ignore-stack-samples", ARGUMENT_ATTACHED, "0|1",
     "make a flat profile, though there are stacks"},
    {OPTION_MD5, "use-md5", ARGUMENT_ATTACHED, "0|1", "store hashes in place of names, in extbinary"},
    {OPTION_COMPRESS_RECURSION, "compress-recursion", ARGUMENT_REQUIRED, "N",
     "fold cycles of up to N frames in a context\n(-1, for any)"},
    {OPTION_CONTEXT_DEPTH, "csprof-max-context-depth", ARGUMENT_REQUIRED, "N",
     "keep only N callers in a context (-1, for all)"},
    {OPTION_TAIL_CALLS, "infer-missing-frames", ARGUMENT_ATTACHED, "0|1",
     "put back the frames of tail calls, with probes (1)"},
    {OPTION_PREINLINER, "csspgo-preinliner", ARGUMENT_ATTACHED, "0|1",
     "decide which contexts to inline, and merge the\nrest (1)"},
    {OPTION_MERGE_COLD, "csprof-merge-cold-context", ARGUMENT_ATTACHED, "0|1",
     "merge cold contexts (1 without the pre-inliner)"},
    {OPTION_COLD_DEPTH, "csprof-max-cold-context-depth", ARGUMENT_REQUIRED, "N",
     "the frames that a merged context keeps (1)"},
    {OPTION_TRIM_COLD, "trim-cold-profile", ARGUMENT_ATTACHED, "0|1", "drop cold functions and contexts (0)"},
    {OPTION_NEST, "gen-cs-nested-profile", ARGUMENT_ATTACHED, "0|1", "write contexts as inlined callees (1)"},
    {OPTION_HOT_COUNT, "profile-summary-hot-count", ARGUMENT_REQUIRED, "N",
     "a context with a lower total is cold"},
    {OPTION_COLD_COUNT, "profile-summary-cold-count", ARGUMENT_REQUIRED, "N",
     "a call or function with a lower count is cold"},
    {0},
};

struct parsing {
    struct profgen *profgen;
    bool skip_symbolization, merge_given;
};

static bool take_switch(struct parsing *parsing, int id, const char *value, struct error *err)
{
    struct recipe *recipe = &parsing->profgen->recipe;
    bool *const switches[] = {&parsing->skip_symbolization, &parsing->profgen->ignore_stacks,
                              &recipe->md5_names,           &recipe->infer_tail_calls,
                              &recipe->preinline,           &recipe->merge_cold,
                              &recipe->trim_cold,           &recipe->nest};
    bool on = !value || text_equal(value, "1") || strcasecmp(value, "true") == 0;
    *switches[id - OPTION_SKIP_SYMBOLIZATION] = on;
    if (on && id >= OPTION_TAIL_CALLS)
        vector_push(&parsing->profgen->tuning, id);
    parsing->merge_given |= id == OPTION_MERGE_COLD;
    return on || text_equal(value, "0") || strcasecmp(value, "false") == 0 ||
           error_set(err, "--%s takes 0 or 1, not '%s'", options_name(options, id), value);
}

static bool take_number(struct profgen *profgen, int id, const char *value, struct error *err)
{
    struct recipe *recipe = &profgen->recipe;
    int64_t number,
        least = id == OPTION_COMPRESS_RECURSION || id == OPTION_CONTEXT_DEPTH ? -1 : id == OPTION_COLD_DEPTH;
    if (!text_to_signed(value, &number) || number < least)
        return error_set(err, "--%s needs a whole number from %d up, not '%s'", options_name(options, id),
                         (int)least, value);
    int64_t *const numbers[] = {&recipe->limits.longest_cycle, &recipe->limits.deepest, &recipe->cold_depth,
                                &recipe->hot_count, &recipe->cold_count};
    *numbers[id - OPTION_COMPRESS_RECURSION] = number;
    vector_push(&profgen->tuning, id);
    return true;
}

static bool take_format(struct recipe *recipe, const char *value, struct error *err)
{
    static const char *const names[] = {[PROFILE_EXTBINARY] = "extbinary",
                                        [PROFILE_TEXT] = "text",
                                        [PROFILE_GCOV] = "gcov",
                                        [PROFILE_BOLT] = "bolt"};
    for (recipe->format = 0; recipe->format < countof(names); recipe->format++)
        if (text_equal(value, names[recipe->format]))
            return true;
    return error_set(err, "--format %s is not supported; these are: extbinary, text, gcov, bolt", value);
}

static bool take_option(void *context, int id, const char *value, struct error *err)
{
    struct parsing *parsing = context;
    struct profgen *profgen = parsing->profgen;
    uint64_t jobs;
    switch (id) {
    case OPTION_BINARY:
        vector_push(&profgen->binaries, value);
        return true;
    case OPTION_DEBUG_BINARY:
        vector_push(&profgen->debug_binaries, value);
        return true;
    case OPTION_PERFDATA:
    case OPTION_PERFSCRIPT:
    case 'i':
        vector_push(&profgen->inputs, value);
        return true;
    case OPTION_UNSYMBOLIZED:
        vector_push(&profgen->unsymbolized, value);
        return true;
    case OPTION_BUILD_ID_LIST:
        vector_push(&profgen->build_id_lists, value);
        return true;
    case 'o':
        profgen->output = value;
        return true;
    case OPTION_FORMAT:
        return take_format(&profgen->recipe, value, err);
    case OPTION_PID:
        return text_to_numbers(value, &profgen->pids) ||
               error_set(err, "--pid needs a list of numbers, not '%s'", value);
    case OPTION_JOBS:
        if (!options_number("--jobs", value, 1, MAX_JOBS, &jobs, err))
            return false;
        profgen->jobs = (unsigned)jobs;
        return true;
    default:
        return id >= OPTION_SKIP_SYMBOLIZATION ? take_switch(parsing, id, value, err)
                                               : take_number(profgen, id, value, err);
    }
}

static bool resolve_options(const struct parsing *parsing, struct error *err)
{
    struct profgen *profgen = parsing->profgen;
    struct recipe *recipe = &profgen->recipe;
    if (!profgen->binaries.count)
        return error_set(err, "--binary is needed, to say which program the profile is for");
    if (recipe->md5_names && (recipe->format != PROFILE_EXTBINARY || parsing->skip_symbolization))
        return error_set(err, "--use-md5 is only for --format extbinary");
    if (parsing->skip_symbolization && recipe->format != PROFILE_EXTBINARY && recipe->format != PROFILE_TEXT)
        return error_set(err, "--skip-symbolization writes a format of its own, and not gcov or bolt");
    if (profgen->unsymbolized.count && (profgen->inputs.count || profgen->binaries.count > 1 ||
                                        profgen->pids.count || profgen->build_id_lists.count))
        return error_set(
            err,
            "--unsymbolized-profile goes with one --binary, and without recordings, --pid or --buildid-list");
    if (profgen->binaries.count > 1 && profgen->output && text_equal(profgen->output, "-"))
        return error_set(err, "several binaries need a folder for --output");
    if (!profgen->inputs.count && !profgen->unsymbolized.count)
        vector_push(&profgen->inputs, "perf.data");
    if (parsing->skip_symbolization)
        recipe->format = PROFILE_UNSYMBOLIZED;
    if (!parsing->merge_given)
        recipe->merge_cold = !recipe->preinline;
    return true;
}

/* Why an option does nothing, or NULL. */
static const char *why_idle(const struct recipe *recipe, int id, const struct subject *subject,
                            bool has_contexts)
{
    bool shapes_counts = id == OPTION_COMPRESS_RECURSION || id == OPTION_CONTEXT_DEPTH;
    bool is_for_any = id == OPTION_TRIM_COLD || id == OPTION_COLD_COUNT;
    if (recipe->format == PROFILE_BOLT || (recipe->format == PROFILE_UNSYMBOLIZED && !shapes_counts))
        return "this format holds raw counts";
    if (!has_contexts && !is_for_any)
        return "the profile has no contexts";
    if (id == OPTION_TAIL_CALLS && !subject->has_probes)
        return "the binary has no pseudo probes";
    if (id == OPTION_COLD_DEPTH && !recipe->merge_cold)
        return "cold contexts are not merged";
    if (id == OPTION_HOT_COUNT && !recipe->merge_cold && !recipe->trim_cold)
        return "cold contexts are neither merged nor trimmed";
    if (id == OPTION_COLD_COUNT && !(has_contexts ? recipe->preinline : recipe->trim_cold))
        return has_contexts ? "the pre-inliner is off" : "cold functions are not trimmed";
    return NULL;
}

/* llvm-profgen takes these in any mode, and build scripts rely on that, so they are not refused. */
void profgen_say_idle_options(const struct profgen *profgen, const struct subject *subject, bool has_contexts)
{
    vector_each (id, &profgen->tuning) {
        const char *reason = why_idle(&profgen->recipe, *id, subject, has_contexts);
        if (reason)
            console_say("%s: --%s has no effect, since %s", subject->path, options_name(options, *id),
                        reason);
    }
}

bool profgen_parse(struct profgen *profgen, int argc, char **argv, int *status)
{
    profgen->jobs = MIN(thread_usable_cpus(), DEFAULT_MAX_JOBS);
    profgen->recipe = (struct recipe){.limits = {-1, -1},
                                      .infer_tail_calls = true,
                                      .preinline = true,
                                      .nest = true,
                                      .cold_depth = 1,
                                      .hot_count = -1,
                                      .cold_count = -1};
    struct parsing parsing = {profgen};
    const struct option_group group = {options, take_option, &parsing};
    const struct usage usage = {
        "profgen",
        "",
        "Turns samples into a profile for clang, rustc, gcc or BOLT. Branch records, from\n"
        "`ringside record --pgo`, give the best; with -g too, it is context-sensitive.",
        "  ringside record --pgo -- ./app\n"
        "  ringside profgen --binary app --output app.prof\n"
        "  ringside profgen --binary app --binary libapp.so --format gcov --output profiles\n",
        &group,
        1};
    struct error err;
    if (options_parse(&usage, argc, argv, status) < 0)
        return false;
    if (resolve_options(&parsing, &err))
        return true;
    *status = options_refuse(&usage, &err);
    return false;
}
