/* What a command writes to the terminal while the browser has it: the last of it is kept, and shown after. */
#pragma once

#include "base/buffer.h"
#include "capture/command.h"

struct aside {
    int fd; /* -1 if there is none, or it has ended */
    struct buffer text;
    bool is_cut;
};

/* command_prepare(), for a command that neither reads from the terminal nor writes to it. */
bool aside_prepare_command(struct aside *aside, struct command *command, char *const *argv,
                           struct error *err);

/* Takes what is waiting. */
void aside_take(struct aside *aside);

/* Prints what has been kept since the last call. */
void aside_show(struct aside *aside);
void aside_close(struct aside *aside);
