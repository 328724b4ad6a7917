#include "binary/dwarf/parameters.h"

#include "base/text.h"
#include "binary/dwarf/types.h"

#include <dwarf.h>

#define LARGEST_STRUCT_IN_REGISTERS 16

struct expression {
    Dwarf_Op *operations;
    size_t count;
};

/* A value, or where it lies: at an offset from what the fetch reads. */
struct place {
    struct fetch fetch;
    bool is_address;
    uint64_t offset;
};

bool signature_find(struct signature *signature)
{
    return signature->info && debug_info_function(signature->info, signature->entry, &signature->function);
}

static const char *parameter_name(struct signature *signature, Dwarf_Die *entry)
{
    return dwarf_tag(entry) == DW_TAG_formal_parameter ? debug_info_name(signature->info, entry) : NULL;
}

void signature_list(struct signature *signature, string_vector *names)
{
    each_child(child, &signature->function)
    {
        const char *name = parameter_name(signature, &child);
        if (name && !string_vector_has(names, name))
            vector_push(names, memory_string(name));
    }
}

bool signature_is_inlined(struct signature *signature)
{
    uint64_t how = debug_info_number(signature->info, &signature->function, DW_AT_inline, 0);
    return how == DW_INL_inlined || how == DW_INL_declared_inlined;
}

static bool is_list(Dwarf_Attribute *location)
{
    unsigned form = dwarf_whatform(location);
    return form == DW_FORM_sec_offset || form == DW_FORM_loclistx || form == DW_FORM_data4 ||
           form == DW_FORM_data8;
}

/* gcc gives an empty range to a place that holds only before the first instruction, which is what we want. */
static struct expression expression_at_entry(const struct signature *signature, Dwarf_Attribute *location)
{
    struct expression found;
    Dwarf_Addr base, start, end;
    ptrdiff_t next = 0;
    while ((next = dwarf_getlocations(location, next, &base, &start, &end, &found.operations, &found.count)) >
           0)
        if (start == signature->entry || (start < signature->entry && signature->entry < end))
            return found;
    return (struct expression){0};
}

/* Narrows an expression to its piece that holds an offset, and makes the offset one into that. */
static struct expression piece_around(struct expression whole, uint64_t *offset)
{
    size_t start = 0;
    for (size_t i = 0; i < whole.count; i++) {
        if (whole.operations[i].atom != DW_OP_piece)
            continue;
        if (*offset < whole.operations[i].number)
            return (struct expression){whole.operations + start, i - start};
        *offset -= whole.operations[i].number;
        start = i + 1;
    }
    return start ? (struct expression){0} : whole;
}

static bool set_register(const struct signature *signature, uint64_t number, struct place *place)
{
    return number < signature->abi->register_count &&
           fetch_set(&place->fetch, &(struct error){0}, "%s", signature->abi->registers[number]);
}

static bool frame_base_is_cfa(struct signature *signature)
{
    Dwarf_Attribute attribute;
    if (!dwarf_attr(&signature->function, DW_AT_frame_base, &attribute))
        return false;
    struct expression base = expression_at_entry(signature, &attribute);
    return base.count == 1 && base.operations->atom == DW_OP_call_frame_cfa;
}

static bool is_constant(const Dwarf_Op *operation, uint64_t *value)
{
    bool is_literal = operation->atom >= DW_OP_lit0 && operation->atom <= DW_OP_lit31;
    *value = is_literal ? (uint64_t)operation->atom - DW_OP_lit0 : operation->number;
    return is_literal || (operation->atom >= DW_OP_const1u && operation->atom <= DW_OP_consts);
}

