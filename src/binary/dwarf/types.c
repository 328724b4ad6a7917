#include "binary/dwarf/types.h"

#include "base/text.h"

#include <dwarf.h>

#define MAX_ALIASES 64
#define MAX_VISITED_MEMBERS 65536
#define MAX_NESTING 32

static bool is_alias(int tag)
{
    return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
           tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type;
}

static uint64_t encoding_of(struct dwarf_type *type)
{
    return debug_info_number(type->info, &type->entry, DW_AT_encoding, 0);
}

static enum type_class classify(struct dwarf_type *type)
{
    switch (dwarf_tag(&type->entry)) {
    case DW_TAG_base_type:
        if (!type->size || type->size > sizeof(uint64_t) || encoding_of(type) == DW_ATE_complex_float ||
            encoding_of(type) == DW_ATE_decimal_float)
            return TYPE_OTHER;
        return encoding_of(type) == DW_ATE_float ? TYPE_FLOAT : TYPE_INTEGER;
    case DW_TAG_enumeration_type:
        return type->size && type->size <= sizeof(uint64_t) ? TYPE_INTEGER : TYPE_OTHER;
    case DW_TAG_pointer_type:
        return TYPE_POINTER;
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        return TYPE_REFERENCE;
    case DW_TAG_array_type:
        return TYPE_ARRAY;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        return TYPE_STRUCT;
    default:
        return TYPE_OTHER;
    }
}

struct dwarf_type type_of(struct debug_info *info, Dwarf_Die *entry)
{
    struct dwarf_type type = {info, *entry};
    for (int steps = 0; steps < MAX_ALIASES; steps++) {
        if (!debug_info_follow(info, &type.entry, DW_AT_type, &type.entry))
            return (struct dwarf_type){info, .class = TYPE_VOID};
        if (is_alias(dwarf_tag(&type.entry)))
            continue;
        /* With -fdebug-types-section, the definition is in a unit of its own. */
        debug_info_follow(info, &type.entry, DW_AT_signature, &type.entry);
        type.size = debug_info_number(info, &type.entry, DW_AT_byte_size, 0);
        type.class = classify(&type);
        break;
    }
    return type;
}

/* A virtual base's is an expression that reads the vtable, and so is not known. */
static bool member_offset(Dwarf_Die *member, uint64_t *offset)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
    *offset = 0;
    if (!dwarf_attr(member, DW_AT_data_member_location, &attribute))
        return !dwarf_hasattr(member, DW_AT_declaration);
    if (dwarf_getlocation(&attribute, &operations, &count) != 0 || count != 1 ||
        operations->atom != DW_OP_plus_uconst)
        return dwarf_formudata(&attribute, offset) == 0;
    *offset = operations->number;
    return true;
}

struct member_search {
    struct debug_info *info;
    const char *name;
    size_t visited;
    Dwarf_Die member;
    uint64_t offset;
};

/* A struct's own members hide those of its bases and of its unnamed members. */
static bool find_member(struct member_search *search, Dwarf_Die *outer, unsigned depth)
{
    for (int pass = 0; pass < 2 && depth < MAX_NESTING; pass++) {
        each_child(child, outer)
        {
            int tag = dwarf_tag(&child);
            uint64_t offset;
            if (++search->visited > MAX_VISITED_MEMBERS)
                return false;
            if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || !member_offset(&child, &offset))
                continue;
            const char *name = debug_info_name(search->info, &child);
            if (pass == 0 && name && text_equal(name, search->name)) {
                search->member = child;
                search->offset = offset;
                return true;
            }
            if (pass == 0 || name)
                continue;
            struct dwarf_type inner = type_of(search->info, &child);
            if (inner.class == TYPE_STRUCT && find_member(search, &inner.entry, depth + 1)) {
                search->offset += offset;
                return true;
            }
        }
    }
    return false;
}

static bool explain_absence(struct dwarf_type *type, const char *name, struct error *err)
{
    const char *own = debug_info_name(type->info, &type->entry);
    if (dwarf_hasattr(&type->entry, DW_AT_declaration)) {
        (void)error_set(err, "%s is only declared in the function's source file", own ? own : "the struct");
        return error_hint(err, "give the member's offset, as in +8(POINTER):u32");
    }
    AUTO_BUFFER struct buffer names = {0};
    each_child(child, &type->entry)
    {
        const char *member = dwarf_tag(&child) == DW_TAG_member ? debug_info_name(type->info, &child) : NULL;
        if (member)
            buffer_format(&names, "%s%s", names.size ? ", " : "", member);
    }
    (void)error_set(err, "%s has no member '%s'", own ? own : "the struct", name);
    return names.size && error_hint(err, "it has: %s", buffer_terminate(&names));
}

bool type_enter_member(struct dwarf_type *type, const char *name, uint64_t *offset, struct error *err)
{
    struct member_search search = {type->info, name};
    if (!find_member(&search, &type->entry, 0))
        return explain_absence(type, name, err);
    if (dwarf_hasattr(&search.member, DW_AT_bit_size))
        return error_set(err, "'%s' is a bit field, which cannot be read", name);
    *offset += search.offset;
    *type = type_of(type->info, &search.member);
    return true;
}

bool type_holds_only_scalars(struct dwarf_type *type, uint64_t min_size)
{
    bool has_members = false;
    each_child(child, &type->entry)
    {
        int tag = dwarf_tag(&child);
        uint64_t offset;
        if (tag == DW_TAG_inheritance || tag == DW_TAG_variant_part)
            return false;
        if (tag != DW_TAG_member || !member_offset(&child, &offset))
            continue;
        struct dwarf_type member = type_of(type->info, &child);
        uint64_t size = member.class == TYPE_INTEGER ? member.size : sizeof(uint64_t);
        if (!type_is_scalar(&member) || size < min_size || offset % size)
            return false;
        has_members = true;
    }
    return has_members;
}

static bool holds_characters(struct dwarf_type *type)
{
    struct dwarf_type inner = type_of(type->info, &type->entry);
    const char *name = inner.class == TYPE_INTEGER ? debug_info_name(type->info, &inner.entry) : NULL;
    return name && text_equal(name, "char") && inner.size == 1;
}

static bool is_signed(struct dwarf_type *type)
{
    struct dwarf_type under = encoding_of(type) ? *type : type_of(type->info, &type->entry);
    uint64_t encoding = under.class == TYPE_INTEGER ? encoding_of(&under) : DW_ATE_signed;
    return encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
}

void type_describe(struct dwarf_type *type, struct fetch *fetch)
{
    fetch->is_array = type->class == TYPE_ARRAY;
    fetch->type = NULL;
    if (type->class == TYPE_INTEGER)
        fetch->type = fetch_integer_type(is_signed(type) ? 's' : 'u', type->size);
    else if ((type->class == TYPE_POINTER || type->class == TYPE_ARRAY) && holds_characters(type))
        fetch->type = "string";
    else if (type->class == TYPE_POINTER || type->class == TYPE_REFERENCE)
        fetch->type = "x64";
}
