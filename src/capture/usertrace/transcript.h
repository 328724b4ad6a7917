/*
 * One lane of a traced program, turned into synthetic samples: its two buffers merged, ticks made sample
 * time, and each end paired with its begin. One thread at a time.
 */
#pragma once

#include "capture/target.h"
#include "event/open_spans.h"
#include "lib/trace/page.h"
#include "lib/trace/ticks.h"

/* What all the lanes that are read in one pass share. */
struct transcript_pass {
    struct buffer *out;
    struct sideband_stamp stamp; /* with the program's pid */
    const struct target *target;
    const struct ticks_scale *scale; /* later events than its latest anchor are left for the next pass */
    uint64_t since;                  /* when sampling began, or UINT64_MAX if it has yet to */
    int32_t inner_pid;               /* the pid as the program sees it */
    bool last;                       /* also take what is stuck behind an unfinished write */
    bool runs_on;                    /* it is the last, and the program is alive */
};

struct transcript_buffer {
    struct page_source source;
    struct page_cursor cursor;
    uint64_t last_ticks;
    size_t pages_left; /* in this pass */
    uint64_t reserved; /* when this pass began */
    struct page_copy copy;
};

struct transcript {
    struct transcript_buffer buffers[2];
    int32_t inner_tid, tid, cpu; /* the tid is -1 for a thread that is not recorded, and 0 if unknown */
    uint64_t last_time, lost;
    span_stack open;
    bool started, damaged;
};

/* With `from_now`, the events that are there already are left out. */
void transcript_open(struct transcript *transcript, uint8_t *lane, unsigned buffer_bits, bool from_now);
void transcript_close(struct transcript *transcript);

void transcript_begin_pass(struct transcript *transcript);

/* Appends samples until the output holds `enough` bytes. Returns false once this pass has no more. */
bool transcript_continue(struct transcript *transcript, const struct transcript_pass *pass, size_t enough);
