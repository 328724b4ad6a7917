/*
 * usage: touchy HABIT SECONDS [PROGRAM]
 * Does something that a tracer could disturb, between bits of work, and exits with 7 if it noticed nothing.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/rseq.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(fact) ((fact) ? (void)0 : (printf("line %d: not %s (%m)\n", __LINE__, #fact), exit(1)))
#define UNDISTURBED 7

static char **arguments;
static double deadline;
static volatile sig_atomic_t caught;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

__attribute__((noinline)) static void work(int most)
{
    static _Thread_local unsigned seed;
    for (volatile int i = rand_r(&seed) % most; i > 0; i--)
        continue;
}

static int goes_on(void)
{
    work(400);
    return now() < deadline;
}

static void count(int number)
{
    (void)number;
    caught++;
}

static int status_of(pid_t child, int flags)
{
    int status;
    CHECK(waitpid(child, &status, flags) == child);
    return status;
}

#ifdef __x86_64__
static void traps(void)
{
    signal(SIGTRAP, count);
    for (unsigned round = 0; goes_on(); round++) {
        caught = 0;
        /* Most attempts meet a trap and give no burst, so there are quiet stretches too. */
        work(round % 64 ? 100000 : 10000000);
        __asm__ volatile("int3");
        raise(SIGTRAP);
        CHECK(caught == 2);
        /* It steps itself through three instructions and the popf. */
        __asm__ volatile("sub $128, %%rsp; pushf; pushf; orl $0x100, (%%rsp); popf; nop; nop; nop; popf\n"
                         "add $128, %%rsp" ::
                             : "memory", "cc");
        CHECK(caught == 6);
    }
}

static void flags(void)
{
    while (goes_on())
        CHECK(!(__builtin_ia32_readeflags_u64() & 0x100));
}
#else
static void traps(void)
{
    signal(SIGTRAP, count);
    for (unsigned round = 0; goes_on(); round++) {
        caught = 0;
        work(round % 8 ? 100000 : 2000000);
        raise(SIGTRAP);
        CHECK(caught == 1);
    }
}

/* The kernel borrows x7 while a tracer looks at a system call. */
static void flags(void)
{
    while (goes_on()) {
        long kept;
        __asm__ volatile("mov x7, 77; mov x8, 173; cmp x7, x7; svc 0; csel %0, x7, xzr, eq"
                         : "=r"(kept)
                         :
                         : "x0", "x7", "x8", "cc");
        CHECK(kept == 77);
    }
}
#endif

static void masks(void)
{
    sigset_t all, seen;
    sigfillset(&all);
    signal(SIGTRAP, SIG_IGN);
    while (goes_on()) {
        sigprocmask(SIG_SETMASK, &all, NULL);
        work(100000);
        CHECK(sigpending(&seen) == 0 && sigisemptyset(&seen));
        CHECK(sigprocmask(SIG_UNBLOCK, &all, &seen) == 0 && sigismember(&seen, SIGTRAP));
        CHECK(signal(SIGTRAP, SIG_IGN) == SIG_IGN);
    }
}

/* On arm64 a wait cannot always be restarted: see docs/branch-records.md. It must fail in no other way. */
static int is_excused(void)
{
#ifdef __aarch64__
    return errno == EINTR;
#else
    return 0;
#endif
}

/* The signals are ignored, and so wake it only if it is traced. */
static void waits(void)
{
    pid_t self = getpid(), pest = fork();
    while (!pest && getppid() == self)
        kill(self, SIGWINCH), usleep(300);
    if (!pest)
        _exit(0);
    int poller = epoll_create1(0);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    for (struct epoll_event event; goes_on();) {
        work(400000);
        CHECK(epoll_wait(poller, &event, 1, 1) == 0 || is_excused());
        work(400);
        CHECK(sigtimedwait(&set, NULL, &(struct timespec){0, 200000}) < 0 &&
              (errno == EAGAIN || is_excused()));
        CHECK(usleep(100) == 0);
    }
}

