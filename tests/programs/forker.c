/* Calls hit() 302 times, in a child, and in its children and threads. All share one CPU, and so take turns on
 * it. */
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noinline)) void *hit(void *argument)
{
    __asm__ volatile("" : : : "memory");
    return argument;
}

static void start_others(void)
{
    for (int i = 0; i < 100; i++) {
        pthread_t thread;
        if (fork() == 0)
            _exit(hit(NULL) != NULL);
        wait(NULL);
        pthread_create(&thread, NULL, hit, NULL);
        pthread_join(thread, NULL);
        hit(NULL);
    }
}

int main(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    hit(NULL);
    if (fork() == 0) {
        start_others();
        _exit(0);
    }
    wait(NULL);
    return hit(NULL) != NULL;
}
