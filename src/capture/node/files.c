#include "capture/node/files.h"

#include "base/file.h"
#include "base/text.h"
#include "binary/elf/running.h"
#include "capture/node/survey.h"

#include <fnmatch.h>
#include <limits.h>
#include <unistd.h>

#define VARIABLE "NODE_OPTIONS="

enum ownership {
    OWNERSHIP_UNKNOWN, /* its environment could not be read yet */
    OWNERSHIP_OURS,
    OWNERSHIP_FOREIGN
};

struct node_files {
    struct objects *objects;
    int32_t pid;
    int process; /* its folder in /proc, which no later process with this pid takes over */
    enum ownership ownership;
    bool is_node, has_map;
    bool wants_map, wants_log; /* by the user's flags */

    /* Known once they are ours. */
    int root, first_folder;
    uid_t owner;
    time_t started;
    char *map_name, *log_pattern;
};

static void note_flag(struct node_files *files, const char *word)
{
    static const char *const for_log[] = {"--prof",      "--prof-cpp",     "--ll-prof",   "--log",
                                          "--log-all",   "--log-code*",    "--log-deopt", "--log-ic",
                                          "--log-maps*", "--log-*-events", "--logfile*"};
    files->wants_map |= node_flag_is(word, "--perf-basic-prof*");
    files->wants_log |= files->wants_map || node_flag_is(word, "--perf-prof");
    for (size_t i = 0; i < countof(for_log); i++)
        files->wants_log |= node_flag_is(word, for_log[i]);
}

static void note_options(struct node_files *files, const char *options)
{
    CLEANUP(string_vector_free) string_vector words = {0};
    text_split(options, " \"", &words);
    vector_each (word, &words)
        note_flag(files, *word);
}

static void read_strings(const struct node_files *files, const char *name, string_vector *strings)
{
    AUTO_BUFFER struct buffer text = {0};
    file_read(files->process, name, &text);
    size_t size = text.size;
    const char *start = buffer_terminate(&text);
    for (const char *at = start; at < start + size; at += strlen(at) + 1)
        vector_push(strings, memory_string(at));
}

static enum ownership read_flags(struct node_files *files)
{
    CLEANUP(string_vector_free) string_vector variables = {0}, words = {0};
    read_strings(files, "cmdline", &words);
    read_strings(files, "environ", &variables);
    if (!words.count || !variables.count)
        return OWNERSHIP_UNKNOWN;
    vector_each (word, &words)
        note_flag(files, *word);
    vector_each (variable, &variables) {
        char *ours = text_starts_with(*variable, VARIABLE) ? strstr(*variable, NODE_OUR_FLAGS) : NULL;
        if (!ours)
            continue;
        memset(ours, ' ', strlen(NODE_OUR_FLAGS));
        note_options(files, *variable + strlen(VARIABLE));
        return OWNERSHIP_OURS;
    }
    return OWNERSHIP_FOREIGN;
}

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* Learns all that is needed to find the files after the process has gone. */
static void examine(struct node_files *files)
{
    int32_t own_pid = running_inner_pid(files->pid);
    files->started = running_start_time(files->pid);
    struct stat status;
    files->owner = fstat(files->process, &status) == 0 ? status.st_uid : geteuid();
    file_close(&files->root);
    file_close(&files->first_folder);
    files->root = open_folder(files->process, "root");
    files->first_folder = open_folder(files->process, "cwd");
    /* This comes last, since its success shows that the process was there for the rest. */
    files->ownership = read_flags(files);
    if (files->ownership != OWNERSHIP_OURS)
        return;
    files->map_name = memory_format("perf-%d.map", own_pid ? own_pid : files->pid);
    files->log_pattern = memory_format("isolate-0x*-%d-v8.log", own_pid ? own_pid : files->pid);
}

/* An older file is of an earlier process with this pid, and anyone can plant one in /tmp. */
static bool is_its_own(const struct node_files *files, int folder, const char *path)
{
    struct stat status;
    if (fstatat(folder, path, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(status.st_mode))
        return false;
    return status.st_mtime >= files->started && (status.st_uid == files->owner || status.st_uid == geteuid());
}

static void remove_logs_in(struct node_files *files, int folder)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    file_list(folder, ".", &names);
    vector_each (name, &names) {
        if (fnmatch(files->log_pattern, *name, 0) != 0 || !is_its_own(files, folder, *name))
            continue;
        files->is_node = true;
        unlinkat(folder, *name, 0);
    }
}

/* The kernel gives a path from our root, or from the process's if that is in another mount namespace. */
static void unlink_open_file(const struct node_files *files, const char *link, const char *path)
{
    const char *const ways[] = {path + 1, path};
    struct stat held, named;
    if (fstatat(files->process, link, &held, 0) != 0)
        return;
    for (size_t i = 0; i < countof(ways); i++)
        if (fstatat(files->root, ways[i], &named, AT_SYMLINK_NOFOLLOW) == 0 &&
            file_status_is_same(&held, &named))
            unlinkat(files->root, ways[i], 0);
}

/* A worker's log is in the folder that the process was in at the time, which it may have left since. */
static void remove_open_logs(const struct node_files *files)
{
    CLEANUP(string_vector_free) string_vector numbers = {0};
    file_list(files->process, "fd", &numbers);
    vector_each (number, &numbers) {
        AUTO_FREE char *link = memory_format("fd/%s", *number);
        char path[PATH_MAX] = "";
        ssize_t length = readlinkat(files->process, link, path, sizeof path - 1);
        if (length > 0 && fnmatch(files->log_pattern, text_base_name(path), 0) == 0)
            unlink_open_file(files, link, path);
    }
}

static void remove_logs(struct node_files *files)
{
    AUTO_CLOSE int folder = open_folder(files->process, "cwd");
    remove_logs_in(files, files->first_folder);
    remove_logs_in(files, folder);
    if (files->is_node)
        remove_open_logs(files);
}

static void take_map(struct node_files *files)
{
    AUTO_CLOSE int folder = open_folder(files->root, "tmp");
    const char *name = files->map_name;
    if (!is_its_own(files, folder, name))
        return;
    int fd = file_open_regular(folder, name, O_NOFOLLOW, NULL);
    if (fd < 0)
        return;
    files->has_map = true;
    running_adopt_node_map(objects_jit(files->objects, files->pid), fd);
    unlinkat(folder, name, 0);
}

struct node_files *node_files_new(struct objects *objects, int32_t pid, bool is_node)
{
    AUTO_FREE char *path = memory_format("/proc/%d", pid);
    struct node_files *files = memory_new(struct node_files);
    *files = (struct node_files){
        objects, pid, open_folder(AT_FDCWD, path), .is_node = is_node, .root = -1, .first_folder = -1};
    return files;
}

void node_files_free(struct node_files *files)
{
    file_close(&files->process);
    file_close(&files->root);
    file_close(&files->first_folder);
    free(files->map_name);
    free(files->log_pattern);
    free(files);
}

bool node_files_are_due(const struct node_files *files)
{
    return files->is_node && files->ownership != OWNERSHIP_FOREIGN && !files->wants_map && !files->has_map;
}

void node_files_take(struct node_files *files)
{
    if (files->ownership == OWNERSHIP_UNKNOWN)
        examine(files);
    if (files->ownership != OWNERSHIP_OURS)
        return;
    if (!files->wants_log)
        remove_logs(files);
    if (!node_files_are_due(files))
        return;
    take_map(files);
    /* The log is made just before the map, and so perhaps just after that look for it. */
    if (files->has_map && !files->wants_log)
        remove_logs(files);
}
