#include "profile/profile.h"

void counts_add_at(counts_vector *vector, size_t index, struct counts more)
{
    while (vector->count <= index)
        vector_push(vector, (struct counts){0});
    counts_add(&vector->items[index], more);
}

void profile_open(struct profile *profile, unsigned jobs)
{
    *profile = (struct profile){
        .set = sample_set_new(jobs), .shards = memory_aligned(jobs, sizeof *profile->shards), .jobs = jobs};
    for (unsigned i = 0; i < jobs; i++)
        profile->shards[i] = (struct profile_shard){profile->set, i};
}

void profile_close(struct profile *profile)
{
    for (unsigned i = 0; i < profile->jobs; i++) {
        profile_shard_finish(&profile->shards[i]);
        arena_free(&profile->shards[i].arena);
    }
    sample_set_free(profile->set);
    free(profile->shards);
    table_free(&profile->strings);
    table_free(&profile->functions);
    table_free(&profile->labels);
    vector_free(&profile->locations);
    vector_free(&profile->calls);
    vector_free(&profile->samples);
    vector_free(&profile->filtered_out);
    wall_tally_free(&profile->wall);
    vector_free(&profile->clock_rates);
}

const char *profile_string(struct profile *profile, const char *text)
{
    return text ? table_intern_text(&profile->strings, text, strlen(text)) : NULL;
}

uint32_t profile_add_function(struct profile *profile, struct function function)
{
    function.name = profile_string(profile, function.name);
    function.object = profile_string(profile, function.object);
    return table_index(table_intern(&profile->functions, &function, sizeof function, NULL));
}

uint32_t profile_add_labels(struct profile *profile, struct labels labels)
{
    for (size_t i = 0; i < countof(labels.texts); i++)
        labels.texts[i] = profile_string(profile, labels.texts[i]);
    return table_index(table_intern(&profile->labels, &labels, sizeof labels, NULL));
}

uint32_t profile_add_location(struct profile *profile, struct location location)
{
    location.call_count = (uint32_t)profile->calls.count - location.first_call;
    vector_push(&profile->locations, location);
    return (uint32_t)profile->locations.count - 1;
}

uint32_t profile_add_flat(struct profile *profile, struct function function)
{
    uint32_t id = profile_add_function(profile, function), first_call = (uint32_t)profile->calls.count;
    if (id < profile->locations.count)
        return id;
    vector_push(&profile->calls, (struct call){.function = id});
    return profile_add_location(profile, (struct location){.function = id, .first_call = first_call});
}

void profile_collect(struct profile *profile)
{
    for (struct profile_shard *shard = profile->shards; shard < profile->shards + profile->jobs; shard++) {
        profile_shard_flush(shard);
        vector_reserve(&profile->samples, profile->samples.count + shard->added.count);
        vector_each (sample, &shard->added)
            profile->samples.items[profile->samples.count++] = *sample;
        shard->added.count = 0;
    }
}

void profile_finish(struct profile *profile)
{
    profile_collect(profile);
    for (unsigned i = 0; i < profile->jobs; i++)
        profile_shard_finish(&profile->shards[i]);
    sample_set_forget(profile->set);
}

void profile_add_name(struct buffer *out, const char *function, const char *object)
{
    if (function)
        buffer_text(out, function);
    else
        buffer_format(out, object[0] == '[' ? "%s" : "[%s]", object);
}
