#include "binary/symbols/object_symbols.h"

#include "base/file.h"
#include "base/text.h"
#include "binary/elf/locate.h"
#include "binary/same_boot.h"
#include "binary/symbols/elf_symbols.h"
#include "binary/symbols/jit.h"
#include "binary/symbols/kallsyms.h"

#include <errno.h>
#include <unistd.h>

static bool read_from_image(struct object *object)
{
    const struct image *image = locate_image(object);
    if (!image)
        return false;
    if (image_is_intact(image))
        elf_symbols_read(image, locate_debug(object), &object->symbols, &object->arena,
                         object->set->warnings);
    return true;
}

static bool read_kernel_image(struct object *object, const struct kallsyms_query *query)
{
    if (!read_from_image(object))
        return false;
    uint64_t linked_at = query->module ? 0 : elf_symbols_value(object->image, query->reference);
    object->shift =
        query->module || (linked_at && object->identity.base) ? object->identity.base - linked_at : 0;
    return true;
}

static bool is_running_build(struct object *object, const struct kallsyms_query *query)
{
    const struct object_origin *origin = &object->set->origin;
    struct build_id recorded = object_build_id(object), running = build_id_of_kernel(query->module);
    if (recorded.size)
        return build_id_equal(&recorded, &running);
    return (origin->same_release && !origin->other_host) || same_boot_is_proven(object->set);
}

static bool is_running_kernel(struct object *object, const struct kallsyms_query *query)
{
    if (object->set->origin.live)
        return true;
    if (!is_running_build(object, query))
        return false;
    if (!query->module)
        return true;
    /* A module that has been loaded again is somewhere else. */
    AUTO_VECTOR module_vector modules = {0};
    kallsyms_modules(&modules);
    vector_each (module, &modules)
        if (module->start == object->identity.base && text_equal(module->name, query->module))
            return true;
    return false;
}

static bool read_list(struct object *object, const char *path, const struct kallsyms_query *query,
                      struct error *why)
{
    switch (kallsyms_read(path, query, &object->symbols, &object->arena)) {
    case KALLSYMS_READ:
        return object->symbols.count || (query->wanted && !query->module) ||
               error_set(why, "%s has no symbols for it", path);
    case KALLSYMS_UNREADABLE:
        return error_system(why, errno, "cannot read %s", path);
    case KALLSYMS_HIDDEN:
        return error_set(
            why, "%s hides addresses from this user; run as root, or give --kallsyms or --vmlinux", path);
    default:
        return error_set(why, "%s is from another boot", path);
    }
}

/* The path of perf's copy of a kernel's kallsyms, or NULL. The caller frees it. */
static char *cached_list(struct object *kernel)
{
    struct build_id id = object_build_id(kernel);
    return locate_in_cache(kernel->set, &id, "/kallsyms");
}

bool object_symbols_are_cached(struct object *kernel)
{
    AUTO_FREE char *path = cached_list(kernel);
    return path && access(path, R_OK) == 0;
}

static bool read_cached_list(struct object *object, const struct kallsyms_query *query)
{
    const struct object_identity kernel = {OBJECT_KERNEL, OBJECT_KERNEL_PATH};
    AUTO_FREE char *path = cached_list(query->module ? objects_intern(object->set, &kernel, 0) : object);
    struct kallsyms_query of_copy = *query;
    of_copy.is_sorted = true;
    return path && read_list(object, path, &of_copy, &(struct error){0});
}

static void read_kernel(struct object *object)
{
    struct objects *set = object->set;
    bool is_module = object->identity.kind == OBJECT_MODULE;
    AUTO_FREE char *module =
        is_module ? memory_format("%.*s", (int)strcspn(object->name + 1, "]"), object->name + 1) : NULL;
    pthread_mutex_lock(&set->lock);
    AUTO_FREE char *reference = memory_string(set->kernel_reference);
    struct kallsyms_query query = {module, reference, is_module ? set->kernel_base : object->identity.base,
                                   object->wanted.count ? &object->wanted : NULL};
    pthread_mutex_unlock(&set->lock);

    struct error why = {"it is not running here; give --kallsyms or --vmlinux"};
    if (!set->origin.same_host && !set->origin.other_host && !object_build_id(object).size)
        (void)error_set(&why, "the recording does not say which kernel it is; give --kallsyms or --vmlinux");
    if (set->search.vmlinux && !is_module && read_kernel_image(object, &query))
        return;
    if (set->search.kallsyms) {
        if (read_list(object, set->search.kallsyms, &query, &why))
            return;
    } else {
        /* perf's copy is quicker to read than the kernel's own, but its modules may have moved since. */
        if (!is_module && read_cached_list(object, &query))
            return;
        if (is_running_kernel(object, &query) && read_list(object, KALLSYMS_PATH, &query, &why))
            return;
    }
    if (read_kernel_image(object, &query) ||
        (is_module && !set->search.kallsyms && read_cached_list(object, &query)))
        return;
    if (!object->stored_symbols.count)
        warnings_add(set->warnings, "%s: no names: %s", object->name, why.message);
}

