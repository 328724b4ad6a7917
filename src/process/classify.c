#include "process/classify.h"

#include "base/text.h"
#include "lib/trace/layout.h"

#include <fnmatch.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

static bool is_anonymous(const struct sideband_mmap *mmap)
{
    static const char *const prefixes[] = {"//anon", "/dev/zero", "/anon_hugepage", "/SYSV",
                                           "[anon",  "[heap]",    "[stack"};
    for (size_t i = 0; i < countof(prefixes); i++)
        if (text_starts_with(mmap->path, prefixes[i]))
            return true;
    /* A memory file is either a binary that was run from memory, or the second view of JIT code. */
    return text_starts_with(mmap->path, "/memfd:") && !mmap->build_id.size;
}

enum object_kind classify_kind(const struct sideband_mmap *mmap)
{
    const char *path = mmap->path;
    if (mmap->kernel) {
        if (text_starts_with(path, OBJECT_KERNEL_PATH))
            return OBJECT_KERNEL;
        return path[0] == '/' || path[0] == '[' ? OBJECT_MODULE : OBJECT_PLAIN;
    }
    if (text_equal(path, LAYOUT_PATH))
        return OBJECT_PLAIN;
    if (is_anonymous(mmap))
        return mmap->protection & PROT_EXEC ? OBJECT_JIT : OBJECT_PLAIN;
    if (text_equal(path, "[vdso]"))
        return OBJECT_VDSO;
    return path[0] == '/' ? OBJECT_FILE : OBJECT_PLAIN;
}

struct mapping classify_mapping(struct objects *objects, const struct sideband_mmap *mmap)
{
    struct mapping mapping = {mmap->start, saturating_add(mmap->start, mmap->size), mmap->start, NULL,
                              mmap->kernel || (mmap->protection & PROT_EXEC)};
    struct object_identity identity = {classify_kind(mmap), mmap->path, build_id_from(mmap->build_id)};
    switch (identity.kind) {
    case OBJECT_JIT:
        mapping.object = objects_jit(objects, mmap->pid);
        return mapping;
    case OBJECT_FILE:
        mapping.offset = mmap->offset;
        identity.device = makedev(mmap->major, mmap->minor);
        identity.inode = mmap->inode;
        identity.base = mmap->generation;
        break;
    case OBJECT_VDSO:
        mapping.offset = 0;
        identity.base = mmap->start <= UINT32_MAX;
        break;
    case OBJECT_KERNEL:
        /* The path ends in the name of a symbol, and the offset is that symbol's address. */
        identity.path = OBJECT_KERNEL_PATH;
        identity.base = mmap->path[strlen(OBJECT_KERNEL_PATH)] ? mmap->offset : 0;
        if (!mapping.end)
            mapping.end = UINT64_MAX;
        break;
    case OBJECT_MODULE:
        identity.base = mmap->start;
        break;
    default:
        break;
    }
    mapping.object = objects_intern(objects, &identity, mmap->pid);
    return mapping;
}

bool classify_may_be_copy(const struct sideband_mmap *mmap)
{
    return is_anonymous(mmap) || (mmap->flags & (MAP_HUGETLB | MAP_SHARED)) ||
           text_ends_with(mmap->path, OBJECT_DELETED_SUFFIX);
}

bool classify_is_jit_dump(const struct sideband_mmap *mmap)
{
    return text_ends_with(mmap->path, ".dump") &&
           fnmatch("jit-[0-9]*.dump", text_base_name(mmap->path), 0) == 0;
}
