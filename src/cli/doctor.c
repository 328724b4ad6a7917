#include "capture/abilities.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"
#include "view/output.h"

#include <sys/utsname.h>
#include <unistd.h>

#define NAME_WIDTH 24

static void add_ability(struct buffer *out, const struct ability *ability)
{
    buffer_format(out, "  %-4s %-*s %s", ability->present ? "yes" : "no", NAME_WIDTH, ability->name,
                  ability->use);
    if (ability->present && ability->detail)
        buffer_format(out, " (%s)", ability->detail);
    buffer_char(out, '\n');
    if (!ability->present)
        buffer_format(out, "         why: %s\n         fix: %s\n", ability->detail, ability->remedy);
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
    CLEANUP(abilities_free) ability_vector abilities = {0};
    abilities_find(&kernel_real, &abilities);
    struct utsname machine = {0};
    uname(&machine);
    AUTO_BUFFER struct buffer out = {0};
    buffer_format(&out, "ringside " RINGSIDE_VERSION " on Linux %s (%s), as %s\n\n", machine.release,
                  machine.machine, geteuid() == 0 ? "root" : "an ordinary user");
    vector_each (ability, &abilities)
        add_ability(&out, ability);
    struct output output = output_standard();
    struct error err;
    if (!output_write(&output, &out, &err))
        return console_fail(&err);
    return abilities.items[0].present ? EXIT_SUCCESS : EXIT_FAILURE;
}
