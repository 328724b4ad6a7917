/*
 * A thread chooses its own events and polls for their records: here, the address of each page fault, with the
 * CPU time read at the same instant.
 *
 *     cc -O2 page_faults.c $(pkg-config --cflags --libs ringside) -o page_faults
 */
#include <ringside/sampler.h>

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void)
{
    const struct perf_event_attr faults = {.size = sizeof faults,
                                           .type = PERF_TYPE_SOFTWARE,
                                           .config = PERF_COUNT_SW_PAGE_FAULTS,
                                           .sample_period = 1,
                                           .sample_type = PERF_SAMPLE_ADDR | PERF_SAMPLE_READ};
    const struct perf_event_attr clock = {
        .size = sizeof clock, .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK};
    const struct perf_event_attr *events[] = {&faults, &clock};
    struct ringside_sampler_options options = {.size = sizeof options, .events = events, .event_count = 2};
    struct ringside_sampler *sampler;
    int result = ringside_sampler_open(&sampler, &options);
    if (result < 0) {
        fprintf(stderr, "page_faults: cannot sample: %s\n", strerror(-result));
        return 1;
    }
    size_t page = (size_t)getpagesize(), size = 16 * page;
    volatile char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return 1;
    ringside_sampler_start(sampler);
    for (size_t at = 0; at < size; at += 5 * page)
        memory[at] = 1;
    ringside_sampler_stop(sampler);

    for (const struct ringside_record *record; (record = ringside_sampler_next(sampler));)
        if (record->kind == RINGSIDE_RECORD_SAMPLE && record->address - (uintptr_t)memory < size)
            printf("page %zu after %llu ns\n", (size_t)(record->address - (uintptr_t)memory) / page,
                   (unsigned long long)record->counters[1].scaled);
    ringside_sampler_close(sampler);
    return 0;
}