/* Takes the few forms that compilers use at a function's entry. */
static bool evaluate(struct signature *signature, struct expression expression, struct place *place)
{
    *place = (struct place){0};
    const Dwarf_Op *first = expression.operations;
    uint64_t constant;
    if (expression.count == 2 && first[1].atom == DW_OP_stack_value && is_constant(first, &constant)) {
        fetch_set_constant(&place->fetch, constant);
        return true;
    }
    if (expression.count != 1)
        return false;
    if (first->atom >= DW_OP_reg0 && first->atom <= DW_OP_reg31)
        return set_register(signature, (uint64_t)first->atom - DW_OP_reg0, place);
    *place = (struct place){.is_address = true, .offset = first->number};
    if (first->atom >= DW_OP_breg0 && first->atom <= DW_OP_breg31)
        return set_register(signature, (uint64_t)first->atom - DW_OP_breg0, place);
    /* Below the CFA is the function's own frame, which it has yet to fill. */
    if (first->atom != DW_OP_fbreg || (int64_t)first->number < 0 || !frame_base_is_cfa(signature))
        return false;
    place->offset += signature->abi->stack_arguments;
    return fetch_set(&place->fetch, &(struct error){0}, "%%sp");
}

static bool is_argument_register(const struct probe_abi *abi, const char *name)
{
    for (const char *const *known = abi->arguments; *known; known++)
        if (text_equal(*known, name))
            return true;
    return false;
}

/* Returns false if DWARF does not say for certain. */
static bool locate_by_dwarf(struct signature *signature, Dwarf_Die *parameter, uint64_t offset,
                            struct place *place)
{
    Dwarf_Attribute attribute;
    Dwarf_Word constant;
    if (dwarf_attr(parameter, DW_AT_const_value, &attribute)) {
        *place = (struct place){0};
        if (offset || dwarf_formudata(&attribute, &constant) != 0)
            return false;
        fetch_set_constant(&place->fetch, constant);
        return true;
    }
    if (!dwarf_attr(parameter, DW_AT_location, &attribute))
        return false;
    struct expression expression = piece_around(expression_at_entry(signature, &attribute), &offset);
    if (!evaluate(signature, expression, place) || (offset && !place->is_address))
        return false;
    place->offset += offset;
    if (is_list(&attribute) || fetch_is_constant(&place->fetch))
        return true;
    return place->is_address ? expression.operations->atom == DW_OP_fbreg
                             : is_argument_register(signature->abi, place->fetch.place);
}

/* Without optimisation, every parameter has one place in the frame. */
static bool is_unoptimised(struct signature *signature)
{
    each_child(child, &signature->function)
    {
        Dwarf_Attribute location;
        if (dwarf_tag(&child) != DW_TAG_formal_parameter)
            continue;
        if (!dwarf_attr(&child, DW_AT_location, &location) || is_list(&location))
            return false;
        struct expression expression = expression_at_entry(signature, &location);
        uint8_t atom = expression.count ? expression.operations->atom : 0;
        if (atom != DW_OP_fbreg && (atom < DW_OP_breg0 || atom > DW_OP_breg31))
            return false;
    }
    return true;
}

/*
 * Whether the first integer is in the caller's frame, where the ABI never passes it. gcc leaves no other sign
 * of ms_abi, whose functions store their registers there only once they run.
 */
static bool uses_home_space(struct signature *signature)
{
    each_child(child, &signature->function)
    {
        if (dwarf_tag(&child) != DW_TAG_formal_parameter)
            continue;
        struct dwarf_type type = type_of(signature->info, &child);
        if (type.class == TYPE_FLOAT)
            continue;
        Dwarf_Attribute location;
        struct place place;
        if (!type_is_scalar(&type) || !dwarf_attr(&child, DW_AT_location, &location) || is_list(&location))
            return false;
        return locate_by_dwarf(signature, &child, 0, &place) && place.is_address;
    }
    return false;
}

bool signature_has_own_convention(struct signature *signature)
{
    uint64_t convention =
        debug_info_number(signature->info, &signature->function, DW_AT_calling_convention, DW_CC_normal);
    return signature->is_clone || convention != DW_CC_normal || uses_home_space(signature);
}

