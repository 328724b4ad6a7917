/*
 * Records itself with deferred callchains, which perf 6.1 cannot ask for, and writes a pipe stream to
 * standard output. It exits with 77 if the kernel has none.
 */
#include "spin.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RING_SIZE (1 << 20)
#define DEFER_CALLCHAIN_AND_OUTPUT (UINT64_C(3) << 38)

KEPT static void read_zeros(void)
{
    static char block[1 << 22];
    int fd = open("/dev/zero", O_RDONLY);
    for (double end = cpu_milliseconds() + 100;
         cpu_milliseconds() < end && read(fd, block, sizeof block) > 0;)
        continue;
}

KEPT int main(void)
{
    union {
        struct perf_event_attr attr;
        uint64_t words[sizeof(struct perf_event_attr) / 8];
    } event = {{.type = PERF_TYPE_SOFTWARE,
                .size = sizeof event,
                .sample_period = 100000,
                .sample_id_all = 1,
                .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN}};
    event.words[5] |= DEFER_CALLCHAIN_AND_OUTPUT;
    int fd = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
    struct perf_event_mmap_page *ring =
        mmap(NULL, 4096 + RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (fd < 0 || ring == MAP_FAILED)
        return 77;
    read_zeros();
    ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);

    const uint64_t header_size = 16;
    struct perf_event_header attr_header = {64, 0, sizeof attr_header + sizeof event};
    fputs("PERFILE2", stdout);
    fwrite(&header_size, sizeof header_size, 1, stdout);
    fwrite(&attr_header, sizeof attr_header, 1, stdout);
    fwrite(&event, sizeof event, 1, stdout);
    fwrite((char *)ring + 4096, 1, ring->data_head, stdout);
    return 0;
}
