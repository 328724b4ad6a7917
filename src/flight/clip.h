/*
 * Time ranges of a history, which stay valid after the history has moved on. For the controlling thread.
 *
 * A clip stands alone: when it is played, each record is preceded by whatever side-band its thread needs, and
 * each range by a begin for every span that was open. The original side-band is left out.
 */
#pragma once

#include "flight/block.h"
#include "pipeline/pipeline.h"

/* All zeros is an empty clip. */
struct clip {
    VECTOR(struct slice) slices;
};

void clip_free(struct clip *clip);

/* For making one. The first takes over a block of begins; the second adds entries to the last range. */
void clip_begin_range(struct clip *clip, struct time_range range, struct block *opening);
void clip_add_slice(struct clip *clip, struct block *block, size_t first, size_t end);

/* Adds another clip's ranges, and leaves it as it was. Where they overlap, each record plays once. */
void clip_add(struct clip *clip, const struct clip *other);

/* The memory that it keeps from being freed. */
size_t clip_size(const struct clip *clip);

/*
 * Gives the records to a consumer in time order, on this thread, as worker 0 of 1. Stacks and spans are as
 * from a file. `model` is from model_new_borrowing(), and serves any number of plays.
 */
bool clip_play(const struct clip *clip, const struct events *events, struct model *model,
               struct consumer *consumer, struct error *err);
