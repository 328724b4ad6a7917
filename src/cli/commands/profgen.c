#include "cli/commands/profgen.h"

#include "base/file.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/progress.h"
#include "input/text/branches.h"
#include "input/text/limits.h"
#include "input/text/mappings.h"
#include "pgo/format/unsymbolized.h"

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

typedef VECTOR(struct image *) image_vector;

static void close_images(image_vector *images)
{
    vector_each (image, images)
        image_close(*image);
    vector_free(images);
}

static bool open_images(const path_vector *paths, image_vector *out, struct error *err)
{
    vector_each (path, paths) {
        vector_push(out, open_image(*path, err));
        if (!*vector_last(out))
            return false;
    }
    return true;
}

/* Gives each binary the debug file with its build ID. Without IDs, they pair off in order. */
static bool pair_debug_files(const image_vector *images, image_vector *given, image_vector *paired,
                             struct error *err)
{
    for (size_t i = 0; i < images->count; i++) {
        vector_push(paired, NULL);
        vector_each (debug, given) {
            if (*debug && !paired->items[i] &&
                build_id_equal(&(*debug)->build_id, &images->items[i]->build_id)) {
                paired->items[i] = *debug;
                *debug = NULL;
            }
        }
        for (size_t earlier = 0; earlier < i; earlier++)
            if (file_is_same(images->items[earlier]->path, images->items[i]->path) ||
                (images->items[i]->build_id.size &&
                 build_id_equal(&images->items[earlier]->build_id, &images->items[i]->build_id)))
                return error_set(err, "%s and %s are the same binary", images->items[earlier]->path,
                                 images->items[i]->path);
    }
    vector_each (debug, given)
        if (*debug)
            return error_set(err, "%s: its build ID, %s, is not that of %s", (*debug)->path,
                             (*debug)->build_id.size ? build_id_text(&(*debug)->build_id).text : "missing",
                             images->count == 1 ? images->items[0]->path : "any --binary");
    return true;
}

static bool open_subjects(struct profgen *profgen, struct error *err)
{
    CLEANUP(close_images) image_vector images = {0}, given = {0}, debug = {0};
    if (!open_images(&profgen->binaries, &images, err) ||
        !open_images(&profgen->debug_binaries, &given, err) ||
        !pair_debug_files(&images, &given, &debug, err))
        return false;
    enum profile_format format = profgen->recipe.format;
    bool opened = true;
    vector_reserve(&profgen->subjects, images.count);
    for (size_t i = 0; opened && i < images.count; i++) {
        opened =
            subject_open(&profgen->subjects.items[profgen->subjects.count++], profgen->objects,
                         images.items[i], debug.items[i], format == PROFILE_GCOV ? DIALECT_GCC : DIALECT_LLVM,
                         format != PROFILE_BOLT && format != PROFILE_UNSYMBOLIZED, profgen->jobs, err);
        images.items[i] = debug.items[i] = NULL;
    }
    return opened;
}

static bool takes_contexts(const struct profgen *profgen)
{
    return profgen->recipe.format != PROFILE_GCOV && profgen->recipe.format != PROFILE_BOLT;
}

static bool run_recording(struct profgen *profgen, struct recording *recording, struct error *err)
{
    struct branch_consumer *consumer = &profgen->collector.consumer;
    consumer->needs_whole_stacks = takes_contexts(profgen) && !profgen->ignore_stacks;
    /*
     * In text, llvm-profgen drops samples with doubtful stacks even when it ignores stacks, and we agree with
     * it.
     */
    consumer->wants_stacks =
        recording_is_text(recording) ? takes_contexts(profgen) : consumer->needs_whole_stacks;
    vector_each (list, &profgen->build_id_lists)
        if (recording_is_text(recording) &&
            !text_mappings_read_build_ids(recording->model->objects, *list, err))
            return false;
    if (recording_is_text(recording))
        return text_branches_run(recording, consumer, &profgen->pids, profgen->jobs, err);
    if (profgen->pids.count && !(events_sample_fields(recording->events) & PERF_SAMPLE_TID))
        return error_set(err, "%s: cannot filter by --pid: its samples do not say", recording->name);
    CLEANUP(branch_adapter_close) struct branch_adapter adapter;
    branch_adapter_open(&adapter, consumer, recording->events, profgen->jobs);
    struct filter filter = {.pids = profgen->pids};
    return recording_run(
        recording,
        &(struct recording_pass){&adapter.consumer, filter.pids.count ? &filter : NULL, profgen->jobs}, err);
}

