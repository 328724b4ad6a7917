#include "binary/rules/go_rules.h"

#include "base/text.h"
#include "binary/symbols/clone_suffix.h"

#include <dwarf.h>

static const char *const outermost[] = {"runtime.goexit", "runtime.mstart", "runtime.rt0_go", NULL};

/* These leave the goroutine behind, and another thread may be running it by now. */
static const char *const leavers[] = {"runtime.mcall", "runtime.morestack", NULL};

/* These come back to the stack that they left, which the frame pointer still leads to. */
static const char *const switchers[] = {"runtime.systemstack",
                                        "runtime.asmcgocall",
                                        "runtime.cgocallback",
                                        "runtime.nanotime1",
                                        "runtime.walltime",
                                        "time.now",
                                        NULL};

/* A signal handler makes it look as if the interrupted code had called these. */
static const char *const injected[] = {"runtime.asyncPreempt", NULL};

static bool is_among(const char *function, const char *const *names)
{
    for (; *names; names++)
        if (text_starts_with(function, *names) &&
            (!function[strlen(*names)] || text_equal(function + strlen(*names), ".abi0")))
            return true;
    return false;
}

static const struct frame_rule *switcher_rule(const struct arch *arch, struct arena *arena)
{
    int32_t word = arch->word_size;
    struct frame_rule rule = {.keeps_frame_pointer = true,
                              .switches_stack = true,
                              .cfa_register = arch->frame_pointer,
                              .cfa_offset = 2 * word,
                              .return_address.offset = -word,
                              .saved_count = 1};
    return rule_keep(&rule, &(struct register_rule){arch->frame_pointer, -2 * word}, arena);
}

/* In 64-bit code, every function with a frame saves the frame pointer just under its return address. */
static struct frame_rule *add_frame_pointer(const struct frame_rule *rule, const struct arch *arch,
                                            struct arena *arena)
{
    /* On arm64 that can be below the stack pointer, which no sample copies. Each record is at the same place.
     */
    static const Dwarf_Op below_cfa[] = {
        {DW_OP_call_frame_cfa}, {DW_OP_plus_uconst, (Dwarf_Word)-8}, {DW_OP_stack_value}};
    static const struct rule_expression callers_record = {below_cfa, countof(below_cfa)};
    bool has_link = arch->link_register != ARCH_NO_REGISTER;
    struct frame_rule fuller = *rule;
    fuller.keeps_frame_pointer = !rule->returns_by_link;
    fuller.saved_count = 1;
    return rule_keep(
        &fuller, &(struct register_rule){arch->frame_pointer, -16, has_link ? &callers_record : NULL}, arena);
}

static bool has_frame(const struct frame_rule *rule, const struct arch *arch)
{
    if (arch->link_register != ARCH_NO_REGISTER)
        return !rule->return_address.expression;
    return rule->cfa_offset > 8 && !rule->saved_count;
}

/* With cgo, a binary has C functions too. Go's own have a package in their names, but for one. */
static bool is_go_function(const char *function)
{
    return memchr(function, '.', clone_suffix_start(function)) || text_equal(function, "crosscall2");
}

const struct frame_rule *go_correct_rule(const struct frame_rule *rule, const char *function, bool is_return,
                                         const struct arch *arch, struct arena *arena)
{
    if (rule && rule->signal_frame)
        return rule;
    if (is_among(function, outermost))
        return &rule_outermost;
    if (is_among(function, leavers))
        return is_return ? &rule_outermost : &rule_no_call;
    if (is_among(function, switchers))
        return arch->word_size == 8 ? switcher_rule(arch, arena) : NULL;
    if (!rule || rule->outermost || arch->word_size != 8 || !is_go_function(function))
        return rule;
    struct frame_rule *fuller =
        has_frame(rule, arch) ? add_frame_pointer(rule, arch, arena) : rule_keep(rule, rule->saved, arena);
    fuller->signal_frame = is_among(function, injected);
    return fuller;
}
