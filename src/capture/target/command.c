#include "capture/target/command.h"

#include "base/file.h"
#include "base/text.h"
#include "base/thread.h"
#include "capture/target/inherited.h"

#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define STATUS_NOT_EXECUTABLE 126
#define STATUS_NOT_FOUND 127

/* How long a command has to act on the signal that stopped us, before it gets SIGTERM as under perf. */
#define GRACE_NS (500 * NS_PER_MS)
#define EXIT_CHECK_NS (25 * NS_PER_MS)

static sigset_t watched_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGUSR2);
    /* Under nohup, a hang-up is no reason to stop. */
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&set, SIGHUP);
    return set;
}

static void block_signals(void)
{
    sigset_t set = watched_signals();
    /* With this blocked, a closed pipe is an error from write(). */
    sigaddset(&set, SIGPIPE);
    sigprocmask(SIG_BLOCK, &set, NULL);
    /* If our parent ignored this, the command's status would be thrown away. Its stops are no news. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP}, NULL);
}

char *command_find(const char *name)
{
    const char *path = strchr(name, '/') ? "" : getenv("PATH");
    AUTO_FREE char *folders = memory_string(path ? path : "/bin:/usr/bin");
    int code = ENOENT;
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *candidate = memory_format("%s%s%s", folder, *folder ? "/" : "", name);
        struct stat status;
        if (stat(candidate, &status) != 0)
            continue;
        if (S_ISREG(status.st_mode) && access(candidate, X_OK) == 0)
            return memory_string(candidate);
        code = EACCES;
    }
    errno = code;
    return NULL;
}

static bool fail_to_run(struct command *command, int code, struct error *err)
{
    command->status = code == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
    return error_set(err, "cannot run %s: %s", command->name, strerror(code));
}

static _Noreturn void run_child(const struct command *command, char *const *argv, int go, int failure)
{
    /* Before the wait, so that none of it is sampled. A signal that comes meanwhile acts as on the command.
     */
    inherited_restore();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (command->stdio[fd])
            dup2(command->stdio[fd], fd);
    char byte;
    if (read(go, &byte, 1) == 1) {
        execvp(argv[0], argv);
        int code = errno;
        file_write(failure, bytes_of(&code, sizeof code));
    }
    _exit(STATUS_NOT_FOUND);
}

bool command_prepare(struct command *command, char *const *argv, struct target *target, struct error *err)
{
    block_signals();
    if (!*argv)
        return true;
    command->name = argv[0];
    command->go = command->failure = -1;
    AUTO_FREE char *path = command_find(argv[0]);
    if (!path)
        return fail_to_run(command, errno, err);
    int go[2] = {-1, -1}, failure[2] = {-1, -1};
    pid_t pid = pipe2(go, O_CLOEXEC) == 0 && pipe2(failure, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid == 0) {
        close(go[1]);
        run_child(command, argv, go[0], failure[1]);
    }
    file_close(&go[0]);
    file_close(&failure[1]);
    command->go = go[1];
    command->failure = failure[0];
    if (pid < 0)
        return error_system(err, errno, "cannot start %s", argv[0]);
    command->pid = pid;
    target->command_pid = target_attaches(target) ? 0 : pid;
    target->command_name = text_base_name(argv[0]);
    return true;
}

static void reap(struct command *command)
{
    int status = 0;
    wait4(command->pid, &status, 0, &command->usage);
    command->pid = 0;
    command->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    command->status = command->signal ? 128 + command->signal : WEXITSTATUS(status);
}

bool command_start(struct command *command, struct error *err)
{
    if (!command->name)
        return true;
    file_write(command->go, bytes_of("", 1));
    file_close(&command->go);
    int code;
    command->has_run = read(command->failure, &code, sizeof code) != sizeof code;
    file_close(&command->failure);
    if (command->has_run)
        return true;
    reap(command);
    return fail_to_run(command, code, err);
}

/* While one of our threads traces the command, wait4() would report its stops too, and use them up. */
static bool is_running(const struct command *command)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)command->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           (!info.si_pid || info.si_code == CLD_TRAPPED);
}

bool command_has_exited(struct command *command)
{
    if (command->pid && !is_running(command))
        reap(command);
    return command->name && !command->pid;
}

static struct timespec timespec_of(uint64_t nanoseconds)
{
    return (struct timespec){(time_t)(nanoseconds / NS_PER_SECOND), (long)(nanoseconds % NS_PER_SECOND)};
}

/* Leaves the signal pending. */
static void await_signal_or_input(int fd, uint64_t nanoseconds)
{
    sigset_t set = watched_signals();
    AUTO_CLOSE int signals = signalfd(-1, &set, SFD_CLOEXEC);
    struct pollfd waits[] = {{signals, POLLIN}, {fd, POLLIN}};
    struct timespec timeout = timespec_of(signals < 0 ? MIN(nanoseconds, EXIT_CHECK_NS) : nanoseconds);
    ppoll(waits, countof(waits), &timeout, NULL);
}

/* Returns a signal that asks something of us, or else 0 after the time is up or a child has changed. */
static int await_signal(uint64_t nanoseconds, siginfo_t *info)
{
    sigset_t set = watched_signals();
    struct timespec timeout = timespec_of(nanoseconds);
    int number = sigtimedwait(&set, info, &timeout);
    return number < 0 || number == SIGCHLD ? 0 : number;
}

int command_await_signal(struct command *command, uint64_t nanoseconds)
{
    bool has_waker = command->waker && *command->waker >= 0;
    if (has_waker)
        await_signal_or_input(*command->waker, nanoseconds);
    siginfo_t info;
    int number = await_signal(has_waker ? 0 : nanoseconds, &info);
    command->interrupted_by = number == SIGUSR2 ? 0 : number;
    /* The terminal has signalled the command too. */
    if (command->interrupted_by && command->pid && info.si_code != SI_KERNEL)
        kill(command->pid, number);
    return number;
}

void command_end(struct command *command)
{
    /* A child that was never started exits when its pipe is closed. */
    if (command->pid && command->go >= 0) {
        file_close(&command->go);
        file_close(&command->failure);
        reap(command);
        command->status = 0;
    }
    command->was_ended = command->pid && !command->interrupted_by;
    uint64_t terminate_at = thread_now() + (command->interrupted_by ? GRACE_NS : 0);
    for (bool terminated = false; command->pid && !command_has_exited(command);) {
        if (!terminated && thread_now() >= terminate_at) {
            kill(command->pid, SIGTERM);
            terminated = true;
        }
        int number = await_signal(EXIT_CHECK_NS, NULL);
        if (number && number != SIGUSR2 && terminated)
            kill(command->pid, SIGKILL);
    }
}
