/* What `ringside profgen` says about the samples that it read and the profiles that it wrote. */
#include "base/text.h"
#include "cli/commands/profgen.h"
#include "cli/console.h"
#include "pgo/gcc.h"

/* The overlap of the input's halves, in percent, from which there is enough training. */
#define ENOUGH_OVERLAP 95

/* Fewer may be a handful of bursts, which can agree by chance. */
#define MIN_SAMPLES_TO_TELL 200

#define CLANG_THAT_LIMITS_PROMOTION 14
#define CLANG_THAT_REMOVES_PROBES 19

/* "3 outside it, 4 in other processes" */
static void add_dropped(struct buffer *out, const struct profgen *profgen,
                        const struct collector_stats *stats)
{
    const char *const reasons[SAMPLE_CLASSES] = {
        [COUNTED_BY_ADDRESS] = "without branches",
        [COUNTED_BY_BRANCHES] = "without a stack",
        [DROPPED_BAD_STACK] = "whose stack may lack a frame",
        [DROPPED_BY_FILTER] =
            profgen_filters_only_pids(profgen) ? "in other processes" : "that the filters leave out",
        [DROPPED_OTHER_EVENT] = "of other events",
        [DROPPED_OUTSIDE] = "outside it",
    };
    const char *separator = "";
    for (size_t class = SAMPLE_CLASSES; class --;) {
        if (!stats->samples[class] || class == stats->best || class == COUNTED_WITH_STACK)
            continue;
        buffer_text(out, separator);
        buffer_grouped(out, stats->samples[class]);
        buffer_format(out, " %s", reasons[class]);
        separator = ", ";
    }
}

static bool explain_no_samples(const struct profgen *profgen, const struct pgo_binary *binary,
                               const struct collector_stats *stats, struct error *err)
{
    const struct inputs *inputs = &profgen->inputs;
    const struct build_id *own = &binary->image->build_id;
    const char *input = inputs->paths.count ? inputs->paths.items[0] : inputs->name;
    if (inputs->paths.count > 1)
        input = "the input";
    bool all_filtered = stats->samples[DROPPED_BY_FILTER] == stats->total;
    if (all_filtered && !profgen_filters_only_pids(profgen))
        return error_set(err, "%s: no matching sample in %s: the filters leave none", binary->path, input);
    if (!stats->total)
        return error_set(err, "%s: no matching sample: %s holds no samples", binary->path, input);
    if (!stats->mapped && stats->other_build.size) {
        (void)error_set(err, "%s: no matching sample: its build ID is %s, but the one in %s has %s",
                        binary->path, own->size ? build_id_text(own).text : "missing", input,
                        build_id_text(&stats->other_build).text);
        return error_hint(err, "give the very binary that was recorded, or record this one");
    }
    AUTO_BUFFER struct buffer dropped = {0};
    add_dropped(&dropped, profgen, stats);
    (void)error_set(err, "%s: no matching sample in %s: it has %s", binary->path, input,
                    buffer_terminate(&dropped));
    if (stats->lacked_mappings && !stats->mapped)
        return error_hint(
            err, "the text does not say where anything is mapped; give `perf script` --show-mmap-events");
    if (all_filtered)
        return error_hint(err, "no sample is from a process that --pid names");
    return error_hint(err, "record it at work: ringside record --pgo -- PROGRAM");
}

static void say_if_enough(const struct pgo_binary *binary, const struct collector_stats *stats)
{
    int percent = (int)(100 * stats->overlap + 0.5);
    if (stats->has_overlap && percent < ENOUGH_OVERLAP)
        console_say("%s: more training would change the profile: the halves of the input overlap by %d%%, "
                    "and %d%% is enough; record for longer, repeating the whole workload, or with a higher "
                    "--burst-share",
                    binary->path, percent, ENOUGH_OVERLAP);
    else if (stats->used < MIN_SAMPLES_TO_TELL)
        console_say("%s: too few samples to tell if there is enough training; record for longer",
                    binary->path);
    else if (stats->has_overlap)
        console_say("%s: there is enough training: the halves of the input overlap by %d%%", binary->path,
                    percent);
}

