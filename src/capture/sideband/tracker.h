/*
 * Reads the side-band rings, as perf's tracking event fills them: feeds the process model, and opens each
 * binary as it is mapped.
 *
 * Any worker may call tracker_catch_up(); a lock makes it the model's one writer meanwhile. It opens a binary
 * under that lock only if the model cannot tell what is mapped without it, as for one with no build ID. The
 * other functions are for before the workers start, unless they say otherwise.
 */
#pragma once

#include "capture/capture.h"

struct tracker *tracker_open(struct capture *capture);
void tracker_close(struct tracker *tracker);

/* Adds the threads whose FORK records have been seen so far to a set of tids. */
void tracker_add_forked(struct tracker *tracker, struct map *tids);

/* Synthesizes what was there before the side-band began, as of time 0. */
void tracker_synthesize_start(struct tracker *tracker);

/* On return, the model knows all that any sample which was already in a ring can depend on. */
bool tracker_catch_up(struct tracker *tracker, struct worker *worker, struct error *err);

/* For any thread, and waits for no file: if a ring is filling up, moves its records to memory. */
void tracker_relieve(struct tracker *tracker);

/*
 * For the controlling thread, while the workers run. A CPU's events were off from some time after `since`,
 * and if it `came` they are on again now.
 */
void tracker_note_absence(struct tracker *tracker, int cpu, bool came, uint64_t since);

/* After those calls: reads /proc again if side-band may be missing, rather than leave that for later. */
void tracker_resync(struct tracker *tracker);

/* After the last catch-up: delivers a LOST record for the records that the kernel never reported lost. */
bool tracker_report_last_loss(struct tracker *tracker, struct worker *worker, struct error *err);
