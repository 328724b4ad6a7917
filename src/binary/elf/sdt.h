/* The notes that <sys/sdt.h> leaves in a binary, one for each site of a USDT probe. One thread at a time. */
#pragma once

#include "binary/elf/image.h"
#include "binary/fetch.h"

/* Its strings point into the notes. Its addresses are those that the file's symbols use. */
struct sdt_note {
    const char *provider, *name;
    const char *arguments; /* such as "-4@%eax 8@16(%rsp)" */
    uint64_t address;
    uint64_t semaphore; /* which the program tests before it works out the arguments; or 0 */
};

typedef VECTOR(struct sdt_note) sdt_note_vector;

/* Appends an image's notes. Fails at one that is damaged. */
bool sdt_read(const struct image *image, sdt_note_vector *out, struct error *err);

/* The same for the contents of .note.stapsdt. `base` is the address of .stapsdt.base, or 0. */
bool sdt_parse(struct bytes notes, bool is_64_bit, uint64_t base, sdt_note_vector *out, struct error *err);

unsigned sdt_argument_count(const struct sdt_note *note);

/* Where an argument is, counting from 1, and its type: NULL for floating point. */
bool sdt_argument(const struct sdt_note *note, const struct probe_abi *abi, unsigned number,
                  struct sdt_operand *operand, const char **type, struct error *err);
