#include "capture/command.h"

#include "base/file.h"
#include "capture/inherited.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#define STATUS_NOT_EXECUTABLE 126
#define STATUS_NOT_FOUND 127

/* Returns 0 if execvp() should find the program, or else why not. */
static int check_runnable(const char *name)
{
    const char *path = getenv("PATH");
    AUTO_FREE char *folders = memory_string(strchr(name, '/') ? "" : path ? path : "/bin:/usr/bin");
    int code = ENOENT;
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *candidate = memory_format("%s%s%s", folder, *folder ? "/" : "", name);
        struct stat status;
        if (stat(candidate, &status) != 0)
            continue;
        if (S_ISREG(status.st_mode) && access(candidate, X_OK) == 0)
            return 0;
        code = EACCES;
    }
    return code;
}

static bool fail_to_run(struct command *command, int code, struct error *err)
{
    command->status = code == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
    (void)error_system(err, code, "cannot run %s", command->name);
    err->code = 0;
    return false;
}

static _Noreturn void run_child(char *const *argv, int go, int failure, bool output_to_stderr)
{
    char byte;
    /*
     * Before the wait, so that none of this is sampled. A signal that comes meanwhile acts as on the command.
     */
    inherited_restore();
    if (read(go, &byte, 1) == 1) {
        if (output_to_stderr)
            dup2(STDERR_FILENO, STDOUT_FILENO);
        execvp(argv[0], argv);
        int code = errno;
        file_write(failure, bytes_of(&code, sizeof code));
    }
    _exit(STATUS_NOT_FOUND);
}

bool command_prepare(struct command *command, char *const *argv, bool output_to_stderr, struct error *err)
{
    *command = (struct command){.name = argv[0], .go = -1, .failure = -1};
    int code = check_runnable(argv[0]), go[2] = {-1, -1}, failure[2] = {-1, -1};
    if (code)
        return fail_to_run(command, code, err);
    pid_t pid = pipe2(go, O_CLOEXEC) == 0 && pipe2(failure, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid == 0) {
        close(go[1]);
        run_child(argv, go[0], failure[1], output_to_stderr);
    }
    file_close(&go[0]);
    file_close(&failure[1]);
    command->go = go[1];
    command->failure = failure[0];
    command->pid = MAX(pid, 0);
    return pid > 0 || error_system(err, errno, "cannot start %s", argv[0]);
}

bool command_start(struct command *command, struct error *err)
{
    file_write(command->go, bytes_of("", 1));
    file_close(&command->go);
    int code;
    bool failed = read(command->failure, &code, sizeof code) == sizeof code;
    file_close(&command->failure);
    if (failed)
        command_reap(command, true);
    command->has_run = !failed;
    return !failed || fail_to_run(command, code, err);
}

/* While one of our threads traces the command, wait4() would report its stops too, and use them up. */
static bool is_running(const struct command *command)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)command->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           (!info.si_pid || info.si_code == CLD_TRAPPED);
}

bool command_reap(struct command *command, bool wait)
{
    int status = 0;
    if (command->pid && (wait || !is_running(command))) {
        wait4(command->pid, &status, 0, &command->usage);
        command->pid = 0;
        command->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        command->status = command->signal ? 128 + command->signal : WEXITSTATUS(status);
    }
    return !command->pid;
}

void command_abandon(struct command *command)
{
    if (!command->name || command->go < 0)
        return;
    file_close(&command->go);
    file_close(&command->failure);
    command_reap(command, true);
    command->status = 0;
}
