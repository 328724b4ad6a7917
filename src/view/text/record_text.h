/* Records other than samples, as `perf script --show-...-events` prints them. */
#pragma once

#include "event/sideband.h"

#define RECORD_TEXT_MMAPS (RECORD_BIT(PERF_RECORD_MMAP) | RECORD_BIT(PERF_RECORD_MMAP2))
#define RECORD_TEXT_TASKS \
    (RECORD_BIT(PERF_RECORD_COMM) | RECORD_BIT(PERF_RECORD_FORK) | RECORD_BIT(PERF_RECORD_EXIT))
#define RECORD_TEXT_SWITCHES (RECORD_BIT(PERF_RECORD_SWITCH) | RECORD_BIT(PERF_RECORD_SWITCH_CPU_WIDE))
#define RECORD_TEXT_LOSSES RECORD_BIT(PERF_RECORD_LOST)

/* Takes a record of one of those types. */
void record_text_add(struct buffer *out, const struct record *record);

/* Sets the pid and tid to those of the thread that a record is about, if it names one. */
void record_text_subject(const struct record *record, struct sample_identity *identity);
