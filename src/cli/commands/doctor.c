/* `ringside doctor`: what can be recorded here, and how to get the rest. */
#include "base/output.h"
#include "capture/kernel_features.h"
#include "capture/node/files.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/options.h"

#include <sys/utsname.h>
#include <unistd.h>

#define NAME_WIDTH 24

static const char languages[] =
    "\nLanguages, with native and kernel frames in the same stacks\n"
    "  Python  CPython 3.11 to 3.14: functions and lines, for a command or -p. It needs a\n"
    "          process's memory, and pauses the program for about 0.1 ms at each sample.\n"
    "  Java    HotSpot 17, 21 and 25: interpreted, compiled and inlined methods, with lines, for\n"
    "          a command or -p. It needs a process's memory, and adds no pause.\n"
    "  Node    20, 22 and 24: functions, for a command, through NODE_OPTIONS, which slows its\n"
    "          start. For -p, start it with " NODE_FLAGS ".\n";

static void add_feature(struct buffer *out, const struct kernel_feature *feature)
{
    buffer_format(out, "  %-4s %-*s %s", feature->present ? "yes" : "no", NAME_WIDTH, feature->name,
                  feature->use);
    const struct error *detail = &feature->detail;
    if (feature->present)
        buffer_format(out, detail->message[0] ? " (%s)\n" : "\n", detail->message);
    else
        buffer_format(out, "\n         why: %s\n         fix: %s\n", detail->message, detail->hint);
}

int doctor_main(int argc, char **argv)
{
    const struct usage usage = {
        "doctor", "",
        "Says what this machine and this user can record, and the step that unlocks each\n"
        "missing thing. It changes nothing, and fails only if nothing can be recorded.",
        "  ringside doctor\n  sudo ringside doctor\n"};
    int status;
    if (options_parse(&usage, argc, argv, &status) < 0)
        return status;
    CLEANUP(catalog_close) struct catalog catalog;
    catalog_open(&catalog, &kernel_real);
    struct utsname machine = {0};
    uname(&machine);
    AUTO_BUFFER struct buffer out = {0};
    buffer_format(&out, "ringside " RINGSIDE_VERSION " on Linux %s (%s), as %s\n\n", machine.release,
                  machine.machine, geteuid() == 0 ? "root" : "an ordinary user");
    struct kernel_feature feature;
    for (size_t i = 0; kernel_feature_probe(&catalog, i, &feature); i++) {
        add_feature(&out, &feature);
        if (i == 0)
            status = feature.present ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    buffer_text(&out, languages);
    struct output output = output_standard();
    struct error err;
    return output_write(&output, &out, &err) ? status : console_fail(&err);
}
