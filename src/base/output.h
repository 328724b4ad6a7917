/* Where a view's text goes. */
#pragma once

#include "base/buffer.h"
#include "base/draft.h"

struct output {
    int fd;
    const char *name;
    unsigned columns, lines; /* of the terminal, or 0 if it is not one */
    struct draft draft;
};

struct output output_standard(void);

/* Starts a draft of a file. With no path, or "-", it is standard output. */
bool output_create(struct output *output, const char *path, struct error *err);

/*
 * If it was `written`, puts the draft in the file's place; otherwise drops it. Returns whether all went well.
 */
bool output_finish(struct output *output, bool written, struct error *err);

/* Writes the text and empties it. A closed pipe leaves EPIPE in the error's code. */
bool output_write(const struct output *output, struct buffer *text, struct error *err);

/* The same, once there is enough text to be worth a system call. */
bool output_write_some(const struct output *output, struct buffer *text, struct error *err);
