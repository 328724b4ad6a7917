#include "pgo/subject.h"

#include "base/text.h"
#include "binary/elf/locate.h"

#define LINE_MASK 0xffff

static void add_part(void *context, const struct source_frame *source, uint64_t start, uint64_t end)
{
    struct subject *subject = context;
    const struct code *code = &subject->code;
    if (start <= code->base || start - code->base >= code->end)
        return;
    subject->parts_with_lines += source->first_line != 0;
    const struct name *name = names_intern(&subject->names, source->function, strlen(source->function));
    struct subject_function *function = table_intern(&subject->functions, &name, sizeof name, NULL);
    struct extent extent = {(uint32_t)(start - code->base), (uint32_t)MIN(end - code->base, code->end)};
    function->name = name;
    vector_push(&function->extents, extent);
    vector_push(&subject->parts, (struct part){extent.start, extent.end, (uint32_t)subject->parts.count,
                                               .function = function});
}

static int compare_parts(const void *left, const void *right)
{
    const struct part *a = left, *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->order, b->order);
}

/* gcc's copies of a function are all entries to it, but not the pieces that it split off. */
static bool names_entry(const struct subject *subject, const char *symbol, const char *function)
{
    bool for_gcc = subject->dialect == DIALECT_GCC;
    if (for_gcc && (strstr(symbol, ".cold") || strstr(symbol, ".part.")))
        return false;
    size_t length = for_gcc ? strcspn(symbol, ".") : names_canonical_length(symbol);
    return strncmp(symbol, function, length) == 0 && !function[length];
}

static void read_functions(struct subject *subject)
{
    debug_info_each_function(subject->debug_info, add_part, subject);
    vector_sort(&subject->parts, compare_parts);
    /* Where the linker folded several functions into one, the first speaks for all. */
    size_t kept = 0;
    vector_each (part, &subject->parts) {
        part->is_entry = part->function->extents.count == 1;
        if (!kept || subject->parts.items[kept - 1].start != part->start)
            subject->parts.items[kept++] = *part;
    }
    subject->parts.count = kept;
    vector_each (symbol, &subject->symbols) {
        if (text_equal(symbol->name, "__llvm_fs_discriminator__") && subject->dialect == DIALECT_LLVM)
            subject->dialect = DIALECT_LLVM_FLOW_SENSITIVE;
        struct part *part =
            (struct part *)subject_part(subject, code_position(&subject->code, symbol->address));
        if (part && names_entry(subject, symbol->name, part->function->name->text))
            part->is_entry = true;
    }
}

struct bytes subject_section(const struct subject *subject, const char *name)
{
    struct bytes bytes = image_section_bytes(subject->object->image, name);
    return bytes.size || !subject->object->debug ? bytes : image_section_bytes(subject->object->debug, name);
}

bool subject_open(struct subject *subject, struct objects *objects, struct image *image, struct image *debug,
                  enum dialect dialect, bool needs_source, unsigned jobs, struct error *err)
{
    *subject = (struct subject){.path = image->path,
                                .object = locate_given(objects, image, debug),
                                .dialect = dialect,
                                .functions = TABLE_OF(struct subject_function)};
    names_open(&subject->names);
    if (image->header.e_type != ET_EXEC && image->header.e_type != ET_DYN)
        return error_set(err, "%s: it is not a linked program or shared library", subject->path);
    debug = locate_debug(subject->object);
    if (!elf_symbols_list(image, &subject->symbols) && debug)
        elf_symbols_list(debug, &subject->symbols);
    if (!code_open(&subject->code, image, &subject->symbols, jobs, err))
        return error_prefix(err, "%s", subject->path);
    subject->spot_numbers = memory_zeroed(subject->code.end, sizeof *subject->spot_numbers);
    vector_push(&subject->spots, (struct spot){0});

    subject->debug_info = object_debug_info(subject->object);
    if (subject->debug_info)
        read_functions(subject);
    subject->has_probes = dialect != DIALECT_GCC && subject_section(subject, ".pseudo_probe").size &&
                          subject_section(subject, ".pseudo_probe_desc").size;
    /* Under -gline-tables-only, clang leaves out where functions start, and their linkage names. */
    if (subject->parts_with_lines > subject->parts.count / 2 || !needs_source)
        return true;
    (void)error_set(err, "%s: %s", subject->path,
                    subject->debug_info ? "its debug information does not say where functions start"
                                        : "it has no debug information");
    return error_hint(err, "build it with -g%s, or give --debug-binary",
                      dialect == DIALECT_GCC ? "" : " -fdebug-info-for-profiling");
}

