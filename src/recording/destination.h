/*
 * Makes the file or directory for a new recording, private to its owner. What was there becomes PATH.old.
 * Nothing is ever written through a symlink to a file, so one that was planted does no harm.
 */
#pragma once

#include "base/error.h"

bool destination_is_standard_output(const char *path);

/* These return a descriptor, or -1. A FIFO, a device or "-" cannot seek, and sets *is_pipe. */
int destination_open_stream(const char *path, bool *is_pipe, struct error *err);
int destination_open_directory(const char *path, struct error *err);
int destination_create_in(int directory, const char *name);
