/* Runs a capture from start to end: the command, the delay, the rounds, and the signals that stop it. */
#pragma once

#include "capture/capture.h"
#include "capture/command.h"

struct session {
    struct capture *capture;
    struct consumer *consumer;
    struct command *command; /* prepared, or NULL */
    uint64_t delay;          /* nanoseconds until sampling starts */

    /* Called on the controlling thread each time that every ring has been drained. May be NULL. */
    bool (*round_over)(void *context, struct error *err);
    void *context;

    /* Called there many times a second, and at once with `asked` for each SIGUSR2. May be NULL. */
    void (*tick)(void *context, bool asked);

    bool asked;
    int interrupted_by; /* the signal that ended it, or 0 */
    bool left_children; /* the command exited before some of the processes that it started */
    bool ended_command; /* the target exited first, so we ended the command */
};

/* Call this first, before any thread or child exists. */
void session_block_signals(void);

/* Returns when the command or the target ends, a signal comes, or the consumer fails. */
bool session_run(struct session *session, struct error *err);

/*
 * Sleeps until the time is up, a child changes, or a signal asks us to stop, which is passed on to the
 * command. Returns whether it was that. This and the next two need no capture.
 */
bool session_await_interruption(struct session *session, uint64_t nanoseconds);

/* Lets the command run to its own end, unless a signal asks us to stop. */
void session_await_command(struct session *session);

/* Waits for a command that is still running, asking it more and more firmly to end. */
void session_end_command(struct session *session);
