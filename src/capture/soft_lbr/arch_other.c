/* A machine with no evaluator. Since none can be made, nothing else here is ever called. */
#include "capture/soft_lbr/arch.h"

#ifndef __x86_64__

#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

struct evaluator *arch_evaluator_new(struct error *err)
{
    (void)error_set(err, "only x86-64 code can be followed");
    return NULL;
}

void arch_evaluator_free(struct evaluator *evaluator)
{
}
bool arch_load(struct evaluator *evaluator, int tid)
{
    abort();
}
enum arch_outcome arch_step(struct evaluator *evaluator)
{
    abort();
}
uint64_t arch_instruction_pointer(const struct evaluator *evaluator)
{
    abort();
}
struct shadow *arch_memory(struct evaluator *evaluator)
{
    abort();
}
struct arch_meeting arch_meeting(const struct evaluator *evaluator)
{
    abort();
}
uint64_t arch_save_registers(const struct evaluator *evaluator, struct arch_registers *out)
{
    abort();
}
bool arch_is_in_epilogue(struct evaluator *evaluator)
{
    abort();
}
void arch_restart_interrupted_call(int tid)
{
    abort();
}

void arch_repeat_privileged_exec(int tid)
{
    abort();
}

#endif
