/*
 * Opens and reads any input: perf.data as a file, a directory or a pipe; `perf script` text; folded stacks;
 * bpftrace's maps; or pprof.
 *
 * Opening reads the header. The records are read once, by recording_run().
 */
#pragma once

#include "input/folder.h"
#include "perfdata/read/recording.h"

/* Errors and warnings from here on start with the input's name. */
struct recording *recording_open(const char *path, const struct object_search *search,
                                 struct warnings *warnings, struct error *err);
struct recording *recording_open_member(const struct member *member, const struct object_search *search,
                                        struct warnings *warnings, struct error *err);
void recording_close(struct recording *recording);

bool recording_run(struct recording *recording, const struct recording_pass *pass, struct error *err);