static bool read_inputs(struct profgen *profgen, struct error *err)
{
    vector_each (path, &profgen->inputs)
        if (!folder_list(*path, &profgen->members, &profgen->warnings, err))
            return false;
    bool any_text = false;
    CLEANUP(progress_stop) struct progress progress;
    progress_start(&progress, &profgen->members, "counting");
    vector_each (member, &profgen->members) {
        struct recording *recording =
            recording_open_member(member, &(struct object_search){0}, &profgen->warnings, err);
        if (!recording && err->code == ENOENT && text_equal(member->path, "perf.data"))
            return error_hint(err,
                              "make one with `ringside record --pgo -- PROGRAM`, or give --perfdata FILE");
        if (recording)
            recording->input.progress = &progress.done;
        bool done = recording && run_recording(profgen, recording, err);
        any_text |= done && recording_is_text(recording);
        collector_forget_objects(&profgen->collector);
        recording_close(recording);
        if (!done)
            return false;
    }
    return any_text || !profgen->build_id_lists.count ||
           error_set(err, "--buildid-list is only for `perf script` text; a recording has its own");
}

static enum context_kind kind_of_contexts(const struct subject *subject, bool any)
{
    return !any ? CONTEXTS_NONE : subject->has_probes ? CONTEXTS_OF_CALLS : CONTEXTS_OF_SITES;
}

static bool read_unsymbolized(struct profgen *profgen, struct subject *subject, struct pgo_counts *counts,
                              struct error *err)
{
    vector_each (path, &profgen->unsymbolized) {
        AUTO_BUFFER struct buffer contents = {0};
        if (!(text_equal(*path, "-") ? file_read_rest(STDIN_FILENO, &contents)
                                     : file_read(AT_FDCWD, *path, &contents)))
            return error_system(err, errno, "cannot read %s", *path);
        char *text = buffer_terminate(&contents);
        if (!*text || strlen(text) != contents.size)
            return error_set(err, "%s: it is %s", *path, contents.size ? "not text" : "empty");
        if (!text_limits_check_lines(text, err))
            return error_prefix(err, "%s", *path);
        enum context_kind kind = kind_of_contexts(
            subject, unsymbolized_has_contexts(text) && takes_contexts(profgen) && !profgen->ignore_stacks);
        if (path > profgen->unsymbolized.items && kind != counts->kind)
            return error_set(err, "%s: only some of the inputs have contexts; give --ignore-stack-samples",
                             *path);
        counts->kind = kind;
        if (!unsymbolized_read(subject, text, counts, err))
            return error_prefix(err, "%s", *path);
    }
    return true;
}

static bool gather_counts(struct profgen *profgen, size_t index, struct pgo_counts *counts, struct error *err)
{
    struct subject *subject = &profgen->subjects.items[index];
    if (profgen->unsymbolized.count)
        return read_unsymbolized(profgen, subject, counts, err);
    struct outcome outcome = outcome_of(profgen, index);
    if (!outcome.used)
        return outcome_fail(profgen, index, &outcome, err);
    outcome_say(profgen, index, &outcome);
    counts->kind = kind_of_contexts(subject, outcome.best == FATE_STACKED);
    for (unsigned worker = 0; worker < profgen->jobs; worker++)
        counts_add(counts, subject, &collector_findings(&profgen->collector, index)[worker].tally,
                   &profgen->recipe.limits);
    if (outcome.best != FATE_PLAIN)
        counts->addresses.count = 0;
    return true;
}

