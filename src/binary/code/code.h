/*
 * Where each instruction of a binary starts, and what kind it is. Once open, any thread may read it.
 *
 * An instruction is known by its position: its address less a base, chosen so that no instruction is at
 * CODE_OUTSIDE. The PLT counts as outside.
 */
#pragma once

#include "base/error.h"
#include "binary/symbols/elf_symbols.h"

#define CODE_OUTSIDE 0

struct code_section {
    uint32_t start, end;
    uint64_t offset; /* in the file */
};

struct code {
    const struct image *image;
    uint64_t base;
    uint32_t end;
    VECTOR(struct code_section) sections; /* the largest first */
    Elf64_Shdr got;
    uint8_t *marks; /* for each position: 0, or a kind over four bits of size */
};

/* Decoding starts afresh at each symbol, so that data between functions does no harm. */
bool code_open(struct code *code, const struct image *image, const elf_symbol_vector *symbols, unsigned jobs,
               struct error *err);
void code_close(struct code *code);

/* The position of the instruction that starts at an address, or CODE_OUTSIDE. */
static inline uint32_t code_position(const struct code *code, uint64_t address)
{
    uint64_t position = address - code->base;
    return position < code->end && code->marks[position] ? (uint32_t)position : CODE_OUTSIDE;
}

/* The same, for an offset in the file. */
static inline uint32_t code_position_in_file(const struct code *code, uint64_t offset)
{
    vector_each (section, &code->sections) {
        uint64_t into = offset - section->offset;
        if (likely(into < section->end - section->start))
            return code->marks[section->start + into] ? section->start + (uint32_t)into : CODE_OUTSIDE;
    }
    return CODE_OUTSIDE;
}

static inline uint32_t code_size(const struct code *code, uint32_t position)
{
    return code->marks[position] & 0xf;
}

static inline enum instruction_kind code_kind(const struct code *code, uint32_t position)
{
    return code->marks[position] >> 4;
}

/* The first instruction at or after a position, or else code->end. */
static inline uint32_t code_from(const struct code *code, uint32_t position)
{
    while (position < code->end && !code->marks[position])
        position++;
    return position;
}

static inline uint32_t code_next(const struct code *code, uint32_t position)
{
    return code_from(code, position + code_size(code, position));
}

/* Steps through the instructions that start in [first, last]. */
#define code_each(at, code, first, last) \
    for (uint32_t at = code_from(code, first); at <= (last) && at < (code)->end; at = code_next(code, at))

/* The instruction that ends where this one starts, or CODE_OUTSIDE. */
static inline uint32_t code_previous(const struct code *code, uint32_t position)
{
    for (uint32_t size = 1; size <= ARCH_MAX_INSTRUCTION && position != CODE_OUTSIDE; size++)
        if (code_size(code, position - size) == size)
            return position - size;
    return CODE_OUTSIDE;
}

/* The call that returns to a position, or CODE_OUTSIDE. */
static inline uint32_t code_call_before(const struct code *code, uint32_t position)
{
    uint32_t previous = code_previous(code, position);
    return code_kind(code, previous) == INSTRUCTION_CALL ? previous : CODE_OUTSIDE;
}

/* Where a direct branch or call goes, or CODE_OUTSIDE. */
uint32_t code_target(const struct code *code, uint32_t position);

/* Whether it is a call or jump through a pointer. One through the GOT does not count. */
bool code_is_indirect(const struct code *code, uint32_t position);

/* Whether execution can run from one instruction to another without taking a branch. */
bool code_falls_through(const struct code *code, uint32_t first, uint32_t last);
