/* Makes the system call getppid a known number of times, by several paths. */
#include "spin.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile long sum;

KEPT static void by_name(int count)
{
    while (count--)
        sum += getppid();
}

KEPT static void by_number(int count)
{
    while (count--)
        sum += syscall(SYS_getppid);
}

KEPT static void renamed(void)
{
    prctl(PR_SET_NAME, "other");
    by_name(2);
    sum++;
}

int main(void)
{
    by_name(5);
    by_number(3);
    renamed();
    return 0;
}
