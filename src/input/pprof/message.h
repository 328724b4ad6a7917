/* A pprof profile as protobuf-c unpacks it, with its strings and ids resolved. One thread at a time. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/memory.h"
#include "perfdata/read/stream.h"

struct pprof_message {
    const struct Pprof__Profile *profile;      /* from pprof.proto */
    struct map mappings, locations, functions; /* by id */
    const char **strings;
    bool is_cut; /* its last fields are missing, so what they define is unknown */
    struct arena arena;
};

/* The format has no magic number, so this checks that the first fields are a Profile's. */
bool pprof_recognizes(struct stream *input);

/* Reads all of the input. Free the message even after a failure. */
bool pprof_message_read(struct pprof_message *message, struct stream *input, struct error *err);
void pprof_message_free(struct pprof_message *message);

/* Returns NULL for the empty string, and for one that was cut off. */
const char *pprof_string(struct pprof_message *message, int64_t index);
