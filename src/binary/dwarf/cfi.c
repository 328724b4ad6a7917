#include "binary/dwarf/cfi.h"

#include "binary/dwarf/unwind_ranges.h"

#include <dwarf.h>

#define DAMAGED_DEBUG_FRAME ".debug_frame is damaged"

static bool fits_offset(Dwarf_Word value)
{
    return (int64_t)value == (int32_t)value;
}

enum register_state {
    REGISTER_SAVED,
    REGISTER_SAME,
    REGISTER_UNDEFINED
};

static enum register_state read_register(Dwarf_Frame *frame, int number, struct register_rule *out,
                                         struct arena *arena)
{
    Dwarf_Op room[3], *operations;
    size_t count;
    if (dwarf_frame_register(frame, number, room, &operations, &count) != 0 || !operations)
        return REGISTER_SAME;
    if (!count)
        return REGISTER_UNDEFINED;
    *out = (struct register_rule){.number = (uint8_t)number};
    bool from_frame = operations[0].atom == DW_OP_call_frame_cfa;
    if (from_frame && count == 2 && operations[1].atom == DW_OP_plus_uconst &&
        fits_offset(operations[1].number))
        out->offset = (int32_t)operations[1].number;
    else if (!from_frame || count > 1)
        out->expression = rule_keep_expression(operations, count, arena);
    return REGISTER_SAVED;
}

static bool read_cfa(Dwarf_Frame *frame, struct frame_rule *rule, struct arena *arena)
{
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_cfa(frame, &operations, &count) != 0 || !count)
        return false;
    if (count == 1 && operations->atom == DW_OP_bregx && operations->number < ARCH_MAX_REGISTERS &&
        fits_offset(operations->number2)) {
        rule->cfa_register = (uint8_t)operations->number;
        rule->cfa_offset = (int32_t)operations->number2;
    } else {
        rule->cfa_expression = rule_keep_expression(operations, count, arena);
    }
    return true;
}

/* The caller frees the result, which is NULL both if there is no entry and if it is damaged. */
static Dwarf_Frame *find_frame(Dwarf_CFI *table, uint64_t address)
{
    Dwarf_Frame *frame;
    return table && dwarf_cfi_addrframe(table, address, &frame) == 0 ? frame : NULL;
}

/* glibc's lazy binding leaves out of its frame the link register, which the PLT pushed. */
static void include_return_address(struct frame_rule *rule, struct register_rule *saved,
                                   const struct arch *arch)
{
    if (rule->cfa_expression || rule->return_address.expression ||
        rule->return_address.offset != arch->word_size)
        return;
    int32_t pushed = 2 * arch->word_size;
    rule->cfa_offset = (int32_t)((int64_t)rule->cfa_offset + pushed);
    rule->return_address.offset -= pushed;
    for (size_t i = 0; i < rule->saved_count; i++)
        saved[i].offset = (int32_t)((int64_t)saved[i].offset - pushed);
}

/* At its first instruction, the CFI of that function does not yet mention the link register at all. */
static bool starts_lazy_binding(Dwarf_CFI *table, struct code_range row, const struct arch *arch,
                                struct arena *arena)
{
    AUTO_FREE Dwarf_Frame *next = row.end - row.start == arch->call_size ? find_frame(table, row.end) : NULL;
    struct register_rule link;
    return next && read_register(next, arch->link_register, &link, arena) == REGISTER_SAVED &&
           !link.expression && link.offset == arch->word_size;
}

/* Assembly may open a function's CFI and then say nothing of its pushes, as OpenBLAS's does. */
static bool has_pushed(struct cfi *cfi, const struct code_window *code, struct code_range row,
                       uint64_t address)
{
    if (!code->arch->follow)
        return false;
    uint64_t *first_push = map_get(&cfi->first_pushes, row.start);
    if (!first_push) {
        first_push = map_intern(&cfi->first_pushes, row.start, sizeof *first_push);
        *first_push = frame_layout_first_push(code, row);
    }
    return *first_push && *first_push <= address;
}

