/* The files of code that a target runs, or is about to. Call from one thread. */
#pragma once

#include "binary/code/program.h"

/* What a running process has mapped, its executable first. */
void libraries_add_process(struct program *program, int pid);

/*
 * A command's executable and the libraries that it needs. Since it may be a wrapper such as taskset, the same
 * for any executables among its arguments.
 */
void libraries_add_command(struct program *program, char *const *argv);
