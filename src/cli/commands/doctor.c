#include "base/output.h"
#include "capture/kernel_features.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/options.h"

#include <sys/utsname.h>
#include <unistd.h>

#define NAME_WIDTH 24

static void add_feature(struct buffer *out, const struct kernel_feature *feature)
{
    buffer_format(out, "  %-4s %-*s %s", feature->present ? "yes" : "no", NAME_WIDTH, feature->name,
                  feature->use);
    if (feature->present && feature->detail)
        buffer_format(out, " (%s)", feature->detail);
    buffer_char(out, '\n');
    if (!feature->present)
        buffer_format(out, "         why: %s\n         fix: %s\n", feature->detail, feature->remedy);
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
    CLEANUP(kernel_features_free) kernel_feature_vector kernel_features = {0};
    kernel_features_probe(&kernel_real, &kernel_features);
    struct utsname machine = {0};
    uname(&machine);
    AUTO_BUFFER struct buffer out = {0};
    buffer_format(&out, "ringside " RINGSIDE_VERSION " on Linux %s (%s), as %s\n\n", machine.release,
                  machine.machine, geteuid() == 0 ? "root" : "an ordinary user");
    vector_each (feature, &kernel_features)
        add_feature(&out, feature);
    struct output output = output_standard();
    struct error err;
    if (!output_write(&output, &out, &err))
        return console_fail(&err);
    return kernel_features.items[0].present ? EXIT_SUCCESS : EXIT_FAILURE;
}