bool profgen_say_samples(const struct profgen *profgen, const struct pgo_binary *binary,
                         const struct collector_stats *stats, struct error *err)
{
    static const char *const ways[] = {[COUNTED_BY_ADDRESS] = "by their addresses",
                                       [COUNTED_BY_BRANCHES] = "by their branches",
                                       [COUNTED_WITH_STACK] = "by their branches and stacks"};
    if (!stats->used)
        return explain_no_samples(profgen, binary, stats, err);
    AUTO_BUFFER struct buffer line = {0};
    buffer_grouped(&line, stats->used);
    buffer_format(&line, " samples %s; dropped ", ways[stats->best]);
    buffer_grouped(&line, stats->total - stats->used);
    buffer_text(&line, stats->total > stats->used ? ": " : "");
    add_dropped(&line, profgen, stats);
    console_say("%s: used %s", binary->path, buffer_terminate(&line));
    say_if_enough(binary, stats);
    if (stats->depth != TALLY_WHOLE_STACKS)
        console_say("%s: contexts were merged to bound memory: each keeps at most its %u innermost call%s",
                    binary->path, stats->depth, stats->depth == 1 ? "" : "s");
    if (stats->best == COUNTED_BY_BRANCHES && stats->samples[COUNTED_WITH_STACK])
        console_say("%s: the profile has no contexts, since not all samples have stacks", binary->path);
    if (stats->best == COUNTED_BY_ADDRESS)
        console_say("branch records make a better profile: ringside record --pgo -- PROGRAM");
    if (stats->best == COUNTED_WITH_STACK && !binary->has_probes)
        console_say("contexts pay off in a build with -fpseudo-probe-for-profiling");
    if (stats->lacked_mappings && profgen->binaries.count == 1)
        console_say("%s: some samples come before any MMAP line, so their addresses were taken as linked",
                    binary->path);
    return true;
}

static bool has_symbol_with(const struct pgo_binary *binary, const char *piece)
{
    vector_each (symbol, &binary->symbols)
        if (strstr(symbol->name, piece))
            return true;
    return false;
}

/*
 * Probes that stay in the code keep some loops from being vectorised. The pre-inliner counts on each hot
 * target of an indirect call being promoted, and clang drops all the counts below one that is not.
 */
static void say_flags_for_clang(const struct pgo_binary *binary, const char *path)
{
    AUTO_BUFFER struct buffer flags = {0};
    if (binary->has_probes)
        buffer_text(&flags, " -fpseudo-probe-for-profiling");
    if (has_symbol_with(binary, ".__uniq."))
        buffer_text(&flags, " -funique-internal-linkage-names");
    if (binary->has_probes && binary->clang_version >= CLANG_THAT_REMOVES_PROBES)
        buffer_text(&flags, " -mllvm -sample-profile-remove-probe");
    if (binary->has_probes && binary->clang_version >= CLANG_THAT_LIMITS_PROMOTION)
        buffer_text(&flags, " -mllvm -sample-profile-icp-relative-hotness=0");
    if (binary->lacks_discriminators)
        buffer_text(&flags, " -mllvm -no-discriminators");
    if (binary->dialect == DIALECT_LLVM_FLOW_SENSITIVE)
        buffer_text(&flags, " -mllvm -enable-fs-discriminator");
    console_say("next: add to clang's flags: -fprofile-sample-use=%s%s", path, buffer_terminate(&flags));
}

void profgen_say_next(const struct profgen *profgen, const struct pgo_binary *binary, const char *path,
                      size_t functions)
{
    enum pgo_format format = profgen->options.format;
    bool to_output = text_equal(path, "-");
    if (format == PGO_UNSYMBOLIZED || to_output)
        console_say("wrote %s", to_output ? "standard output" : path);
    else
        console_say("wrote %s, with %zu function%s", path, functions, functions == 1 ? "" : "s");
    if (format == PGO_GCOV)
        console_say("it is for gcc %s", gcc_file_version(binary, &profgen->options) == 2
                                            ? "12 to 15; for gcc 16, give --gcov-version 3"
                                            : "16; for gcc 12 to 15, give --gcov-version 2");
    path = to_output ? "PROFILE" : path;
    if (format == PGO_UNSYMBOLIZED)
        console_say("next: ringside profgen --binary %s --unsymbolized-profile %s", binary->path, path);
    else if (format == PGO_BOLT)
        console_say("next: llvm-bolt %s -o %s.bolt -data=%s -reorder-blocks=ext-tsp -split-functions",
                    binary->path, binary->path, path);
    else if (format == PGO_GCOV)
        console_say("next: add to gcc's flags: -fauto-profile=%s", path);
    else if (has_symbol_with(binary, "rust_eh_personality"))
        console_say("next: add to rustc's flags: -Zprofile-sample-use=%s", path);
    else
        say_flags_for_clang(binary, path);
}
