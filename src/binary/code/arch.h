/* What reading a binary needs to know about its instructions. */
#pragma once

#include "binary/elf/image.h"

/* Whether a section holds the stubs through which calls reach other libraries. */
bool arch_is_stub_section(const char *name);

/* The size of each stub in such a section, or 0 if this machine's stubs are not understood. */
size_t arch_stub_size(const struct image *image, const char *name, const GElf_Shdr *section);

/* The address of the slot that a stub jumps through, or 0. */
uint64_t arch_stub_slot(const struct image *image, struct bytes stub, uint64_t address);

/*
 * For a stub that the linker gave no unwind rules: how far above the stack pointer its caller's frame
 * starts, or 0 if the address is in no stub.
 */
uint32_t arch_stub_frame_size(const struct image *image, uint64_t address);

enum instruction_kind {
    INSTRUCTION_PLAIN,
    INSTRUCTION_CALL,
    INSTRUCTION_RETURN,
    INSTRUCTION_JUMP,
    INSTRUCTION_INDIRECT_JUMP,
    INSTRUCTION_CONDITIONAL,
};

struct instruction {
    uint8_t size; /* 0 if the bytes are no instruction */
    enum instruction_kind kind;
    uint64_t target; /* of a direct branch or call, or 0 */
};

bool arch_can_decode(const struct image *image);

/* Decodes the instruction that starts `code`, which lies at `address`. Any thread may call this. */
struct instruction arch_decode(const struct image *image, struct bytes code, uint64_t address);

struct instruction_text {
    uint8_t size;    /* at least 1: bytes that are no instruction are shown one by one */
    uint64_t target; /* of a direct branch or call, or 0 */
    uint64_t datum;  /* an address in memory that it names relative to itself, or 0 */
    char text[192];
};

/* The same, for people. `code` is not empty. */
void arch_describe(const struct image *image, struct bytes code, uint64_t address, bool intel,
                   struct instruction_text *out);

/* Whether every kernel can put a uprobe on the instruction that starts `code`. */
bool arch_can_probe(struct bytes code);

/* Where the first thing that looks like a direct call starts in `code`, or else its size. It may be none. */
size_t arch_find_call(struct bytes code);

/* DWARF's numbers for the stack pointer and the frame pointer. */
unsigned arch_stack_register(const struct image *image);
unsigned arch_frame_register(const struct image *image);
