/* The probes that a file offers, each as -e takes it. One thread at a time. */
#pragma once

#include "binary/code/program.h"

/* Appends "usdt:FILE:PROVIDER:NAME" with the arguments that can be read, once for all of a probe's sites. */
bool listing_add_usdt(struct program_file *file, string_vector *names, struct error *err);

/* Appends "uprobe:FILE:FUNCTION", likewise with its parameters, for each function that is wanted. */
void listing_add_functions(struct program_file *file,
                           bool (*is_wanted)(const void *context, const char *name), const void *context,
                           string_vector *names);
