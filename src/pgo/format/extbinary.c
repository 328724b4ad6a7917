/*
 * LLVM's extensible binary sample profile: a table of sections, and then the sections. Numbers are LEB128,
 * except in that table. A function is known by its place in the table of names, or of contexts.
 */
#include "pgo/format/formats.h"

#define MAGIC UINT64_C(0x5350524f46343204) /* "SPROF42", and the format's number */
#define VERSION 103

/* In the order that a reader needs them. */
enum section {
    SECTION_SUMMARY,
    SECTION_NAMES,
    SECTION_CONTEXTS,
    SECTION_OFFSETS,
    SECTION_PROFILES,
    SECTION_METADATA,
    SECTIONS
};

static const uint64_t section_types[SECTIONS] = {1, 2, 6, 4, 32, 5};

/* A section's own flags, which go in the upper half of its flag word. */
enum {
    SUMMARY_HAS_CONTEXTS = 1 << 1,
    SUMMARY_FLOW_SENSITIVE = 1 << 2,
    SUMMARY_PREINLINED = 1 << 4,
    NAMES_FIXED_MD5 = 1 << 0 | 1 << 1,
    NAMES_UNIQUE_SUFFIX = 1 << 2,
    OFFSETS_ORDERED = 1 << 0,
    METADATA_CHECKSUMS = 1 << 0,
    METADATA_ATTRIBUTES = 1 << 1,
};

struct extbinary_writer {
    const struct trie *trie;
    const struct listing *listing;
    struct buffer sections[SECTIONS];
    uint64_t flags[SECTIONS];
};

static void add_summary(struct extbinary_writer *writer)
{
    const struct trie *trie = writer->trie;
    struct buffer *out = &writer->sections[SECTION_SUMMARY];
    struct summary summary = writer->listing->summary;
    const uint64_t figures[] = {summary.total, summary.largest,   summary.largest_head,
                                summary.lines, summary.functions, SUMMARY_CUTOFFS};
    for (size_t i = 0; i < countof(figures); i++)
        buffer_varint(out, figures[i]);
    for (size_t i = 0; i < SUMMARY_CUTOFFS; i++) {
        buffer_varint(out, summary.cutoffs[i].share);
        buffer_varint(out, summary.cutoffs[i].least);
        buffer_varint(out, summary.cutoffs[i].lines);
    }
    writer->flags[SECTION_SUMMARY] = (trie->has_contexts ? SUMMARY_HAS_CONTEXTS : 0) |
                                     (trie->is_flow_sensitive ? SUMMARY_FLOW_SENSITIVE : 0) |
                                     (trie->is_preinlined ? SUMMARY_PREINLINED : 0);
}

static void add_names(struct extbinary_writer *writer, bool md5)
{
    struct buffer *out = &writer->sections[SECTION_NAMES];
    buffer_varint(out, writer->listing->names.count);
    writer->flags[SECTION_NAMES] = md5 ? NAMES_FIXED_MD5 : 0;
    vector_each (name, &writer->listing->names) {
        if (md5)
            buffer_u64(out, (*name)->guid);
        else
            buffer_string(out, (*name)->text);
        /* Without this flag, clang would look such a function up by the name before the suffix. */
        if (strstr((*name)->text, ".__uniq."))
            writer->flags[SECTION_NAMES] |= NAMES_UNIQUE_SUFFIX;
    }
}

static void add_location(struct buffer *out, location at)
{
    buffer_varint(out, location_line(at));
    buffer_varint(out, location_discriminator(at));
}

/* `at` is where the node calls the frame that follows, and `depth` is how many frames follow. */
static void add_frames(struct extbinary_writer *writer, const struct node *node, location at, size_t depth)
{
    struct buffer *out = &writer->sections[SECTION_CONTEXTS];
    if (node->parent->parent)
        add_frames(writer, node->parent, node->call, depth + 1);
    else
        buffer_varint(out, depth + 1);
    buffer_varint(out, listing_number(writer->listing, node->function));
    add_location(out, at);
}

