/*
 * Preloaded into a program, this measures the work that more cores would not speed up. At exit it prints the
 * nanoseconds of CPU time that its first thread used while alone, and for how long the others held locks: the
 * busiest lock of each parallel phase, and all of them.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

#define LOCK_SLOTS 4096

static struct {
    _Alignas(64) _Atomic(pthread_mutex_t *) mutex;
    uint64_t held;
} locks[LOCK_SLOTS];

static atomic_int others;
static uint64_t alone, alone_since, under_busiest, under_all;
static __thread __attribute__((tls_model("initial-exec"))) uint64_t depth, locked_at;

static struct {
    __typeof__(pthread_create) *create;
    __typeof__(pthread_join) *join;
    __typeof__(pthread_mutex_lock) *lock, *trylock, *unlock;
    __typeof__(pthread_cond_wait) *wait;
} next;

static uint64_t now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

__attribute__((constructor)) static void begin(void)
{
    next.create = dlsym(RTLD_NEXT, "pthread_create");
    next.join = dlsym(RTLD_NEXT, "pthread_join");
    next.lock = dlsym(RTLD_NEXT, "pthread_mutex_lock");
    next.trylock = dlsym(RTLD_NEXT, "pthread_mutex_trylock");
    next.unlock = dlsym(RTLD_NEXT, "pthread_mutex_unlock");
    next.wait = dlsym(RTLD_NEXT, "pthread_cond_wait");
    for (size_t i = 0; i < LOCK_SLOTS; i++)
        locks[i].mutex = NULL;
    alone_since = now(CLOCK_THREAD_CPUTIME_ID);
}

__attribute__((destructor)) static void end(void)
{
    alone += now(CLOCK_THREAD_CPUTIME_ID) - alone_since;
    fprintf(stderr, "serial: %ju %ju %ju\n", (uintmax_t)alone, (uintmax_t)under_busiest,
            (uintmax_t)under_all);
}

static uint64_t *time_under(pthread_mutex_t *mutex)
{
    for (size_t i = (uintptr_t)mutex * 0x9e3779b97f4a7c15 >> 32;; i++) {
        pthread_mutex_t *there = locks[i % LOCK_SLOTS].mutex;
        if (there == mutex ||
            (!there && atomic_compare_exchange_strong(&locks[i % LOCK_SLOTS].mutex, &there, mutex)))
            return &locks[i % LOCK_SLOTS].held;
    }
}

static void end_phase(void)
{
    uint64_t busiest = 0;
    for (size_t i = 0; i < LOCK_SLOTS; i++) {
        busiest = locks[i].held > busiest ? locks[i].held : busiest;
        under_all += locks[i].held;
        locks[i].held = 0;
    }
    under_busiest += busiest;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument)
{
    if (others++ == 0)
        alone += now(CLOCK_THREAD_CPUTIME_ID) - alone_since;
    return next.create(thread, attributes, run, argument);
}

int pthread_join(pthread_t thread, void **result)
{
    int code = next.join(thread, result);
    if (--others == 0) {
        end_phase();
        alone_since = now(CLOCK_THREAD_CPUTIME_ID);
    }
    return code;
}

/* Time under several locks goes to the outermost. */
static int took(int code)
{
    if (!code && !depth++)
        locked_at = others ? now(CLOCK_MONOTONIC) : 0;
    return code;
}

static void give_up(pthread_mutex_t *mutex)
{
    if (!--depth && locked_at)
        *time_under(mutex) += now(CLOCK_MONOTONIC) - locked_at;
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    return took(next.lock(mutex));
}

int pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    return took(next.trylock(mutex));
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    give_up(mutex);
    return next.unlock(mutex);
}

int pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    give_up(mutex);
    return took(next.wait(condition, mutex));
}
