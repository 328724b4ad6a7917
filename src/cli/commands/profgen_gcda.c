/* `ringside profgen --format gcda`: finds the .gcno files of a build, and writes a .gcda file beside each. */
#include "base/file.h"
#include "base/text.h"
#include "cli/commands/profgen.h"
#include "cli/console.h"
#include "pgo/gcda/counters.h"
#include "pgo/gcda/flow.h"
#include "pgo/gcda/replay.h"

#include <errno.h>

#define NOTES_FLAGS "-ftest-coverage -fno-partial-inlining"
#define USE_FLAGS "-fprofile-use -fprofile-partial-training -fprofile-correction"
#define GCDA_HEADER_SIZE 16

static const char *directory_of(const struct profgen *profgen)
{
    return profgen->object_directory ? profgen->object_directory : ".";
}

static bool read_unit(struct notes *notes, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer contents = {0};
    if (!file_read(AT_FDCWD, path, &contents))
        return error_system(err, errno, "cannot read %s", path);
    return notes_read(notes, path, buffer_bytes(&contents), err) || error_prefix(err, "%s", path);
}

/* LTO's whole-program analysis leaves a file without functions, to which each of its jobs adds a header. */
static bool is_notes(const char *path)
{
    return text_ends_with(path, ".gcno") && !text_ends_with(path, ".wpa.gcno");
}

/* Hidden folders count, since libtool builds in one. Links to folders do not. */
static bool read_tree(struct notes *notes, const char *folder, struct error *err)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    if (!file_list_all(AT_FDCWD, folder, &names))
        return error_system(err, errno, "cannot list %s", folder);
    vector_each (name, &names) {
        AUTO_FREE char *path = memory_format("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", *name);
        struct stat status;
        bool is_folder = lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
        if (is_folder && !read_tree(notes, path, err))
            return false;
        if (!is_folder && is_notes(path) && !read_unit(notes, path, err))
            return false;
    }
    return true;
}

bool profgen_read_notes(struct profgen *profgen, struct error *err)
{
    if (!read_tree(&profgen->notes, directory_of(profgen), err))
        return error_hint(err, "give the folder of this build's object files as --object-directory");
    if (profgen->notes.units.count)
        return true;
    (void)error_set(err, "%s: there is no .gcno file in it", directory_of(profgen));
    return error_hint(err, "build with -g " NOTES_FLAGS ", or give --object-directory");
}

bool profgen_replay(struct profgen *profgen, struct pgo_binary *binary, struct pgo_counts *counts,
                    struct error *err)
{
    if (!counts_context(counts, NULL, 0)->branches.count) {
        (void)error_set(err, "%s: --format gcda needs branch records, and its samples have none",
                        binary->path);
        return error_hint(err, "record with --pgo, or use --format gcov");
    }
    struct replay_stats stats = replay_counts(&profgen->notes, binary, counts);
    if (stats.without_notes == stats.total) {
        (void)error_set(err, "%s: no .gcno file in %s describes its code that ran", binary->path,
                        directory_of(profgen));
        return error_hint(err, "build it with -g " NOTES_FLAGS ", and record that build");
    }
    if (stats.without_notes > stats.total / 100)
        console_say("%s: %.0f%% of its branches are in functions that no .gcno file describes, such as %s",
                    binary->path, 100 * (double)stats.without_notes / (double)stats.total,
                    stats.hottest_without_notes->text);
    return true;
}

/* The caller frees it. */
static char *gcda_path(const struct gcov_unit *unit)
{
    return memory_format("%.*s.gcda", (int)(strlen(unit->path) - strlen(".gcno")), unit->path);
}

/* With a profile, gcc splits functions only after it has read it, so the parts' graphs would not fit. */
static bool check_unit(const struct gcov_unit *unit, struct error *err)
{
    vector_each (member, &unit->members) {
        if (strstr(member->function->name, ".part.")) {
            (void)error_set(err, "%s: it was built without -fno-partial-inlining", unit->path);
            return error_hint(err, "build with -g " NOTES_FLAGS ", and record that build");
        }
    }
    AUTO_FREE char *path = gcda_path(unit);
    AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, path, 0, NULL);
    uint8_t header[GCDA_HEADER_SIZE] = {0};
    if (fd < 0 && errno == ENOENT)
        return true;
    if (fd < 0 || file_read_at(fd, header, sizeof header, 0) < 0)
        return error_system(err, errno, "cannot read %s", path);
    if (counters_are_ours(bytes_of(header, sizeof header)))
        return true;
    (void)error_set(err, "will not write over %s, whose counts are not from ringside", path);
    return error_hint(err, "move or remove it");
}

static bool write_unit(const struct gcov_unit *unit, uint64_t greatest_count, struct error *err)
{
    AUTO_FREE char *path = gcda_path(unit);
    AUTO_BUFFER struct buffer contents = {0};
    counters_write(unit, greatest_count, &contents);
    struct output output;
    if (!output_create(&output, path, err))
        return false;
    return output_finish(&output, output_write(&output, &contents, err), err);
}

bool profgen_write_gcda(struct profgen *profgen, struct error *err)
{
    struct notes *notes = &profgen->notes;
    AUTO_VECTOR unit_vector units = notes_linked_units(notes);
    if (!units.count)
        return error_set(err, "%s: none of its .gcno files is of an object that was linked",
                         directory_of(profgen));
    vector_each (unit, &units)
        if (!check_unit(*unit, err))
            return false;
    table_each (struct gcov_function, function, &notes->functions)
        flow_repair(function);
    uint64_t greatest_count = notes_greatest_count(notes);
    vector_each (unit, &units)
        if (!write_unit(*unit, greatest_count, err))
            return false;
    console_say("wrote %zu .gcda file%s in %s", units.count, units.count == 1 ? "" : "s",
                directory_of(profgen));
    console_say("next: build the same objects again, with " USE_FLAGS " in place of " NOTES_FLAGS);
    return true;
}
