#include "binary/elf/locate.h"

#include "base/file.h"
#include "base/text.h"
#include "binary/borrow.h"
#include "binary/elf/packed.h"
#include "binary/elf/running.h"
#include "binary/elf/vdso.h"
#include "binary/same_boot.h"

#include <dlfcn.h>
#include <errno.h>
#include <libdeflate.h>

#define SYSTEM_DEBUG "/usr/lib/debug"
#define DELETED_ADVICE "it was deleted, and this user may not read it from the process; root can"

static const char *symfs(const struct object *object)
{
    return object->set->search.symfs ? object->set->search.symfs : "";
}

static struct image *open_or_explain(const struct object *object, const char *path, struct error *why)
{
    struct image *image = object->identity.kind == OBJECT_MODULE ? packed_open(path) : image_open(path);
    if (image)
        return image;
    int code = errno;
    if (code == EINVAL || code == ENOEXEC)
        (void)error_set(why, code == EINVAL ? "it is not a regular file" : "it is not an ELF file");
    else if (code == EBADMSG)
        (void)error_set(why, "it is damaged, or unpacks to over the limit of 256 MiB");
    else
        (void)error_system(why, code, "cannot open it");
    why->code = code;
    return NULL;
}

static void warn_unused(const struct object *object, const char *path, const char *why)
{
    warnings_add(object->set->warnings, "%s: not used for %s: %s", path, object->identity.path, why);
}

/* Takes over `path`, which may be NULL. Most places that are tried hold nothing, and that gets no warning. */
static struct image *open_with_id(const struct object *object, char *path, const struct build_id *id)
{
    if (!path)
        return NULL;
    struct error why;
    struct image *image = open_or_explain(object, path, &why);
    if (!image && (why.code == ENOMEM || why.code == EMFILE || why.code == ENFILE || why.code == ENOEXEC ||
                   why.code == EBADMSG))
        warn_unused(object, path, why.message);
    free(path);
    if (image && build_id_equal(&image->build_id, id))
        return image;
    image_close(image);
    return NULL;
}

static char *path_by_id(const char *root, const char *folder, const struct build_id *id, const char *ending)
{
    struct build_id_text hex = build_id_text(id);
    return memory_format("%s%s/.build-id/%.2s/%s%s", root, folder, hex.text, hex.text + 2, ending);
}

char *locate_in_cache(const struct objects *objects, const struct build_id *id, const char *file)
{
    const char *cache = objects->search.build_id_cache;
    return cache && id->size ? path_by_id("", cache, id, file) : NULL;
}

/* `finder` names a function of libdebuginfod, which asks the servers in $DEBUGINFOD_URLS. */
static struct image *fetch(const struct object *object, const char *finder, const struct build_id *id)
{
    if (!object->set->search.debuginfod)
        return NULL;
    /* Loaded on request: it brings in curl and TLS, which would slow the start of every command. */
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_NODELETE);
    if (!library) {
        warnings_add(object->set->warnings, "--debuginfod needs libdebuginfod.so.1 (Debian: libdebuginfod1)");
        return NULL;
    }
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    int (*find)(void *client, const unsigned char *id, int size, char **path) = dlsym(library, finder);
    void (*end)(void *client) = dlsym(library, "debuginfod_end");
    void *client = begin && find && end ? begin() : NULL;
    char *path = NULL;
    AUTO_CLOSE int fd = client ? find(client, id->bytes, id->size, &path) : -ENOSYS;
    if (client)
        end(client);
    dlclose(library);
    if (fd < 0 && fd != -ENOENT)
        warnings_add(object->set->warnings, "debuginfod failed: %s", strerror(-fd));
    return fd < 0 ? NULL : open_with_id(object, path, id);
}

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* Whether a file may stand for a mapping that has no build ID. If not, says why. */
static bool plausible_without_id(const struct object *object, const struct image *image, struct error *why)
{
    const struct object_identity *identity = &object->identity;
    const struct object_origin *origin = &object->set->origin;
    bool same_number = identity->inode && identity->inode == image->status.st_ino;
    if (!same_number && !origin->same_host)
        return error_set(why,
                         "the recording gives no build ID for it and %s from another machine (--symfs / "
                         "trusts the file here)",
                         origin->other_host ? "is" : "may be");
    /* A linker deletes its output first, and the new file often gets the old one's number. */
    uint32_t generation = (uint32_t)identity->base, stamp = (uint32_t)(identity->base >> 32);
    bool replaced = same_number ? generation && image->generation && generation != image->generation
                                : identity->inode && identity->device == image->status.st_dev;
    if (replaced || (stamp && stamp != image_stamp(image)) ||
        (origin->written.tv_sec && is_later(image->status.st_mtim, origin->written)))
        return error_set(why, "the file has changed since the recording, which gives no build ID for it");
    return true;
}