static void add_line(struct extbinary_writer *writer, const struct line *line, unsigned further)
{
    struct buffer *out = &writer->sections[SECTION_PROFILES];
    add_location(out, line->at + further);
    buffer_varint(out, line->count);
    buffer_varint(out, line->targets.count);
    vector_each (target, &line->targets) {
        buffer_varint(out, listing_number(writer->listing, target->function));
        buffer_varint(out, target->count);
    }
}

static void add_body(struct extbinary_writer *writer, const struct node *node, size_t number)
{
    struct buffer *out = &writer->sections[SECTION_PROFILES];
    unsigned copies = 1 + writer->trie->further_discriminators;
    buffer_varint(out, number);
    buffer_varint(out, node->total);
    buffer_varint(out, node->lines.count * copies);
    vector_each (line, &node->lines)
        for (unsigned further = 0; further < copies; further++)
            add_line(writer, line, further);
    size_t inlined = writer->trie->has_contexts ? 0 : node->children.count;
    buffer_varint(out, inlined);
    for (size_t i = 0; i < inlined; i++) {
        const struct node *child = node->children.items[i];
        add_location(out, child->call);
        add_body(writer, child, listing_number(writer->listing, child->function));
    }
}

static void add_metadata(struct extbinary_writer *writer, const struct node *node, size_t number)
{
    struct buffer *out = &writer->sections[SECTION_METADATA];
    buffer_varint(out, number);
    if (writer->flags[SECTION_METADATA] & METADATA_CHECKSUMS)
        buffer_varint(out, node->checksum);
    if (writer->flags[SECTION_METADATA] & METADATA_ATTRIBUTES)
        buffer_varint(out, node->attributes);
    if (writer->trie->has_contexts)
        return;
    buffer_varint(out, node->children.count);
    vector_each (child, &node->children) {
        add_location(out, (*child)->call);
        add_metadata(writer, *child, listing_number(writer->listing, (*child)->function));
    }
}

static void add_profiles(struct extbinary_writer *writer)
{
    const struct trie *trie = writer->trie;
    const node_vector *profiles = &writer->listing->profiles;
    struct buffer *offsets = &writer->sections[SECTION_OFFSETS],
                  *bodies = &writer->sections[SECTION_PROFILES];
    writer->flags[SECTION_OFFSETS] = trie->has_contexts ? OFFSETS_ORDERED : 0;
    writer->flags[SECTION_METADATA] = (trie->has_probes ? METADATA_CHECKSUMS : 0) |
                                      (trie->has_contexts || trie->is_preinlined ? METADATA_ATTRIBUTES : 0);
    buffer_varint(&writer->sections[SECTION_CONTEXTS], trie->has_contexts ? profiles->count : 0);
    buffer_varint(offsets, profiles->count);
    for (size_t i = 0; i < profiles->count; i++) {
        const struct node *node = profiles->items[i];
        size_t number = trie->has_contexts ? i : listing_number(writer->listing, node->function);
        if (trie->has_contexts)
            add_frames(writer, node, 0, 0);
        buffer_varint(offsets, number);
        buffer_varint(offsets, bodies->size);
        buffer_varint(bodies, node->head);
        add_body(writer, node, number);
        if (writer->flags[SECTION_METADATA])
            add_metadata(writer, node, number);
    }
}

void format_extbinary(const struct listing *listing, bool md5_names, struct buffer *out)
{
    struct extbinary_writer writer = {listing->trie, listing};
    add_summary(&writer);
    add_names(&writer, md5_names);
    add_profiles(&writer);

    buffer_varint(out, MAGIC);
    buffer_varint(out, VERSION);
    buffer_u64(out, SECTIONS);
    uint64_t offset = out->size + SECTIONS * 4 * sizeof(uint64_t);
    for (size_t i = 0; i < SECTIONS; offset += writer.sections[i++].size) {
        const uint64_t entry[] = {section_types[i], writer.flags[i] << 32, offset, writer.sections[i].size};
        buffer_add(out, entry, sizeof entry);
    }
    for (size_t i = 0; i < SECTIONS; i++) {
        buffer_add_bytes(out, buffer_bytes(&writer.sections[i]));
        buffer_free(&writer.sections[i]);
    }
}
