// usage: stalled HOW. Serves 20 quick requests, and then one that never returns. It says "stuck" just before.
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <pthread.h>
#include <unistd.h>

#ifdef WITH_SPANS
#include <ringside/trace.h>
#else
#define RINGSIDE_BEGIN(name)
#define RINGSIDE_END()
#endif

#define KEPT __attribute__((noipa))
#define NAP_US 200000

static const char *how;
static std::jmp_buf escape;
static volatile int sink;

static bool is(const char *word)
{
    return std::strcmp(how, word) == 0;
}

KEPT void hang()
{
    std::puts("stuck");
    std::fflush(stdout);
    if (is("jump"))
        std::longjmp(escape, 1);
    if (is("throw"))
        throw 1;
    while (is("spin"))
        sink = 1;
    if (is("block"))
        pause();
    usleep(NAP_US);
    if (is("kill"))
        std::raise(SIGKILL);
    if (is("exit"))
        pthread_exit(nullptr);
    if (is("exec"))
        execlp("sleep", "sleep", "1", nullptr);
    if (is("recover"))
        usleep(5 * NAP_US);
}

KEPT void serve(bool stalls)
{
    if (stalls)
        hang();
    sink = 0;
}

static void *work(void *)
{
    try {
        for (volatile int i = 0; i <= 20 && !setjmp(escape); i = i + 1) {
            RINGSIDE_BEGIN("serve");
            serve(i == 20);
            RINGSIDE_END();
        }
    } catch (int) {
        sink = 2;
    }
    usleep(NAP_US);
    return nullptr;
}

int main(int argc, char **argv)
{
    how = argc > 1 ? argv[1] : "";
    pthread_t thread;
    pthread_create(&thread, nullptr, work, nullptr);
    pthread_join(thread, nullptr);
    return usleep(NAP_US);
}