bool locate_is_plausible(const struct object *object, const struct image *image)
{
    const char *root = object->set->search.symfs;
    return (root && text_starts_with(image->path, root)) ||
           plausible_without_id(object, image, &(struct error){0});
}

static struct image *open_by_path(const struct object *object, const char *path, const struct build_id *id,
                                  bool trusted, struct error *why)
{
    struct image *image = open_or_explain(object, path, why);
    if (!image)
        return NULL;
    if (id->size && !build_id_equal(&image->build_id, id))
        (void)error_set(why, "its build ID is %s, but the recording has %s",
                        image->build_id.size ? build_id_text(&image->build_id).text : "missing",
                        build_id_text(id).text);
    else if (id->size || trusted || plausible_without_id(object, image, why))
        return image;
    image_close(image);
    return NULL;
}

static char *path_on_disk(const struct object *object)
{
    const char *path = object->identity.path;
    size_t length =
        strlen(path) - (text_ends_with(path, OBJECT_DELETED_SUFFIX) ? strlen(OBJECT_DELETED_SUFFIX) : 0);
    return memory_format("%.*s", (int)length, path);
}

static struct image *find_file(const struct object *object, const struct build_id *id, struct error *why)
{
    AUTO_FREE char *plain = path_on_disk(object);
    AUTO_FREE char *path = memory_format("%s%s", symfs(object), plain);
    if (!id->size && !text_equal(plain, object->identity.path)) {
        (void)error_set(why, object->set->origin.live
                                 ? DELETED_ADVICE
                                 : "it was deleted, and the recording gives no build ID for it");
        return NULL;
    }
    struct image *image = open_by_path(object, path, id, object->set->search.symfs, why);
    if (!image && object->set->origin.live && !text_equal(plain, object->identity.path))
        (void)error_set(why, DELETED_ADVICE);
    /* What --symfs lacks may be here all the same, if it is provably the same. */
    if (!image && object->set->search.symfs && (id->size || object->identity.inode))
        image = open_by_path(object, plain, id, false, &(struct error){0});
    if (image || !id->size)
        return image;
    if (object->set->search.symfs)
        image = open_with_id(object, memory_format("%s/%s", symfs(object), text_base_name(plain)), id);

    if (!image)
        image = open_with_id(object, locate_in_cache(object->set, id, "/elf"), id);
    if (!image)
        image = open_with_id(object, locate_in_cache(object->set, id, ""), id);
    if (!image && object->mapped_by > 0 && object->set->origin.same_host)
        image = open_with_id(object, memory_format("/proc/%d/root%s", object->mapped_by, plain), id);
    return image ? image : fetch(object, "debuginfod_find_executable", id);
}

static struct image *find_vdso(const struct object *object, const struct build_id *id, struct error *why)
{
    const struct object_origin *origin = &object->set->origin;
    /* The identity's base is set for a 32-bit process. */
    struct image *own = object->identity.base ? vdso_open_compat() : vdso_open();
    if (own && (id->size ? build_id_equal(&own->build_id, id)
                         : origin->same_release || same_boot_is_proven(object->set)))
        return own;
    image_close(own);
    (void)error_set(why, "it is not the one that this kernel has");
    return object->identity.base ? NULL : open_with_id(object, locate_in_cache(object->set, id, "/vdso"), id);
}

