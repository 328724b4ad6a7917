#include "base/sort.h"

#include "base/cursor.h"

#define DIGIT_BITS 10
#define DIGITS (1 << DIGIT_BITS)
#define MIN_FOR_RADIX 256

struct sort_key {
    uint64_t word;
    size_t index;
};

static void sort_by_digit(const struct sort_key *from, struct sort_key *to, size_t count, unsigned shift)
{
    size_t places[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        places[(from[i].word >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        places[digit] += places[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[places[(from[i].word >> shift) % DIGITS]++] = from[i];
}

/* A radix sort that passes over the bits which all words share. Returns the half of `room` that has the
 * result. */
static const struct sort_key *sort_keys(const uint8_t *items, size_t count, size_t size,
                                        struct sort_key *room)
{
    struct sort_key *keys = room, *spare = room + count;
    uint64_t differing = 0;
    for (size_t i = 0; i < count; i++) {
        keys[i] = (struct sort_key){load_u64(items + i * size), i};
        differing |= keys[i].word ^ keys[0].word;
    }
    while (differing) {
        unsigned shift = (unsigned)__builtin_ctzll(differing);
        sort_by_digit(keys, spare, count, shift);
        differing &= ~((uint64_t)(DIGITS - 1) << shift);
        struct sort_key *sorted = spare;
        spare = keys;
        keys = sorted;
    }
    return keys;
}

void *sort_by_first_word(void *items, size_t count, size_t *capacity, size_t size, sort_comparison *compare)
{
    if (count < MIN_FOR_RADIX) {
        if (count > 1)
            qsort(items, count, size, compare);
        return items;
    }
    AUTO_FREE struct sort_key *room = memory_large(2 * count * sizeof *room);
    const struct sort_key *keys = sort_keys(items, count, size, room);
    uint8_t *sorted = memory_large(count * size);
    for (size_t i = 0; i < count; i++)
        memcpy(sorted + i * size, (uint8_t *)items + keys[i].index * size, size);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && keys[end].word == keys[first].word)
            end++;
        if (end - first > 1)
            qsort(sorted + first * size, end - first, size, compare);
    }
    free(items);
    *capacity = count;
    return sorted;
}
