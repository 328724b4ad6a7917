/* Flat profiles for tests, built from strings that have a letter for each function. */
#pragma once

#include "support.h"

#include "base/output.h"
#include "export/folded.h"
#include "profile/profile.h"

#include <sys/mman.h>
#include <unistd.h>

/* `path` has the outermost function first. */
static inline void add_path(struct profile *profile, struct labels labels, const char *path, uint64_t weight)
{
    size_t depth = strlen(path);
    struct profile_shard *shard = &profile->shards[weight % profile->jobs];
    struct profile_sample *sample = profile_begin_sample(shard, depth);
    *sample = (struct profile_sample){{weight, weight}, profile_add_labels(profile, labels)};
    while (depth--)
        sample->stack[sample->depth++] =
            profile_add_flat(profile, (struct function){(char[]){path[depth], '\0'}, "app"});
    sample->leaf = sample->stack[0];
    profile_end_sample(shard, sample);
    profile_collect(profile);
}

/* Few functions, so that stacks repeat and recurse. */
static inline void open_random_profile(struct profile *profile, uint64_t *seed)
{
    profile_open(profile, 1 + (unsigned)random_below(seed, 4));
    for (uint64_t count = random_below(seed, 200); count; count--) {
        char path[8] = {0};
        for (uint64_t depth = 1 + random_below(seed, sizeof path - 1); depth--;)
            path[depth] = (char)('a' + random_below(seed, 4));
        struct labels labels = {.comm = random_below(seed, 2) ? "one" : "two"};
        add_path(profile, labels, path, 1 + random_below(seed, 1000));
    }
}

static inline struct output output_in_memory(void)
{
    return (struct output){memfd_create("output", 0), "memory"};
}

/* Closes it. The caller frees the text. */
static inline char *text_of_output(const struct output *output)
{
    size_t size = (size_t)lseek(output->fd, 0, SEEK_END);
    char *text = memory_zeroed(size + 1, 1);
    assert_int_equal(pread(output->fd, text, size, 0), size);
    close(output->fd);
    return text;
}

/* Closes the profile. The caller frees the text. */
static inline char *folded_text(struct profile *profile)
{
    struct output output = output_in_memory();
    struct error err;
    assert_true(folded_print(profile, (bool[]){true}, FOLDED_PERIOD, &output, &err));
    profile_close(profile);
    return text_of_output(&output);
}
