#include "input/folder.h"

#include "base/file.h"
#include "base/text.h"
#include "input/input.h"
#include "input/pprof/message.h"
#include "input/text/detect.h"

#include <errno.h>
#include <regex.h>

#define MAX_NAMES_IN_WARNING 5

enum content {
    CONTENT_OTHER,
    CONTENT_UNREADABLE,
    CONTENT_TEXT, /* or pprof */
    CONTENT_RECORDING,
    CONTENT_DIRECTORY_HEADER,
    CONTENT_OLD,
};

/* The S_IFMT bits, or 0. */
static mode_t type_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

static enum content content_of_file(const char *path)
{
    CLEANUP(stream_close) struct stream input = {0};
    struct bytes start;
    struct error err;
    if (!stream_open_regular(&input, path, &err) ||
        !stream_peek(&input, sizeof(struct file_header), &start, &err))
        return S_ISREG(type_of(path)) ? CONTENT_UNREADABLE : CONTENT_OTHER;
    if (!format_has_magic(start))
        return pprof_recognizes(&input) || text_has_samples(&input) ? CONTENT_TEXT : CONTENT_OTHER;
    return format_starts_directory(start) ? CONTENT_DIRECTORY_HEADER : CONTENT_RECORDING;
}

static enum content content_of_header(const char *directory)
{
    AUTO_FREE char *path = memory_format("%s/" FORMAT_DIRECTORY_HEADER, directory);
    return content_of_file(path);
}

static bool matches(const char *name, const char *pattern)
{
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        memory_exhausted(0);
    bool found = regexec(&compiled, name, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

bool folder_is_named_like_perf_data(const char *path)
{
    return matches(text_base_name(path), "\\.data(\\.(gz|zst|xz|bz2)|\\.[0-9]+(\\.gz)?)?$");
}

/*
 * What is named like a recording, or cannot be looked into, is read as one whatever it holds, so that damage
 * cannot pass for a stray file.
 */
static enum content content_of_member(const char *path)
{
    static const char pattern[] = "\\.(folded|collapsed|pprof)(\\.(gz|zst|xz|bz2))?$";
    if (text_ends_with(path, ".old"))
        return CONTENT_OLD;
    enum content content = S_ISDIR(type_of(path)) ? content_of_header(path) : content_of_file(path);
    if (content == CONTENT_OTHER &&
        (folder_is_named_like_perf_data(path) || matches(text_base_name(path), pattern)))
        return CONTENT_RECORDING;
    return content == CONTENT_DIRECTORY_HEADER || content == CONTENT_UNREADABLE ? CONTENT_RECORDING : content;
}

static uint64_t size_of_parts(const char *directory)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    uint64_t size = 0;
    file_list(AT_FDCWD, directory, &names);
    vector_each (name, &names) {
        AUTO_FREE char *path = memory_format("%s/%s", directory, *name);
        struct stat status;
        size += stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
    }
    return size;
}

static void add_member(member_vector *members, const char *path, bool found)
{
    struct stat status;
    if (text_equal(path, "-") || stat(path, &status) != 0)
        status = (struct stat){0};
    vector_push(members,
                (struct member){memory_string(path), found,
                                S_ISDIR(status.st_mode) ? size_of_parts(path) : (uint64_t)status.st_size,
                                status.st_dev, status.st_ino});
}

/* Frees the names. */
static void warn_of_names(struct warnings *warnings, const char *folder, const char *what,
                          string_vector *names)
{
    AUTO_BUFFER struct buffer list = {0};
    for (size_t i = 0; i < MIN(names->count, MAX_NAMES_IN_WARNING); i++)
        buffer_format(&list, "%s%s", i ? ", " : "", names->items[i]);
    if (names->count > MAX_NAMES_IN_WARNING)
        buffer_format(&list, " and %zu more", names->count - MAX_NAMES_IN_WARNING);
    if (names->count)
        warnings_add(warnings, "%s: %s: %s", folder, what, buffer_terminate(&list));
    string_vector_free(names);
}

static bool add_folder(const char *folder, member_vector *members, struct warnings *warnings,
                       struct error *err)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    if (!file_list(AT_FDCWD, folder, &names))
        return error_system(err, errno, "%s: cannot list it", folder);
    string_vector by_content[CONTENT_OLD + 1] = {0};
    size_t before = members->count;
    vector_each (name, &names) {
        AUTO_FREE char *path = memory_format("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", *name);
        enum content content = content_of_member(path);
        vector_push(&by_content[content], memory_string(*name));
        if (content == CONTENT_TEXT || content == CONTENT_RECORDING)
            add_member(members, path, true);
    }
    /* Text beside recordings may well have been made from them. */
    if (by_content[CONTENT_RECORDING].count)
        warn_of_names(warnings, folder, "text is counted as well as the recordings",
                      &by_content[CONTENT_TEXT]);
    warn_of_names(warnings, folder, "passed over what is not a recording", &by_content[CONTENT_OTHER]);
    warn_of_names(warnings, folder, "passed over what a later recording replaced", &by_content[CONTENT_OLD]);
    string_vector_free(&by_content[CONTENT_TEXT]);
    string_vector_free(&by_content[CONTENT_RECORDING]);
    return members->count > before || error_set(err, "%s: it is a directory, and holds no recording", folder);
}

/* The parts of a recording have no header of their own, which tells "data.1" from another recording. */
static bool is_one_recording(const char *directory)
{
    enum content header = content_of_header(directory);
    AUTO_FREE char *part = memory_format("%s/" FORMAT_DIRECTORY_HEADER ".0", directory);
    return header == CONTENT_DIRECTORY_HEADER ||
           (type_of(part) && content_of_file(part) != CONTENT_RECORDING);
}

bool folder_list(const char *path, member_vector *members, struct warnings *warnings, struct error *err)
{
    if (!text_equal(path, "-") && S_ISDIR(type_of(path)) && !is_one_recording(path))
        return add_folder(path, members, warnings, err);
    add_member(members, path, false);
    return true;
}

bool folder_spool(struct member *member, struct error *err)
{
    if (!text_equal(member->path, "-") &&
        (member->found || S_ISREG(type_of(member->path)) || S_ISDIR(type_of(member->path))))
        return true;
    CLEANUP(stream_close) struct stream input = {0};
    if (!stream_open(&input, member->path, err) || !stream_make_seekable(&input, err))
        return error_prefix(err, "%s", member->path);
    member->is_cut = input.is_cut;
    member->spool = fcntl(input.fd, F_DUPFD_CLOEXEC, 1);
    return member->spool > 0 || error_system(err, errno, "%s: cannot keep it open", member->path);
}

void folder_free(member_vector *members)
{
    vector_each (member, members) {
        if (member->spool)
            file_close(&member->spool);
        free(member->path);
    }
    vector_free(members);
}

bool folder_holds(const member_vector *members, const char *path)
{
    if (!S_ISREG(type_of(path)))
        return false;
    const char *name = text_base_name(path);
    AUTO_FREE char *parent = memory_format("%.*s.", (int)(name - path), path);
    bool like_a_part = matches(name, "^" FORMAT_DIRECTORY_HEADER "(\\.[0-9]+)?$");
    vector_each (member, members)
        if (file_is_same(text_equal(member->path, "-") ? "/dev/stdin" : member->path, path) ||
            (like_a_part && file_is_same(member->path, parent)))
            return true;
    return false;
}
