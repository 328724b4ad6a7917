/*
 * `ringside fleet-task`: the work that ringside-fleet has done on executors. It is no public interface, and
 * the two check that they are of one version.
 */
#include "base/file.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "fleet/ingest.h"
#include "fleet/slice.h"

#include <errno.h>

static const char *const kind_names[FLEET_KINDS] = {"recordings", "samples", "stacks", "frames", "counts"};

static bool print_line(const char *text, struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};
    struct output output = output_standard();
    buffer_format(&line, "%s\n", text);
    return output_write(&output, &line, err);
}

static bool print_build_id(const char *path, struct error *err)
{
    struct image *image = image_open(path);
    if (!image)
        return error_system(err, errno, "cannot open %s as an ELF file", path);
    struct build_id id = image->build_id;
    image_close(image);
    if (id.size)
        return print_line(build_id_text(&id).text, err);
    (void)error_set(err, "%s: it has no build ID, by which the table knows binaries", path);
    return error_hint(err, "link it with -Wl,--build-id");
}

static bool save(const char *path, struct buffer *text, struct error *err)
{
    struct output output;
    return output_create(&output, path, err) && output_finish(&output, output_write(&output, text, err), err);
}

/* Each file's name starts with its source number. The rows of each kind go into a file of that name. */
static bool ingest(struct inputs *inputs, char **paths, struct error *err)
{
    if (!inputs_resolve(inputs, err))
        return false;
    CLEANUP(fleet_rows_free) struct fleet_rows rows = {0};
    inputs->library = model_new(&inputs->search, &inputs->warnings);
    for (; *paths; paths++)
        fleet_ingest(&rows, *paths, strtoull(*paths, NULL, 10), inputs->library->objects);
    for (size_t kind = 0; kind < FLEET_KINDS; kind++)
        if (!save(kind_names[kind], &rows.kinds[kind].text, err))
            return false;
    return true;
}

static bool print_slice(const char *event, struct error *err)
{
    AUTO_BUFFER struct buffer frames = {0};
    AUTO_BUFFER struct buffer samples = {0};
    if (!file_read(AT_FDCWD, kind_names[FLEET_FRAMES], &frames) ||
        !file_read(AT_FDCWD, kind_names[FLEET_SAMPLES], &samples))
        return error_system(err, errno, "cannot read the slice");
    struct output output = output_standard();
    return fleet_print_slice(event, buffer_terminate(&frames), buffer_terminate(&samples), &output, err);
}

static bool run(struct inputs *inputs, char **words, struct error *err)
{
    const char *task = *words ? *words++ : "";
    if (text_equal(task, "version"))
        return print_line(FLEET_PROTOCOL, err);
    if (text_equal(task, "ingest"))
        return ingest(inputs, words, err);
    if (text_equal(task, "build-id") && *words)
        return print_build_id(*words, err);
    if (text_equal(task, "pprof") && *words)
        return print_slice(*words, err);
    return error_set(err, "fleet-task is only for ringside-fleet to run");
}

int fleet_task_main(int argc, char **argv)
{
    struct inputs inputs = {0};
    const struct option_group group = inputs_source_options(&inputs);
    const struct usage usage = {
        "fleet-task", " TASK", "Works for ringside-fleet.", "  ringside-fleet --help\n", &group, 1};
    struct error err;
    int status = EXIT_SUCCESS, first = options_parse(&usage, argc, argv, &status);
    bool done = first < 0 || run(&inputs, argv + first, &err);
    return inputs_finish(&inputs, done ? NULL : &err) | status;
}
