/* `ringside list`: the events that this machine has, and the probes that a program offers. */
#include "base/output.h"
#include "base/text.h"
#include "capture/probes/listing.h"
#include "capture/rights.h"
#include "capture/target/libraries.h"
#include "catalog/probe.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/options.h"

#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    KIND_USDT = CATALOG_KINDS,
    KIND_UPROBE,
    KINDS
};

static const struct option options[] = {
    {'x', "exec", ARGUMENT_REQUIRED, "FILE", "list the probes of this program or library"},
    {'p', "pid", ARGUMENT_REQUIRED, "LIST", "list those of running processes, with their libraries"},
    {0},
};

static const struct {
    const char *word, *synonym, *label;
} kinds[KINDS] = {
    [CATALOG_HARDWARE] = {"hw", "hardware", "Hardware event"},
    [CATALOG_SOFTWARE] = {"sw", "software", "Software event"},
    [CATALOG_CACHE] = {"cache", "hwcache", "Hardware cache event"},
    [CATALOG_PMU] = {"pmu", "pmu", "Kernel PMU event"},
    [CATALOG_VENDOR] = {"vendor", "vendor", "Vendor event"},
    [CATALOG_TRACEPOINT] = {"tracepoint", "tracepoints", "Tracepoint event"},
    [KIND_USDT] = {"usdt", "sdt", "SDT event"},
    [KIND_UPROBE] = {"uprobe", "uprobes", "Function"},
};

struct query {
    unsigned kinds; /* a bit for each that was named */
    string_vector globs;
    VECTOR(const char *) files;
    struct target target;
    const char *program_word; /* a glob that is also the name of a program in this folder, or NULL */
};

/* Such as "./app", but not "cpu/cycles/". */
static bool is_path(const char *word)
{
    return strchr(word, '/') && access(word, F_OK) == 0;
}

static bool is_program(const char *word)
{
    struct stat status;
    return stat(word, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & S_IXUSR);
}

static void take_word(struct query *query, const char *word)
{
    for (size_t kind = 0; kind < KINDS; kind++) {
        if (text_equal(word, kinds[kind].word) || text_equal(word, kinds[kind].synonym)) {
            query->kinds |= 1U << kind;
            return;
        }
    }
    if (is_path(word)) {
        vector_push(&query->files, word);
        return;
    }
    if (is_program(word))
        query->program_word = word;
    vector_push(&query->globs, memory_format(strpbrk(word, "*?[") ? "%s" : "*%s*", word));
}

static bool take_option(void *context, int id, const char *value, struct error *err)
{
    struct query *query = context;
    if (id == 'p')
        return text_to_numbers(value, &query->target.pids) ||
               error_set(err, "-p needs a list of numbers, not '%s'", value);
    if (id == 'x')
        vector_push(&query->files, value);
    else
        take_word(query, value);
    return true;
}

static bool matches(const struct query *query, size_t kind, const char *name)
{
    bool found = query->kinds >> kind & 1 || (!query->kinds && !query->globs.count);
    vector_each (glob, &query->globs)
        found |= fnmatch(*glob, name, FNM_CASEFOLD) == 0;
    return found;
}

