/* For consumers whose output must keep the order of the batches. Any worker may call these. */
#pragma once

#include "base/output.h"
#include "pipeline/pipeline.h"

/* Waits until every earlier batch has passed its turn on. Returns false if the pipeline failed instead. */
bool worker_await_turn(struct worker *worker, const struct batch *batch);
void worker_pass_turn(struct worker *worker);

/*
 * For a consumer that needs its turn only to write a batch's text, which this empties. If the turn has yet to
 * come, the text is left for the worker that passes it on, so this one need not wait.
 */
bool worker_write_in_turn(struct worker *worker, const struct batch *batch, const struct output *output,
                          struct buffer *text, struct error *err);