void subject_close(struct subject *subject)
{
    for (size_t i = 0; i < table_count(&subject->functions); i++)
        vector_free(&((struct subject_function *)table_at(&subject->functions, i))->extents);
    table_free(&subject->functions);
    table_free(&subject->scopes);
    names_close(&subject->names);
    code_close(&subject->code);
    vector_free(&subject->symbols);
    vector_free(&subject->parts);
    vector_free(&subject->spots);
    vector_free(&subject->frames);
    free(subject->spot_numbers);
}

const struct part *subject_part(const struct subject *subject, uint32_t position)
{
    size_t count;
    vector_count_up_to(count, &subject->parts, start, position);
    return count && position < subject->parts.items[count - 1].end ? &subject->parts.items[count - 1] : NULL;
}

const struct name *subject_callee(struct subject *subject, uint32_t position)
{
    const struct part *part = subject_part(subject, position);
    if (!part || part->start != position || !part->is_entry)
        return NULL;
    const char *text = part->function->name->text;
    return strchr(text, '.') ? names_intern(&subject->names, text, names_canonical_length(text))
                             : part->function->name;
}

bool subject_is_at_edge(const struct subject *subject, uint32_t position)
{
    const struct code *code = &subject->code;
    uint32_t previous = code_previous(code, position);
    const struct part *part = subject_part(subject, position), *before = subject_part(subject, previous);
    return (part && part->start == position) || (before && before->start == previous) ||
           code_kind(code, position) == INSTRUCTION_RETURN ||
           code_kind(code, code_next(code, position)) == INSTRUCTION_RETURN;
}

static struct spot find_spot(struct subject *subject, uint32_t position)
{
    struct spot spot = {0};
    if (subject->debug_info)
        debug_info_frames(subject->debug_info, subject->code.base + position, &subject->frames);
    for (size_t i = subject->frames.count; i-- && subject->frames.items[i].function;) {
        const struct source_frame *frame = &subject->frames.items[i];
        struct inline_scope scope = {names_intern(&subject->names, frame->function, strlen(frame->function)),
                                     spot.scope, spot.at};
        spot.scope = table_key(&subject->scopes, table_intern(&subject->scopes, &scope, sizeof scope, NULL));
        spot.at = location_of((frame->line - frame->first_line) & LINE_MASK, frame->discriminator);
    }
    return spot;
}

struct spot subject_spot(struct subject *subject, uint32_t position)
{
    uint32_t *number = &subject->spot_numbers[position];
    if (!*number && position != CODE_OUTSIDE) {
        *number = (uint32_t)subject->spots.count;
        vector_push(&subject->spots, find_spot(subject, position));
    }
    return subject->spots.items[*number];
}

/*
 * LLVM packs numbers into a discriminator from the low end, the base first and the duplication next. Zero
 * takes one set bit. Any other number takes a clear bit, its five low bits, and a bit that says whether seven
 * more follow.
 */
static uint32_t take_component(uint32_t *bits)
{
    uint32_t all = *bits;
    bool is_long = all & 0x40;
    *bits >>= all & 1 ? 1 : is_long ? 14 : 7;
    return all & 1 ? 0 : (all >> 1 & 0x1f) | (is_long ? (all >> 7 & 0x7f) << 5 : 0);
}

/* A probe's discriminator: three set bits, then its index, and if bit 28 is set, a base in bits 16 to 18. */
static bool shares_with_base(uint32_t discriminator)
{
    return discriminator >> 28 & 1;
}

uint32_t subject_probe_index(uint32_t discriminator)
{
    return discriminator >> 3 & (shares_with_base(discriminator) ? 0x1fff : 0xffff);
}

location subject_base_location(const struct subject *subject, location at)
{
    uint32_t bits = location_discriminator(at), line = location_line(at);
    if (subject->dialect != DIALECT_LLVM)
        return subject->dialect == DIALECT_GCC ? location_of(line, 0) : at;
    if ((bits & 7) == 7 && bits > 7)
        return location_of(line, shares_with_base(bits) ? bits >> 16 & 7 : subject_probe_index(bits));
    return location_of(line, take_component(&bits));
}

uint32_t subject_duplication(const struct subject *subject, location at)
{
    uint32_t bits = location_discriminator(at);
    take_component(&bits);
    uint32_t factor = subject->dialect == DIALECT_LLVM ? take_component(&bits) : 1;
    return factor ? factor : 1;
}
