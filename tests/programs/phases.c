/*
 * usage: phases [NAME]. Runs early() until SIGUSR1 comes, and then late(). A second thread, called NAME,
 * spends a little time in chore() and in the C library.
 */
#include "spin.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile sig_atomic_t is_late;

static void move_on(int number)
{
    is_late = number;
}

KEPT static void early(void)
{
    spin(5);
}

KEPT static void late(void)
{
    spin(5);
}

KEPT static void step(void)
{
    if (is_late)
        late();
    else
        early();
}

KEPT static void chore(void)
{
    static char text[1 << 22];
    memset(text, 'a', sizeof text - 1);
    volatile size_t length = strlen(text);
    spin(length ? 3 : 0);
}

KEPT static void *help(void *name)
{
    prctl(PR_SET_NAME, name);
    for (;;) {
        chore();
        usleep(40000);
    }
}

KEPT int main(int argc, char **argv)
{
    pthread_t helper;
    signal(SIGUSR1, move_on);
    pthread_create(&helper, NULL, help, argc > 1 ? argv[1] : "helper");
    printf("started as %d\n", getpid());
    fflush(stdout);
    for (;;)
        step();
}
