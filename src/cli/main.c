/* The table of commands, and the set-up of the process that they share. */
#include "base/file.h"
#include "base/spelling.h"
#include "base/text.h"
#include "capture/target/inherited.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/refusals.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

static const struct subcommand {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *purpose;
    int failure_status; /* if it is not EXIT_FAILURE */
} commands[] = {
    {"record", record_main, "sample a command, a process or the machine, with whole stacks"},
    {"report", report_main, "show where the time went"},
    {"annotate", annotate_main, "show a function's source and instructions, with their samples"},
    {"top", top_main, "show where the time is going now"},
    {"flame", flame_main, "draw a flame graph, as a web page or a picture"},
    {"diff", diff_main, "compare two profiles, function by function", EXIT_USAGE},
    {"stat", stat_main, "count events, as `perf stat` does"},
    {"latency", latency_main, "catch the slowest span, call, wake-up or interrupt, and show why"},
    {"script", script_main, "print every sample, as `perf script` does"},
    {"export", export_main, "write folded stacks, pprof, a Perfetto timeline or JSON Lines"},
    {"profgen", profgen_main, "turn samples into a profile for clang, gcc or BOLT"},
    {"list", list_main, "list the events that this machine has"},
    {"doctor", doctor_main, "say what can be recorded here, and how to unlock the rest"},
    {"repair", repair_main, "complete a recording whose recorder was killed"},
};

static int print_overview(int fd, int status)
{
    AUTO_BUFFER struct buffer out = {0};
    buffer_text(&out, "usage: ringside COMMAND [OPTIONS]\n\n");
    for (size_t i = 0; i < countof(commands); i++)
        buffer_format(&out, "  %-8s %s\n", commands[i].name, commands[i].purpose);
    buffer_text(&out, "\nStart with `ringside record -- PROGRAM`, then `ringside report`.\n"
                      "`ringside COMMAND --help` lists a command's options.\n");
    return file_write(fd, buffer_bytes(&out)) ? status : EXIT_FAILURE;
}

static int refuse_command(char *const *argv)
{
    const char *name = argv[0], *advice = refusals_advise_on_command(argv);
    if (advice) {
        struct error err;
        (void)error_set(&err, "'%s' is perf's, and is not a command here", name);
        (void)error_hint(&err, "%s", advice);
        console_fail(&err);
        return EXIT_USAGE;
    }
    struct spelling spelling = {name};
    for (size_t i = 0; i < countof(commands); i++)
        spelling_consider(&spelling, commands[i].name);
    if (spelling.nearest)
        console_say("'%s' is not a command; did you mean '%s'?", name, spelling.nearest);
    else
        console_say("'%s' is not a command; see ringside --help", name);
    return EXIT_USAGE;
}

/* If one of these were closed, a recording could get its number, and then our messages. */
static void occupy_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && errno == EBADF && open("/dev/null", O_RDONLY | O_CLOEXEC) < 0)
            return;
}

static int run(const struct subcommand *command, int argc, char **argv)
{
    if (command->failure_status)
        console_set_failure_status(command->failure_status);
    inherited_save();
    occupy_standard_descriptors();
    file_survive_shrinking_maps();
    /* A limit on the size of files is then an error from write(). */
    signal(SIGXFSZ, SIG_IGN);
    memory_tune();
    return command->run(argc, argv);
}

int main(int argc, char **argv)
{
    static const char version[] = "ringside " RINGSIDE_VERSION "\n";
    memory_set_exhaustion_handler(console_out_of_memory);
    if (argc < 2)
        return print_overview(STDERR_FILENO, EXIT_USAGE);
    const char *name = argv[1];
    if (text_equal(name, "--version") || text_equal(name, "-v") || text_equal(name, "version"))
        return file_write(STDOUT_FILENO, bytes_of(version, sizeof version - 1)) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (text_equal(name, "fleet-task"))
        return run(&(struct subcommand){name, fleet_task_main}, argc - 1, argv + 1);
    bool help = text_equal(name, "--help") || text_equal(name, "-h") || text_equal(name, "help");
    if (help && argc == 2)
        return print_overview(STDOUT_FILENO, EXIT_SUCCESS);
    if (help)
        name = argv[2];
    for (size_t i = 0; i < countof(commands); i++)
        if (text_equal(name, commands[i].name))
            return help ? run(&commands[i], 2, (char *[]){argv[2], "--help", NULL})
                        : run(&commands[i], argc - 1, argv + 1);
    return refuse_command(argv + (help ? 2 : 1));
}
