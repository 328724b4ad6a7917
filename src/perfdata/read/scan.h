/*
 * A first look at a run of records: their framing, and the number and times of their ordinary samples. It
 * needs no lock, and leaves the splitter only the few other records.
 */
#pragma once

#include "event/event.h"
#include "pipeline/filter.h"

/* Ordinary samples, which may be none, and then the size of one other record, which may be 0. */
struct scan_step {
    uint32_t samples_size, other_size;
    struct time_range times;
};

/* All zeros is a scan of nothing. */
struct record_scan {
    const struct events *events;
    struct bytes records; /* those that it covers */
    VECTOR(struct scan_step) steps;
    u32_vector samples; /* the ordinary ones, by event */
    bool is_closed;
};

/* Empties a scan, for the records that begin at `start`. */
void scan_begin(struct record_scan *scan, const struct events *events, const uint8_t *start);

/*
 * Adds the leading records that are whole and can stay as they are, and returns their size. They follow those
 * that it has. Nothing is added after a record that may change the events.
 */
size_t scan_records(struct record_scan *scan, struct bytes records);
void scan_free(struct record_scan *scan);

/* Guesses where the first record starts, in bytes from the middle of a file. The guess is a multiple of 8. */
size_t scan_guess_start(struct bytes bytes);
