#include "cli/output_hook.h"

#include "base/file.h"
#include "base/thread.h"
#include "capture/target/command.h"
#include "cli/console.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

bool output_hook_open(struct output_hook *hook, const char *command, struct error *err)
{
    if (hook->script)
        return error_set(err, "--on-output can be given only once; join commands with &&");
    size_t length = strlen(command);
    while (length && strchr(" \t\r\n;", command[length - 1]))
        length--;
    if (!length)
        return error_set(err, "--on-output needs a command");
    bool names_file = strstr(command, "$1") || strstr(command, "${1") || strstr(command, "$@");
    hook->script = names_file ? memory_string(command) : memory_format("%.*s \"$1\"", (int)length, command);
    for (char **variable = environ; *variable; variable++)
        vector_push(&hook->environment, memory_string(*variable));
    vector_push(&hook->environment, NULL);
    return true;
}

void output_hook_close(struct output_hook *hook)
{
    free(hook->script);
    string_vector_free(&hook->environment);
    string_vector_free(&hook->queue);
}

/*
 * Unlike fork(), this does not make the workers fault on every page that they write. In a session of its own,
 * the command outlives the Ctrl-C that ends the recording. Returns 0 or an errno value.
 */
static int spawn(struct output_hook *hook, const char *path)
{
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    AUTO_FREE char *operand = memory_format("%s%s", *path == '-' ? "./" : "", path);
    char *const argv[] = {"sh", "-c", hook->script, "sh", operand, NULL};
    pid_t child;
    int code = posix_spawn(&child, "/bin/sh", &actions, &attributes, argv, hook->environment.items);
    hook->child = code ? 0 : child;
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return code;
}

/* `failure` is NULL after success. */
static void end_turn(struct output_hook *hook, const char *failure)
{
    AUTO_FREE char *path = hook->queue.items[0];
    vector_drop_front(&hook->queue, 1);
    hook->child = 0;
    if (!failure) {
        hook->done(hook->context, path);
        return;
    }
    hook->any_failed = true;
    console_say("--on-output failed on %s, which is kept: %s", path, failure);
}

static void reap(struct output_hook *hook)
{
    int status;
    if (!hook->child || waitpid(hook->child, &status, WNOHANG) != hook->child)
        return;
    AUTO_FREE char *failure = WIFSIGNALED(status)
                                  ? memory_format("the command was killed by signal %d", WTERMSIG(status))
                                  : memory_format("the command exited with %d", WEXITSTATUS(status));
    end_turn(hook, status ? failure : NULL);
}

void output_hook_poll(struct output_hook *hook)
{
    reap(hook);
    while (hook->queue.count && !hook->child) {
        int code = spawn(hook, hook->queue.items[0]);
        if (code)
            end_turn(hook, strerror(code));
    }
}

void output_hook_add(struct output_hook *hook, const char *path)
{
    if (!hook->script) {
        hook->done(hook->context, path);
        return;
    }
    vector_push(&hook->queue, memory_string(path));
    output_hook_poll(hook);
}

void output_hook_finish(struct output_hook *hook)
{
    /* What ended the recording may have come twice, as it does from timeout(1). */
    struct command signals = {0};
    while (hook->queue.count && command_await_signal(&signals, 0))
        continue;
    for (output_hook_poll(hook); hook->queue.count && !signals.interrupted_by; output_hook_poll(hook))
        command_await_signal(&signals, NS_PER_SECOND);
    if (hook->child)
        kill(-hook->child, SIGTERM);
    while (hook->queue.count)
        end_turn(hook, "ringside was interrupted");
}
