/* What a command writes to the terminal while the browser has it: the last of it is kept, and shown after. */
#pragma once

#include "base/buffer.h"
#include "capture/command.h"

struct child_output {
    int fd; /* -1 if there is none, or it has ended */
    struct buffer text;
    bool is_cut;
};

/* command_prepare(), for a command that neither reads from the terminal nor writes to it. */
bool child_output_prepare_command(struct child_output *child_output, struct command *command,
                                  char *const *argv, struct error *err);

/* Takes what is waiting. */
void child_output_take(struct child_output *child_output);

/* Prints what has been kept since the last call. */
void child_output_show(struct child_output *child_output);
void child_output_close(struct child_output *child_output);
