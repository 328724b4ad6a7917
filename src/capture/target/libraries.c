#include "capture/target/libraries.h"

#include "base/file.h"
#include "base/text.h"
#include "binary/elf/running.h"
#include "capture/target/command.h"
#include "capture/target/procfs.h"

#include <errno.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static void add_image(struct program *program, struct image *image)
{
    if (image)
        program_add(program, image);
}

void libraries_add_process(struct program *program, int pid)
{
    CLEANUP(procfs_maps_free) struct procfs_maps maps = procfs_read_maps(pid, false);
    AUTO_FREE char *executable = memory_format("/proc/%d/exe", pid);
    struct stat status = {0};
    stat(executable, &status);
    for (int pass = 0; pass < 2; pass++)
        vector_each (mmap, &maps.all)
            if (mmap->inode && (mmap->inode == status.st_ino) == (pass == 0))
                add_image(program, running_open(&(struct running_mapping){
                                       pid, mmap->start, mmap->start + mmap->size, mmap->offset, mmap->path,
                                       .inode = mmap->inode}));
}

/*
 * Only the loader knows where it will look. This asks it as ldd does, and only if it is one of the system's,
 * since a word of the command line need not be something that the user meant to run.
 */
static void ask_loader(const struct image *image, struct buffer *answer)
{
    struct cursor in = cursor_over(image_section(image, ".interp").bytes);
    AUTO_FREE char *loader = realpath(cursor_string(&in), NULL);
    struct stat status;
    int ends[2];
    if (!loader || !text_starts_with(text_base_name(loader), "ld-") || stat(loader, &status) != 0 ||
        status.st_uid != 0 || pipe2(ends, O_CLOEXEC) != 0)
        return;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t pid;
    bool started =
        !posix_spawn(&pid, loader, &actions, NULL, (char *[]){loader, "--list", image->path, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    file_read_rest(ends[0], answer);
    close(ends[0]);
    if (started)
        waitpid(pid, NULL, 0);
}

/* For a script, it is the words after its "#!" that name executables. */
static void add_executable(struct program *program, const char *word, bool may_be_script)
{
    AUTO_FREE char *found = command_find(word);
    AUTO_FREE char *path = found ? realpath(found, NULL) : NULL;
    AUTO_CLOSE int file = path ? file_open_regular(AT_FDCWD, path, 0, NULL) : -1;
    char start[256] = "";
    if (file < 0 || file_read_at(file, start, sizeof start - 1, 0) < 0)
        return;
    add_image(program, image_open(path));
    CLEANUP(string_vector_free) string_vector words = {0};
    char *rest = start;
    if (may_be_script && text_starts_with(start, "#!"))
        text_split(text_take_line(&rest) + strlen("#!"), " \t", &words);
    vector_each (inner, &words)
        add_executable(program, *inner, false);
}

void libraries_add_command(struct program *program, char *const *argv)
{
    for (; *argv; argv++)
        add_executable(program, *argv, true);
    AUTO_BUFFER struct buffer answer = {0};
    vector_each (file, &program->files)
        ask_loader((*file)->image, &answer);
    /* "\tNAME => PATH (ADDRESS)", or "\tPATH (ADDRESS)" */
    for (char *rest = buffer_terminate(&answer), *line; (line = text_take_line(&rest));) {
        char *arrow = strstr(line, " => "), *address = strrchr(line, ' ');
        if (!address || !text_starts_with(address, " (0x"))
            continue;
        *address = '\0';
        const char *path = arrow && arrow < address ? arrow + strlen(" => ") : line + strspn(line, "\t");
        if (strchr(path, '/'))
            add_image(program, image_open(path));
    }
}

bool libraries_add_target(struct program *program, const struct target *target, char *const *command,
                          struct error *err)
{
    AUTO_VECTOR int_vector pids = {0};
    if (!target_processes(target, &pids, err))
        return false;
    vector_each (pid, &pids)
        libraries_add_process(program, *pid);
    if (!target_attaches(target))
        libraries_add_command(program, command);
    return true;
}

/* A path is as the process sees it, which in a container is not as we do. */
static bool is_called(const char *path, const char *name)
{
    if (strchr(name, '/'))
        return *name == '/' && text_starts_with(path, "/proc/") && text_ends_with(path, name);
    const char *base = text_base_name(path);
    if (!text_starts_with(base, name))
        return false;
    const char *rest = base + strlen(name);
    return !*rest || (strstr(base, ".so") && (*rest == '.' || (*rest == '-' && text_is_digit(rest[1]))));
}

static char *find_among(const struct program *program, const char *name)
{
    vector_each (file, &program->files)
        if (is_called((*file)->image->path, name))
            return memory_string((*file)->image->path);
    return NULL;
}

/* Returns the name itself if it stands for nothing else. The caller frees the result. */
static char *find_named(const struct program *target, const char *name)
{
    char *path = find_among(target, name);
    if (!path && !strchr(name, '/') && access(name, F_OK) != 0)
        path = command_find(name);
    if (!path && text_starts_with(name, "lib") && access(name, F_OK) != 0) {
        CLEANUP(program_close) struct program own;
        program_open(&own, target->objects->warnings);
        libraries_add_process(&own, getpid());
        path = find_among(&own, name);
    }
    return path ? path : memory_string(name);
}

bool libraries_add_named(struct program *program, const struct program *target, const char *name,
                         struct error *err)
{
    AUTO_FREE char *path = find_named(target, name);
    struct image *image = image_open(path);
    if (!image && (errno == ENOEXEC || errno == EINVAL))
        return error_set(err, "%s is not an ELF file", path);
    if (!image)
        return error_system(err, errno, "cannot open %s", path);
    program_add(program, image);
    return true;
}
