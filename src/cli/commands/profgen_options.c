/* The options of `ringside profgen`. They have llvm-profgen's names. */
#include "base/text.h"
#include "cli/commands/profgen.h"
#include "cli/console.h"

enum {
    OPTION_BINARY = OPTION_LONG_ONLY,
    OPTION_DEBUG_BINARY,
    OPTION_UNSYMBOLIZED,
    OPTION_BUILD_ID_LIST,
    OPTION_INPUT,
    OPTION_FORMAT,
    OPTION_GCOV_VERSION,
    OPTION_OBJECT_DIRECTORY,
    OPTION_FLEET_COUNTS,
    /* These take numbers. */
    OPTION_COMPRESS_RECURSION,
    OPTION_CONTEXT_DEPTH,
    OPTION_COLD_DEPTH,
    OPTION_HOT_COUNT,
    OPTION_COLD_COUNT,
    /* These are switches. */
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
    {OPTION_INPUT, "perfdata", ARGUMENT_REQUIRED, "FILE",
     "a recording, a folder of them, or - for standard\ninput; may be repeated (perf.data)"},
    {OPTION_INPUT, "pd", ARGUMENT_REQUIRED},
    {OPTION_INPUT, "perfscript", ARGUMENT_REQUIRED, "FILE",
     "the text of `perf script --show-mmap-events\n-F pid,ip,dso,brstack`; may be repeated"},
    {OPTION_INPUT, "ps", ARGUMENT_REQUIRED},
    {OPTION_BUILD_ID_LIST, "buildid-list", ARGUMENT_REQUIRED, "FILE",
     "the text of `perf buildid-list`, so that text is\nmatched by build ID"},
    {OPTION_UNSYMBOLIZED, "unsymbolized-profile", ARGUMENT_REQUIRED, "FILE",
     "start from what --skip-symbolization wrote"},
    {OPTION_UNSYMBOLIZED, "up", ARGUMENT_REQUIRED},
    {'o', "output", ARGUMENT_REQUIRED, "FILE",
     "the profile, or - for standard output; a folder\nfor several binaries (NAME.prof)"},
    {OPTION_FORMAT, "format", ARGUMENT_REQUIRED, "FORMAT",
     "extbinary or text for clang and rustc, gcda or\ngcov for gcc, or bolt (extbinary)"},
    {OPTION_OBJECT_DIRECTORY, "object-directory", ARGUMENT_REQUIRED, "DIR",
     "for gcda: where the build's .gcno files are, at\nany depth (.)"},
    {OPTION_GCOV_VERSION, "gcov-version", ARGUMENT_REQUIRED, "2|3",
     "2 for gcc 12 to 15, or 3 for gcc 16 (that of\nthe gcc that built the binary)"},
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
    {OPTION_FLEET_COUNTS, "fleet-counts", ARGUMENT_NONE},
    {0},
};

static bool take_switch(struct profgen *profgen, int id, const char *value, struct error *err)
{
    struct pgo_options *pgo = &profgen->options;
    bool *const switches[] = {&profgen->skip_symbolization,
                              &profgen->ignore_stacks,
                              &pgo->md5_names,
                              &pgo->infer_tail_calls,
                              &pgo->preinline,
                              &pgo->merge_cold,
                              &pgo->trim_cold,
                              &pgo->nest};
    bool on = !value || text_equal(value, "1") || strcasecmp(value, "true") == 0;
    if (!on && !text_equal(value, "0") && strcasecmp(value, "false") != 0)
        return error_set(err, "--%s takes 0 or 1, not '%s'", options_name(options, id), value);
    *switches[id - OPTION_SKIP_SYMBOLIZATION] = on;
    if (on && id >= OPTION_TAIL_CALLS)
        vector_push(&profgen->tuning, id);
    profgen->merge_given |= id == OPTION_MERGE_COLD;
    return true;
}

static bool take_number(struct profgen *profgen, int id, const char *value, struct error *err)
{
    struct pgo_options *pgo = &profgen->options;
    int64_t *const numbers[] = {&pgo->max_cycle, &pgo->max_depth, &pgo->cold_depth, &pgo->hot_count,
                                &pgo->cold_count};
    static const int minimums[] = {-1, -1, 1, 0, 0};
    int index = id - OPTION_COMPRESS_RECURSION;
    if (!text_to_signed(value, numbers[index]) || *numbers[index] < minimums[index])
        return error_set(err, "--%s needs a whole number from %d up, not '%s'", options_name(options, id),
                         minimums[index], value);
    vector_push(&profgen->tuning, id);
    return true;
}

static bool take_format(enum pgo_format *format, const char *value, struct error *err)
{
    static const char *const names[] = {[PGO_EXTBINARY] = "extbinary",
                                        [PGO_TEXT] = "text",
                                        [PGO_GCOV] = "gcov",
                                        [PGO_GCDA] = "gcda",
                                        [PGO_BOLT] = "bolt"};
    for (*format = 0; *format < countof(names); ++*format)
        if (text_equal(value, names[*format]))
            return true;
    return error_set(err, "--format %s is not supported; these are: extbinary, text, gcov, gcda, bolt",
                     value);
}

static bool take_gcov_version(unsigned *version, const char *value, struct error *err)
{
    if (!text_equal(value, "2") && !text_equal(value, "3"))
        return error_set(err, "--gcov-version takes 2, for gcc 12 to 15, or 3, for gcc 16; not '%s'", value);
    *version = (unsigned)(value[0] - '0');
    return true;
}

