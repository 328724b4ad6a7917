/* Spins in a child, under a frame of 40 KB, until its input ends. */
#include "spin.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

KEPT static void leaf(void)
{
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) <= 0)
        spin(5);
}

KEPT static void heavy(void)
{
    volatile char ballast[40000];
    for (size_t i = 0; i < sizeof ballast; i++)
        ballast[i] = 1;
    leaf();
}

KEPT int main(void)
{
    if (fork() == 0)
        heavy();
    wait(NULL);
    return 0;
}
