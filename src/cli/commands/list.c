/* `ringside list`: the events that this machine has. */
#include "base/output.h"
#include "base/text.h"
#include "capture/rights.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/options.h"

#include <fnmatch.h>

static const struct {
    const char *word, *synonym, *label;
} kinds[CATALOG_KINDS] = {
    [CATALOG_HARDWARE] = {"hw", "hardware", "Hardware event"},
    [CATALOG_SOFTWARE] = {"sw", "software", "Software event"},
    [CATALOG_CACHE] = {"cache", "hwcache", "Hardware cache event"},
    [CATALOG_PMU] = {"pmu", "pmu", "Kernel PMU event"},
    [CATALOG_VENDOR] = {"vendor", "vendor", "Vendor event"},
    [CATALOG_TRACEPOINT] = {"tracepoint", "tracepoints", "Tracepoint event"},
};

struct query {
    unsigned kinds; /* a bit for each that was named */
    string_vector globs;
};

static void parse_query(struct query *query, char **words, int count)
{
    for (int i = 0; i < count; i++) {
        unsigned named = 0;
        for (size_t kind = 0; kind < CATALOG_KINDS; kind++)
            if (text_equal(words[i], kinds[kind].word) || text_equal(words[i], kinds[kind].synonym))
                named = 1U << kind;
        query->kinds |= named;
        if (!named)
            vector_push(&query->globs, memory_format(strpbrk(words[i], "*?[") ? "%s" : "*%s*", words[i]));
    }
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
    return (query->kinds >> CATALOG_TRACEPOINT & 1) && missing.message[0] ? EXIT_FAILURE : EXIT_SUCCESS;
}

int list_main(int argc, char **argv)
{
    const struct usage usage = {
        "list", " [hw|sw|cache|pmu|vendor|tracepoint|GLOB]...",
        "Lists the events that this machine has, by the names that `record -e` takes.",
        "  ringside list sw hw\n  ringside list 'sched:*'\n"};
    int status, first = options_parse(&usage, argc, argv, &status);
    if (first < 0)
        return status;
    struct query query = {0};
    CLEANUP(catalog_close) struct catalog catalog;
    parse_query(&query, argv + first, argc - first);
    catalog_open(&catalog, &kernel_real);
    status = list(&query, &catalog);
    string_vector_free(&query.globs);
    return status;
}
