#include "cli/commands/profgen.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "fleet/count_reader.h"
#include "input/text/blocks.h"
#include "input/text/branches.h"
#include "input/text/mappings.h"
#include "pgo/format/unsymbolized.h"
#include "pgo/generate.h"

#include <errno.h>
#include <unistd.h>

static struct image *open_image(const char *path, struct error *err)
{
    struct image *image = image_open(path);
    if (!image && (errno == EINVAL || errno == ENOEXEC))
        (void)error_set(err, "%s: it is not %s file", path, errno == EINVAL ? "a regular" : "an ELF");
    else if (!image)
        (void)error_system(err, errno, "cannot open %s", path);
    return image;
}

static bool add_binary(struct profgen *profgen, const char *path, struct error *err)
{
    struct image *image = open_image(path, err);
    if (!image)
        return false;
    vector_push(&profgen->binaries, (struct pgo_binary){path, image});
    for (const struct pgo_binary *other = profgen->binaries.items; other->image != image; other++)
        if (file_is_same(other->path, path) ||
            (image->build_id.size && build_id_equal(&other->image->build_id, &image->build_id)))
            return error_set(err, "%s and %s are the same binary", other->path, path);
    return true;
}

/* Gives it to the binary with its build ID. Without IDs, they pair off in order. */
static bool add_debug_file(struct profgen *profgen, const char *path, struct error *err)
{
    struct image *debug = open_image(path, err);
    if (!debug)
        return false;
    vector_each (binary, &profgen->binaries) {
        if (!binary->debug && build_id_equal(&debug->build_id, &binary->image->build_id)) {
            binary->debug = debug;
            return true;
        }
    }
    struct build_id id = debug->build_id;
    image_close(debug);
    return error_set(err, "%s: its build ID, %s, is not that of %s", path,
                     id.size ? build_id_text(&id).text : "missing",
                     profgen->binaries.count == 1 ? profgen->binary_paths.items[0] : "any --binary");
}

static bool open_binaries(struct profgen *profgen, struct objects *objects, struct error *err)
{
    vector_each (path, &profgen->binary_paths)
        if (!add_binary(profgen, *path, err))
            return false;
    vector_each (path, &profgen->debug_paths)
        if (!add_debug_file(profgen, *path, err))
            return false;
    vector_each (binary, &profgen->binaries)
        if (!binary_read(binary, objects, profgen->options.format, profgen->inputs.jobs, err))
            return false;
    return true;
}

static bool format_has_contexts(const struct profgen *profgen)
{
    return !pgo_is_for_gcc(profgen->options.format) && profgen->options.format != PGO_BOLT;
}

static bool wants_contexts(const struct profgen *profgen)
{
    return format_has_contexts(profgen) && !profgen->ignore_stacks;
}

static bool read_text(struct profgen *profgen, struct recording *text, struct error *err)
{
    if (!profgen_filters_only_pids(profgen))
        return error_set(err, "%s: text can be filtered only by --pid; give the recording itself",
                         text->name);
    vector_each (list, &profgen->build_id_lists)
        if (!text_mappings_read_build_ids(text->model->objects, *list, err))
            return false;
    profgen->any_text = true;
    /* llvm-profgen drops samples with doubtful stacks even when it ignores stacks, and we agree with it. */
    profgen->collector->wants_stacks = format_has_contexts(profgen);
    return text_branches_run(text, profgen->collector, &profgen->inputs.filter.pids, profgen->inputs.jobs,
                             err);
}

static bool read_recording(struct profgen *profgen, const struct recording *recording, struct error *err)
{
    CLEANUP(branch_adapter_close) struct branch_adapter adapter;
    branch_adapter_open(&adapter, profgen->collector, recording->events, profgen->inputs.jobs);
    return inputs_run(&profgen->inputs, &adapter.consumer, false, err);
}

