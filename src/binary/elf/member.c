#include "binary/elf/member.h"

#include "base/file.h"
#include "base/text.h"
#include "binary/elf/dynamic.h"
#include "binary/elf/locate.h"

#include <inttypes.h>

/* From the start of a library to its code. */
#define LONGEST_SEARCH (256 * MIB)

/* The ELF file that starts at `start` in an open file, if it has code at that file's `offset`. */
static struct image *open_if_it_holds(int fd, const char *path, uint64_t start, uint64_t offset)
{
    char magic[SELFMAG];
    if (file_read_at(fd, magic, SELFMAG, start) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0)
        return NULL;
    struct image *image = image_open_within(path, start);
    if (image && image_segment_at(image, offset - start, true))
        return image;
    image_close(image);
    return NULL;
}

/* Every kind of archive is searched alike: for the nearest page with an ELF header whose segments fit. */
static struct image *search(int fd, const char *path, uint64_t offset, uint64_t *start)
{
    struct image *outer = open_if_it_holds(fd, path, 0, offset);
    bool is_own_code = outer != NULL;
    image_close(outer);
    if (is_own_code)
        return NULL;
    for (*start = offset - offset % IMAGE_PAGE_SIZE; *start && offset - *start < LONGEST_SEARCH;
         *start -= IMAGE_PAGE_SIZE) {
        struct image *image = open_if_it_holds(fd, path, *start, offset);
        if (image)
            return image;
    }
    return NULL;
}

static struct image *open_member(const struct object *archive, const struct running_mapping *mapping,
                                 uint64_t *start)
{
    const struct objects *set = archive->set;
    CLEANUP(string_vector_free) string_vector paths = {0};
    if (set->search.symfs)
        vector_push(&paths, memory_format("%s%s", set->search.symfs, mapping->path));
    if (set->origin.live)
        running_list_paths(mapping, &paths);
    else
        vector_push(&paths, memory_string(mapping->path));
    vector_each (path, &paths) {
        struct stat status;
        AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, *path, 0, &status);
        if (fd < 0 || (set->origin.live && mapping->inode && status.st_ino != mapping->inode))
            continue;
        return mapping->offset < (uint64_t)status.st_size ? search(fd, *path, mapping->offset, start) : NULL;
    }
    return NULL;
}

/* A recording of a whole machine maps thousands of plain libraries, and few need ever be opened. */
static bool may_hold_member(const struct object *archive, uint64_t offset)
{
    bool is_library = text_ends_with(archive->name, ".so") || strstr(archive->name, ".so.");
    return offset >= IMAGE_PAGE_SIZE && !is_library && !map_get(&archive->memberless, offset);
}

static char *path_of(const struct object *archive, const struct image *image, uint64_t start)
{
    CLEANUP(dynamic_free) struct dynamic dynamic = {0};
    if (archive->set->origin.live || locate_is_plausible(archive, image))
        dynamic = dynamic_read(image);
    return memory_format("%s" IMAGE_MEMBER_MARK "%" PRIx64 "%s%.255s", archive->identity.path, start,
                         dynamic.soname ? "/" : "", dynamic.soname ? text_base_name(dynamic.soname) : "");
}

struct object *member_find(struct object *archive, const struct running_mapping *mapping, uint64_t *start)
{
    if (!may_hold_member(archive, mapping->offset))
        return NULL;
    struct image *image = open_member(archive, mapping, start);
    if (!image) {
        map_put(&archive->memberless, mapping->offset, archive);
        return NULL;
    }
    AUTO_FREE char *path = path_of(archive, image, *start);
    bool is_live = archive->set->origin.live;
    /* Only while it runs is this known to be the library that ran. Later, the archive must pass the checks.
     */
    struct object_identity identity = archive->identity;
    identity.path = path;
    identity.build_id = (struct build_id){0};
    if (is_live && image->build_id.size)
        identity = (struct object_identity){OBJECT_FILE, path, image->build_id};
    else if (is_live)
        identity.base = (uint64_t)image_stamp(image) << 32 | (uint32_t)identity.base;
    struct object *member = objects_intern(archive->set, &identity, mapping->pid);
    if (is_live)
        running_capture(member, image, mapping->pid);
    else
        image_close(image);
    return member;
}
