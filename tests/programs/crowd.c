/*
 * usage: crowd THREADS [NAME]. Starts threads and as many mappings, prints "ready", and waits for a line or
 * the end of its input. Then each thread works for 10 ms.
 */
#include "spin.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>

static pthread_barrier_t gate;
static const char *name;

KEPT static void *work(void *number)
{
    char numbered[16];
    snprintf(numbered, sizeof numbered, "worker %ld", (long)number % 10000);
    prctl(PR_SET_NAME, name ? name : numbered);
    pthread_barrier_wait(&gate);
    pthread_barrier_wait(&gate);
    spin(10);
    return NULL;
}

int main(int argc, char **argv)
{
    static pthread_t threads[1000];
    long count = argc > 1 ? strtol(argv[1], NULL, 10) % 1000 : 1;
    name = argc > 2 ? argv[2] : NULL;
    int self = open("/proc/self/exe", O_RDONLY);
    pthread_barrier_init(&gate, NULL, (unsigned)count + 1);
    for (long i = 0; i < count; i++)
        if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, self, 0) == MAP_FAILED ||
            pthread_create(&threads[i], NULL, work, (void *)i))
            return 1;
    pthread_barrier_wait(&gate);
    puts("ready");
    fflush(stdout);
    getchar();
    pthread_barrier_wait(&gate);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
