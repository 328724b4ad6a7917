#include "profile/sites.h"

#include "base/text.h"

#include <inttypes.h>

void slots_open(struct slots *slots, const struct frames *frames, bool with_inlines)
{
    size_t count = frames_count(frames);
    *slots = (struct slots){frames, memory_zeroed(count + 1, sizeof *slots->first)};
    for (uint32_t id = 0; id < count; id++) {
        struct frame *frame = frames_at(frames, id);
        const struct source_chain *source = with_inlines ? frame_source(frame) : NULL;
        bool hidden = !with_inlines && (frame->key.flags & FRAME_INLINED);
        slots->first[id + 1] = slots->first[id] + (source ? source->count : !hidden);
    }
    slots->truncated = slots->first[count];
}

void slots_close(struct slots *slots)
{
    free(slots->first);
}

void slots_of_stack(const struct slots *slots, const struct counted_stack *stack, u32_vector *out)
{
    const uint32_t *frames = stack->depth ? stack->frames : &stack->leaf;
    for (size_t i = 0; i < MAX(stack->depth, 1); i++)
        for (uint32_t slot = slots->first[frames[i]]; slot < slots->first[frames[i] + 1]; slot++)
            vector_push(out, slot);
    if (stack->truncated)
        vector_push(out, slots->truncated);
}

static const char *intern_text(struct sites *sites, const char *text)
{
    return text ? table_intern_text(&sites->texts, text, strlen(text)) : NULL;
}

static uint32_t intern_site(struct sites *sites, const struct site *site)
{
    return table_index(table_intern(&sites->all, site, sizeof *site, NULL));
}

/* `inlined` is NULL for the frame's real function. `place` is NULL if there is no line. */
static uint32_t site_for(struct sites *sites, unsigned fields, struct frame *frame, const char *inlined,
                         const struct source_place *place)
{
    const struct object *object = frame->key.object;
    const struct symbol *symbol = frame_symbol(frame);
    struct site site = {0};
    if (fields & (SITE_OBJECT | SITE_FUNCTION))
        site.object = intern_text(sites, object->name);
    if (fields & SITE_FUNCTION) {
        site.in_kernel =
            object_is_kernel(object) || (object->identity.kind == OBJECT_PLAIN && frame->key.offset >> 63);
        site.inlined = inlined || (frame->key.flags & FRAME_INLINED);
        site.function = intern_text(sites, inlined ? inlined : symbol ? symbol->name : NULL);
        site.symbol = site.inlined ? NULL : symbol;
        site.address = site.function ? 0 : frame->key.offset;
    }
    bool has_line = place && place->file;
    if (has_line && (fields & (SITE_FILE | SITE_LINE)))
        site.file = intern_text(sites, place->file);
    if (has_line && (fields & SITE_LINE)) {
        site.line = place->line;
    } else if (fields & SITE_LINE) {
        AUTO_FREE char *text = symbol ? memory_format("%s+%" PRIu64, symbol->name, frame_into_symbol(frame))
                                      : memory_format("%s[%" PRIx64 "]", object->name, frame->key.offset);
        site.line_fallback = intern_text(sites, text);
    }
    return intern_site(sites, &site);
}

void sites_open(struct sites *sites, const struct slots *slots, unsigned fields)
{
    size_t count = frames_count(slots->frames);
    *sites = (struct sites){.of_slot = memory_zeroed(slots->truncated + 1, sizeof(uint32_t)),
                            .of_leaf = memory_zeroed(count, sizeof(uint32_t))};
    for (uint32_t id = 0; id < count; id++) {
        struct frame *frame = frames_at(slots->frames, id);
        uint32_t first = slots->first[id], width = slots->first[id + 1] - first;
        const struct source_chain *source =
            width > 1 || (fields & (SITE_FILE | SITE_LINE)) ? frame_source(frame) : NULL;
        sites->of_leaf[id] = site_for(sites, fields, frame, NULL, source ? &source->places[0] : NULL);
        if (width == 1)
            sites->of_slot[first] = sites->of_leaf[id];
        for (uint32_t i = 0; width > 1 && source && i < width; i++)
            sites->of_slot[first + i] =
                site_for(sites, fields, frame, source->places[i].function, &source->places[i]);
    }
    const char *name = intern_text(sites, SITE_TRUNCATED);
    struct site truncated = {.object = fields & (SITE_OBJECT | SITE_FUNCTION) ? name : NULL,
                             .function = fields & SITE_FUNCTION ? name : NULL,
                             .line_fallback = fields & SITE_LINE ? name : NULL};
    sites->of_slot[slots->truncated] = intern_site(sites, &truncated);
}

void sites_close(struct sites *sites)
{
    table_free(&sites->all);
    table_free(&sites->texts);
    free(sites->of_slot);
    free(sites->of_leaf);
}

int sites_compare(const struct site *a, const struct site *b)
{
    int order = text_compare(a->function, b->function);
    if (!order)
        order = text_compare(a->object, b->object);
    if (!order)
        order = COMPARE(a->symbol ? a->symbol->start : a->address, b->symbol ? b->symbol->start : b->address);
    return order ? order : COMPARE(a->inlined, b->inlined);
}