static const struct frame_rule *read_rule(struct cfi *cfi, Dwarf_Frame *frame, const struct image *image,
                                          uint64_t address, struct arena *arena)
{
    const struct arch *arch = image->arch;
    struct frame_rule rule = {0};
    struct code_range row;
    int return_column = dwarf_frame_info(frame, &row.start, &row.end, &rule.signal_frame);
    enum register_state state = read_register(frame, return_column, &rule.return_address, arena);
    rule.ends_row = row.end == address + 1;
    bool is_link = return_column == arch->link_register;
    /* Older kernels describe the trampoline by its frame record, which skips the interrupted function. */
    if (is_link && rule.signal_frame && arch->sigcontext_offset)
        return &rule_sigreturn;
    /* Assembly may name a scratch register as the column, and libdw calls those undefined. */
    if (arch->link_register != ARCH_NO_REGISTER &&
        (is_link ? state == REGISTER_SAME : state != REGISTER_SAVED)) {
        rule.return_address = rule_in_register((unsigned)return_column, arena);
        rule.returns_by_link = is_link;
        state = REGISTER_SAVED;
    }
    rule.outermost = state == REGISTER_UNDEFINED;
    if (!rule.outermost && (state == REGISTER_SAME || !read_cfa(frame, &rule, arena)))
        return NULL;

    /* libdw calls some callee-saved registers undefined when no rule mentions them, so keep those too. */
    struct register_rule saved[ARCH_MAX_REGISTERS] = {0};
    for (int number = 0; number < arch->register_count; number++) {
        struct register_rule *next = &saved[rule.saved_count];
        if (number == return_column || read_register(frame, number, next, arena) != REGISTER_SAVED)
            continue;
        /* The stack pointer is the CFA, except across a signal or a longjmp(). */
        bool is_cfa = next->expression && next->expression->operations->atom == DW_OP_call_frame_cfa;
        if (number != arch->stack_pointer || rule.signal_frame || !is_cfa)
            rule.saved_count++;
    }
    if (is_link)
        include_return_address(&rule, saved, arch);
    if (is_link && rule_is_initial(&rule, arch) && starts_lazy_binding(cfi->eh_frame, row, arch, arena))
        rule.cfa_offset = 2 * arch->word_size;
    /* A function that throws saves register 0 too, and overwrites its own return address near its end. */
    rule.is_inferred = rule.saved_count && saved[0].number == 0 && !rule.signal_frame;
    struct code_window code = image_code_around(image, address);
    if (rule_is_initial(&rule, arch) && has_pushed(cfi, &code, row, address))
        return NULL;
    return rule_finish(&rule, saved, &code, address, arena);
}

const struct frame_rule *cfi_from_eh_frame(struct cfi *cfi, struct image *image, uint64_t address,
                                           struct arena *arena)
{
    if (!cfi->tried_eh_frame)
        cfi->eh_frame = dwarf_getcfi_elf(image->elf);
    cfi->tried_eh_frame = true;
    AUTO_FREE Dwarf_Frame *frame = find_frame(cfi->eh_frame, address);
    return frame ? read_rule(cfi, frame, image, address, arena) : NULL;
}

static void warn_unreadable(struct warnings *warnings, const struct image *image, const char *cause)
{
    warnings_add(warnings, "%s: stacks may end early, since its unwind rules cannot be read: %s", image->path,
                 cause);
}

static void open_debug_frame(struct cfi *cfi, struct image *image, struct warnings *warnings)
{
    static const char *const names[] = {".debug_frame", NULL};
    if (!image_section(image, names[0]).header.sh_size)
        return;
    struct error err;
    if (!debug_sections_open(&cfi->sections, image, names, &err)) {
        warn_unreadable(warnings, image, err.message);
        return;
    }
    cfi->debug_frame = dwarf_getcfi(cfi->sections.dwarf);
    if (!unwind_ranges_read_debug(image, image_section(cfi->sections.image, names[0]).bytes,
                                  &cfi->debug_ranges))
        warn_unreadable(warnings, image, DAMAGED_DEBUG_FRAME);
}

const struct frame_rule *cfi_from_debug_frame(struct cfi *cfi, struct image *image, uint64_t address,
                                              struct arena *arena, struct warnings *warnings)
{
    if (!cfi->tried_debug_frame)
        open_debug_frame(cfi, image, warnings);
    cfi->tried_debug_frame = true;
    if (!symbols_find(&cfi->debug_ranges, address))
        return NULL;
    AUTO_FREE Dwarf_Frame *frame = find_frame(cfi->debug_frame, address);
    if (!frame)
        warn_unreadable(warnings, image, DAMAGED_DEBUG_FRAME);
    return frame ? read_rule(cfi, frame, image, address, arena) : NULL;
}

void cfi_free(struct cfi *cfi)
{
    dwarf_cfi_end(cfi->eh_frame);
    debug_sections_close(&cfi->sections);
    vector_free(&cfi->debug_ranges);
    map_delete_all(&cfi->first_pushes);
    *cfi = (struct cfi){0};
}
