/* Calls the assembly of kernels.S. */
#include "subject.h"

typedef void kernel(long rounds, long (*callback)(long));
kernel bare_leaf, counts_in_frame_pointer, realigned, with_subroutines, with_jump_table;

APART void directly(long rounds)
{
    bare_leaf(rounds, leaf);
    counts_in_frame_pointer(rounds, leaf);
    realigned(rounds, leaf);
    with_subroutines(rounds, leaf);
    with_jump_table(rounds, leaf);
    sink++;
}

APART void by_pointer(kernel *volatile chosen)
{
    chosen(4, leaf);
    sink++;
}

int main(void)
{
    kernel *kernels[] = {bare_leaf, counts_in_frame_pointer, realigned, with_subroutines, with_jump_table};
    for (int i = 0; i < 5; i++) {
        directly(3 + i);
        by_pointer(kernels[i]);
    }
}
