/* The types of DWARF, as far as a probe needs them. One thread at a time. */
#pragma once

#include "binary/dwarf/debug_info.h"
#include "binary/fetch.h"

enum type_class {
    TYPE_OTHER, /* or not known */
    TYPE_VOID,
    TYPE_INTEGER, /* of up to 8 bytes */
    TYPE_FLOAT,   /* likewise */
    TYPE_POINTER,
    TYPE_REFERENCE,
    TYPE_ARRAY,
    TYPE_STRUCT, /* or a class, or a union */
};

/* Without its typedefs and qualifiers. */
struct dwarf_type {
    struct debug_info *info;
    Dwarf_Die entry;
    enum type_class class;
    uint64_t size; /* or 0 */
};

/* The type of a variable or a member; or what a function returns, or a pointer points to. */
struct dwarf_type type_of(struct debug_info *info, Dwarf_Die *entry);

/* Steps from a struct to one of its members, which may be inherited, and adds that one's offset. */
bool type_enter_member(struct dwarf_type *type, const char *name, uint64_t *offset, struct error *err);

static inline bool type_is_scalar(const struct dwarf_type *type)
{
    return type->class == TYPE_INTEGER || type->class == TYPE_POINTER || type->class == TYPE_REFERENCE;
}

/* Whether a struct has members, and all are aligned integers or pointers of at least this size. */
bool type_holds_only_scalars(struct dwarf_type *type, uint64_t min_size);

/* Sets the fetch's type to the kernel's nearest. A pointer to char, or an array of it, is a string. */
void type_describe(struct dwarf_type *type, struct fetch *fetch);
