/*
 * The consumer that makes a profile. It counts first and names last: each worker counts stacks of frame
 * numbers through a shard of its own, and each frame becomes a location once all the samples have been seen.
 */
#pragma once

#include "profile/labeller.h"
#include "profile/moments.h"

struct profile_builder {
    struct consumer consumer;
    struct labelling labelling;

    struct profile *profile;
    unsigned details;
    struct builder_worker *workers;
};

/* The profile is open and empty, with a job for each worker. `details` are PROFILE_*. */
void builder_open(struct profile_builder *builder, struct profile *profile, unsigned details);

/* Has it note when each sample fell, once its labelling is set. It must count stacks. */
void builder_keep_moments(struct profile_builder *builder, struct moments *moments);

/* Finishes the profile with the frames of the model that the workers had. Without frames it only cleans up.
 */
void builder_close(struct profile_builder *builder, const struct frames *frames);

/* The function that a frame is in, given its symbol or NULL; or the one that was `inlined` there. */
struct function builder_function(const struct frame *frame, const struct symbol *symbol, const char *inlined);
