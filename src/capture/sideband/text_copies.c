#include "capture/sideband/text_copies.h"

#include "base/file.h"
#include "base/remote_memory.h"
#include "base/text.h"
#include "binary/elf/running.h"
#include "process/classify.h"
#include "process/moved_text.h"

#include <limits.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define COMPARED_PAGES 16

/* In lines of /proc/PID/maps, from a copy to what is left of its original. */
#define MAX_DISTANCE 16

/* Breakpoints and patches may have changed one byte in this many. */
#define CHANGED_SHARE 16

/* Fewer equal bytes than this may be chance. */
#define MIN_EQUAL_BYTES 32

enum likeness {
    LIKENESS_UNKNOWN, /* the memory cannot be read, or is still empty */
    LIKENESS_SAME,
    LIKENESS_DIFFERENT,
};

/* A binary that may have been copied, with its mapping's record. */
struct original {
    const struct sideband_mmap *mmap;
    struct image *image;
    bool is_placed; /* the mapping is of one of its segments, which gives the bias */
    uint64_t bias;
};

struct search {
    int pid;
    bool may_read;
    const struct procfs_maps *maps;
    bool saw_load;                /* the caller will check what is found against where the loader put it */
    struct original below, above; /* the latest that were opened */

    struct sideband_mmap program_mmap; /* where its first instruction would be */
    char program_path[PATH_MAX];
    struct original program;

    VECTOR(struct sideband_mmap) found;
};

/* Zeros count for nothing, since the copying may not have got that far. */
static enum likeness compare(int pid, const struct image *image, const struct mapping *text)
{
    size_t equal = 0, unequal = 0;
    uint64_t size = text->end - text->start, step = align_up(size / COMPARED_PAGES + 1, IMAGE_PAGE_SIZE);
    for (uint64_t at = 0; at < size && text->offset + at < image->size; at += step) {
        uint8_t memory[IMAGE_PAGE_SIZE];
        const uint8_t *file = image->data + text->offset + at;
        size_t got = remote_memory_read(pid, text->start + at, memory,
                                        MIN(sizeof memory, image->size - text->offset - at));
        for (size_t i = 0; i < got; i++) {
            equal += memory[i] && memory[i] == file[i];
            unequal += memory[i] && memory[i] != file[i];
        }
    }
    if (unequal > equal / CHANGED_SHARE)
        return LIKENESS_DIFFERENT;
    return equal >= MIN_EQUAL_BYTES ? LIKENESS_SAME : LIKENESS_UNKNOWN;
}

static bool are_of_one_file(const struct sideband_mmap *a, const struct sideband_mmap *b)
{
    return a && b && a->inode == b->inode && a->major == b->major && a->minor == b->minor;
}

/* A binary's segments lie side by side, so a file that is mapped alone is none. */
static bool may_be_copy(const struct procfs_maps *maps, const struct sideband_mmap *mmap)
{
    const struct sideband_mmap *before = mmap > maps->all.items ? mmap - 1 : NULL;
    const struct sideband_mmap *after = mmap < vector_last(&maps->all) ? mmap + 1 : NULL;
    if (!mmap->inode)
        return classify_may_be_copy(mmap);
    return classify_kind(mmap) == OBJECT_JIT ||
           (!are_of_one_file(mmap, before) && !are_of_one_file(mmap, after));
}

static struct original place(const struct sideband_mmap *mmap, struct image *image)
{
    const GElf_Phdr *segment =
        image ? image_segment_at(image, mmap->offset, mmap->protection & PROT_EXEC) : NULL;
    if (!segment || !mmap->start)
        return (struct original){mmap, image};
    return (struct original){mmap, image, true, image_bias(segment, mmap->start, mmap->offset)};
}

static void open_original(struct search *search, struct original *original, const struct sideband_mmap *mmap)
{
    if (original->mmap == mmap)
        return;
    image_close(original->image);
    *original = (struct original){0};
    if (!mmap)
        return;
    struct running_mapping mapping = {search->pid,  mmap->start, mmap->start + mmap->size,
                                      mmap->offset, mmap->path,  .inode = mmap->inode};
    *original = place(mmap, running_open(&mapping));
}

/* The nearest mapping of another file in one direction, or NULL. */
static const struct sideband_mmap *nearest_file(const struct procfs_maps *maps,
                                                const struct sideband_mmap *copy, int direction)
{
    size_t i = (size_t)(copy - maps->all.items) + direction;
    for (int steps = 0; steps < MAX_DISTANCE && i < maps->all.count; steps++, i += direction) {
        const struct sideband_mmap *mmap = &maps->all.items[i];
        if (mmap->inode && classify_kind(mmap) == OBJECT_FILE && !are_of_one_file(mmap, copy))
            return mmap;
    }
    return NULL;
}

static uint64_t entry_address(int pid)
{
    AUTO_FREE char *path = memory_format("/proc/%d/auxv", pid);
    AUTO_BUFFER struct buffer auxv = {0};
    file_read(AT_FDCWD, path, &auxv);
    for (struct cursor in = cursor_over(buffer_bytes(&auxv)); cursor_left(&in);) {
        uint64_t type = cursor_u64(&in), value = cursor_u64(&in);
        if (type == AT_ENTRY)
            return value;
    }
    return 0;
}

