/* The fields of `script -F`, and which of them each event prints. */
#pragma once

#include "base/error.h"
#include "base/warnings.h"
#include "event/event.h"

enum field {
    FIELD_COMM = 1 << 0,
    FIELD_PID = 1 << 1,
    FIELD_TID = 1 << 2,
    FIELD_CPU = 1 << 3,
    FIELD_TIME = 1 << 4,
    FIELD_PERIOD = 1 << 5,
    FIELD_EVENT = 1 << 6,
    FIELD_TRACE = 1 << 7,
    FIELD_ADDR = 1 << 8,
    FIELD_DATA_SRC = 1 << 9,
    FIELD_WEIGHT = 1 << 10,
    FIELD_IP = 1 << 11,
    FIELD_SYM = 1 << 12,
    FIELD_SYMOFF = 1 << 13,
    FIELD_DSO = 1 << 14,
    FIELD_SRCLINE = 1 << 15,
    FIELD_BRSTACK = 1 << 16,
    FIELD_INS_LAT = 1 << 17,
    FIELD_SPAN = 1 << 18,
};

enum field_class {
    FIELDS_HARDWARE,
    FIELDS_SOFTWARE,
    FIELDS_TRACEPOINT,
    FIELDS_RAW,
    FIELD_CLASSES
};

/* All zeros is perf's defaults. */
struct field_choice {
    struct {
        bool replaced; /* `added` is the whole list */
        unsigned added, removed;
    } classes[FIELD_CLASSES];
};

/* Takes one -F argument: "[hw:|sw:|trace:|raw:]FIELD,..." or "+FIELD,-FIELD". */
bool fields_parse(struct field_choice *choice, const char *text, struct error *err);

/* Fails if a field was asked for that no event has. One that perf too would leave out gets a warning. */
bool fields_check(const struct field_choice *choice, const struct events *events, struct warnings *warnings,
                  struct error *err);

/* The FIELD_* bits to print for an event. `with_stacks` is false under -G. */
unsigned fields_for(const struct field_choice *choice, const struct event *event, bool with_stacks);