/* The caller frees it. */
static char *output_path(const struct profgen *profgen, const struct subject *subject)
{
    static const char *const endings[] = {[PROFILE_EXTBINARY] = "prof",
                                          [PROFILE_TEXT] = "prof",
                                          [PROFILE_GCOV] = "afdo",
                                          [PROFILE_BOLT] = "fdata",
                                          [PROFILE_UNSYMBOLIZED] = "raw"};
    const char *output = profgen->output, *name = text_base_name(subject->path);
    struct stat status;
    if (output && profgen->subjects.count == 1 && !text_ends_with(output, "/") &&
        !(stat(output, &status) == 0 && S_ISDIR(status.st_mode)))
        return memory_string(output);
    if (output)
        mkdir(output, 0777);
    /* Binaries with one name are numbered as they were given. */
    size_t namesakes = 0;
    for (const struct subject *other = profgen->subjects.items; other < subject; other++)
        namesakes += text_equal(text_base_name(other->path), name);
    AUTO_FREE char *number = namesakes ? memory_format(".%zu", namesakes + 1) : memory_string("");
    return memory_format("%s%s%s%s.%s", output ? output : "",
                         output && !text_ends_with(output, "/") ? "/" : "", name, number,
                         endings[profgen->recipe.format]);
}

static bool save(const struct profgen *profgen, const char *path, struct buffer *contents, struct error *err)
{
    const path_vector *sources[] = {&profgen->binaries, &profgen->debug_binaries, &profgen->unsymbolized,
                                    &profgen->build_id_lists};
    bool is_input = folder_holds(&profgen->members, path);
    for (size_t i = 0; i < countof(sources); i++)
        vector_each (source, sources[i])
            is_input |= file_is_same(*source, path);
    if (is_input && !text_equal(path, "-"))
        return error_set(err, "will not write over the input, %s", path);
    struct output output;
    return output_create(&output, path, err) &&
           output_finish(&output, output_write(&output, contents, err), err);
}

static bool make_profile(struct profgen *profgen, size_t index, struct error *err)
{
    struct subject *subject = &profgen->subjects.items[index];
    CLEANUP(counts_close) struct pgo_counts counts;
    counts_open(&counts, CONTEXTS_NONE);
    AUTO_BUFFER struct buffer contents = {0};
    size_t functions;
    if (!gather_counts(profgen, index, &counts, err) ||
        !generate_profile(subject, &counts, &profgen->recipe, &contents, &functions, err))
        return false;
    profgen_say_idle_options(profgen, subject, counts.kind != CONTEXTS_NONE);
    if (!image_is_intact(subject->object->image))
        return error_set(err, "%s: it changed while it was being read", subject->path);
    AUTO_FREE char *path = output_path(profgen, subject);
    if (!save(profgen, path, &contents, err))
        return false;
    outcome_say_next(profgen, subject, path, functions);
    return true;
}

static int run(struct profgen *profgen)
{
    struct error err;
    bool ready = open_subjects(profgen, &err);
    collector_open(&profgen->collector, profgen->subjects.items, profgen->subjects.count, profgen->jobs);
    ready = ready && read_inputs(profgen, &err);
    console_warnings(&profgen->warnings, true);
    int status = ready ? EXIT_SUCCESS : console_fail(&err);
    /* One binary without samples does not cost the others their profiles. */
    for (size_t i = 0; ready && i < profgen->subjects.count; i++)
        if (!make_profile(profgen, i, &err))
            status = console_fail(&err);
    console_warnings(&profgen->warnings, true);
    collector_close(&profgen->collector);
    return status;
}

int profgen_main(int argc, char **argv)
{
    struct profgen profgen = {0};
    profgen.objects = objects_new(&(struct object_search){0}, &profgen.warnings);
    int status = EXIT_SUCCESS;
    if (profgen_parse(&profgen, argc, argv, &status))
        status = run(&profgen);
    vector_each (subject, &profgen.subjects)
        subject_close(subject);
    vector_free(&profgen.subjects);
    objects_free(profgen.objects);
    warnings_free(&profgen.warnings);
    vector_free(&profgen.binaries);
    vector_free(&profgen.debug_binaries);
    vector_free(&profgen.inputs);
    folder_free(&profgen.members);
    vector_free(&profgen.unsymbolized);
    vector_free(&profgen.build_id_lists);
    vector_free(&profgen.pids);
    vector_free(&profgen.tuning);
    return status;
}
