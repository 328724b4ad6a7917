/* A binary's .pseudo_probe_desc and .pseudo_probe, all the way to a profile. The input has the first's size,
 * then both. */
#include "fuzzing.h"

#include "base/buffer.h"
#include "binary/elf/image.h"
#include "cli/commands/commands.h"

static const struct fuzz_command commands[] = {
    {profgen_main, "profgen --binary @ --unsymbolized-profile probed.raw --jobs 1 -o -"},
    {profgen_main,
     "profgen --binary @ --unsymbolized-profile probed.raw --jobs 1 -o - --ignore-stack-samples"},
    {profgen_main, "profgen --binary @ --perfdata probed.data --jobs 1 -o - --format text"},
};

static void replace_section(struct buffer *file, const struct image *image, const char *name,
                            struct bytes contents)
{
    struct elf_section section = image_section(image, name);
    GElf_Shdr header = section.header;
    size_t index = elf_ndxscn(section.scn);
    header.sh_offset = file->size;
    header.sh_size = contents.size;
    memcpy(file->data + image->header.e_shoff + index * sizeof header, &header, sizeof header);
    buffer_add_bytes(file, contents);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct image *image;
    if (!image && !(image = image_open("probed")))
        abort();
    struct cursor in = cursor_over(bytes_of(data, size));
    struct bytes descriptions = cursor_bytes(&in, cursor_u16(&in));
    if (cursor_overran(&in) || !image->size)
        return 0;
    AUTO_BUFFER struct buffer file = {0};
    buffer_add(&file, image->data, image->size);
    replace_section(&file, image, ".pseudo_probe_desc", descriptions);
    replace_section(&file, image, ".pseudo_probe", cursor_bytes(&in, cursor_left(&in)));
    fuzz_run(commands, countof(commands), buffer_bytes(&file));
    return 0;
}
