/* On i386 every system call goes through the vDSO. Elsewhere, only the clocks do. */
#include "subject.h"

#include <time.h>
#include <unistd.h>

APART void ask(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    sink = getppid() + write(1, "", 0) + leaf(1);
}

int main(void)
{
    for (int i = 0; i < 10; i++)
        ask();
}
