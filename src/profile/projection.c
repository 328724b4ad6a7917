#include "profile/projection.h"

static uint32_t number_by_function(void *context, const struct location *location, struct call call)
{
    (void)context;
    (void)location;
    return call.function;
}

void projection_open(struct projection *projection, const struct profile *profile, projector *number,
                     void *context)
{
    size_t count = profile->locations.count;
    *projection = (struct projection){.first = memory_zeroed(count + 1, sizeof(uint32_t)),
                                      .of_leaf = memory_zeroed(count, sizeof(uint32_t))};
    vector_reserve(&projection->ids, count + 1);
    number = number ? number : number_by_function;
    for (size_t i = 0; i < count; i++) {
        const struct location *location = &profile->locations.items[i];
        uint32_t leaf = projection->of_leaf[i] =
            number(context, location, profile_leaf_call(profile, location));
        for (uint32_t k = 0; k < location->call_count; k++) {
            struct call call = profile->calls.items[location->first_call + k];
            uint32_t id = !k && call.function == location->function ? leaf : number(context, location, call);
            if (id != NO_ID)
                vector_push(&projection->ids, id);
            projection->count = MAX(projection->count, id + 1);
        }
        projection->count = MAX(projection->count, leaf + 1);
        projection->first[i + 1] = (uint32_t)projection->ids.count;
    }
}

void projection_close(struct projection *projection)
{
    vector_free(&projection->ids);
    free(projection->first);
    free(projection->of_leaf);
}
