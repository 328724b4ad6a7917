#include "recording/repair.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/reading.h"

#include <inttypes.h>

static bool run(struct reading *reading, char **files, int count, struct error *err)
{
    if (count + reading->paths.count > 1)
        return error_set(err, "repair takes one recording at a time");
    const char *path = count ? files[0] : reading->paths.count ? reading->paths.items[0] : "perf.data";
    struct repair_result result;
    if (!reading_settle(reading, err) ||
        !repair_recording(path, &reading->search, &reading->notes, &result, err))
        return false;
    console_notes(&reading->notes, reading->verbose);
    console_say("%s %s, with %" PRIu64 " samples", path,
                result.was_needed ? "is now complete" : "was complete already", result.samples);
    return true;
}

int repair_main(int argc, char **argv)
{
    struct reading reading = {0};
    const struct option_group groups[] = {reading_input_options(&reading)};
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
    bool done = first < 0 || run(&reading, argv + first, argc - first, &err);
    return reading_finish(&reading, done ? NULL : &err) | status;
}
