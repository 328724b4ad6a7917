/* Which samples a profile is made from, and what the user is told about them. */
#include "base/text.h"
#include "cli/commands/profgen.h"
#include "cli/console.h"

/* A few samples without a stack do not cost the rest their contexts. */
#define STACKLESS_ONE_IN 100

struct outcome outcome_of(const struct profgen *profgen, size_t index)
{
    struct outcome outcome = {0};
    const struct finding *findings = collector_findings(&profgen->collector, index);
    uint64_t *fates = outcome.fates;
    for (size_t fate = 0; fate < FATES; fate++) {
        for (unsigned worker = 0; worker < profgen->jobs; worker++)
            fates[fate] = saturating_add(fates[fate], findings[worker].fates[fate]);
        outcome.total = saturating_add(outcome.total, fates[fate]);
    }
    if (fates[FATE_STACKED] && fates[FATE_FLAT] <= fates[FATE_STACKED] / STACKLESS_ONE_IN)
        outcome.best = FATE_STACKED;
    else
        outcome.best = fates[FATE_FLAT] ? FATE_FLAT : FATE_PLAIN;
    outcome.used = saturating_add(fates[outcome.best], outcome.best == FATE_FLAT ? fates[FATE_STACKED] : 0);
    return outcome;
}

/* "3 outside it, 4 in other processes" */
static void add_dropped(struct buffer *out, const struct outcome *outcome)
{
    static const char *const reasons[FATES] = {
        [FATE_PLAIN] = "without branches",
        [FATE_FLAT] = "without a stack",
        [FATE_UNSURE_STACK] = "whose stack may lack a frame",
        [FATE_OTHER_PROCESS] = "in other processes",
        [FATE_OTHER_EVENT] = "of other events",
        [FATE_ELSEWHERE] = "outside it",
    };
    const char *separator = "";
    for (size_t fate = FATES; fate--;) {
        if (!outcome->fates[fate] || fate == outcome->best || fate == FATE_STACKED)
            continue;
        buffer_text(out, separator);
        buffer_grouped(out, outcome->fates[fate]);
        buffer_format(out, " %s", reasons[fate]);
        separator = ", ";
    }
}

bool outcome_fail(const struct profgen *profgen, size_t index, const struct outcome *outcome,
                  struct error *err)
{
    const struct subject *subject = &profgen->subjects.items[index];
    const struct sightings *seen = &profgen->collector.sightings[index];
    const struct build_id *own = &subject->object->identity.build_id;
    const char *input = profgen->inputs.count == 1 ? profgen->inputs.items[0] : "the input";
    if (!outcome->total)
        return error_set(err, "%s: no matching sample: %s holds no samples", subject->path, input);
    if (!seen->mapped && seen->namesake.size) {
        (void)error_set(err, "%s: no matching sample: its build ID is %s, but the one in %s has %s",
                        subject->path, own->size ? build_id_text(own).text : "missing", input,
                        build_id_text(&seen->namesake).text);
        return error_hint(err, "give the very binary that was recorded, or record this one");
    }
    AUTO_BUFFER struct buffer dropped = {0};
    add_dropped(&dropped, outcome);
    (void)error_set(err, "%s: no matching sample in %s: it has %s", subject->path, input,
                    buffer_terminate(&dropped));
    if (profgen->collector.lacked_mappings && !seen->mapped)
        return error_hint(
            err, "the text does not say where anything is mapped; give `perf script` --show-mmap-events");
    if (outcome->fates[FATE_OTHER_PROCESS] == outcome->total)
        return error_hint(err, "no sample is from a process that --pid names");
    return error_hint(err, "record it at work: ringside record --pgo -- PROGRAM");
}

void outcome_say(const struct profgen *profgen, size_t index, const struct outcome *outcome)
{
    static const char *const kinds[] = {[FATE_PLAIN] = "by their addresses",
                                        [FATE_FLAT] = "by their branches",
                                        [FATE_STACKED] = "by their branches and stacks"};
    const struct subject *subject = &profgen->subjects.items[index];
    AUTO_BUFFER struct buffer line = {0};
    buffer_grouped(&line, outcome->used);
    buffer_format(&line, " samples %s; dropped ", kinds[outcome->best]);
    buffer_grouped(&line, outcome->total - outcome->used);
    buffer_text(&line, outcome->total > outcome->used ? ": " : "");
    add_dropped(&line, outcome);
    console_say("%s: used %s", subject->path, buffer_terminate(&line));
    if (outcome->best == FATE_FLAT && outcome->fates[FATE_STACKED])
        console_say("%s: the profile has no contexts, since not all samples have stacks", subject->path);
    if (outcome->best == FATE_PLAIN)
        console_say("branch records make a better profile: ringside record --pgo -- PROGRAM");
    if (outcome->best == FATE_STACKED && !subject->has_probes)
        console_say("contexts pay off in a build with -fpseudo-probe-for-profiling; without it, try "
                    "--ignore-stack-samples too");
    if (profgen->collector.lacked_mappings && profgen->subjects.count == 1)
        console_say("%s: some samples come before any MMAP line, so their addresses were taken as linked",
                    subject->path);
}

static bool has_symbol_with(const struct subject *subject, const char *piece)
{
    vector_each (symbol, &subject->symbols)
        if (strstr(symbol->name, piece))
            return true;
    return false;
}

void outcome_say_next(const struct profgen *profgen, const struct subject *subject, const char *path,
                      size_t functions)
{
    enum profile_format format = profgen->recipe.format;
    bool to_output = text_equal(path, "-");
    if (format == PROFILE_UNSYMBOLIZED || to_output)
        console_say("wrote %s", to_output ? "standard output" : path);
    else
        console_say("wrote %s, with %zu function%s", path, functions, functions == 1 ? "" : "s");
    path = to_output ? "PROFILE" : path;
    if (format == PROFILE_UNSYMBOLIZED)
        console_say("next: ringside profgen --binary %s --unsymbolized-profile %s", subject->path, path);
    else if (format == PROFILE_BOLT)
        console_say("next: llvm-bolt %s -o %s.bolt -data=%s -reorder-blocks=ext-tsp -split-functions",
                    subject->path, subject->path, path);
    else if (format == PROFILE_GCOV)
        console_say("next: add to gcc's flags: -fauto-profile=%s", path);
    else if (has_symbol_with(subject, "rust_eh_personality"))
        console_say("next: add to rustc's flags: -Zprofile-sample-use=%s", path);
    else
        console_say("next: add to clang's flags: -fprofile-sample-use=%s%s%s%s", path,
                    subject->has_probes ? " -fpseudo-probe-for-profiling" : "",
                    has_symbol_with(subject, ".__uniq.") ? " -funique-internal-linkage-names" : "",
                    subject->dialect == DIALECT_LLVM_FLOW_SENSITIVE ? " -mllvm -enable-fs-discriminator"
                                                                    : "");
}
