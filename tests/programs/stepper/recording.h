/* Writes a tracee's states as perf.data, in the form that `perf record --call-graph dwarf` gives them. */
#pragma once

#include "tracee.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/utsname.h>

/* What fits in a record beside the registers. */
#define MAX_COPY 65000
#define DATA_START (13 * 8 + sizeof(struct perf_event_attr) + 16)
#define ADD_WORDS(file, ...) fwrite((uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}), 1, file)

struct mapping {
    uint64_t start, end, offset, inode;
    unsigned major, minor;
    uint64_t protection;
    char path[512];
};

struct recording {
    FILE *file;
    uint64_t ids; /* PID and TID */
    uint64_t time;
};

static struct recording recording_open(const char *path, pid_t pid)
{
    FILE *file = fopen(path, "w");
    if (!file || fseek(file, DATA_START, SEEK_SET))
        err(1, "%s", path);
    return (struct recording){file, (uint64_t)pid << 32 | (uint64_t)pid, 0};
}

static uint64_t next_time(struct recording *out)
{
    return ++out->time;
}

static void add_header(struct recording *out, uint32_t type, uint16_t misc, size_t size)
{
    struct perf_event_header header = {type, misc, (uint16_t)(sizeof header + size)};
    fwrite(&header, sizeof header, 1, out->file);
}

static void recording_add_comm(struct recording *out, const char *name)
{
    char padded[16] = {0};
    snprintf(padded, sizeof padded, "%s", name);
    add_header(out, PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, 3 * 8 + sizeof padded);
    ADD_WORDS(out->file, out->ids);
    fwrite(padded, sizeof padded, 1, out->file);
    ADD_WORDS(out->file, out->ids, next_time(out));
}

static void recording_add_mapping(struct recording *out, const struct mapping *mapping)
{
    size_t path_size = (strlen(mapping->path) + 8) & ~7UL;
    uint16_t data = mapping->protection & PROT_EXEC ? 0 : PERF_RECORD_MISC_MMAP_DATA;
    add_header(out, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER | data, 10 * 8 + path_size);
    ADD_WORDS(out->file, out->ids, mapping->start, mapping->end - mapping->start, mapping->offset,
              (uint64_t)mapping->minor << 32 | mapping->major, mapping->inode, 0,
              (uint64_t)MAP_PRIVATE << 32 | mapping->protection);
    fwrite(mapping->path, path_size, 1, out->file);
    ADD_WORDS(out->file, out->ids, next_time(out));
}

/* The copy ends at `top` if the stack pointer is near it. Unlike the kernel's, it is not padded. */
static void recording_add_sample(struct recording *out, const struct tracee *tracee, uint64_t top)
{
    static char copy[MAX_COPY];
    size_t wanted = top - tracee->sp < MAX_COPY ? top - tracee->sp : MAX_COPY;
    ssize_t got = pread(tracee->memory, copy, wanted, (off_t)tracee->sp);
    size_t size = got > 0 ? (size_t)got & ~7UL : 0, count = __builtin_popcountll(REGISTER_MASK);
    add_header(out, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, 8 * (7 + count) + (size ? size + 8 : 0));
    ADD_WORDS(out->file, tracee->pc, out->ids, next_time(out), 1, 0,
              tracee->word_size == 4 ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64);
    fwrite(tracee->registers, 8, count, out->file);
    ADD_WORDS(out->file, size);
    fwrite(copy, 1, size, out->file);
    if (size)
        ADD_WORDS(out->file, size);
}

static void recording_close(struct recording *out)
{
    struct utsname host;
    uname(&host);
    const uint64_t features = 1 << 3 | 1 << 4 | 1 << 6, end = ftell(out->file);
    const char *texts[] = {host.nodename, host.release, host.machine};
    struct {
        uint32_t size;
        char text[128];
    } section = {sizeof section.text};
    for (size_t i = 0; i < 3; i++)
        ADD_WORDS(out->file, end + 3 * 16 + i * sizeof section, sizeof section);
    for (size_t i = 0; i < 3; i++) {
        strncpy(section.text, texts[i], sizeof section.text - 1);
        fwrite(&section, sizeof section, 1, out->file);
    }

    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attr,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD |
                       PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .exclude_kernel = 1,
        .sample_id_all = 1,
        .exclude_callchain_user = 1,
        .sample_regs_user = REGISTER_MASK,
        .sample_stack_user = MAX_COPY,
    };
    rewind(out->file);
    fputs("PERFILE2", out->file);
    ADD_WORDS(out->file, 13 * 8, sizeof attr + 16, 13 * 8, sizeof attr + 16, DATA_START, end - DATA_START, 0,
              0, features, 0, 0, 0);
    fwrite(&attr, sizeof attr, 1, out->file);
    if (ferror(out->file) || fclose(out->file))
        err(1, "writing the recording");
}
