/* Fetches files by build ID from the servers in $DEBUGINFOD_URLS. Any thread may call this. */
#pragma once

#include "base/error.h"
#include "binary/elf/build_id.h"

enum debuginfod_file {
    DEBUGINFOD_EXECUTABLE,
    DEBUGINFOD_DEBUG
};

/* Returns the path of the cached copy, for the caller to free, or NULL. ENOENT means no server has it. */
char *debuginfod_fetch(enum debuginfod_file file, const struct build_id *id, struct error *err);
