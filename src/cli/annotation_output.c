#include "cli/annotation_output.h"

static bool read_code(bool intel, const struct hot_function *function, struct disassembly *code,
                      struct error *err)
{
    if (!function->size) {
        (void)error_set(err,
                        "text input does not say which build of a program ran, or where its functions lie");
        (void)error_hint(err, "annotate the perf.data that the text was made from");
    } else if (disassembly_read(code, function->object, function->start, function->size, intel, err)) {
        return true;
    }
    return error_prefix(err, "cannot show the instructions of %.400s", function->name);
}

static bool has_lines(const struct hot_function *function)
{
    vector_each (spot, &function->spots)
        if (spot->source && spot->source->places[0].file)
            return true;
    return false;
}

bool annotation_output_add(struct buffer *out, const struct hotspots *hotspots,
                           const struct annotation_options *options, struct error *err)
{
    struct annotation annotation = {.event = options->event,
                                    .overall = hotspots->overall,
                                    .sources = options->sources,
                                    .show_samples = options->show_samples,
                                    .coloured = options->coloured};
    bool any_code = false;
    vector_each (function, &hotspots->functions) {
        CLEANUP(disassembly_free) struct disassembly code = {0};
        bool has_code = read_code(options->intel, function, &code, err);
        any_code |= has_code;
        if (!has_code && (any_code || function != vector_last(&hotspots->functions)))
            warnings_add(options->warnings, "%s", err->message);
        if (has_code && annotation.sources && !has_lines(function))
            warnings_add(options->warnings,
                         "%s: no source lines; build it with -g, or install its debug package",
                         function->object->identity.path);
        /* Text may not even say where in a function each sample fell. */
        if (!function->size)
            continue;
        annotation.function = function;
        annotation.code = &code;
        buffer_text(out, function == hotspots->functions.items ? "" : "\n\n");
        annotation_add(out, &annotation);
    }
    return any_code;
}
