#include "capture/node/survey.h"

#include "base/file.h"
#include "base/table.h"
#include "base/text.h"
#include "binary/elf/dynamic.h"
#include "capture/target/command.h"

#include <fnmatch.h>
#include <unistd.h>

#define SHELL_SEPARATORS " \t\r\n;&|()<>`'\"="
#define MAX_WORDS 2000
#define MAX_SCRIPT_SIZE (64 * KIB)

/* Enough for a script that calls yarn's, which calls Node through a version manager's. */
#define MAX_SCRIPT_DEPTH 3

#define LIBNODE_PREFIX "libnode.so."
#define NODE_14_ABI 83

/* Node's table of options has this spelling since it allows the flag in NODE_OPTIONS. V8's has another. */
#define NEWEST_OPTION "--interpreted-frames-native-stack"

struct surveyor {
    struct node_survey found;
    struct table seen; /* words */
    bool saw_binary;
};

bool node_flag_is(const char *word, const char *name)
{
    AUTO_FREE char *flag = memory_format("%.*s", (int)strcspn(word, "="), word);
    for (char *underscore = flag; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    return fnmatch(name, flag, 0) == 0;
}

static bool is_among(const char *word, const char *const *names)
{
    for (; *names; names++)
        if (text_equal(text_base_name(word), *names))
            return true;
    return false;
}

static bool takes_our_options(const struct image *image)
{
    CLEANUP(dynamic_free) struct dynamic dynamic = dynamic_read(image);
    vector_each (library, &dynamic.needed)
        if (text_starts_with(*library, LIBNODE_PREFIX))
            return strtol(*library + strlen(LIBNODE_PREFIX), NULL, 10) >= NODE_14_ABI;
    struct bytes strings = image_section(image, ".rodata").bytes;
    return strings.size && memmem(strings.data, strings.size, NEWEST_OPTION, strlen(NEWEST_OPTION));
}

static void survey_node(struct surveyor *surveyor, const char *path)
{
    surveyor->found.starts_node = true;
    struct image *image = image_open(path);
    if (!image)
        return;
    surveyor->saw_binary = true;
    if (!takes_our_options(image))
        error_format(&surveyor->found.obstacle, 0, "%s may refuse the flags", path);
    image_close(image);
}

static void survey_word(struct surveyor *surveyor, const char *word, unsigned depth);

static void survey_line(struct surveyor *surveyor, const char *line, unsigned depth)
{
    CLEANUP(string_vector_free) string_vector words = {0};
    text_split(line, SHELL_SEPARATORS, &words);
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        bool is_entered = i && text_equal(words.items[i - 1], "cd") && access(word, X_OK) == 0;
        if (is_entered && access(word, W_OK) != 0)
            error_format(&surveyor->found.obstacle, 0, "V8 could not write its log in %s", word);
        survey_word(surveyor, word, depth);
    }
}

/* Only a shell's words are commands. Of another script, the first line tells what runs it. */
static void survey_script(struct surveyor *surveyor, const char *path, unsigned depth)
{
    AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, path, 0, NULL);
    char start[2];
    if (fd < 0 || file_read_at(fd, start, sizeof start, 0) != sizeof start)
        return;
    bool names_interpreter = start[0] == '#' && start[1] == '!';
    if (!names_interpreter && !text_ends_with(path, ".sh"))
        return;
    AUTO_FREE char *text = memory_zeroed(1, MAX_SCRIPT_SIZE + 1);
    if (file_read_at(fd, text, MAX_SCRIPT_SIZE, 0) < 0)
        return;
    char *rest = text;
    const char *first = names_interpreter ? text_take_line(&rest) : NULL;
    if (first)
        survey_line(surveyor, first + sizeof start, depth);
    if (first && !text_ends_with(first, "sh") && !strstr(first, "sh "))
        return;
    for (const char *line; (line = text_take_line(&rest));)
        if (line[strspn(line, " \t")] != '#')
            survey_line(surveyor, line, depth);
}

static void survey_word(struct surveyor *surveyor, const char *word, unsigned depth)
{
    static const char *const nodes[] = {"node", "nodejs", NULL};
    /* These give Node another user, other folders or other rules, which cannot be checked from here. */
    static const char *const opaque[] = {"bwrap",   "chroot",  "electron", "firejail", "gosu",
                                         "nsenter", "runuser", "setpriv",  "su",       NULL};
    surveyor->found.has_own_map |=
        node_flag_is(word, "--perf-basic-prof*") || node_flag_is(word, "--perf-prof");
    if (*word == '-' || table_count(&surveyor->seen) >= MAX_WORDS)
        return;
    bool is_new;
    table_intern(&surveyor->seen, word, strlen(word), &is_new);
    if (!is_new)
        return;
    if (is_among(word, opaque))
        error_format(&surveyor->found.obstacle, 0, "V8 may be unable to write its files under %s", word);
    AUTO_FREE char *path = command_find(word);
    if (path && is_among(word, nodes))
        survey_node(surveyor, path);
    if (depth < MAX_SCRIPT_DEPTH && (path || text_ends_with(word, ".sh")))
        survey_script(surveyor, path ? path : word, depth + 1);
}

struct node_survey node_survey_command(char *const *argv, const char *node_options)
{
    struct surveyor surveyor = {0};
    survey_line(&surveyor, node_options, MAX_SCRIPT_DEPTH);
    for (; *argv; argv++) {
        /* It is either a path, which may have spaces, or a line for a shell. */
        survey_word(&surveyor, *argv, 0);
        survey_line(&surveyor, *argv, 0);
    }
    if (surveyor.found.starts_node && !surveyor.saw_binary)
        error_format(&surveyor.found.obstacle, 0, "node is a script here, which hides its version");
    table_free(&surveyor.seen);
    return surveyor.found;
}