static void *drain(void *fd)
{
    static char bytes[4096];
    while (read(*(int *)fd, bytes, sizeof bytes) > 0)
        continue;
    return NULL;
}

static void transfers(void)
{
    static char bytes[1 << 18];
    static int ends[2];
    pthread_t reader;
    FILE *zeros = fopen("/dev/zero", "r");
    CHECK(pipe(ends) == 0 && pthread_create(&reader, NULL, drain, ends) == 0);
    while (goes_on()) {
        work(200000);
        CHECK(read(fileno(zeros), bytes, sizeof bytes) == sizeof bytes);
        CHECK(write(ends[1], bytes, sizeof bytes) == sizeof bytes);
    }
}

static void queued_signals(void)
{
    signal(SIGRTMIN, count);
    int sent = (int)((deadline - now()) * 3000);
    pid_t self = getpid(), sender = fork();
    for (int i = 0; !sender && i < sent; i++)
        sigqueue(self, SIGRTMIN, (union sigval){0}), usleep(200);
    if (!sender)
        _exit(0);
    while (waitpid(sender, NULL, WNOHANG) == 0)
        work(100000);
    CHECK(caught == sent);
}

static void jobs(void)
{
    pid_t child = fork();
    if (!child)
        for (;;)
            work(1000);
    for (int status; goes_on();) {
        usleep(4000);
        CHECK(waitpid(child, &status, WNOHANG | WUNTRACED) == 0);
        kill(child, SIGSTOP);
        status = status_of(child, WUNTRACED);
        CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP);
        kill(child, SIGCONT);
        CHECK(WIFCONTINUED(status_of(child, WCONTINUED)));
    }
    kill(child, SIGTERM);
    CHECK(WTERMSIG(status_of(child, 0)) == SIGTERM);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long total;

