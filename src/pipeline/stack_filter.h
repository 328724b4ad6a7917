/*
 * The filters that need a sample's whole stack: pprof's focus, ignore and hide, the state of a wait, and
 * perf's --hide-unresolved and --max-stack.
 *
 * They stand before the pipeline's consumer, so every view has them, and a pass without them pays nothing.
 */
#pragma once

#include "pipeline/pipeline.h"

/*
 * Takes the place of the pipeline's consumer, or returns NULL if its filter asks for none of this. Frames
 * that lose some of their inlined calls get new names from `arena`, under `lock`.
 */
struct stack_filter *stack_filter_new(struct pipeline *pipeline, struct arena *arena, pthread_mutex_t *lock);

/* Once the pipeline has run: gives it back its consumer, and corrects its `any_taken`. */
void stack_filter_free(struct stack_filter *filter, struct pipeline *pipeline);
