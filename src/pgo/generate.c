#include "pgo/generate.h"

#include "pgo/by_lines.h"
#include "pgo/by_probes.h"
#include "pgo/context/preinliner.h"
#include "pgo/context/reshape.h"
#include "pgo/context/sizes.h"
#include "pgo/estimate.h"
#include "pgo/format/formats.h"
#include "pgo/format/summary.h"
#include "pgo/format/unsymbolized.h"

static void mark_sampled(const struct subject *subject, uint32_t position)
{
    const struct part *part = subject_part(subject, position);
    if (part)
        part->function->sampled = true;
}

static void mark_functions(struct subject *subject, const struct pgo_counts *counts)
{
    counts_each (context, counts) {
        size_t length;
        const uint32_t *key = counts_key(counts, context, &length);
        for (size_t i = 0; counts->kind == CONTEXTS_OF_CALLS && i < length; i++)
            mark_sampled(subject, key[i]);
        vector_each (range, &context->ranges)
            mark_sampled(subject, range->from);
        vector_each (branch, &context->branches) {
            mark_sampled(subject, branch->to == CODE_OUTSIDE ? CODE_OUTSIDE : branch->from);
            mark_sampled(subject, branch->to);
        }
    }
}

static void refine(struct tree *tree, struct subject *subject, const struct probes *probes,
                   const struct recipe *recipe)
{
    struct summary summary = summary_of(tree);
    uint64_t hot =
        recipe->hot_count < 0 ? summary_threshold(&summary, SUMMARY_HOT) : (uint64_t)recipe->hot_count;
    uint64_t cold =
        recipe->cold_count < 0 ? summary_threshold(&summary, SUMMARY_COLD) : (uint64_t)recipe->cold_count;
    if (tree->has_contexts && recipe->preinline) {
        CLEANUP(tree_free) struct tree sizes = {0};
        sizes_measure(&sizes, subject, probes);
        preinliner_run(tree, &sizes, cold, summary_threshold(&summary, SUMMARY_HOTTEST));
    }
    reshape_cold(tree, &(struct cold_rules){tree->has_contexts ? hot : cold, recipe->merge_cold,
                                            recipe->trim_cold, recipe->cold_depth});
    if (tree->has_contexts && recipe->nest)
        reshape_nest(tree);
    reshape_drop_namesakes(tree);
}

static bool build_tree(struct tree *tree, struct subject *subject, struct pgo_counts *counts,
                       const struct recipe *recipe, struct error *err)
{
    CLEANUP(probes_free) struct probes probes = {0};
    tree->has_contexts = counts->kind != CONTEXTS_NONE;
    tree->has_probes = subject->has_probes;
    tree->is_flow_sensitive = subject->dialect == DIALECT_LLVM_FLOW_SENSITIVE;
    mark_functions(subject, counts);
    if (!subject->has_probes)
        by_lines_build(tree, subject, counts);
    else if (probes_read(&probes, subject, err))
        by_probes_build(tree, subject, &probes, counts, &recipe->limits, recipe->infer_tail_calls);
    else
        return false;
    refine(tree, subject, &probes, recipe);
    return true;
}

static bool write_tree(struct subject *subject, struct pgo_counts *counts, const struct recipe *recipe,
                       struct buffer *out, size_t *functions, struct error *err)
{
    CLEANUP(tree_free) struct tree tree = {0};
    if (!build_tree(&tree, subject, counts, recipe, err))
        return false;
    CLEANUP(listing_close) struct listing listing;
    listing_open(&listing, &tree);
    struct summary summary = summary_of(&tree);
    if (!summary.total) {
        (void)error_set(err, "%s: none of its samples fell in code that has %s", subject->path,
                        subject->has_probes ? "probes and debug information" : "debug information");
        return error_hint(err, "build all of it with -g, or record for longer");
    }
    *functions = summary.functions;
    if (recipe->format == PROFILE_TEXT)
        format_text(&tree, &listing, out);
    else if (recipe->format == PROFILE_GCOV)
        format_gcov(&listing, out);
    else
        format_extbinary(&tree, &listing, recipe->md5_names, out);
    return true;
}

bool generate_profile(struct subject *subject, struct pgo_counts *counts, const struct recipe *recipe,
                      struct buffer *out, size_t *functions, struct error *err)
{
    *functions = 0;
    counts_coalesce(counts);
    if (recipe->format == PROFILE_BOLT) {
        *functions = format_bolt(subject, counts, out);
        if (*functions)
            return true;
        (void)error_set(err, "%s: none of its samples fell in a function of its symbol table", subject->path);
        return error_hint(err, "BOLT needs a binary that is not stripped");
    }
    if (counts->addresses.count)
        estimate_from_addresses(counts, subject);
    if (recipe->format != PROFILE_UNSYMBOLIZED)
        return write_tree(subject, counts, recipe, out, functions, err);
    unsymbolized_write(subject, counts, out);
    const struct context_counts *all = counts->addresses.count ? counts_context(counts, NULL, 0) : NULL;
    return !all || all->ranges.count ||
           error_set(err, "%s: samples without branches need debug information to become ranges",
                     subject->path);
}
