/*
 * Lets a live object give up its binary, and keep only the names of the offsets that were sampled. A borrower
 * gets those in place of the file. For the thread that collects the set's garbage.
 */
#pragma once

#include "binary/object.h"

/* The size of the binary that it holds, or 0. */
size_t evict_held_size(struct object *object);

/* Stores the names of its expected offsets and closes its files, unless it has been mapped since `epoch`. */
void evict_object(struct object *object, uint64_t epoch, bool with_sources);

/*
 * Stores those names and keeps the files, if a borrower would otherwise have to copy a deleted binary, or
 * would find only some names stored.
 */
void evict_prepare_loan(struct object *object, bool with_sources);
