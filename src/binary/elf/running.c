#include "binary/elf/running.h"

#include "base/file.h"
#include "base/text.h"
#include "binary/elf/loaded.h"
#include "binary/elf/locate.h"

#include <inttypes.h>
#include <time.h>
#include <unistd.h>

/* In /proc/PID/stat, counting from the field after the command's name. */
#define START_TIME_FIELD 19

#define LARGEST_COPY (32 * MIB)

void running_list_paths(const struct running_mapping *mapping, string_vector *paths)
{
    vector_push(paths, memory_string(mapping->path));
    vector_push(paths, memory_format("/proc/%d/root%s", mapping->pid, mapping->path));
    vector_push(paths, memory_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, mapping->pid, mapping->start,
                                     mapping->end));
    vector_push(paths, memory_format("/proc/%d/exe", mapping->pid));
}

struct image *running_open(const struct running_mapping *mapping)
{
    CLEANUP(string_vector_free) string_vector paths = {0};
    running_list_paths(mapping, &paths);
    vector_each (path, &paths) {
        struct image *image = image_open(*path);
        if (image && (mapping->build_id.size ? build_id_equal(&image->build_id, &mapping->build_id)
                                             : image->status.st_ino == mapping->inode))
            return image;
        image_close(image);
    }
    /* By now something else may be at that address, so this needs a build ID or a fresh look at /proc. */
    if (!mapping->build_id.size && !text_ends_with(mapping->path, OBJECT_DELETED_SUFFIX))
        return NULL;
    struct image *image = loaded_image(mapping->pid, mapping->start, mapping->offset, mapping->path);
    if (!image || !mapping->build_id.size || build_id_equal(&image->build_id, &mapping->build_id))
        return image;
    image_close(image);
    return NULL;
}

static bool differs_from(const char *own_path, int32_t pid, const char *name)
{
    AUTO_FREE char *path = memory_format("/proc/%d/%s", pid, name);
    struct stat theirs, ours;
    return stat(path, &theirs) == 0 && stat(own_path, &ours) == 0 && !file_status_is_same(&theirs, &ours);
}

static bool has_own_root(int32_t pid)
{
    return differs_from("/proc/self/ns/mnt", pid, "ns/mnt") || differs_from("/", pid, "root/");
}

/*
 * `cp` changes a file in place, and a mapping with it. Package managers never do that, so only small files
 * from elsewhere are worth a copy of our own.
 */
static struct image *copy_if_at_risk(struct object *object, struct image *image)
{
    struct objects *objects = object->set;
    const char *path = object->identity.path;
    bool installed = text_starts_with(path, "/usr/") || text_starts_with(path, "/lib");
    if (!image->mapped || installed || image->size > LARGEST_COPY ||
        objects->copied_bytes > objects->max_copied_bytes)
        return image;
    struct image *copy = image_from_memory(bytes_of(image->data, image->size), path);
    if (!copy || !image_is_intact(image)) {
        image_close(copy);
        return image;
    }
    objects->copied_bytes += object->copied_bytes = image->size;
    copy->status = image->status;
    image_close(image);
    return copy;
}

static void capture(struct object *object, struct image *image, int32_t pid)
{
    object->captured = true;
    if (object->image || !image) {
        image_close(image);
        return;
    }
    object->image = copy_if_at_risk(object, image);
    if (has_own_root(pid)) {
        AUTO_FREE char *root = memory_format("/proc/%d/root", pid);
        locate_debug_under(object, root);
    }
}

void running_capture(struct object *object, struct image *image, int32_t pid)
{
    WITH_LOCK(&object->lock);
    capture(object, image, pid);
}

bool running_announce(struct object *object, const struct running_mapping *mapping)
{
    if (object->announced)
        return false;
    size_t path_size = strlen(mapping->path) + 1;
    struct running_mapping *copy = memory_allocate(sizeof *copy + path_size);
    *copy = *mapping;
    copy->path = memcpy(copy + 1, mapping->path, path_size);
    object->announced = copy;
    return true;
}

void running_open_announced(struct object *object)
{
    struct running_mapping *mapping = object->announced;
    if (!mapping)
        return;
    if (!object->captured && !object->image)
        capture(object, running_open(mapping), mapping->pid);
    object->announced = NULL;
    free(mapping);
}

/* The last number on the "NSpid:" line is the pid in the innermost namespace. */
int32_t running_inner_pid(int32_t pid)
{
    AUTO_FREE char *status = file_read_line(AT_FDCWD, "/proc/%d/status", pid);
    char *rest = status ? strstr(status, "\nNSpid:") : NULL;
    if (!rest)
        return 0;
    rest++;
    const char *last = strrchr(text_take_line(&rest), '\t');
    int64_t number;
    return last && text_to_signed(last + 1, &number) ? (int32_t)number : 0;
}

time_t running_start_time(int32_t pid)
{
    AUTO_FREE char *line = file_read_line(AT_FDCWD, "/proc/%d/stat", pid);
    const char *after_name = line ? strrchr(line, ')') : NULL;
    CLEANUP(string_vector_free) string_vector fields = {0};
    text_split(after_name ? after_name + 1 : "", " ", &fields);
    int64_t ticks;
    struct timespec since_boot;
    if (fields.count <= START_TIME_FIELD || !text_to_signed(fields.items[START_TIME_FIELD], &ticks) ||
        clock_gettime(CLOCK_BOOTTIME, &since_boot) != 0)
        return 0;
    /* Two seconds early, for the rounding of three clocks. */
    return time(NULL) - (since_boot.tv_sec - ticks / sysconf(_SC_CLK_TCK)) - 2;
}

void running_capture_jit(struct object *object, int32_t pid)
{
    WITH_LOCK(&object->lock);
    struct jit_files *jit = &object->jit;
    if (jit->captured)
        return;
    jit->captured = true;
    AUTO_FREE char *process = memory_format("/proc/%d", pid);
    AUTO_FREE char *root = memory_format("/proc/%d/root", pid);
    struct stat status;
    if (stat(process, &status) == 0)
        jit->owner = status.st_uid;
    jit->inner_pid = running_inner_pid(pid);
    jit->not_before = running_start_time(pid);
    if (has_own_root(pid)) {
        /* Holding the namespace keeps its mounts, such as a private /tmp, after the process has gone. */
        AUTO_FREE char *space = memory_format("/proc/%d/ns/mnt", pid);
        jit->root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
        jit->mounts = open(space, O_RDONLY | O_CLOEXEC);
    }
}

void running_adopt_node_map(struct object *object, int fd)
{
    WITH_LOCK(&object->lock);
    file_close(&object->jit.node_map);
    object->jit.node_map = fd;
}
