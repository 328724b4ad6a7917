#include "pgo/binary.h"

#include "base/text.h"
#include "binary/elf/locate.h"
#include "pgo/gcc.h"

#define LINE_MASK 0xffff
#define CLANG_PRODUCER "clang version "

static void count_producer(struct pgo_binary *binary, const char *producer)
{
    unsigned version = MIN(gcc_version_of(producer), MAX_GCC_VERSION);
    if (++binary->ranges_by_gcc[version] > binary->ranges_by_gcc[binary->gcc_version])
        binary->gcc_version = version;
    const char *clang = producer ? strstr(producer, CLANG_PRODUCER) : NULL;
    version = clang ? (unsigned)strtoul(clang + strlen(CLANG_PRODUCER), NULL, 10) : 0;
    if (version && (!binary->clang_version || version < binary->clang_version))
        binary->clang_version = version;
}

static void add_func_range(void *context, const struct source_frame *source, uint64_t start, uint64_t end)
{
    struct pgo_binary *binary = context;
    const struct code *code = &binary->code;
    if (start <= code->base || start - code->base >= code->end)
        return;
    binary->ranges_with_lines += source->first_line != 0;
    count_producer(binary, source->producer);
    const struct name *name = names_intern(&binary->names, source->function, strlen(source->function));
    struct binary_function *function = table_intern(&binary->functions, &name, sizeof name, NULL);
    struct extent extent = {(uint32_t)(start - code->base), (uint32_t)MIN(end - code->base, code->end)};
    function->name = name;
    vector_push(&function->extents, extent);
    uint32_t order = (uint32_t)binary->func_ranges.count;
    vector_push(&binary->func_ranges, (struct func_range){extent.start, extent.end, order, function});
}

static int compare_func_ranges(const void *left, const void *right)
{
    const struct func_range *a = left, *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->order, b->order);
}

/*
 * The length of a name as LLVM looks it up in a profile. This must be exactly its rule, which removes fewer
 * suffixes than binary/symbols/clone_suffix.h lists.
 */
static size_t llvm_canonical_length(const char *text)
{
    static const char *const endings[] = {".llvm.", ".part."};
    size_t length = strlen(text);
    for (size_t i = 0; i < countof(endings); i++) {
        const char *dot = memrchr(text, '.', length);
        size_t through_dot = dot ? (size_t)(dot + 1 - text) : 0, size = strlen(endings[i]);
        if (through_dot >= size && memcmp(text + through_dot - size, endings[i], size) == 0)
            length = through_dot - size;
    }
    return length;
}

static void take_llvm_symbol(struct func_range *func, const char *symbol)
{
    const char *function = func->function->name->text;
    size_t length = llvm_canonical_length(symbol);
    func->is_entry |= strncmp(symbol, function, length) == 0 && !function[length];
}

/*
 * gcc's own rule is to drop all that follows a dot, whatever the suffix. So its clones of a function are all
 * entries to it, but not the pieces that it split off. Its debug information has no mangled name for a lambda
 * or a static function.
 */
static void take_gcc_symbol(struct pgo_binary *binary, struct func_range *func, const char *symbol)
{
    if (text_starts_with(symbol, "_Z") && !text_starts_with(func->function->name->text, "_Z"))
        func->symbol = names_intern(&binary->names, symbol, strcspn(symbol, "."));
    func->is_entry |= !strstr(symbol, ".cold") && !strstr(symbol, ".part.");
}

static void read_functions(struct pgo_binary *binary)
{
    debug_info_each_function(binary->debug_info, add_func_range, binary);
    vector_sort(&binary->func_ranges, compare_func_ranges);
    /* Where the linker folded several functions into one, the first speaks for all. */
    size_t kept = 0;
    vector_each (func, &binary->func_ranges) {
        func->is_entry = func->function->extents.count == 1;
        if (!kept || binary->func_ranges.items[kept - 1].start != func->start)
            binary->func_ranges.items[kept++] = *func;
    }
    binary->func_ranges.count = kept;
    vector_each (symbol, &binary->symbols) {
        if (text_equal(symbol->name, "__llvm_fs_discriminator__") && binary->dialect == DIALECT_LLVM)
            binary->dialect = DIALECT_LLVM_FLOW_SENSITIVE;
        uint32_t position = code_position(&binary->code, symbol->address);
        struct func_range *func = (struct func_range *)binary_func_range(binary, position);
        if (func && binary->dialect != DIALECT_GCC)
            take_llvm_symbol(func, symbol->name);
        else if (func && func->start == position)
            take_gcc_symbol(binary, func, symbol->name);
    }
}