static int language_of(struct signature *signature)
{
    Dwarf_Die at = signature->function, unit;
    /* After link-time optimisation, the origin's unit is the one that was compiled from source. */
    debug_info_follow(signature->info, &at, DW_AT_abstract_origin, &at);
    int language = dwarf_diecu(&at, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;
    if (language < 0 && dwarf_diecu(&signature->function, &unit, NULL, NULL))
        language = dwarf_srclang(&unit);
    return language;
}

static bool is_c(int language)
{
    return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
           language == DW_LANG_C11;
}

/* How far the arguments have got. */
struct assignment {
    unsigned words, floats;
};

static bool assign_result(struct signature *signature, struct assignment *used, struct error *err)
{
    struct dwarf_type result = type_of(signature->info, &signature->function);
    int language = language_of(signature);
    if (type_is_scalar(&result) || result.class == TYPE_VOID || result.class == TYPE_FLOAT)
        return true;
    if (!signature->abi->result_address_is_argument)
        return true;
    bool is_large = result.size > LARGEST_STRUCT_IN_REGISTERS;
    if (result.class != TYPE_STRUCT || language == DW_LANG_Rust || (!is_large && !is_c(language)))
        return error_set(err, "the function's result may take the place of its first argument");
    used->words += is_large;
    return true;
}

/*
 * The words that a parameter takes, or 0 if that is not certain. A C++ class that cannot simply be copied is
 * passed by its address, and its location then says so. Rust gives each member of a pair a register.
 */
static unsigned count_words(struct signature *signature, Dwarf_Die *parameter, const struct assignment *used)
{
    struct dwarf_type type = type_of(signature->info, parameter);
    if (type_is_scalar(&type))
        return 1;
    Dwarf_Attribute location;
    if (type.class != TYPE_STRUCT || !type.size || type.size > LARGEST_STRUCT_IN_REGISTERS ||
        !dwarf_attr(parameter, DW_AT_location, &location) || is_list(&location))
        return 0;
    struct expression expression = expression_at_entry(signature, &location);
    uint64_t min_size = language_of(signature) == DW_LANG_Rust ? sizeof(uint64_t) : 1;
    if (expression.count != 1 || expression.operations->atom != DW_OP_fbreg ||
        !type_holds_only_scalars(&type, min_size))
        return 0;
    unsigned words = type.size > sizeof(uint64_t) ? 2 : 1;
    return *fetch_argument(signature->abi, used->words + words - 1).place == '%' ? words : 0;
}

static bool contradicts_dwarf(struct signature *signature, Dwarf_Die *parameter, unsigned word)
{
    struct place place;
    return locate_by_dwarf(signature, parameter, 0, &place) && *place.fetch.place == '%' &&
           !place.is_address && !text_equal(place.fetch.place, fetch_argument(signature->abi, word).place);
}

/* Counts off the registers. Wherever DWARF does give one, it must agree. */
static bool locate_by_abi(struct signature *signature, Dwarf_Die *parameter, uint64_t offset,
                          struct place *place, struct error *err)
{
    bool is_external = debug_info_number(signature->info, &signature->function, DW_AT_external, 0);
    if (signature_has_own_convention(signature) || language_of(signature) == DW_LANG_Go ||
        (!is_external && !is_unoptimised(signature)))
        return error_set(err, "the compiler may have changed how the function is called");
    struct assignment used = {0};
    if (!assign_result(signature, &used, err))
        return false;
    bool is_found = false;
    each_child(child, &signature->function)
    {
        int tag = dwarf_tag(&child);
        if (tag != DW_TAG_formal_parameter && tag != DW_TAG_GNU_formal_parameter_pack)
            continue;
        struct dwarf_type type = type_of(signature->info, &child);
        if (type.class == TYPE_FLOAT && used.floats++ < signature->abi->float_arguments)
            continue;
        unsigned words = count_words(signature, &child, &used);
        if (!words)
            return is_found ||
                   error_set(err, "it is, or comes after, a struct or the like that is passed by value");
        if (contradicts_dwarf(signature, &child, used.words))
            return error_set(err, "the function is not called as the ABI says");
        if (child.addr == parameter->addr) {
            if (offset % sizeof(uint64_t) || offset / sizeof(uint64_t) >= words)
                return error_set(err, "it is in the upper part of a register");
            *place = (struct place){fetch_argument(signature->abi, used.words + (offset > 0))};
            is_found = true;
        }
        used.words += words;
    }
    return is_found || error_set(err, "it is no integer or pointer");
}

static bool locate(struct signature *signature, Dwarf_Die *parameter, uint64_t offset, struct place *place,
                   struct error *err)
{
    if (!uses_home_space(signature) && locate_by_dwarf(signature, parameter, offset, place))
        return true;
    if (type_of(signature->info, parameter).class == TYPE_FLOAT)
        return error_set(err, "it is in a floating-point register, which a probe cannot read");
    if (!dwarf_hasattr(parameter, DW_AT_location))
        return error_set(err, "it has been optimised out");
    if (locate_by_abi(signature, parameter, offset, place, err))
        return true;
    (void)error_prefix(err, "the debug information does not say where it is at the function's entry");
    return error_hint(err, "if you know its register, give that, as in %s", signature->abi->arguments[0]);
}

/* Steps through members for as long as they lie within one object. */
static bool enter_members(struct dwarf_type *type, const char **path, uint64_t *offset, struct error *err)
{
    while (**path && type->class == TYPE_STRUCT) {
        *path += strspn(*path, "->.");
        AUTO_FREE char *name = memory_format("%.*s", (int)strcspn(*path, "-."), *path);
        *path += strlen(name);
        if (!type_enter_member(type, name, offset, err))
            return false;
    }
    return true;
}

static bool load(struct place *place, struct error *err)
{
    return !place->is_address || fetch_load(&place->fetch, (int64_t)place->offset, err);
}

/* A reference to a number or a pointer stands for that. */
static bool refers_to_scalar(struct dwarf_type *type)
{
    if (type->class != TYPE_REFERENCE)
        return false;
    struct dwarf_type inner = type_of(type->info, &type->entry);
    return type_is_scalar(&inner);
}

static bool follow_pointers(struct place place, struct dwarf_type type, const char *path, struct fetch *out,
                            struct error *err)
{
    while (*path || refers_to_scalar(&type)) {
        if (type.class != TYPE_POINTER && type.class != TYPE_REFERENCE)
            return error_set(err, "what stands before '%s' is no struct, and points to none", path);
        if (!load(&place, err))
            return false;
        place = (struct place){place.fetch, .is_address = true};
        type = type_of(type.info, &type.entry);
        if (!enter_members(&type, &path, &place.offset, err))
            return false;
    }
    if (!load(&place, err))
        return false;
    *out = place.fetch;
    type_describe(&type, out);
    return true;
}

static bool explain_absence(struct signature *signature, const char *name, struct error *err)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    signature_list(signature, &names);
    AUTO_BUFFER struct buffer list = {0};
    vector_each (known, &names)
        buffer_format(&list, "%s%s", list.size ? ", " : "", *known);
    (void)error_set(err, "the function has no parameter '%s'", name);
    return error_hint(err, "it has %s. An event of another kind needs an -e of its own",
                      list.size ? buffer_terminate(&list) : "none");
}

