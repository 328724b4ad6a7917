#include "pgo/generate.h"

#include "pgo/attribute.h"
#include "pgo/context/reshape.h"
#include "pgo/discriminators.h"
#include "pgo/estimate.h"
#include "pgo/format/formats.h"
#include "pgo/format/unsymbolized.h"
#include "pgo/gcc.h"

static bool write_sample_profile(struct pgo_binary *binary, struct pgo_counts *counts,
                                 const struct pgo_options *options, struct buffer *out, size_t *functions,
                                 struct error *err)
{
    counts_mark_sampled(counts, binary);
    CLEANUP(probes_free) struct probes probes = {0};
    if (binary->has_probes && !probes_read(&probes, binary, err))
        return false;
    CLEANUP(trie_free)
    struct trie trie = {.has_contexts = counts->has_contexts, .has_probes = binary->has_probes};
    trie.is_flow_sensitive = binary->dialect == DIALECT_LLVM_FLOW_SENSITIVE;
    attribute_counts(&trie, binary, &probes, counts, options);
    if (options->format == PGO_GCOV)
        gcc_reshape(&trie, binary, options);
    reshape_profile(&trie, binary, &probes, options);
    bool is_by_lines = !trie.has_probes && binary->dialect == DIALECT_LLVM;
    binary->lacks_discriminators = is_by_lines && discriminators_are_missing(&trie);
    /* Text stays as llvm-profgen writes it. */
    if (binary->lacks_discriminators && !trie.has_contexts && options->format == PGO_EXTBINARY)
        discriminators_do_without(&trie);

    CLEANUP(listing_close) struct listing listing;
    listing_open(&listing, &trie);
    if (!listing.summary.total) {
        (void)error_set(err, "%s: none of its samples fell in code that has %s", binary->path,
                        binary->has_probes ? "probes and debug information" : "debug information");
        return error_hint(err, "build all of it with -g, or record for longer");
    }
    *functions = listing.summary.functions;
    if (options->format == PGO_TEXT)
        format_text(&listing, out);
    else if (options->format == PGO_GCOV)
        format_gcov(&listing, gcc_file_version(binary, options), out);
    else
        format_extbinary(&listing, options->md5_names, out);
    return true;
}

bool generate_profile(struct pgo_binary *binary, struct pgo_counts *counts, const struct pgo_options *options,
                      struct buffer *out, size_t *functions, struct error *err)
{
    *functions = 0;
    counts_coalesce(counts);
    if (options->format == PGO_BOLT) {
        *functions = format_bolt(binary, counts, out);
        if (*functions)
            return true;
        (void)error_set(err, "%s: none of its samples fell in a function of its symbol table", binary->path);
        return error_hint(err, "BOLT needs a binary that is not stripped");
    }
    if (counts->addresses.count)
        estimate_from_addresses(counts, binary);
    if (options->format != PGO_UNSYMBOLIZED)
        return write_sample_profile(binary, counts, options, out, functions, err);
    if (counts->addresses.count && !counts_context(counts, NULL, 0)->ranges.count)
        return error_set(err, "%s: samples without branches need debug information to become ranges",
                         binary->path);
    unsymbolized_write(binary, counts, out);
    return true;
}
