/* usage: cancelled CASE. Cancels a thread inside libringside, and prints what is left behind. */
#include <ringside/sampler.h>
#include <ringside/trace.h>

#include <dirent.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static int pipe_ends[2], returned;

static int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

static void use_sampler(void)
{
    struct ringside_sampler *sampler;
    struct ringside_counter clock;
    if (ringside_sampler_open(&sampler, NULL) == 0)
        ringside_sampler_read(sampler, &clock, 1);
    ringside_sampler_close(sampler);
}

static void read_and_swap(void)
{
    struct ringside_reader *reader;
    RINGSIDE_MARK("first", 0);
    ringside_trace_keep_worst(RINGSIDE_ALL_LANES, 0);
    if (ringside_reader_open(&reader, RINGSIDE_SNAPSHOT) == 0)
        ringside_reader_next(reader);
    ringside_reader_close(reader);
}

static void fork_and_mark(void)
{
    pid_t child = fork();
    if (child == 0) {
        RINGSIDE_MARK("child", 0);
        _exit(42);
    }
    int status = 0, state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    waitpid(child, &status, 0);
    pthread_setcancelstate(state, &state);
    returned -= WEXITSTATUS(status) != 42;
}

static void *work(void *name)
{
    if (strcmp(name, "print") == 0)
        ringside_trace_print(pipe_ends[1]);
    pthread_cancel(pthread_self());
    if (strcmp(name, "reset") == 0)
        ringside_trace_reset();
    if (strcmp(name, "sampler") == 0)
        use_sampler();
    if (strcmp(name, "read") == 0)
        read_and_swap();
    if (strcmp(name, "fork") == 0)
        fork_and_mark();
    returned++;
    pthread_testcancel();
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc < 2 || pipe(pipe_ends) != 0 || ringside_trace_start(NULL) != 0)
        return 1;
    for (int i = 0; i < 30000; i++)
        RINGSIDE_MARK("more than a pipe holds", i);
    ringside_trace_swap(RINGSIDE_ALL_LANES);
    int descriptors = count_descriptors();

    void *unfinished = ringside_trace_reserve("a reset waits for this", 8), *result;
    pthread_t thread;
    pthread_create(&thread, NULL, work, argv[1]);
    if (strcmp(argv[1], "print") == 0) {
        poll(&(struct pollfd){pipe_ends[0], POLLIN, 0}, 1, -1);
        pthread_cancel(thread);
    }
    pthread_join(thread, &result);
    ringside_trace_commit(unfinished);

    struct ringside_trace_stats stats = {.size = sizeof stats};
    int swap = ringside_trace_swap(RINGSIDE_ALL_LANES), reset = ringside_trace_reset();
    RINGSIDE_MARK("afterwards", 0);
    ringside_trace_get_stats(&stats);
    printf("cancelled=%d returned=%d swap=%d reset=%d dropped=%d leaked=%d\n", result == PTHREAD_CANCELED,
           returned, swap, reset, (int)stats.dropped, count_descriptors() - descriptors);
    return 0;
}