bool signature_fetch_parameter(struct signature *signature, const char *path, struct fetch *out,
                               struct error *err)
{
    AUTO_FREE char *name = memory_format("%.*s", (int)strcspn(path, "-."), path);
    path += strlen(name);
    each_child(child, &signature->function)
    {
        const char *known = parameter_name(signature, &child);
        if (!known || !text_equal(known, name))
            continue;
        struct dwarf_type type = type_of(signature->info, &child);
        uint64_t offset = 0;
        struct place place;
        return enter_members(&type, &path, &offset, err) && locate(signature, &child, offset, &place, err) &&
               follow_pointers(place, type, path, out, err);
    }
    return explain_absence(signature, name, err);
}

bool signature_fetch_result(struct signature *signature, const char *members, struct fetch *out,
                            struct error *err)
{
    struct dwarf_type type = type_of(signature->info, &signature->function);
    struct place place = {0};
    /* Go lists its results among its parameters. */
    if (language_of(signature) == DW_LANG_Go && !*members) {
        *out = (struct fetch){.type = "x64"};
        return fetch_set(out, err, "%s", signature->abi->result);
    }
    if (type.class == TYPE_VOID)
        return error_set(err, "the function returns nothing");
    if (!type_is_scalar(&type))
        return error_set(err, "the function returns no integer or pointer");
    if (signature_has_own_convention(signature))
        return error_set(err, "the compiler may have changed what the function returns");
    return fetch_set(&place.fetch, err, "%s", signature->abi->result) &&
           follow_pointers(place, type, members, out, err);
}
