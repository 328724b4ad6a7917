/* Writes a little of everything to its trace. With an argument, it then prints the shared memory. */
#include <ringside/trace.h>

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static int print_memory(void)
{
    for (int fd = 3; fd < 1024; fd++) {
        char block[4096];
        if (fcntl(fd, F_GET_SEALS) <= 0)
            continue;
        for (off_t at = 0; at < 1 << 20 && pread(fd, block, sizeof block, at) > 0; at += sizeof block)
            fwrite(block, sizeof block, 1, stdout);
        return 0;
    }
    return 1;
}

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1)
        ringside_trace_start(&(struct ringside_trace_options){sizeof(struct ringside_trace_options), 16384});
    for (int i = 0; i < (argc > 1 ? 80 : 5); i++) {
        RINGSIDE_BEGIN("outer");
        RINGSIDE_MARK("number", i);
        void *data = ringside_trace_reserve("data", 24);
        RINGSIDE_BEGIN("inner");
        RINGSIDE_END();
        (i % 3 ? ringside_trace_commit : ringside_trace_discard)(data);
        RINGSIDE_END();
        if (i == 60)
            ringside_trace_swap(RINGSIDE_ALL_LANES);
    }
    return argc > 1 ? print_memory() : 0;
}
