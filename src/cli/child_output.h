/* What a command writes to the terminal while the browser has it: the last of it is kept, and shown after. */
#pragma once

#include "base/buffer.h"
#include "capture/target/command.h"

struct child_output {
    int fd;      /* -1 if there is none */
    int lent[2]; /* to the command, for its input and its output */
    struct buffer text;
    bool is_cut;
};

/* Keeps a command that is yet to be prepared from reading the terminal or writing to it. */
bool child_output_open(struct child_output *child_output, struct command *command, struct error *err);

/* Takes what is waiting. */
void child_output_take(struct child_output *child_output);

/* Prints what has been kept since the last call. */
void child_output_show(struct child_output *child_output);
void child_output_close(struct child_output *child_output);