static bool take_option(void *context, int id, const char *value, struct error *err)
{
    struct profgen *profgen = context;
    path_vector *const lists[] = {&profgen->binary_paths, &profgen->debug_paths, &profgen->unsymbolized,
                                  &profgen->build_id_lists};
    if (id >= OPTION_SKIP_SYMBOLIZATION)
        return take_switch(profgen, id, value, err);
    if (id >= OPTION_COMPRESS_RECURSION)
        return take_number(profgen, id, value, err);
    if (id == OPTION_FORMAT)
        return take_format(&profgen->options.format, value, err);
    if (id == OPTION_GCOV_VERSION)
        return take_gcov_version(&profgen->options.gcov_version, value, err);
    if (id == OPTION_INPUT)
        return inputs_add(&profgen->inputs, value, err);
    if (id == OPTION_FLEET_COUNTS)
        profgen->reads_fleet_counts = true;
    else if (id == 'o')
        profgen->output = value;
    else if (id == OPTION_OBJECT_DIRECTORY)
        profgen->object_directory = value;
    else
        vector_push(lists[id - OPTION_BINARY], value);
    return true;
}

static bool resolve_options(struct profgen *profgen, struct error *err)
{
    const struct inputs *inputs = &profgen->inputs;
    struct pgo_options *pgo = &profgen->options;
    if (!profgen->binary_paths.count)
        return error_set(err, "--binary is needed, to say which program the profile is for");
    if (inputs->inline_option)
        return error_set(err, "--%s does not apply to a compiler's profile", inputs->inline_option);
    if (pgo->md5_names && (pgo->format != PGO_EXTBINARY || profgen->skip_symbolization))
        return error_set(err, "--use-md5 is only for --format extbinary");
    if (pgo->gcov_version && pgo->format != PGO_GCOV)
        return error_set(err, "--gcov-version is only for --format gcov");
    if (profgen->object_directory && pgo->format != PGO_GCDA)
        return error_set(err, "--object-directory is only for --format gcda");
    if (profgen->output && pgo->format == PGO_GCDA)
        return error_set(err, "--format gcda takes no --output: each file goes beside its .gcno file");
    if (profgen->skip_symbolization && pgo->format != PGO_EXTBINARY && pgo->format != PGO_TEXT)
        return error_set(err, "--skip-symbolization writes a format of its own, and not gcov, gcda or bolt");
    if (profgen->unsymbolized.count && (inputs->paths.count || profgen->binary_paths.count > 1 ||
                                        inputs->filter_option || profgen->build_id_lists.count))
        return error_set(
            err,
            "--unsymbolized-profile goes with one --binary, and without recordings, --%s or --buildid-list",
            inputs->filter_option ? inputs->filter_option : "pid");
    if (profgen->reads_fleet_counts &&
        (inputs->paths.count || profgen->binary_paths.count > 1 || profgen->unsymbolized.count ||
         inputs->filter_option || profgen->build_id_lists.count))
        return error_set(
            err, "a table's counts go with one --binary, and with no other input or filter than --where");
    if (profgen->binary_paths.count > 1 && profgen->output && text_equal(profgen->output, "-"))
        return error_set(err, "several binaries need a folder for --output");
    if (profgen->skip_symbolization)
        pgo->format = PGO_UNSYMBOLIZED;
    if (!profgen->merge_given)
        pgo->merge_cold = !pgo->preinline;
    return true;
}

/* Why an option does nothing, or NULL. */
static const char *why_unused(const struct pgo_options *pgo, int id, const struct pgo_binary *binary,
                              bool has_contexts)
{
    bool shapes_counts = id == OPTION_COMPRESS_RECURSION || id == OPTION_CONTEXT_DEPTH;
    bool is_for_any = id == OPTION_TRIM_COLD || id == OPTION_COLD_COUNT;
    if (pgo->format == PGO_BOLT || pgo->format == PGO_GCDA ||
        (pgo->format == PGO_UNSYMBOLIZED && !shapes_counts))
        return "this format holds raw counts";
    if (!has_contexts && !is_for_any)
        return "the profile has no contexts";
    if (id == OPTION_TAIL_CALLS && !binary->has_probes)
        return "the binary has no pseudo probes";
    if (id == OPTION_COLD_DEPTH && !pgo->merge_cold)
        return "cold contexts are not merged";
    if (id == OPTION_HOT_COUNT && !pgo->merge_cold && !pgo->trim_cold)
        return "cold contexts are neither merged nor trimmed";
    if (id == OPTION_COLD_COUNT && !(has_contexts ? pgo->preinline : pgo->trim_cold))
        return has_contexts ? "the pre-inliner is off" : "cold functions are not trimmed";
    return NULL;
}

/* llvm-profgen takes these in any mode, and build scripts rely on that, so they are not refused. */
void profgen_say_unused_options(const struct profgen *profgen, const struct pgo_binary *binary,
                                bool has_contexts)
{
    vector_each (id, &profgen->tuning) {
        const char *reason = why_unused(&profgen->options, *id, binary, has_contexts);
        if (reason)
            console_say("%s: --%s has no effect, since %s", binary->path, options_name(options, *id), reason);
    }
}

bool profgen_parse(struct profgen *profgen, int argc, char **argv, int *status)
{
    const struct option_group groups[] = {{options, take_option, profgen}, INPUTS_OPTIONS(&profgen->inputs)};
    const struct usage usage = {
        "profgen",
        "",
        "Turns samples into a profile for clang, rustc, gcc or BOLT. Branch records, from\n"
        "`ringside record --pgo`, give the best; with -g too, it is context-sensitive.",
        "  ringside record --pgo --burst-share 50 -z -- ./app\n"
        "  ringside profgen --binary app --output app.prof\n"
        "  ringside profgen --binary app --binary libapp.so --format gcov --output profiles\n",
        groups,
        countof(groups)};
    struct error err;
    if (options_parse(&usage, argc, argv, status) < 0)
        return false;
    if (resolve_options(profgen, &err))
        return true;
    *status = options_refuse(&usage, &err);
    return false;
}
