/* Two fibers of makecontext(), which yield to each other and to main, and then end. */
#include "subject.h"

#include <ucontext.h>

static ucontext_t contexts[3];

APART void work_and_yield(int self)
{
    sink = leaf(60);
    swapcontext(&contexts[self], &contexts[(self + 1) % 3]);
    sink++;
}

static void fiber(int self)
{
    for (int i = 0; i < 3; i++)
        work_and_yield(self);
}

/* The fiber starts with this function's frame pointer, which is stale by then. */
APART void create(int self)
{
    static char stacks[2][1 << 16];
    ucontext_t *context = &contexts[self];
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stacks[self - 1], .ss_size = sizeof *stacks};
    context->uc_link = &contexts[(self + 1) % 3];
    makecontext(context, (void (*)(void))fiber, 1, self);
    sink++;
}

int main(void)
{
    create(1);
    create(2);
    for (int i = 0; i < 4; i++)
        work_and_yield(0);
}