static int list(const struct query *query, struct catalog *catalog)
{
    AUTO_BUFFER struct buffer out = {0};
    struct error err, missing = {0};
    for (size_t kind = 0; kind < CATALOG_KINDS; kind++) {
        if (query->kinds && !(query->kinds >> kind & 1) && !query->globs.count)
            continue;
        CLEANUP(string_vector_free) string_vector names = {0};
        catalog_list(catalog, (enum catalog_kind)kind, &names, &missing);
        vector_each (name, &names)
            if (matches(query, kind, *name))
                buffer_format(&out, "  %-50s [%s]\n", *name, kinds[kind].label);
    }
    bool any = out.size;
    struct output output = output_standard();
    if (!output_write(&output, &out, &err))
        return console_fail(&err);
    if (missing.message[0])
        console_say("tracepoints are not listed: %s", missing.message);
    if (!rights_check_any(catalog->kernel, "trying them needs", &err))
        console_say("hardware and software events are not listed: %s", err.message);
    else if (!any)
        console_say(
            "this machine has no such event%s",
            query->kinds & 1 << CATALOG_HARDWARE ? "; a virtual machine often has no hardware counters" : "");
    if (query->program_word)
        console_say("for the probes of the program of that name, give ./%s", query->program_word);
    return (query->kinds >> CATALOG_TRACEPOINT & 1) && missing.message[0] ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* A glob is for what follows "KIND:FILE:". A kind narrows the globs here, since a program has only two. */
static bool matches_probe(const void *context, const char *name)
{
    const struct query *query = context;
    const char *own = strchr(strchr(name, ':') + 1, ':') + 1;
    AUTO_FREE char *bare = memory_format("%.*s", (int)probe_place_length(own), own);
    bool found = !query->globs.count;
    vector_each (glob, &query->globs)
        found |= fnmatch(*glob, bare, FNM_CASEFOLD) == 0;
    return found;
}

static void add_probes(struct buffer *out, const struct query *query, size_t kind, string_vector *names)
{
    string_vector_sort(names);
    vector_each (name, names) {
        AUTO_BUFFER struct buffer printable = {0};
        text_add_printable(&printable, *name);
        if (matches_probe(query, *name))
            buffer_format(out, "  %-50s [%s]\n", buffer_terminate(&printable), kinds[kind].label);
    }
}

static bool gather_files(const struct query *query, struct program *program, struct error *err)
{
    if (!libraries_add_target(program, &query->target, (char *[]){NULL}, err))
        return false;
    if (query->target.pids.count && !program->files.count)
        return error_set(err, "cannot read the files of process %d; another user's needs root",
                         query->target.pids.items[0]);
    vector_each (name, &query->files)
        if (!libraries_add_named(program, program, *name, err))
            return false;
    return program->files.count || error_set(err, "probes are in a program; give -x FILE or -p PID");
}

static bool list_probes(const struct query *query, struct program *program, struct error *err)
{
    if (!gather_files(query, program, err))
        return false;
    CLEANUP(string_vector_free) string_vector notes = {0}, functions = {0};
    bool wants_notes = !query->kinds || query->kinds >> KIND_USDT & 1;
    vector_each (file, &program->files)
        if (wants_notes && !listing_add_usdt(*file, &notes, err))
            return false;
    /* Unless they are asked for, thousands of functions would bury the few USDT probes. */
    bool wants_functions =
        query->kinds ? query->kinds >> KIND_UPROBE & 1 : query->globs.count || !notes.count;
    vector_each (file, &program->files)
        if (wants_functions)
            listing_add_functions(*file, matches_probe, query, &functions);
    AUTO_BUFFER struct buffer out = {0};
    add_probes(&out, query, KIND_UPROBE, &functions);
    add_probes(&out, query, KIND_USDT, &notes);
    bool any = out.size;
    struct output output = output_standard();
    if (!output_write(&output, &out, err))
        return false;
    if (!any)
        console_say("there is no such probe in %s", program->files.items[0]->image->path);
    else if (!wants_functions && !query->kinds)
        console_say("any function can be probed too; add the word uprobe to list those");
    return true;
}

static int run(const struct query *query)
{
    unsigned probe_kinds = query->kinds >> CATALOG_KINDS;
    if (!probe_kinds && !query->files.count && !query->target.pids.count) {
        CLEANUP(catalog_close) struct catalog catalog;
        catalog_open(&catalog, &kernel_real);
        return list(query, &catalog);
    }
    CLEANUP(warnings_free) struct warnings warnings = {0};
    CLEANUP(program_close) struct program program;
    program_open(&program, &warnings);
    struct error err;
    bool is_listed = list_probes(query, &program, &err);
    console_warnings(&warnings, false);
    return is_listed ? EXIT_SUCCESS : console_fail_unless_unread(&err);
}

int list_main(int argc, char **argv)
{
    struct query query = {0};
    const struct option_group groups[] = {{options, take_option, &query}};
    const struct usage usage = {
        "list",
        " [hw|sw|cache|pmu|vendor|tracepoint|usdt|uprobe|GLOB]...",
        "Lists the events that this machine has, or the probes that a program offers, by the\n"
        "names that -e takes. A probe needs root, and is gone when ringside ends:\n\n"
        "  uprobe:[FILE:]FUNCTION[%return][,ARG]...\n"
        "  usdt:[FILE:]PROVIDER:NAME[,ARG]...\n"
        "  kprobe:FUNCTION[%return][,ARG]...\n\n"
        "ARG is [NAME=]VALUE[:TYPE]. VALUE is a parameter, a member such as req->len, arg1\n"
        "or retval. TYPE is string, or s, u or x with 8, 16, 32 or 64.",
        "  ringside list sw hw\n"
        "  ringside list 'sched:*'\n"
        "  ringside list -p 1234\n"
        "  ringside list -x ./server uprobe 'parse*'\n",
        groups,
        countof(groups)};
    int status = EXIT_SUCCESS;
    if (options_parse_all(&usage, argc, argv, OPTION_LONG_ONLY, &status))
        status = run(&query);
    string_vector_free(&query.globs);
    vector_free(&query.files);
    target_free(&query.target);
    return status;
}