static void *add_up(void *unused)
{
    for (int i = 0; i < 5000; i++) {
        work(400);
        pthread_mutex_lock(&lock);
        total++;
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static void threads(void)
{
    for (pthread_t started[4]; goes_on(); total = 0) {
        for (int i = 0; i < 4; i++)
            CHECK(pthread_create(&started[i], NULL, add_up, NULL) == 0);
        for (int i = 0; i < 4; i++)
            pthread_join(started[i], NULL);
        CHECK(total == 20000);
    }
}

/* A long critical section, which a tracer that stepped through it would never let commit. */
static void sequences(void)
{
    struct rseq *area = (void *)((char *)__builtin_thread_pointer() + __rseq_offset);
    for (long commits = 0, counter = 0; goes_on();) {
#ifdef __x86_64__
        __asm__ goto(".pushsection .data; .balign 32; 1: .long 0, 0; .quad 2f, 3f - 2f, 4f; .popsection\n"
                     "lea 1b(%%rip), %%rax; mov %%rax, %0\n"
                     "2: mov $5000, %%ecx; 5: dec %%ecx; jnz 5b; incq %1; 3: jmp 6f\n"
                     ".long 0x53053053; 4: jmp %l[aborted]; 6:"
                     : "=m"(area->rseq_cs), "+m"(counter)
                     :
                     : "rax", "rcx", "cc"
                     : aborted);
#else
        __asm__ goto(".pushsection .data; .balign 32; 1: .long 0, 0; .quad 2f, 3f - 2f, 4f; .popsection\n"
                     "adrp x9, 1b; add x9, x9, :lo12:1b; str x9, %0\n"
                     "2: mov x9, 5000; 5: subs x9, x9, 1; b.ne 5b; ldr x9, %1; add x9, x9, 1; str x9, %1\n"
                     "3: b 6f; .long 0xd428bc00; 4: b %l[aborted]; 6:"
                     : "=m"(area->rseq_cs), "+m"(counter)
                     :
                     : "x9", "cc"
                     : aborted);
#endif
        commits++;
    aborted:
        CHECK(counter == commits);
    }
}

static void children(void)
{
    for (int i = 0; goes_on(); i++) {
        work(1000000);
        pid_t child = i % 2 ? fork() : vfork(); // NOLINT(clang-analyzer-*)
        if (!child) {
            work(i % 2 ? 4000000 : 1); // NOLINT(clang-analyzer-unix.Vfork)
            if (i % 4 != 1)
                execl(arguments[3] ? arguments[3] : arguments[0], "touchy",
                      arguments[3] ? "privileged" : "flags", "0", NULL);
            _exit(i % 4 == 1 ? UNDISTURBED : 1);
        }
        CHECK(status_of(child, 0) == UNDISTURBED << 8);
    }
}

static void privileged(void)
{
    CHECK(geteuid() != getuid());
}

static void debugger(void)
{
    pid_t child = fork();
    if (!child) {
        CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
        while (goes_on())
            work(2000000), raise(SIGUSR1);
        _exit(UNDISTURBED);
    }
    int status;
    for (; WIFSTOPPED(status = status_of(child, 0)); work(2000000))
        CHECK(WSTOPSIG(status) == SIGUSR1 && ptrace(PTRACE_CONT, child, NULL, NULL) == 0);
    CHECK(status == UNDISTURBED << 8);
}

static void new_code(void)
{
    uint8_t *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    while (goes_on()) {
        void *library = dlopen("libm.so.6", RTLD_NOW);
        double (*root)(double) = (double (*)(double))dlsym(library, "cbrt");
        for (uint8_t i = 0; i < 200; i++) {
#ifdef __x86_64__
            memcpy(code, (uint8_t[]){0xb8, i, 0, 0, 0, 0xc3}, 6); /* mov $i, %eax; ret */
#else
            memcpy(code, (uint32_t[]){0x52800000 | i << 5, 0xd65f03c0}, 8); /* mov w0, i; ret */
            __builtin___clear_cache(code, code + 8);
#endif
            CHECK(((int (*)(void))code)() == i && root(8) == 2);
        }
        dlclose(library);
    }
}

static sigjmp_buf recovery;

static void recover(int number)
{
    siglongjmp(recovery, number);
}

/* The recorder meets each of these first, and must survive it too. */
static void faults(void)
{
    static _Alignas(16) char bytes[32];
    static volatile int zero, kind;
    signal(SIGFPE, recover), signal(SIGSEGV, recover), signal(SIGILL, recover), signal(SIGBUS, recover);
    for (; goes_on(); kind = (kind + 1) % 4) {
        if (sigsetjmp(recovery, 1))
            continue;
        work(200000);
#ifdef __x86_64__
        if (kind == 0)
            zero = 7 / zero; // NOLINT(clang-analyzer-core.DivideZero)
        else if (kind == 1)
            __asm__ volatile("movaps %0, %%xmm0" : : "m"(bytes[1]) : "xmm0");
        else if (kind == 2)
            __asm__ volatile("mov 8, %%eax" ::: "eax");
        else
            __asm__ volatile("ud2");
#else
        if (kind == 0)
            __asm__ volatile(".inst 0x1ea02800"); /* fadd, of a type that does not exist */
        else if (kind == 1)
            __asm__ volatile("ldxr x9, [%0]" : : "r"(bytes + 15) : "x9");
        else if (kind == 2)
            __asm__ volatile("ldr x9, [%0]" : : "r"(8L + zero) : "x9");
        else
            __asm__ volatile("udf 0");
#endif
        CHECK(!"a fault");
    }
}

int main(int argc, char **argv)
{
#define HABIT(name) \
    {               \
#name, name \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } habits[] = {HABIT(traps),          HABIT(flags),    HABIT(masks),    HABIT(waits),     HABIT(transfers),
                  HABIT(queued_signals), HABIT(jobs),     HABIT(threads),  HABIT(sequences), HABIT(children),
                  HABIT(privileged),     HABIT(debugger), HABIT(new_code), HABIT(faults)};
    CHECK(argc >= 3);
    arguments = argv;
    deadline = now() + atof(argv[2]);
    for (size_t i = 0; i < sizeof habits / sizeof *habits; i++) {
        if (strcmp(habits[i].name, argv[1]) == 0) {
            habits[i].run();
            return UNDISTURBED;
        }
    }
    return 2;
}