/* A copy of the modules may be compressed otherwise than those that were loaded. */
static struct image *find_module(const struct object *object, const struct build_id *id)
{
    static const char *const endings[] = {"", ".xz", ".zst", ".gz"};
    const char *path = object->identity.path, *extension = strstr(text_base_name(path), ".ko");
    int length = (int)(extension ? (size_t)(extension - path) + strlen(".ko") : strlen(path));
    struct image *image = NULL;
    for (size_t i = 0; i < countof(endings) && !image; i++)
        image = open_with_id(object, memory_format("%s%.*s%s", symfs(object), length, path, endings[i]), id);
    return image;
}

static struct image *find_kernel(const struct object *object, const struct build_id *id)
{
    const char *given = object->set->search.vmlinux;
    if (given && object->identity.kind == OBJECT_KERNEL) {
        struct image *image = image_open(given);
        if (image && (!id->size || build_id_equal(&image->build_id, id)))
            return image;
        warnings_add(object->set->warnings, "%s: not used, since %s", given,
                     image ? "its build ID is not the recorded kernel's"
                           : "it cannot be opened as an ELF file");
        image_close(image);
    }
    if (!id->size)
        return NULL;
    struct image *image = open_with_id(object, path_by_id(symfs(object), SYSTEM_DEBUG, id, ".debug"), id);
    if (!image && object->identity.path[0] == '/')
        image = find_module(object, id);
    if (!image)
        image = open_with_id(object, locate_in_cache(object->set, id, "/elf"), id);
    return image ? image : fetch(object, "debuginfod_find_debuginfo", id);
}

struct image *locate_image(struct object *object)
{
    if (!object->image)
        running_open_announced(object);
    if (object->image_sought || object->image)
        return object->image;
    object->image_sought = true;
    if (object->set->lender && borrow_images(object))
        return object->image;
    struct build_id id = object_build_id(object);
    struct error why = {0};
    if (object->identity.kind == OBJECT_FILE)
        object->image = find_file(object, &id, &why);
    else if (object->identity.kind == OBJECT_VDSO)
        object->image = find_vdso(object, &id, &why);
    else if (object_is_kernel(object))
        object->image = find_kernel(object, &id);

    if (!object->image && why.message[0])
        warnings_add(object->set->warnings, "%s: %s: %s", object->identity.path,
                     object->stored_symbols.count ? "only the recording's own names are shown" : "no names",
                     why.message);
    return object->image;
}

/* The checksum counts when there is no build ID. A file that is there and of no use gets a warning. */
static struct image *open_debug(const struct object *object, const char *path, uint32_t checksum)
{
    const struct image *image = object->image;
    struct stat status;
    if (stat(path, &status) != 0 || file_status_is_same(&status, &image->status))
        return NULL;
    struct error why;
    struct image *debug = open_or_explain(object, path, &why);
    if (debug && (image->build_id.size ? build_id_equal(&debug->build_id, &image->build_id)
                                       : libdeflate_crc32(0, debug->data, debug->size) == checksum))
        return debug;
    warn_unused(object, path, debug ? "it is from another build" : why.message);
    image_close(debug);
    return NULL;
}

/* With its last slash. That of a library in an archive is the archive's. */
static char *folder_of(const struct object *object)
{
    char *path = path_on_disk(object), *mark = strstr(path, IMAGE_MEMBER_MARK);
    if (mark)
        *mark = '\0';
    path[text_base_name(path) - path] = '\0';
    return path;
}

/* .gnu_debuglink holds a file's name and its checksum. */
static struct image *follow_debug_link(const struct object *object, const char *root)
{
    struct cursor link = cursor_over(image_section(object->image, ".gnu_debuglink").bytes);
    const char *name = cursor_string(&link);
    cursor_skip(&link, -cursor_offset(&link) % 4);
    uint32_t checksum = cursor_u32(&link);
    if (cursor_overran(&link))
        return NULL;

    AUTO_FREE char *folder = folder_of(object);
    static const char *const places[][2] = {{"", ""}, {"", ".debug/"}, {SYSTEM_DEBUG, ""}};
    for (size_t i = 0; i < countof(places); i++) {
        AUTO_FREE char *path = memory_format("%s%s%s%s%s", root, places[i][0], folder, places[i][1], name);
        struct image *debug = open_debug(object, path, checksum);
        if (debug)
            return debug;
    }
    return NULL;
}