struct bytes binary_section(const struct pgo_binary *binary, const char *name)
{
    struct bytes bytes = image_section(binary->image, name).bytes;
    return bytes.size || !binary->debug ? bytes : image_section(binary->debug, name).bytes;
}

bool binary_read(struct pgo_binary *binary, struct objects *objects, enum pgo_format format, unsigned jobs,
                 struct error *err)
{
    struct image *image = binary->image;
    binary->object = locate_given(objects, image, binary->debug);
    binary->dialect = pgo_is_for_gcc(format) ? DIALECT_GCC : DIALECT_LLVM;
    binary->names = NAMES_EMPTY;
    binary->functions = TABLE_OF(struct binary_function);
    binary->scopes = TABLE_OF(struct inline_scope);
    if (image->header.e_type != ET_EXEC && image->header.e_type != ET_DYN)
        return error_set(err, "%s: it is not a linked program or shared library", binary->path);
    binary->debug = locate_debug(binary->object);
    if (!elf_symbols_list(image, ".symtab", &binary->symbols) && binary->debug)
        elf_symbols_list(binary->debug, ".symtab", &binary->symbols);
    if (!code_open(&binary->code, image, &binary->symbols, jobs, err))
        return error_prefix(err, "%s", binary->path);
    binary->loc_numbers = memory_zeroed(binary->code.end, sizeof *binary->loc_numbers);
    vector_push(&binary->locs, (struct debug_loc){0});

    binary->debug_info = object_debug_info(binary->object);
    if (binary->debug_info)
        read_functions(binary);
    binary->has_probes = !pgo_is_for_gcc(format) && binary_section(binary, ".pseudo_probe").size &&
                         binary_section(binary, ".pseudo_probe_desc").size;
    /* Under -gline-tables-only, clang leaves out where functions start, and their linkage names. */
    if (binary->ranges_with_lines > binary->func_ranges.count / 2 || format == PGO_BOLT ||
        format == PGO_UNSYMBOLIZED)
        return true;
    (void)error_set(err, "%s: %s", binary->path,
                    binary->debug_info ? "its debug information does not say where functions start"
                                       : "it has no debug information");
    return error_hint(err, "build it with -g%s, or give --debug-binary",
                      pgo_is_for_gcc(format) ? "" : " -fdebug-info-for-profiling");
}

void binary_close(struct pgo_binary *binary)
{
    if (!binary->object) {
        image_close(binary->image);
        image_close(binary->debug);
    }
    table_each (struct binary_function, function, &binary->functions)
        vector_free(&function->extents);
    table_free(&binary->functions);
    table_free(&binary->scopes);
    names_free(&binary->names);
    code_close(&binary->code);
    vector_free(&binary->symbols);
    vector_free(&binary->func_ranges);
    vector_free(&binary->locs);
    vector_free(&binary->frames);
    free(binary->loc_numbers);
}

const struct func_range *binary_func_range(const struct pgo_binary *binary, uint32_t position)
{
    size_t count;
    vector_count_up_to(count, &binary->func_ranges, start, position);
    const struct func_range *func = count ? &binary->func_ranges.items[count - 1] : NULL;
    return func && position < func->end ? func : NULL;
}

const struct name *binary_callee(struct pgo_binary *binary, uint32_t position)
{
    const struct func_range *func = binary_func_range(binary, position);
    if (!func || func->start != position || !func->is_entry)
        return NULL;
    if (func->symbol)
        return func->symbol;
    const char *text = func->function->name->text;
    return strchr(text, '.') ? names_intern(&binary->names, text, llvm_canonical_length(text))
                             : func->function->name;
}

