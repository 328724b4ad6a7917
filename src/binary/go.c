#include "binary/go.h"

#include "base/text.h"
#include "binary/arch.h"

static const char *const outermost[] = {"runtime.goexit", "runtime.mstart", "runtime.rt0_go", NULL};

/* These move to another stack, and their rules do not say so. */
static const char *const stack_switchers[] = {"runtime.systemstack", "runtime.asmcgocall",
                                              "runtime.morestack", "runtime.mcall", NULL};

static bool is_among(const char *function, const char *const *names)
{
    for (; *names; names++)
        if (text_starts_with(function, *names) &&
            (!function[strlen(*names)] || text_equal(function + strlen(*names), ".abi0")))
            return true;
    return false;
}

const struct frame_rule *go_correct_rule(const struct frame_rule *rule, const char *function,
                                         const struct image *image, struct arena *arena)
{
    if (is_among(function, outermost))
        return arena_copy(arena, &(struct frame_rule){.outermost = true}, sizeof *rule);
    if (!rule || is_among(function, stack_switchers))
        return NULL;
    /* Every function with a frame saves the frame pointer just under its return address. */
    if (rule->saved_count || rule->frame_offset <= 8 || image->header.e_ident[EI_CLASS] != ELFCLASS64)
        return rule;
    struct frame_rule *fuller = arena_allocate(arena, sizeof *rule + sizeof *rule->saved);
    *fuller = *rule;
    fuller->keeps_frame_pointer = true;
    fuller->saved[fuller->saved_count++] = (struct register_rule){(uint8_t)arch_frame_register(image), -16};
    return fuller;
}