void locate_debug_under(struct object *object, const char *root)
{
    if (object->debug || image_section(object->image, ".debug_info").scn)
        return;
    const struct build_id *id = &object->image->build_id;
    AUTO_FREE char *path = id->size ? path_by_id(root, SYSTEM_DEBUG, id, ".debug") : NULL;
    if (path)
        object->debug = open_debug(object, path, 0);
    if (!object->debug)
        object->debug = follow_debug_link(object, root);
}

struct image *locate_debug(struct object *object)
{
    if (object->debug_sought || !locate_image(object))
        return object->debug;
    object->debug_sought = true;
    if (image_section(object->image, ".debug_info").scn)
        return object->debug = object->image;
    const struct build_id *id = &object->image->build_id;
    if (object->set->search.symfs)
        locate_debug_under(object, symfs(object));
    locate_debug_under(object, "");
    if (!object->debug)
        object->debug = open_with_id(object, locate_in_cache(object->set, id, "/debug"), id);
    if (!object->debug && id->size)
        object->debug = fetch(object, "debuginfod_find_debuginfo", id);
    const struct image *last = object->debug ? object->debug : object->image;
    if (image_is_cut_short(last))
        warnings_add(object->set->warnings,
                     "%s: cannot read its symbols or debug information: the file is cut short", last->path);
    return object->debug;
}

bool locate_shared_debug(struct object *object)
{
    const struct image *debug = object->debug;
    struct shared_link link;
    if (!image_shared_link(debug, &link))
        return true;
    const char *name = link.path;

    /* A relative link starts from where the debug file really is, and it is often reached by a symlink. */
    AUTO_FREE char *real = realpath(debug->path, NULL);
    const char *from = real ? real : object->identity.path;
    char *path = name[0] == '/' ? memory_format("%s%s", symfs(object), name)
                                : memory_format("%.*s%s", (int)(text_base_name(from) - from), from, name);
    object->shared_debug = open_with_id(object, path, &link.id);
    if (!object->shared_debug)
        object->shared_debug =
            open_with_id(object, path_by_id(symfs(object), SYSTEM_DEBUG, &link.id, ".debug"), &link.id);
    if (!object->shared_debug)
        object->shared_debug = fetch(object, "debuginfod_find_debuginfo", &link.id);
    if (!object->shared_debug)
        warnings_add(object->set->warnings,
                     "%s: no lines or inline frames, since its dwz file %s is missing or from another build",
                     object->identity.path, name);
    return object->shared_debug != NULL;
}

struct image *locate_package(struct object *object)
{
    AUTO_FREE char *recorded = path_on_disk(object);
    const char *debug = object->debug->path;
    int stem = (int)(strlen(debug) - (text_ends_with(debug, ".debug") ? strlen(".debug") : 0));
    CLEANUP(string_vector_free) string_vector paths = {0};
    if (strstr(recorded, IMAGE_MEMBER_MARK)) {
        AUTO_FREE char *folder = folder_of(object);
        vector_push(&paths, memory_format("%s%s%s.dwp", symfs(object), folder, object->name));
    } else {
        vector_push(&paths, memory_format("%s.dwp", object->image->path));
        vector_push(&paths, memory_format("%s%s.dwp", symfs(object), recorded));
        vector_push(&paths, memory_format("%s" SYSTEM_DEBUG "%s.dwp", symfs(object), recorded));
    }
    if (object->debug != object->image) {
        vector_push(&paths, memory_format("%s.dwp", debug));
        vector_push(&paths, memory_format("%.*s.dwp", stem, debug));
    }
    for (size_t i = 0; i < paths.count && !object->package; i++) {
        struct error why;
        object->package = open_or_explain(object, paths.items[i], &why);
        if (!object->package && (why.code == ENOEXEC || why.code == EINVAL))
            warn_unused(object, paths.items[i], why.message);
    }
    return object->package;
}

struct object *locate_given(struct objects *objects, struct image *image, struct image *debug)
{
    AUTO_FREE char *real = realpath(image->path, NULL);
    struct object *object = objects_intern(
        objects, &(struct object_identity){OBJECT_FILE, real ? real : image->path, image->build_id}, 0);
    object->image = image;
    object->debug = debug;
    object->debug_sought = debug != NULL;
    return object;
}
