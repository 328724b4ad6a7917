/* What gcc needs of a flat profile, where that differs from LLVM. The rules are in its auto-profile.cc. */
#pragma once

#include "pgo/binary.h"
#include "pgo/trie.h"

/* The major version in a DW_AT_producer, such as "GNU C17 12.2.0 -O2"; or 0 if it is not gcc's. */
unsigned gcc_version_of(const char *producer);

/* The version of the file to write: the one that was asked for, or else that of the binary's own gcc. */
unsigned gcc_file_version(const struct pgo_binary *binary, const struct pgo_options *options);

/* gcc does not write where a lambda or an implicit method starts, and that is where its class does. */
static inline uint32_t gcc_first_line(const struct source_frame *frame)
{
    return frame->first_line ? frame->first_line : frame->class_line;
}

/* Whether it tells the blocks of one line apart. */
bool gcc_has_discriminators(unsigned gcc_version);

/* What stands for an instruction's discriminator. gcc 12 writes few, so there it has the column too. */
uint32_t gcc_part_of_line(unsigned gcc_version, uint32_t discriminator, uint32_t column);

/* What tells code on one line apart, in such a discriminator. */
uint32_t gcc_discriminator(unsigned gcc_version, uint32_t written);

/* See binary_duplication(). */
uint32_t gcc_multiplicity(unsigned gcc_version, uint32_t written);

/* Whether a mangled name in debug information is a symbol's, or that of a variant of a constructor. */
bool gcc_names_match(const char *described, const char *symbol);

/* Afterwards, each discriminator fits the file. */
void gcc_reshape(struct trie *trie, struct pgo_binary *binary, const struct pgo_options *options);
