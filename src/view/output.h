/* Where a view's text goes. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct output {
    int fd;
    const char *name;
    unsigned columns, lines; /* of the terminal, or 0 if it is not one */
};

struct output output_standard(void);

/* Writes the text and empties it. A closed pipe leaves EPIPE in the error's code. */
bool output_write(const struct output *output, struct buffer *text, struct error *err);

/* The same, once there is enough text to be worth a system call. */
bool output_write_some(const struct output *output, struct buffer *text, struct error *err);
