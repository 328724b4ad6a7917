#include "binary/code/code.h"

#include "base/thread.h"

/* Room below the first instruction, so that looking backwards needs no check. */
#define MARGIN (ARCH_MAX_INSTRUCTION + 1)

/* Bytes that are decoded from their start. */
struct decoded_range {
    uint32_t start, end;
    const uint8_t *bytes;
};

struct decoding {
    struct code *code;
    VECTOR(struct decoded_range) ranges;
};

static bool holds_code(const struct elf_section *section)
{
    return section->header.sh_type == SHT_PROGBITS && (section->header.sh_flags & SHF_EXECINSTR) &&
           section->bytes.size && !image_is_plt(section->name);
}

static int compare_sizes(const void *left, const void *right)
{
    const struct code_section *a = left, *b = right;
    return COMPARE(b->end - b->start, a->end - a->start);
}

static const uint8_t *bytes_at(const struct code *code, const struct code_section *section, uint32_t position)
{
    return code->image->data + section->offset + (position - section->start);
}

static bool find_sections(struct code *code, struct error *err)
{
    uint64_t low = UINT64_MAX, high = 0;
    each_section (section, code->image) {
        if (holds_code(&section)) {
            low = MIN(low, section.header.sh_addr);
            high = MAX(high, saturating_add(section.header.sh_addr, section.bytes.size));
        }
    }
    if (low >= high)
        return error_set(err, "it holds no code; a file of debug information goes with --debug-binary");
    if (high - low > INT32_MAX || high == UINT64_MAX)
        return error_set(err, "its code spans more than the limit of 2 GiB");
    code->base = low - MARGIN;
    code->end = (uint32_t)(high - code->base);
    each_section (section, code->image) {
        uint32_t start = (uint32_t)(section.header.sh_addr - code->base);
        if (holds_code(&section))
            vector_push(&code->sections, (struct code_section){start, start + (uint32_t)section.bytes.size,
                                                               section.header.sh_offset});
    }
    vector_sort(&code->sections, compare_sizes);
    return true;
}

static void cut_at_symbols(struct decoding *decoding, const struct code_section *section,
                           const elf_symbol_vector *symbols)
{
    uint64_t base = decoding->code->base;
    size_t next;
    vector_count_up_to(next, symbols, address, base + section->start);
    for (uint32_t start = section->start, end; start < section->end; start = end) {
        uint64_t limit = next < symbols->count ? symbols->items[next++].address - base : section->end;
        end = (uint32_t)MIN(limit, section->end);
        if (start < end)
            vector_push(&decoding->ranges,
                        (struct decoded_range){start, end, bytes_at(decoding->code, section, start)});
    }
}

static void decode_range(void *context, size_t index)
{
    const struct decoding *decoding = context;
    const struct decoded_range *range = &decoding->ranges.items[index];
    struct code *code = decoding->code;
    for (uint32_t at = range->start; at < range->end;) {
        struct instruction instruction = code->image->arch->decode(
            code->image->arch, bytes_of(range->bytes + (at - range->start), range->end - at),
            code->base + at);
        code->marks[at] = (uint8_t)(instruction.kind << 4 | instruction.size);
        at += MAX(instruction.size, 1);
    }
}

bool code_open(struct code *code, const struct image *image, const elf_symbol_vector *symbols, unsigned jobs,
               struct error *err)
{
    *code = (struct code){.image = image, .got = image_section(image, ".got").header};
    if (!arch_check_decoder(image->arch, "it", err) || !find_sections(code, err))
        return false;
    code->marks = memory_zeroed((size_t)code->end + 1, 1);
    struct decoding decoding = {code};
    vector_each (section, &code->sections)
        cut_at_symbols(&decoding, section, symbols);
    thread_for_each(jobs, decoding.ranges.count, decode_range, &decoding);
    vector_free(&decoding.ranges);
    return true;
}

void code_close(struct code *code)
{
    vector_free(&code->sections);
    free(code->marks);
}

static struct instruction decode_at(const struct code *code, uint32_t position)
{
    vector_each (section, &code->sections) {
        if (position < section->start || position >= section->end)
            continue;
        struct bytes rest = bytes_of(bytes_at(code, section, position), section->end - position);
        return code->image->arch->decode(code->image->arch, rest, code->base + position);
    }
    return (struct instruction){0};
}

uint32_t code_target(const struct code *code, uint32_t position)
{
    uint64_t target = decode_at(code, position).target;
    return target ? code_position(code, target) : CODE_OUTSIDE;
}

bool code_is_indirect(const struct code *code, uint32_t position)
{
    enum instruction_kind kind = code_kind(code, position);
    if (kind != INSTRUCTION_CALL && kind != INSTRUCTION_INDIRECT_JUMP)
        return false;
    struct instruction instruction = decode_at(code, position);
    return !instruction.target && instruction.slot - code->got.sh_addr >= code->got.sh_size;
}

bool code_falls_through(const struct code *code, uint32_t first, uint32_t last)
{
    if (first == CODE_OUTSIDE || first > last)
        return false;
    for (uint32_t at = first; at < last; at = code_next(code, at)) {
        enum instruction_kind kind = code_kind(code, at);
        if (kind == INSTRUCTION_CALL || kind == INSTRUCTION_RETURN || kind == INSTRUCTION_JUMP)
            return false;
    }
    return true;
}
