#include "binary/dwarf/owned_ranges.h"

#include "base/sort.h"

static int compare_ranges(const void *left, const void *right)
{
    return COMPARE(((const struct owned_range *)left)->start, ((const struct owned_range *)right)->start);
}

void owned_ranges_finish(owned_ranges *ranges)
{
    vector_sort_by_first_word(ranges, compare_ranges);
    uint64_t reach = 0;
    vector_each (range, ranges)
        range->reach = reach = MAX(reach, range->end);
}

uint32_t owned_ranges_find(const owned_ranges *ranges, uint64_t address, bool last,
                           struct lookup_extent *extent)
{
    uint32_t found = NO_OWNER;
    size_t i;
    vector_count_up_to(i, ranges, start, address);
    if (i < ranges->count)
        extent_stop_at(extent, ranges->items[i].start);
    while (i--) {
        const struct owned_range *range = &ranges->items[i];
        extent_stop_at(extent, range->reach);
        if (range->reach <= address)
            break;
        extent_stop_at(extent, range->start);
        extent_stop_at(extent, range->end);
        if (range->end > address && (found == NO_OWNER || (range->owner > found) == last))
            found = range->owner;
    }
    return found;
}
