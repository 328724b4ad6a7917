/*
 * Turns whole samples of `perf script` text into branch samples. Each worker has a reader.
 *
 * A sample is a line, or a stack with a frame on each line and then a line of branches. A number alone on
 * the line before says how many times it occurred.
 */
#pragma once

#include "input/text/mappings.h"

#define TEXT_SIDEBAND_MARK "PERF_RECORD_"

/* A frame as it was written. */
struct written_frame {
    uint64_t address;
    const char *path; /* NULL if not given */
};

struct branch_reader {
    struct text_mappings *mappings;
    const int_vector *pids;
    unsigned worker;
    uint64_t line; /* the number of the next one */

    /* The rest starts as zeros. */
    uint64_t without_pid, with_stack, with_stray_stack; /* counts of samples */
    struct branch_sample sample;

    /* The sample that has begun. */
    uint64_t repeats;
    int32_t tid; /* or 0 */
    bool open;   /* frames may follow, and belong together */
    bool other_event;
    VECTOR(struct written_frame) frames;
};

/* Where the branch record of a line starts, or NULL. */
char *branch_lines_find_record(char *line, const char *end);

/* Reads lines that each end in a newline, and cuts them up in place. */
bool branch_lines_read(struct branch_reader *reader, char *text, size_t size, struct error *err);

void branch_reader_free(struct branch_reader *reader);