/* Anyone can plant a file in /tmp, so it must belong to us, to root or to the process. */
static int open_jit_file(const struct object *object, const char *path)
{
    const struct jit_files *jit = &object->jit;
    const char *symfs = object->set->search.symfs ? object->set->search.symfs : "";
    AUTO_FREE char *whole = memory_format("%s%s", jit->root >= 0 ? "." : symfs, path);
    struct stat status;
    int fd = file_open_regular(jit->root >= 0 ? jit->root : AT_FDCWD, whole, O_NOFOLLOW, &status);
    if (fd < 0 && errno == ENOENT)
        return -1;
    const char *fault = NULL;
    if (fd < 0)
        fault = errno == EINVAL ? "it is not a regular file" : "it cannot be opened";
    else if (status.st_uid != 0 && status.st_uid != geteuid() && status.st_uid != jit->owner)
        fault = "it belongs to another user";
    else if (status.st_mtime < jit->not_before)
        fault = "it is older than the process";
    if (fault) {
        warnings_add(object->set->warnings, "%s: not used, since %s", path, fault);
        file_close(&fd);
    }
    return fd;
}

int object_open_jit_dump(struct object *object)
{
    WITH_LOCK(&object->lock);
    bool is_elsewhere = object->set->origin.other_host && !object->set->search.symfs;
    return object->jit.dump_path && !is_elsewhere ? open_jit_file(object, object->jit.dump_path) : -1;
}

static struct jit_query jit_query_of(const struct object *object)
{
    const struct objects *set = object->set;
    if (set->origin.monotonic_clock)
        return (struct jit_query){&object->expected, set->first_time, set->last_time};
    return (struct jit_query){&object->expected, UINT64_MAX, UINT64_MAX};
}

static struct jit_dump_state read_jit_dump(struct object *object)
{
    struct jit_dump_state state = {0};
    const char *path = object->jit.dump_path;
    AUTO_CLOSE int fd = path ? open_jit_file(object, path) : -1;
    if (fd < 0)
        return state;
    struct error err;
    struct jit_query query = jit_query_of(object);
    if (!jit_read_dump(fd, &query, &object->symbols, &object->arena, &state, &err))
        warnings_add(object->set->warnings, "%s: %s", path, err.message);
    object->changes_over_time = state.monotonic && object->set->origin.monotonic_clock;
    return state;
}

static void read_jit_map(struct object *object, symbol_table *out)
{
    AUTO_FREE char *inner = memory_format("/tmp/perf-%d.map", object->jit.inner_pid);
    const char *path = object->jit.inner_pid ? inner : object->identity.path;
    int held = object->jit.node_map;
    AUTO_CLOSE int opened = held < 0 ? open_jit_file(object, path) : -1;
    int fd = held < 0 ? opened : held;
    struct error err;
    struct jit_query query = jit_query_of(object);
    if (fd >= 0 && !jit_read_map(fd, &query, out, &object->arena, &err))
        warnings_add(object->set->warnings, "%s: %s", path, err.message);
    if (fd < 0 && !object->forked_from && !object->has_runtime && !object->symbols.count)
        warnings_add(object->set->warnings,
                     "%s: no names for JIT code; try node --perf-basic-prof "
                     "--interpreted-frames-native-stack, or java "
                     "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
                     path);
}

/* The dump has times, so the map names only what the dump lacks: other addresses, and all after a cut. */
static void read_jit(struct object *object)
{
    if (object->set->origin.other_host && !object->set->search.symfs)
        return;
    struct jit_dump_state dump = read_jit_dump(object);
    symbols_finish(&object->symbols);
    AUTO_VECTOR symbol_table mapped = {0};
    read_jit_map(object, &mapped);
    size_t dumped_count = object->symbols.count;
    vector_each (code, &mapped) {
        const symbol_table dumped = {object->symbols.items, dumped_count};
        bool is_dumped = symbols_find(&dumped, code->start) || symbols_find(&dumped, code->end - 1);
        if (is_dumped && !dump.cut_at)
            continue;
        if (is_dumped)
            code->since = saturating_add(code->since, dump.cut_at);
        vector_push(&object->symbols, *code);
    }
    symbols_finish(&object->symbols);
    map_free(&object->expected);
}

void object_symbols_read(struct object *object)
{
    if (object->symbols_read)
        return;
    object->symbols_read = true;
    if (object_is_kernel(object))
        read_kernel(object);
    else if (object->identity.kind == OBJECT_JIT)
        read_jit(object);
    else
        read_from_image(object);
}

static void forget_own_symbols(struct object *object)
{
    WITH_LOCK(&object->lock);
    vector_free(&object->symbols);
    map_free(&object->found_sources);
    arena_free(&object->arena);
    object->symbols_read = false;
}

void object_symbols_forget_jit(struct object *object)
{
    struct object *parent = object->forked_from;
    forget_own_symbols(object);
    if (parent)
        forget_own_symbols(parent);
}
