#include "input/repair.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"

#include <inttypes.h>

static bool run(struct inputs *inputs, char **files, int count, struct error *err)
{
    if (count + inputs->paths.count > 1)
        return error_set(err, "repair takes one recording at a time");
    const char *path = count ? files[0] : inputs->paths.count ? inputs->paths.items[0] : "perf.data";
    struct repair_result result;
    if (!inputs_resolve(inputs, err) ||
        !repair_recording(path, &inputs->search, &inputs->warnings, &result, err))
        return false;
    console_warnings(&inputs->warnings, inputs->verbose);
    console_say("%s %s, with %" PRIu64 " samples", path,
                result.was_needed ? "is now complete" : "was complete already", result.samples);
    return true;
}

int repair_main(int argc, char **argv)
{
    struct inputs inputs = {0};
    const struct option_group groups[] = {inputs_source_options(&inputs)};
    const struct usage usage = {
        "repair",
        " [FILE]",
        "Completes, in place, a recording whose recorder was killed or ran out of disk: it\n"
        "adds the header sections and the names that closing would have written. ringside\n"
        "reads such a file as it is, and so does perf unless it holds tracepoints.",
        "  ringside repair perf.data\n",
        groups,
        countof(groups)};
    int status = EXIT_SUCCESS, first = options_parse(&usage, argc, argv, &status);
    struct error err;
    bool done = first < 0 || run(&inputs, argv + first, argc - first, &err);
    return inputs_finish(&inputs, done ? NULL : &err) | status;
}
