/*
 * A library that is mapped from inside another file: stored in a zip or an APK, or appended to a program.
 *
 * It becomes an object of its own, with a path that image_open() understands, such as
 * "/opt/app.apk!0x3000/libfoo.so". For the process model's writer.
 */
#pragma once

#include "binary/elf/running.h"

/* The library whose code a mapping of `archive` holds, or NULL. Sets *start to where in the file it starts.
 */
struct object *member_find(struct object *archive, const struct running_mapping *mapping, uint64_t *start);
