/* A traced program's shared memory, which is mostly zeros. The input is patches: an offset, a size and bytes.
 */
#include "fuzzing.h"

#include "base/file.h"
#include "capture/usertrace/traced.h"

#include <unistd.h>

#define MEMORY_SIZE MIB

static const struct perf_event_attr carrier = {.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP |
                                                              PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                                              PERF_SAMPLE_CPU | PERF_SAMPLE_RAW};

static bool forget_samples(void *samples)
{
    ((struct buffer *)samples)->size = 0;
    return true;
}

/* A patch of no bytes ends a batch, so that the memory changes between the recorder's passes. */
static void apply_patches(int fd, struct cursor *in)
{
    for (;;) {
        uint32_t offset = cursor_u32(in) % MEMORY_SIZE;
        struct bytes patch = cursor_bytes(in, cursor_u16(in));
        if (!patch.size)
            return;
        file_write_at(fd, patch, offset);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int fd = fuzz_file((struct bytes){0});
    if (ftruncate(fd, MEMORY_SIZE) != 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) != 0)
        abort();
    struct cursor in = cursor_over(bytes_of(data, size));
    apply_patches(fd, &in);
    struct warnings warnings = {0};
    struct traced *traced = traced_open(fd, getpid(), &(struct layout_invitation){0}, size % 4, &warnings);
    AUTO_BUFFER struct buffer samples = {0};
    /* No event is then too new to be taken. */
    const struct ticks_scale scale = {.latest = {INT64_MAX, INT64_MAX}, .slope = 1};
    for (bool last = !traced; !last; apply_patches(fd, &in)) {
        last = !cursor_left(&in) || cursor_overran(&in);
        struct trace_pass pass = {&samples, {&carrier}, &(struct target){}, &scale, .last = last};
        (void)traced_read(traced, pass, forget_samples, &samples);
    }
    if (traced)
        traced_close(traced);
    warnings_free(&warnings);
    return 0;
}