bool binary_in_prologue_or_epilogue(const struct pgo_binary *binary, uint32_t position)
{
    const struct code *code = &binary->code;
    uint32_t previous = code_previous(code, position);
    const struct func_range *func = binary_func_range(binary, position),
                            *before = binary_func_range(binary, previous);
    return (func && func->start == position) || (before && before->start == previous) ||
           code_kind(code, position) == INSTRUCTION_RETURN ||
           code_kind(code, code_next(code, position)) == INSTRUCTION_RETURN;
}

static struct debug_loc find_loc(struct pgo_binary *binary, uint32_t position)
{
    struct debug_loc loc = {0};
    const struct func_range *func = binary_func_range(binary, position);
    if (binary->debug_info)
        debug_info_frames(binary->debug_info, binary->code.base + position, &binary->frames);
    for (size_t i = binary->frames.count; i-- && binary->frames.items[i].function;) {
        const struct source_frame *frame = &binary->frames.items[i];
        struct inline_scope scope = {names_intern(&binary->names, frame->function, strlen(frame->function)),
                                     loc.scope, loc.at};
        if (!loc.scope && func && func->symbol)
            scope.function = func->symbol;
        struct inline_scope *interned =
            table_intern(&binary->scopes, &scope, offsetof(struct inline_scope, checksum), NULL);
        *interned = scope;
        loc.scope = interned;
        uint32_t discriminator = frame->discriminator;
        if (binary->dialect == DIALECT_GCC && !i)
            discriminator = gcc_part_of_line(binary->gcc_version, discriminator, frame->column);
        uint32_t first_line = binary->dialect == DIALECT_GCC ? gcc_first_line(frame) : frame->first_line;
        loc.at = location_of((frame->line - first_line) & LINE_MASK, discriminator);
    }
    return loc;
}

struct debug_loc binary_debug_loc(struct pgo_binary *binary, uint32_t position)
{
    uint32_t *number = &binary->loc_numbers[position];
    if (!*number && position != CODE_OUTSIDE) {
        *number = (uint32_t)binary->locs.count;
        vector_push(&binary->locs, find_loc(binary, position));
    }
    return binary->locs.items[*number];
}

/*
 * LLVM packs numbers into a discriminator from the low end, the base first and the duplication next. Zero
 * takes one set bit. Any other number takes a clear bit, its five low bits, and a bit that says whether seven
 * more follow.
 */
static uint32_t take_component(uint32_t *bits)
{
    uint32_t all = *bits;
    if (all & 1) {
        *bits >>= 1;
        return 0;
    }
    bool is_long = all & 0x40;
    *bits >>= is_long ? 14 : 7;
    return (all >> 1 & 0x1f) | (is_long ? (all >> 7 & 0x7f) << 5 : 0);
}

/* A probe's discriminator: three set bits, then its index, and if bit 28 is set, a base in bits 16 to 18. */
static bool shares_with_base(uint32_t discriminator)
{
    return discriminator >> 28 & 1;
}

uint32_t binary_probe_index(uint32_t discriminator)
{
    return discriminator >> 3 & (shares_with_base(discriminator) ? 0x1fff : 0xffff);
}

location binary_base_location(const struct pgo_binary *binary, location at)
{
    uint32_t bits = location_discriminator(at), line = location_line(at);
    if (binary->dialect == DIALECT_GCC)
        return location_of(line, gcc_discriminator(binary->gcc_version, bits));
    if (binary->dialect != DIALECT_LLVM)
        return at;
    if ((bits & 7) == 7 && bits > 7)
        return location_of(line, shares_with_base(bits) ? bits >> 16 & 7 : binary_probe_index(bits));
    return location_of(line, take_component(&bits));
}

uint32_t binary_duplication(const struct pgo_binary *binary, location at)
{
    uint32_t bits = location_discriminator(at);
    if (binary->dialect == DIALECT_GCC)
        return gcc_multiplicity(binary->gcc_version, bits);
    take_component(&bits);
    uint32_t factor = binary->dialect == DIALECT_LLVM ? take_component(&bits) : 1;
    return factor ? factor : 1;
}
