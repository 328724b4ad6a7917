/* The files of code that a target runs, or is about to. Call from one thread. */
#pragma once

#include "binary/code/program.h"
#include "capture/target/target.h"

/* What a running process has mapped, its executable first. */
void libraries_add_process(struct program *program, int pid);

/*
 * A command's executable and the libraries that it needs. Since it may be a wrapper such as taskset, the same
 * for any executables among its arguments.
 */
void libraries_add_command(struct program *program, char *const *argv);

/* The processes that a target names, or else its command, which may be empty. */
bool libraries_add_target(struct program *program, const struct target *target, char *const *command,
                          struct error *err);

/*
 * One file, by its path. A name without a slash may also be that of one of the target's files, as "libc" is
 * of libc.so.6; or of a program on PATH, or of a library that ringside itself uses.
 */
bool libraries_add_named(struct program *program, const struct program *target, const char *name,
                         struct error *err);