static bool read_input(void *context, struct error *err)
{
    struct profgen *profgen = context;
    struct recording *recording = profgen->inputs.recording;
    struct branch_consumer *collector = profgen->collector;
    collector->wants_stacks = collector->needs_whole_stacks = wants_contexts(profgen);
    bool done = recording_is_text(recording) ? read_text(profgen, recording, err)
                                             : read_recording(profgen, recording, err);
    collector_end_input(collector);
    return done;
}

static bool read_fleet_counts(struct profgen *profgen, struct error *err)
{
    struct branch_consumer *collector = profgen->collector;
    collector->wants_stacks = collector->needs_whole_stacks = wants_contexts(profgen);
    profgen->inputs.name = memory_string("the slice");
    bool done = fleet_read_counts(stdin, collector, profgen->binaries.items, err);
    collector_end_input(collector);
    return done;
}

static bool read_inputs(struct profgen *profgen, struct error *err)
{
    struct inputs *inputs = &profgen->inputs;
    profgen->collector =
        collector_new(profgen->binaries.items, profgen->binaries.count, inputs->jobs, COLLECTOR_MAX_SIZE);
    if (profgen->reads_fleet_counts)
        return read_fleet_counts(profgen, err);
    inputs->has_output_file = true; /* so a progress bar is in nothing's way */
    inputs->any_taken = true;       /* each binary has its own message about the filters */
    /* As in llvm-profgen, a pipe is read only when it is asked for. */
    if (!inputs->paths.count)
        vector_push(&inputs->paths, "perf.data");
    if (!inputs_each(inputs, read_input, profgen, err)) {
        if (err->code == ENOENT && !inputs->name && text_equal(inputs->paths.items[0], "perf.data"))
            return error_hint(err,
                              "make one with `ringside record --pgo -- PROGRAM`, or give --perfdata FILE");
        return false;
    }
    if (profgen->build_id_lists.count && !profgen->any_text)
        return error_set(err, "--buildid-list is only for `perf script` text; a recording has its own");
    return true;
}

static bool read_unsymbolized(const struct profgen *profgen, const char *path, struct pgo_counts *counts,
                              struct error *err)
{
    AUTO_BUFFER struct buffer contents = {0};
    bool read = text_equal(path, "-") ? file_read_rest(STDIN_FILENO, &contents)
                                      : file_read(AT_FDCWD, path, &contents);
    if (!read)
        return error_system(err, errno, "cannot read %s", path);
    char *text = buffer_terminate(&contents);
    if (!*text || strlen(text) != contents.size)
        return error_set(err, "%s: it is %s", path, contents.size ? "not text" : "empty");
    if (!text_check_line_lengths(text, err) ||
        !unsymbolized_read(profgen->binaries.items, text, wants_contexts(profgen), counts, err))
        return error_prefix(err, "%s", path);
    return true;
}

static bool gather_counts(struct profgen *profgen, size_t index, struct pgo_counts *counts, struct error *err)
{
    vector_each (path, &profgen->unsymbolized)
        if (!read_unsymbolized(profgen, *path, counts, err))
            return false;
    if (!profgen->collector)
        return true;
    struct collector_stats stats = collector_sum(profgen->collector, index, &profgen->options, counts);
    return profgen_say_samples(profgen, &profgen->binaries.items[index], &stats, err);
}

/* The caller frees it. */
static char *output_path(const struct profgen *profgen, const struct pgo_binary *binary)
{
    static const char *const endings[] = {[PGO_EXTBINARY] = "prof",
                                          [PGO_TEXT] = "prof",
                                          [PGO_GCOV] = "afdo",
                                          [PGO_BOLT] = "fdata",
                                          [PGO_UNSYMBOLIZED] = "raw"};
    const char *output = profgen->output, *name = text_base_name(binary->path);
    struct buffer path = {0};
    if (output) {
        struct stat status;
        bool has_slash = text_ends_with(output, "/"),
             is_folder = stat(output, &status) == 0 && S_ISDIR(status.st_mode);
        if (profgen->binaries.count == 1 && !has_slash && !is_folder)
            return memory_string(output);
        mkdir(output, 0777);
        buffer_format(&path, has_slash ? "%s" : "%s/", output);
    }
    /* Binaries with one name are numbered as they were given. */
    size_t number = 1;
    for (const struct pgo_binary *other = profgen->binaries.items; other < binary; other++)
        number += text_equal(text_base_name(other->path), name);
    buffer_text(&path, name);
    if (number > 1)
        buffer_format(&path, ".%zu", number);
    buffer_format(&path, ".%s", endings[profgen->options.format]);
    return buffer_terminate(&path);
}

