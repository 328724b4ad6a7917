#include "view/text/source_files.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>

#define LARGEST_SOURCE (64 * MIB)

struct source_file {
    struct buffer text;
    VECTOR(const char *) lines;
};

void source_files_close(struct source_files *files)
{
    for (size_t i = 0; i < table_count(&files->by_path); i++) {
        struct source_file *file = table_at(&files->by_path, i);
        buffer_free(&file->text);
        vector_free(&file->lines);
    }
    table_free(&files->by_path);
}

static int open_under(const char *folder, const char *path, struct stat *status)
{
    AUTO_FREE char *whole = memory_format("%s/%s", folder, path);
    return file_open_regular(AT_FDCWD, whole, 0, status);
}

/* Under the folder, the longest ending of the path that is there. */
static int open_source(const struct source_files *files, const char *path, struct stat *status)
{
    int fd = -1;
    for (const char *ending = path; files->folder && fd < 0 && ending; ending = strchr(ending + 1, '/'))
        fd = open_under(files->folder, ending, status);
    if (fd < 0 && files->symfs)
        fd = open_under(files->symfs, path, status);
    return fd < 0 ? file_open_regular(AT_FDCWD, path, 0, status) : fd;
}

static const char *why_unread(int code)
{
    if (code == ENOENT)
        return "it is not here; --source-dir says where it is";
    return code == EINVAL ? "it is not a regular file" : strerror(code);
}

static void read_source(struct source_files *files, const char *path, struct timespec built,
                        struct source_file *file)
{
    struct stat status;
    AUTO_CLOSE int fd = *path ? open_source(files, path, &status) : -1;
    size_t size = fd < 0 ? 0 : MIN((size_t)status.st_size, LARGEST_SOURCE);
    ssize_t got = fd < 0 ? -1 : file_read_at(fd, buffer_room(&file->text, size), size, 0);
    if (got < 0 && errno == ENOENT && files->missing) {
        vector_push(files->missing, memory_string(path));
        return;
    }
    if (got < 0) {
        warnings_add(files->warnings, "%s: no source: %s", path, why_unread(errno));
        return;
    }
    if (built.tv_sec && status.st_mtime > built.tv_sec)
        warnings_add(files->warnings, "%s: it is newer than the program, so its lines may not match", path);
    file->text.size = (size_t)got;
    for (char *rest = buffer_terminate(&file->text), *line; (line = text_take_line(&rest));)
        vector_push(&file->lines, line);
}

const char *source_files_line(struct source_files *files, const char *path, uint32_t line,
                              struct timespec built)
{
    if (!table_count(&files->by_path))
        files->by_path = TABLE_OF(struct source_file);
    bool added;
    struct source_file *file = table_intern(&files->by_path, path, strlen(path), &added);
    if (added)
        read_source(files, path, built, file);
    return line && line <= file->lines.count ? file->lines.items[line - 1] : NULL;
}
