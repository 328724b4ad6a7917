#include "base/thread.h"

#include "base/memory.h"

#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define STACK_SIZE (8 * MIB)
#define MAX_CPUS 8192

/* About what it costs to put a virtual CPU to sleep and wake it again. */
#define MAX_SPIN_NS 200000

/* Leaves the core to its other hardware thread for a moment. */
static inline void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

pthread_mutex_t *thread_lock_busily(pthread_mutex_t *mutex)
{
    for (uint64_t give_up = 0; pthread_mutex_trylock(mutex) != 0;) {
        for (int i = 0; i < 16; i++)
            relax();
        uint64_t now = thread_now();
        if (!give_up)
            give_up = now + MAX_SPIN_NS;
        else if (now > give_up)
            return thread_lock(mutex);
    }
    return mutex;
}

void fair_rwlock_read(struct fair_rwlock *lock)
{
    WITH_LOCK(&lock->entry);
    pthread_rwlock_rdlock(&lock->lock);
}

void fair_rwlock_write(struct fair_rwlock *lock)
{
    WITH_LOCK(&lock->entry);
    pthread_rwlock_wrlock(&lock->lock);
}

void fair_rwlock_unlock(struct fair_rwlock *lock)
{
    pthread_rwlock_unlock(&lock->lock);
}

int thread_id(void)
{
    return (int)syscall(SYS_gettid);
}

bool thread_can_be_signalled(int pid, int tid)
{
    return syscall(SYS_tgkill, pid, tid, 0) == 0;
}

unsigned thread_usable_cpus(void)
{
    cpu_set_t sets[MAX_CPUS / CPU_SETSIZE];
    long count = sched_getaffinity(0, sizeof sets, sets) == 0 ? CPU_COUNT_S(sizeof sets, sets)
                                                              : sysconf(_SC_NPROCESSORS_ONLN);
    return (unsigned)MAX(count, 1);
}

bool thread_pin(int cpu)
{
    cpu_set_t sets[MAX_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof sets, sets) != 0 || !CPU_ISSET_S(cpu, sizeof sets, sets))
        return false;
    CPU_ZERO_S(sizeof sets, sets);
    CPU_SET_S(cpu, sizeof sets, sets);
    return sched_setaffinity(0, sizeof sets, sets) == 0;
}

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int code = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return code;
}

bool thread_explain_failure(int code, struct error *err)
{
    if (code != EAGAIN)
        return error_system(err, code, "cannot start a thread");
    void *stack = mmap(NULL, STACK_SIZE + MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack == MAP_FAILED) {
        (void)error_set(err, "cannot start a thread: out of memory");
        return error_hint(err, "see `ulimit -v` and `ulimit -d`");
    }
    munmap(stack, STACK_SIZE + MIB);
    (void)error_set(err, "cannot start a thread: too many threads and processes");
    return error_hint(err, "see `ulimit -u`, and the cgroup's pids.max");
}

struct shared_loop {
    atomic_size_t next;
    size_t count;
    void (*work)(void *context, size_t item);
    void *context;
};

static void *take_items(void *argument)
{
    struct shared_loop *loop = argument;
    for (size_t item; (item = atomic_fetch_add(&loop->next, 1)) < loop->count;)
        loop->work(loop->context, item);
    return NULL;
}

void thread_for_each(unsigned jobs, size_t count, void (*work)(void *context, size_t item), void *context)
{
    struct shared_loop loop = {.count = count, .work = work, .context = context};
    size_t wanted = MIN(jobs, count), started = 0;
    AUTO_FREE pthread_t *threads = memory_zeroed(wanted, sizeof *threads);
    /* A thread that cannot start only leaves more for the others. */
    while (started + 1 < wanted && thread_start(&threads[started], take_items, &loop) == 0)
        started++;
    take_items(&loop);
    while (started)
        pthread_join(threads[--started], NULL);
}

uint64_t thread_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}
