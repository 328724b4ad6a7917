/* The identity that the linker gives a binary. */
#pragma once

#include "base/cursor.h"

/* The kernel and perf keep the first 20 bytes. */
#define BUILD_ID_MAX 20

/* Unused bytes are zero. A size of 0 means that there is none. */
struct build_id {
    uint8_t size;
    uint8_t bytes[BUILD_ID_MAX];
};

struct build_id_text {
    char text[2 * BUILD_ID_MAX + 1];
};

/* An ID of all zeros counts as none. */
struct build_id build_id_from(struct bytes bytes);

/* Reads pairs of hexadecimal digits at *text, and steps past them. */
struct build_id build_id_parse(const char **text);

/* Finds the ID among ELF notes whose fields are padded to `alignment`. */
struct build_id build_id_from_notes(struct bytes notes, size_t alignment);

/* The ID of the running kernel, or of one of its modules. */
struct build_id build_id_of_kernel(const char *module);

struct build_id_text build_id_text(const struct build_id *id);

static inline struct bytes build_id_bytes(const struct build_id *id)
{
    return bytes_of(id->bytes, id->size);
}

/* Sizes are not compared, since older recordings pad short IDs with zeros. */
static inline bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
    return memcmp(a->bytes, b->bytes, BUILD_ID_MAX) == 0;
}
