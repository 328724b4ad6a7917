/* What the libFuzzer targets share. run.py gives each its seeds, and a folder with the programs they name. */
#pragma once

#include "base/cursor.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A memory file that can be sealed. The caller closes it. */
int fuzz_file(struct bytes contents);

struct fuzz_command {
    int (*run)(int argc, char **argv);
    const char *line; /* words between spaces, in which @ stands for the input's path */
};

/* Runs one of the commands on the input, chosen by its size. */
void fuzz_run(const struct fuzz_command *commands, size_t count, struct bytes input);