static bool save(struct profgen *profgen, const char *path, struct buffer *contents, struct error *err)
{
    const path_vector *sources[] = {&profgen->binary_paths, &profgen->debug_paths, &profgen->unsymbolized,
                                    &profgen->build_id_lists};
    for (size_t i = 0; i < countof(sources); i++)
        vector_each (source, sources[i])
            if (!text_equal(path, "-") && file_is_same(*source, path))
                return error_set(err, "will not write over the input, %s", path);
    struct output output;
    if (!inputs_create_output(&profgen->inputs, path, &output, err))
        return false;
    return output_finish(&output, output_write(&output, contents, err), err);
}

static bool make_profile(struct profgen *profgen, size_t index, struct error *err)
{
    struct pgo_binary *binary = &profgen->binaries.items[index];
    CLEANUP(counts_free) struct pgo_counts counts = COUNTS_EMPTY;
    AUTO_BUFFER struct buffer contents = {0};
    size_t functions = 0;
    bool is_gcda = profgen->options.format == PGO_GCDA;
    if (!gather_counts(profgen, index, &counts, err))
        return false;
    bool made = is_gcda ? profgen_replay(profgen, binary, &counts, err)
                        : generate_profile(binary, &counts, &profgen->options, &contents, &functions, err);
    if (!made)
        return false;
    profgen_say_unused_options(profgen, binary, counts.has_contexts);
    if (!image_is_intact(binary->image))
        return error_set(err, "%s: it changed while it was being read", binary->path);
    if (is_gcda)
        return true;
    AUTO_FREE char *path = output_path(profgen, binary);
    if (!save(profgen, path, &contents, err))
        return false;
    profgen_say_next(profgen, binary, path, functions);
    return true;
}

static int run(struct profgen *profgen)
{
    struct inputs *inputs = &profgen->inputs;
    struct objects *objects = objects_new(&inputs->search, &inputs->warnings);
    struct error err;
    bool ready = inputs_resolve(inputs, &err) && open_binaries(profgen, objects, &err);
    if (ready && profgen->options.format == PGO_GCDA)
        ready = profgen_read_notes(profgen, &err);
    if (ready && !profgen->unsymbolized.count)
        ready = read_inputs(profgen, &err);
    console_warnings(&inputs->warnings, true);
    int status = ready ? EXIT_SUCCESS : console_fail(&err);
    /* One binary without samples does not cost the others their profiles. */
    for (size_t i = 0; ready && i < profgen->binaries.count; i++)
        if (!make_profile(profgen, i, &err))
            status = console_fail_unless_unread(&err);
    if (status == EXIT_SUCCESS && profgen->options.format == PGO_GCDA && !profgen_write_gcda(profgen, &err))
        status = console_fail(&err);
    notes_free(&profgen->notes);
    if (profgen->collector)
        collector_free(profgen->collector);
    vector_each (binary, &profgen->binaries)
        binary_close(binary);
    vector_free(&profgen->binaries);
    objects_free(objects);
    return status;
}

int profgen_main(int argc, char **argv)
{
    struct profgen profgen = {.options = PGO_DEFAULT_OPTIONS, .notes = NOTES_EMPTY};
    int status = EXIT_SUCCESS;
    if (profgen_parse(&profgen, argc, argv, &status))
        status = run(&profgen);
    vector_free(&profgen.binary_paths);
    vector_free(&profgen.debug_paths);
    vector_free(&profgen.unsymbolized);
    vector_free(&profgen.build_id_lists);
    vector_free(&profgen.tuning);
    return inputs_finish(&profgen.inputs, NULL) | status;
}
