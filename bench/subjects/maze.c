/*
 * usage: maze PATHS SECONDS. Two threads walk PATHS different call paths, 8 to 23 calls deep. Built with
 * -DSPRAWL, each of the 256 functions ends a path with a long loop of its own, so that samples fall on many
 * addresses.
 */
#include "each_of_256.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

typedef uint64_t room(uint64_t path, unsigned depth);
static room *const rooms[256];
static uint64_t path_count;
static double duration;

static uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 31) * 0x9e3779b97f4a7c15 + 1;
    return value ^ value >> 29;
}

#ifdef SPRAWL
#ifdef __aarch64__
#define SQUARE "mul %0, %0, %0"
#else
#define SQUARE "imul %0, %0"
#endif
__attribute__((always_inline)) static inline uint64_t work(uint64_t value)
{
    for (int i = 0; i < 30; i++)
        __asm__ volatile(".rept 400\n" SQUARE "\n.endr" : "+r"(value));
    return value;
}
#else
__attribute__((noinline)) static uint64_t work(uint64_t value)
{
    volatile uint64_t sum = value;
    for (int i = 0; i < 20000; i++)
        sum = sum * 3 + 1;
    return sum;
}
#endif

#define ROOM(name)                                                                       \
    __attribute__((noinline)) static uint64_t room_##name(uint64_t path, unsigned depth) \
    {                                                                                    \
        path = scramble(path);                                                           \
        return 0x##name + 1 + (depth ? rooms[path % 256](path, depth - 1) : work(path)); \
    }
#define ADDRESS(name) room_##name,

EACH_OF_256(ROOM)
static room *const rooms[256] = {EACH_OF_256(ADDRESS)};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *wander(void *seed)
{
    uint64_t *state = seed;
    while (now() < duration) {
        for (int i = 0; i < 1000; i++) {
            *state = scramble(*state);
            uint64_t path = scramble(*state % path_count);
            rooms[path % 256](path, 7 + (path >> 32) % 16);
        }
    }
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    path_count = strtoull(argv[1], NULL, 10);
    duration = strtod(argv[2], NULL);
    static uint64_t seeds[32] = {1, [16] = 2};
    pthread_t threads[2];
    for (size_t i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, wander, &seeds[16 * i]);
    for (size_t i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
