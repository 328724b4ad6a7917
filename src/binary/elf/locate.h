/*
 * Finds the files behind an object, and refuses any that might not be the ones that ran.
 *
 * The caller holds the object's lock. Each search runs once, and what fails is added to the set's warnings.
 */
#pragma once

#include "binary/object.h"

/* The object's own ELF file, or NULL. */
struct image *locate_image(struct object *object);

/* Whether a file would be taken for the object's own, if that has no build ID. This needs no lock. */
bool locate_is_plausible(const struct object *object, const struct image *image);

/* The file with its debug sections or symbols, which may be the image itself, or NULL. */
struct image *locate_debug(struct object *object);

/* Looks for a separate debug file under another root only, as for a process in a container. */
void locate_debug_under(struct object *object, const char *root);

/* The file that dwz split off. Returns false if the debug file needs one and it is missing. */
bool locate_shared_debug(struct object *object);

/* The .dwp file beside the binary or its debug file, or NULL. Each of its units has an ID that is checked. */
struct image *locate_package(struct object *object);

/* Makes an object of a file that the user named and of its debug file, or NULL. It takes both over. */
struct object *locate_given(struct objects *objects, struct image *image, struct image *debug);

/* The path of a file in perf's build-ID cache, or NULL. The caller frees it. */
char *locate_in_cache(const struct objects *objects, const struct build_id *id, const char *file);
