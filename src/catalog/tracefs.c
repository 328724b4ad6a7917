#include "catalog/tracefs.h"

#include "base/file.h"
#include "base/text.h"
#include "catalog/tracepoints.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From <linux/mount.h>, which cannot be included beside some versions of glibc. */
enum {
    MOUNT_CLOSE_ON_EXEC = 1,
    MOUNT_COMMAND_CREATE = 6
};

static int mount_detached(void)
{
    AUTO_CLOSE int context = (int)syscall(SYS_fsopen, "tracefs", MOUNT_CLOSE_ON_EXEC);
    if (context < 0 || syscall(SYS_fsconfig, context, MOUNT_COMMAND_CREATE, NULL, NULL, 0) != 0)
        return -1;
    return (int)syscall(SYS_fsmount, context, MOUNT_CLOSE_ON_EXEC, 0);
}

/* Its folders can be open to all while its files are not. */
static bool is_forbidden(int tracefs)
{
    AUTO_CLOSE int fd = openat(tracefs, "events/header_page", O_RDONLY | O_CLOEXEC);
    return fd < 0 && errno == EACCES;
}

int tracefs_open(const struct kernel *kernel, struct error *err)
{
    static const char *const places[] = {"/sys/kernel/tracing", "/sys/kernel/debug/tracing"};
    for (size_t i = 0; i < countof(places); i++) {
        AUTO_FREE char *path = memory_format("%s%s", kernel->root, places[i]);
        int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0 && faccessat(fd, "events", R_OK, AT_EACCESS) == 0 && !is_forbidden(fd))
            return fd;
        file_close(&fd);
    }
    int fd = mount_detached();
    if (fd >= 0 && is_forbidden(fd)) {
        file_close(&fd);
        errno = EACCES;
    }
    if (fd < 0 && (errno == EPERM || errno == EACCES)) {
        (void)error_set(err, "tracepoints need root, or CAP_%s and a readable /sys/kernel/tracing",
                        kernel_perf_capability(kernel));
        err->code = EACCES;
    } else if (fd < 0) {
        (void)error_system(err, errno, "cannot mount tracefs");
    }
    return fd;
}

static char *event_path(const char *name, const char *file)
{
    const char *colon = strchrnul(name, ':');
    return memory_format("events/%.*s/%s/%s", (int)(colon - name), name, *colon ? colon + 1 : "", file);
}

int64_t tracefs_id(int tracefs, const char *name)
{
    AUTO_FREE char *path = event_path(name, "id");
    return file_read_number(tracefs, path, -1);
}

void tracefs_match(int tracefs, const char *system_glob, const char *name_glob, string_vector *names)
{
    CLEANUP(string_vector_free) string_vector systems = {0};
    file_list(tracefs, "events", &systems);
    vector_each (system, &systems) {
        if (fnmatch(system_glob, *system, 0) != 0)
            continue;
        AUTO_FREE char *folder = memory_format("events/%s", *system);
        CLEANUP(string_vector_free) string_vector events = {0};
        file_list(tracefs, folder, &events);
        vector_each (event, &events) {
            AUTO_FREE char *name = memory_format("%s:%s", *system, *event);
            if (fnmatch(name_glob, *event, 0) == 0 && tracefs_id(tracefs, name) >= 0)
                vector_push(names, memory_string(name));
        }
    }
}

static bool add_sized_file(int tracefs, const char *path, struct buffer *out, struct error *err)
{
    size_t size_at = out->size;
    buffer_u64(out, 0);
    if (!file_read(tracefs, path, out))
        return error_system(err, errno, "cannot read %s in tracefs", path);
    store_u64(out->data + size_at, out->size - size_at - sizeof(uint64_t));
    return true;
}

/*
 * The kernel prints a probe's s8 and s16 with "%d", and libtraceevent then shows -1 as 255 or 65535. The
 * right modifier makes it show what the kernel does.
 */
static bool add_format(int tracefs, const char *path, struct buffer *out, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!file_read(tracefs, path, &text))
        return error_system(err, errno, "cannot read %s in tracefs", path);
    const char *whole = buffer_terminate(&text), *rest = whole;
    const char *print_format = strstr(whole, " __probe_") ? strstr(whole, "\nprint fmt: ") : NULL;
    size_t size_at = out->size;
    buffer_u64(out, 0);
    for (const char *at = print_format; at && (at = strstr(at, "=%d")); at++) {
        const char *name = memrchr(whole, ' ', (size_t)(at - whole));
        AUTO_FREE char *as_char = memory_format("field:s8%.*s;", (int)(at - name), name);
        AUTO_FREE char *as_short = memory_format("field:s16%.*s;", (int)(at - name), name);
        buffer_add(out, rest, (size_t)(at - rest));
        buffer_format(out, "=%%%s%s", strstr(whole, as_char) ? "hh" : "", strstr(whole, as_short) ? "h" : "");
        rest = at + strlen("=%");
    }
    buffer_text(out, rest);
    store_u64(out->data + size_at, out->size - size_at - sizeof(uint64_t));
    return true;
}

bool tracefs_describe(int tracefs, const string_vector *names, struct buffer *out, struct error *err)
{
    buffer_add(out, TRACEPOINTS_MAGIC, sizeof TRACEPOINTS_MAGIC - 1);
    buffer_string(out, "0.6");
    buffer_char(out, __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    buffer_char(out, sizeof(long));
    buffer_u32(out, (uint32_t)getpagesize());
    buffer_string(out, "header_page");
    if (!add_sized_file(tracefs, "events/header_page", out, err))
        return false;
    buffer_string(out, "header_event");
    if (!add_sized_file(tracefs, "events/header_event", out, err))
        return false;
    buffer_u32(out, 0); /* ftrace's own formats */

    /* A system may appear any number of times, so each tracepoint gets its own entry. */
    buffer_u32(out, (uint32_t)names->count);
    vector_each (name, names) {
        AUTO_FREE char *path = event_path(*name, "format");
        buffer_add(out, *name, strcspn(*name, ":"));
        buffer_char(out, '\0');
        buffer_u32(out, 1);
        if (!add_format(tracefs, path, out, err))
            return false;
    }

    buffer_u32(out, 0); /* kallsyms */
    AUTO_BUFFER struct buffer strings = {0};
    file_read(tracefs, "printk_formats", &strings);
    buffer_u32(out, (uint32_t)strings.size);
    buffer_add_bytes(out, buffer_bytes(&strings));
    buffer_u64(out, 0); /* saved command names */
    return true;
}
