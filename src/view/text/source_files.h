/* The text of source files, each read once. Their paths are untrusted. One thread at a time. */
#pragma once

#include "base/buffer.h"
#include "base/warnings.h"

#include <time.h>

struct source_files {
    const char *folder, *symfs; /* where else to look; either may be NULL */
    struct warnings *warnings;
    string_vector *missing; /* if not NULL, it gets the files that are not here, and they get no warning */
    struct table by_path;
};

void source_files_close(struct source_files *files);

/*
 * A line without its end, counting from 1; or NULL. A note says if the file is missing, or was changed after
 * the program was `built`.
 */
const char *source_files_line(struct source_files *files, const char *path, uint32_t line,
                              struct timespec built);
