#include "binary/rules/frame_rule.h"

#include <dwarf.h>

const struct frame_rule rule_outermost = {.outermost = true};
const struct frame_rule rule_sigreturn = {.signal_frame = true};
const struct frame_rule rule_fiber_end = {.outermost = true};
const struct frame_rule rule_frame_record = {.is_inferred = true, .cfa_register = ARCH_NO_REGISTER};
const struct frame_rule rule_no_call = {.cfa_register = ARCH_NO_REGISTER};

const struct rule_expression *rule_keep_expression(const Dwarf_Op *operations, size_t count,
                                                   struct arena *arena)
{
    struct rule_expression expression = {arena_copy(arena, operations, count * sizeof *operations), count};
    return arena_copy(arena, &expression, sizeof expression);
}

struct frame_rule *rule_keep(const struct frame_rule *rule, const struct register_rule *saved,
                             struct arena *arena)
{
    struct frame_rule *kept = arena_allocate(arena, rule_size(rule));
    *kept = *rule;
    memcpy(kept->saved, saved, rule->saved_count * sizeof *saved);
    return kept;
}

static bool keeps_frame_pointer(const struct frame_rule *rule, const struct arch *arch)
{
    /* The frame record can be anywhere in a frame, and the CFA need not be given from it. */
    if (arch->link_register != ARCH_NO_REGISTER) {
        for (const struct register_rule *saved = rule->saved; saved < rule->saved + rule->saved_count;
             saved++)
            if (saved->number == arch->frame_pointer)
                return !saved->expression && !rule->return_address.expression &&
                       saved->offset + arch->word_size == rule->return_address.offset;
        return false;
    }
    /* A realigned frame is described by an expression, and is built around its frame pointer. */
    if (rule->cfa_expression)
        return !rule->signal_frame &&
               rule->cfa_expression->operations->atom == DW_OP_breg0 + arch->frame_pointer;
    return rule->cfa_register == arch->frame_pointer && rule->cfa_offset == -2 * rule->return_address.offset;
}

const struct frame_rule *rule_finish(const struct frame_rule *rule, const struct register_rule *saved,
                                     const struct code_window *code, uint64_t address, struct arena *arena)
{
    struct frame_rule *kept = rule_keep(rule, saved, arena);
    kept->keeps_frame_pointer = keeps_frame_pointer(kept, code->arch);
    if (kept->keeps_frame_pointer && code->arch->lacks_frame_record) {
        kept->returns_by_link = code->arch->lacks_frame_record(code->bytes, address - code->start);
        kept->keeps_frame_pointer = !kept->returns_by_link;
    }
    return kept;
}

struct register_rule rule_in_register(unsigned number, struct arena *arena)
{
    return (struct register_rule){.expression =
                                      rule_keep_expression(&(Dwarf_Op){DW_OP_regx, number}, 1, arena)};
}

bool rule_is_plain(const struct frame_rule *rule)
{
    for (const struct register_rule *saved = rule->saved; saved < rule->saved + rule->saved_count; saved++)
        if (saved->expression)
            return false;
    return rule->cfa_offset && !rule->is_inferred && !rule->cfa_expression &&
           !rule->return_address.expression;
}

bool rule_is_initial(const struct frame_rule *rule, const struct arch *arch)
{
    bool has_link = arch->link_register != ARCH_NO_REGISTER;
    return !rule->outermost && !rule->signal_frame && !rule->cfa_expression && !rule->saved_count &&
           rule->cfa_register == arch->stack_pointer && rule->cfa_offset == (has_link ? 0 : arch->word_size);
}

/* An unknown value gets an empty expression, which has no result. */
static const struct rule_expression *expression_of(struct frame_value value, struct arena *arena)
{
    Dwarf_Op operations[2 * FRAME_VALUE_MAX_LOADS + 2] = {
        {DW_OP_bregx, value.base, (Dwarf_Word)value.offsets[0]}};
    size_t count = 1;
    for (unsigned load = 1; load <= value.loads; load++) {
        operations[count++] = (Dwarf_Op){DW_OP_deref};
        operations[count++] = (Dwarf_Op){DW_OP_plus_uconst, (Dwarf_Word)value.offsets[load]};
    }
    operations[count++] = (Dwarf_Op){DW_OP_stack_value};
    return rule_keep_expression(operations, value_is_known(value) ? count : 0, arena);
}

static struct register_rule rule_of_value(struct frame_value value, struct frame_value cfa, uint8_t number,
                                          struct arena *arena)
{
    int64_t offset;
    if (value_distance(value_address(value), cfa, &offset) && offset == (int32_t)offset)
        return (struct register_rule){number, (int32_t)offset};
    return (struct register_rule){number, 0, expression_of(value, arena)};
}

static const struct frame_rule *rule_of_layout(const struct frame_layout *layout,
                                               const struct frame_rule *alternative,
                                               const struct code_window *code, uint64_t address,
                                               struct arena *arena)
{
    const struct arch *arch = code->arch;
    struct frame_rule rule = {
        .returns_by_link = value_equals(layout->return_address, value_of_register(arch->link_register)),
        .is_inferred = true,
        .is_guess = layout->is_guess,
        .alternative = alternative,
        .cfa_register = (uint8_t)layout->cfa.base,
        .cfa_offset = layout->cfa.offsets[0],
        .cfa_expression = layout->cfa.loads ? expression_of(layout->cfa, arena) : NULL,
        .return_address = rule_of_value(layout->return_address, layout->cfa, 0, arena),
    };
    struct register_rule saved[ARCH_MAX_REGISTERS] = {0};
    for (uint8_t number = 0; number < arch->register_count; number++)
        if (arch->preserved_registers >> number & 1 &&
            !value_equals(layout->registers[number], value_of_register(number)))
            saved[rule.saved_count++] = rule_of_value(layout->registers[number], layout->cfa, number, arena);
    return rule_finish(&rule, saved, code, address, arena);
}

const struct frame_rule *rule_infer(const struct code_window *code, const struct frame_place *place,
                                    struct arena *arena)
{
    struct frame_layouts layouts;
    enum frame_kind kind = code->arch->follow ? frame_layout_find(code, place, &layouts) : FRAME_KIND_UNKNOWN;
    if (kind == FRAME_KIND_SIGRETURN)
        return &rule_sigreturn;
    if (kind == FRAME_KIND_OUTERMOST)
        return &rule_outermost;
    if (kind == FRAME_KIND_UNKNOWN)
        return NULL;
    const struct frame_rule *rule = layouts.uses_frame_pointer ? &rule_frame_record : NULL;
    while (layouts.count)
        rule = rule_of_layout(&layouts.items[--layouts.count], rule, code, place->address - place->is_return,
                              arena);
    return rule;
}
