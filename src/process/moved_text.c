#include "process/moved_text.h"

#include "base/text.h"
#include "binary/elf/dynamic.h"
#include "binary/elf/locate.h"
#include "process/classify.h"

/* A binary at one place in a process. */
struct loaded_file {
    const struct object *object;
    uint64_t bias;
    struct dynamic dynamic;
    bool is_permanent;
};

typedef VECTOR(struct loaded_file) file_vector;

static bool is_file_code(const struct mapping *mapping)
{
    return mapping->executable && mapping->object->identity.kind == OBJECT_FILE;
}

/* The segment that a mapping of a file's code is part of, or all zeros. */
static GElf_Phdr segment_of(const struct mapping *mapping)
{
    struct object *reader = object_with_files(mapping->object);
    WITH_LOCK(&reader->lock);
    const struct image *image = locate_image(reader);
    const GElf_Phdr *segment = image ? image_segment_at(image, mapping->offset, true) : NULL;
    return segment ? *segment : (GElf_Phdr){0};
}

static uint64_t bias_of(const struct mapping *mapping, const GElf_Phdr *segment)
{
    return image_bias(segment, mapping->start, mapping->offset);
}

struct mapping moved_text_clip(const GElf_Phdr *segment, uint64_t bias, struct address_range range)
{
    uint64_t start = bias + segment->p_vaddr, into_page = segment->p_offset % IMAGE_PAGE_SIZE;
    uint64_t end = align_up(start + segment->p_filesz, IMAGE_PAGE_SIZE);
    struct mapping text = {MAX(start - into_page, range.start), MIN(end, range.end), .executable = true};
    text.offset = segment->p_offset + text.start - start;
    return text;
}

/* A copy that starts with the ELF header has the build ID of the original. */
static bool may_copy(const struct sideband_mmap *mmap, const struct mapping *file)
{
    const struct object_identity *original = &file->object->identity;
    struct build_id id = build_id_from(mmap->build_id);
    return is_file_code(file) && !text_equal(mmap->path, original->path) &&
           (!id.size || build_id_equal(&id, &original->build_id));
}

void moved_text_find_under(const struct space *space, const struct sideband_mmap *mmap, mapping_vector *out)
{
    if (!classify_may_be_copy(mmap))
        return;
    uint64_t end = saturating_add(mmap->start, mmap->size);
    for (const struct mapping *file = space_first_in(space, mmap->start, end); file;
         file = space_first_in(space, file->end, end)) {
        uint64_t start = MAX(file->start, mmap->start);
        if (may_copy(mmap, file))
            vector_push(out, (struct mapping){start, MIN(file->end, end), file->offset + start - file->start,
                                              file->object, true});
    }
}

static bool maps_at(const struct space *space, const struct mapping *file, uint64_t address)
{
    const struct mapping *there =
        address - file->start < file->end - file->start ? file : space_find(space, address);
    return there && there->object == file->object;
}

static void add_text_beside(const struct space *space, const struct mapping *file, struct address_range range,
                            mapping_vector *out)
{
    GElf_Phdr segment = segment_of(file);
    uint64_t bias = bias_of(file, &segment), first = bias + segment.p_vaddr;
    /* V8 maps a piece from the middle of its own text a second time, among its JIT code. */
    if (!segment.p_filesz ||
        (!maps_at(space, file, first) && !maps_at(space, file, first + segment.p_filesz - 1)))
        return;
    struct mapping text = moved_text_clip(&segment, bias, range);
    text.object = file->object;
    if (text.start < text.end)
        vector_push(out, text);
}

void moved_text_find_beside(const struct space *space, const struct sideband_mmap *mmap,
                            const struct mapping *mapping, mapping_vector *out)
{
    const struct mapping *below = space_find(space, mapping->start - 1);
    if (!below || below->end != mapping->start)
        return;
    if (classify_may_be_copy(mmap) && may_copy(mmap, below))
        add_text_beside(space, below, (struct address_range){mapping->start, mapping->end}, out);
    else if (is_file_code(mapping) && below->object->identity.kind == OBJECT_JIT)
        add_text_beside(space, mapping, (struct address_range){below->start, below->end}, out);
}

static struct dynamic dynamic_of(struct object *object)
{
    struct object *reader = object_with_files(object);
    WITH_LOCK(&reader->lock);
    const struct image *image = locate_image(reader);
    return image ? dynamic_read(image) : (struct dynamic){0};
}

static void add_file(void *context, const struct mapping *mapping)
{
    file_vector *files = context;
    GElf_Phdr segment = is_file_code(mapping) ? segment_of(mapping) : (GElf_Phdr){0};
    if (!segment.p_filesz)
        return;
    uint64_t bias = bias_of(mapping, &segment);
    vector_each (file, files)
        if (file->object == mapping->object && file->bias == bias)
            return;
    vector_push(files, (struct loaded_file){mapping->object, bias, dynamic_of(mapping->object)});
}

static bool is_called(const struct loaded_file *file, const char *name)
{
    if (!name)
        return file->dynamic.is_executable;
    const char *own = file->dynamic.soname ? file->dynamic.soname : file->object->identity.path;
    return text_equal(text_base_name(own), text_base_name(name));
}

/* Without a name, it looks for the program. Of two that fit, one was mapped later, and it may be either. */
static struct loaded_file *find_only(const file_vector *files, const char *name)
{
    struct loaded_file *found = NULL;
    vector_each (file, files) {
        if (!is_called(file, name))
            continue;
        if (found)
            return NULL;
        found = file;
    }
    return found;
}

static void mark_permanent(const file_vector *files, struct loaded_file *file)
{
    if (!file || file->is_permanent)
        return;
    file->is_permanent = true;
    vector_each (name, &file->dynamic.needed)
        mark_permanent(files, find_only(files, *name));
}

bool moved_text_is_permanent(const struct space *space, const struct mapping *text)
{
    AUTO_VECTOR file_vector files = {0};
    add_file(&files, text);
    space_each_new(space, NULL, add_file, &files);
    mark_permanent(&files, find_only(&files, NULL));
    vector_each (file, &files)
        if (file->dynamic.never_unloads)
            mark_permanent(&files, file);
    bool is_permanent = files.count && files.items[0].object == text->object && files.items[0].is_permanent;
    vector_each (file, &files)
        dynamic_free(&file->dynamic);
    return is_permanent;
}
