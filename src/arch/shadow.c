#include "arch/shadow.h"

#include "base/memory.h"
#include "base/remote_memory.h"

#include <string.h>

void shadow_reset(struct shadow *shadow, int tid)
{
    if (!shadow->store) {
        /* It is aligned, so a copy keeps the alignment that vector instructions demand. */
        shadow->store = memory_large(SHADOW_MAX_PAGES * SHADOW_PAGE);
        shadow->pages = memory_zeroed(SHADOW_MAX_PAGES, sizeof *shadow->pages);
    }
    shadow->tid = tid;
    shadow->count = 0;
    shadow->code_version++;
    memset(shadow->recent, 0, sizeof shadow->recent);
    map_free(&shadow->by_number);
}

void shadow_free(struct shadow *shadow)
{
    free(shadow->store);
    free(shadow->pages);
    map_free(&shadow->by_number);
}

struct shadow_page *shadow_load_page(struct shadow *shadow, uint64_t number)
{
    struct shadow_page *page = map_get(&shadow->by_number, number);
    if (!page) {
        if (shadow->count == SHADOW_MAX_PAGES)
            return NULL;
        uint8_t *copy = shadow->store + shadow->count * SHADOW_PAGE;
        bool copied = remote_memory_read(shadow->tid, number * SHADOW_PAGE, copy, SHADOW_PAGE) == SHADOW_PAGE;
        page = &shadow->pages[shadow->count++];
        *page = (struct shadow_page){number, copied ? copy : NULL, false};
        map_put(&shadow->by_number, number, page);
    }
    return shadow->recent[number % SHADOW_RECENT_PAGES] = page;
}

static size_t part_in_page(uint64_t address, size_t size)
{
    return MIN(size, SHADOW_PAGE - address % SHADOW_PAGE);
}

size_t shadow_read(struct shadow *shadow, uint64_t address, void *out, size_t size)
{
    size_t done = 0;
    for (const uint8_t *from; done < size && (from = shadow_at(shadow, address + done, false));) {
        size_t part = part_in_page(address + done, size - done);
        memcpy((uint8_t *)out + done, from, part);
        done += part;
    }
    return done;
}

size_t shadow_write(struct shadow *shadow, uint64_t address, const void *data, size_t size)
{
    size_t done = 0;
    for (uint8_t *to; done < size && (to = shadow_at(shadow, address + done, true));) {
        size_t part = part_in_page(address + done, size - done);
        memcpy(to, (const uint8_t *)data + done, part);
        done += part;
    }
    return done;
}

size_t shadow_fetch(struct shadow *shadow, uint64_t address, void *out, size_t size)
{
    size_t done = shadow_read(shadow, address, out, size);
    for (size_t at = 0; at < done; at += part_in_page(address + at, done - at))
        shadow->recent[(address + at) / SHADOW_PAGE % SHADOW_RECENT_PAGES]->has_code = true;
    return done;
}