/* When all its segments have been copied, the program is not mapped at all. */
static void open_program(struct search *search)
{
    if (search->program.mmap)
        return;
    search->program.mmap = &search->program_mmap;
    AUTO_FREE char *path = memory_format("/proc/%d/exe", search->pid);
    if (readlink(path, search->program_path, sizeof search->program_path - 1) < 0)
        return;
    struct image *image = image_open(path);
    struct bytes entry = image ? image_bytes_at(image, image->header.e_entry, PF_X) : bytes_of(NULL, 0);
    if (entry.size)
        search->program_mmap = (struct sideband_mmap){search->pid,
                                                      search->pid,
                                                      entry_address(search->pid),
                                                      .offset = (uint64_t)(entry.data - image->data),
                                                      .major = major(image->status.st_dev),
                                                      .minor = minor(image->status.st_dev),
                                                      .inode = image->status.st_ino,
                                                      .protection = PROT_EXEC,
                                                      .path = search->program_path};
    search->program = place(&search->program_mmap, image);
}

/* Adds what `copy` holds of an original's text. Unless the original is sure to be loaded, the bytes must
 * match. */
static bool add_text(struct search *search, const struct sideband_mmap *copy, const struct original *original,
                     bool is_loaded)
{
    if (!original->is_placed)
        return false;
    const struct image *image = original->image;
    size_t before = search->found.count;
    vector_each (segment, &image->segments) {
        struct mapping text = moved_text_clip(segment, original->bias,
                                              (struct address_range){copy->start, copy->start + copy->size});
        if (!(segment->p_flags & PF_X) || text.start >= text.end)
            continue;
        enum likeness likeness = search->may_read ? compare(search->pid, image, &text) : LIKENESS_UNKNOWN;
        if (likeness == LIKENESS_DIFFERENT || (likeness == LIKENESS_UNKNOWN && !is_loaded))
            continue;
        struct sideband_mmap found = *original->mmap;
        found.start = text.start;
        found.size = text.end - text.start;
        found.offset = text.offset;
        found.protection = PROT_READ | PROT_EXEC;
        found.flags = MAP_PRIVATE;
        vector_push(&search->found, found);
    }
    return search->found.count > before;
}

static void examine(struct search *search, const struct sideband_mmap *copy)
{
    open_original(search, &search->below, nearest_file(search->maps, copy, -1));
    open_original(search, &search->above, nearest_file(search->maps, copy, 1));
    const struct original *below = &search->below, *above = &search->above;
    bool is_between = are_of_one_file(below->mmap, above->mmap) && below->bias == above->bias;
    if (add_text(search, copy, below, is_between || search->saw_load))
        return;
    if (add_text(search, copy, above, search->saw_load))
        return;
    open_program(search);
    add_text(search, copy, &search->program, true);
}

static void search_free(struct search *search)
{
    image_close(search->below.image);
    image_close(search->above.image);
    image_close(search->program.image);
    vector_free(&search->found);
}

void text_copies_synthesize(const struct procfs_maps *maps, int pid, bool may_read,
                            const struct sideband_stamp *stamp, struct buffer *out)
{
    CLEANUP(search_free) struct search search = {pid, may_read, maps};
    vector_each (mmap, &maps->all)
        if ((mmap->protection & PROT_EXEC) && may_be_copy(maps, mmap))
            examine(&search, mmap);
    vector_each (mmap, &search.found)
        sideband_encode_mmap(out, mmap, stamp);
}

static bool overlaps(const struct sideband_mmap *mmap, const struct mapping *text)
{
    return mmap->start < text->end && text->start < mmap->start + mmap->size;
}

static bool is_still_loaded(int pid, bool may_read, const struct mapping *text)
{
    CLEANUP(procfs_maps_free) struct procfs_maps maps = procfs_read_maps(pid, true);
    CLEANUP(search_free) struct search search = {pid, may_read, &maps, .saw_load = true};
    vector_each (mmap, &maps.all)
        if (overlaps(mmap, text) && may_be_copy(&maps, mmap))
            examine(&search, mmap);
    vector_each (mmap, &search.found)
        if (mmap->start - mmap->offset == text->start - text->offset &&
            text_starts_with(mmap->path, text->object->identity.path))
            return true;
    return false;
}

bool text_copies_confirm(int pid, bool may_read, const struct mapping *text, bool is_permanent)
{
    if (!is_permanent)
        return is_still_loaded(pid, may_read, text);
    if (!may_read)
        return true;
    const struct object_identity *identity = &text->object->identity;
    struct image *image = running_open(&(struct running_mapping){
        pid, text->start, text->end, text->offset, identity->path, identity->build_id, identity->inode});
    bool differs = image && compare(pid, image, text) == LIKENESS_DIFFERENT;
    image_close(image);
    return !differs;
}
