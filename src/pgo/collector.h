/* Shares out branch samples among the binaries that they touch, and keeps count of those it cannot use. */
#pragma once

#include "pgo/subject.h"
#include "pgo/tally.h"
#include "pipeline/branches.h"

/* What became of a sample, for one binary. */
enum fate {
    FATE_PLAIN,   /* counted by its address */
    FATE_FLAT,    /* counted by its branches */
    FATE_STACKED, /* counted by its branches, under its stack */
    FATE_UNSURE_STACK,
    FATE_OTHER_PROCESS,
    FATE_OTHER_EVENT,
    FATE_ELSEWHERE,
    FATES,
};

/* One worker's findings about one binary. */
struct finding {
    _Alignas(CACHE_LINE) struct tally tally;
    uint64_t fates[FATES];
};

/* What the inputs said about a binary, for when no sample fell in it. */
struct sightings {
    bool mapped;
    struct build_id namesake; /* of another build with its name */
};

struct collector {
    struct branch_consumer consumer;
    struct subject *subjects;
    size_t subject_count;
    unsigned jobs;
    struct finding *findings; /* for each binary, one for each worker */
    struct collector_scratch *scratch;

    pthread_mutex_t lock;
    struct sightings *sightings;
    atomic_bool lacked_mappings;
};

void collector_open(struct collector *collector, struct subject *subjects, size_t count, unsigned jobs);
void collector_close(struct collector *collector);

/* Call this before the objects of an input are freed. */
void collector_forget_objects(struct collector *collector);

/* One binary's findings: as many as there are jobs. */
static inline struct finding *collector_findings(const struct collector *collector, size_t subject)
{
    return &collector->findings[subject * collector->jobs];
}
