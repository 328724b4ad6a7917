#include "capture/probes/probes.h"

#include "base/spelling.h"
#include "base/text.h"
#include "capture/probes/field.h"
#include "capture/probes/sites.h"
#include "capture/target/libraries.h"
#include "catalog/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

struct definition {
    struct catalog *catalog;
    struct warnings *warnings;
    struct probe_spec probe;
    char *tracepoint;
    probe_site_vector sites;
};

static void definition_free(struct definition *definition)
{
    probe_free(&definition->probe);
    probe_sites_free(&definition->sites);
    free(definition->tracepoint);
}

/* The kernel itself finds a kprobe's values, by the ABI or by BTF. */
static bool define_kprobe(struct definition *definition, struct error *err)
{
    struct probe_spec *probe = &definition->probe;
    AUTO_BUFFER struct buffer fields = {0};
    if (probe->is_return && !probe->arguments.count && !probe_parse_arguments(probe, PROBE_RETURN_VALUE, err))
        return false;
    vector_each (argument, &probe->arguments) {
        struct fetch fetch = {.type = "x64"};
        bool is_variable = argument->number || field_result_members(argument);
        if (!fetch_set(&fetch, err, "%s%s", is_variable ? "$" : "", argument->value) ||
            !field_complete(&fetch, argument, err))
            return error_prefix(err, "cannot read %s", argument->value);
        field_add(&fields, argument->name, &fetch);
    }
    const struct dynamic_probe kprobe = {definition->tracepoint, buffer_terminate(&fields), probe->is_return};
    return dynamic_events_add_kprobe(&definition->catalog->probes, &kprobe, probe->function, err);
}

static bool add_arguments(struct definition *definition, struct error *err)
{
    vector_each (argument, &definition->probe.arguments)
        if (!probe_sites_add_field(&definition->sites, argument, err))
            return false;
    return true;
}

static bool check_return_probe(const struct probe_spec *probe, const boundary_vector *entries,
                               struct error *err)
{
    if (probe->may_replace_return_address && !entries->items->is_go)
        return true;
    (void)error_set(err, "%s may end in a jump to other code, where a probe on its returns would miss it",
                    probe->function);
    if (entries->items->is_go)
        return false;
    return error_hint(err,
                      "uretprobe:%s%s%s catches those too, by replacing the return address; a C++ exception "
                      "that passes through the call then ends the program",
                      probe->binary ? probe->binary : "", probe->binary ? ":" : "", probe->function);
}

static bool define_uprobe(struct definition *definition, struct program *program, struct error *err)
{
    const struct probe_spec *probe = &definition->probe;
    AUTO_VECTOR boundary_vector entries = {0}, returns = {0};
    bool escapes = false;
    if (!boundaries_find_entries(program, probe->function, &entries, err))
        return false;
    if (probe->is_return && !boundaries_find_returns(program, probe->function, &returns, &escapes, err))
        return false;
    if (escapes && !check_return_probe(probe, &entries, err))
        return false;
    const boundary_vector *boundaries = probe->is_return && !escapes ? &returns : &entries;
    if (!boundaries->count)
        return error_set(err, "%s never returns", probe->function);
    vector_each (boundary, boundaries)
        probe_sites_add_boundary(&definition->sites, probe->is_return ? SITE_RETURN : SITE_ENTRY, boundary,
                                 probe->function);
    if (probe_sites_miss_inlined_calls(&definition->sites))
        warnings_add(definition->warnings, "%s may also have been inlined, and such calls have no probe",
                     probe->function);
    /* A function that returns nothing, or nothing that can be read, goes without. */
    const struct probe_argument result = {PROBE_RETURN_VALUE, PROBE_RETURN_VALUE};
    if (probe->is_return && !probe->arguments.count)
        (void)probe_sites_add_field(&definition->sites, &result, &(struct error){0});
    return add_arguments(definition, err) &&
           probe_sites_define(&definition->sites, definition->catalog, definition->tracepoint, escapes, err);
}

/* Appends the sites, and "PROVIDER:NAME" for each of the other notes. */
static bool find_notes(struct definition *definition, struct program_file *file, string_vector *others,
                       struct error *err)
{
    const struct probe_spec *probe = &definition->probe;
    AUTO_VECTOR sdt_note_vector notes = {0};
    if (!sdt_read(file->image, &notes, err))
        return false;
    vector_each (note, &notes) {
        if (!text_equal(note->provider, probe->provider) || !text_equal(note->name, probe->function))
            vector_push(others, memory_format("%s:%s", note->provider, note->name));
        else if (!probe_sites_add_note(&definition->sites, file, note, err))
            return false;
    }
    return true;
}

static bool explain_missing_note(const struct probe_spec *probe, const struct program *program,
                                 const string_vector *others, struct error *err)
{
    AUTO_FREE char *typed = memory_format("%s:%s", probe->provider, probe->function);
    const char *path = program->files.items[0]->image->path;
    struct spelling spelling = {typed};
    vector_each (other, others)
        spelling_consider(&spelling, *other);
    (void)error_set(err, "there is no such probe in %s%s", path,
                    program->files.count > 1 ? " or its libraries" : "");
    if (spelling.nearest)
        return error_hint(err, "did you mean usdt:%s?", spelling.nearest);
    return error_hint(err, "see: ringside list -x %s; for another file, write usdt:FILE:%s", path, typed);
}

static void add_every_argument(struct definition *definition)
{
    unsigned count = sdt_argument_count(&definition->sites.items->note);
    for (unsigned number = 1; number <= MIN(count, UINT8_MAX); number++) {
        AUTO_FREE char *name = memory_format("arg%u", number);
        struct error err;
        if (!probe_sites_add_field(&definition->sites, &(struct probe_argument){name, name, .number = number},
                                   &err))
            warnings_add(definition->warnings, "%s:%s lacks a field: %s", definition->probe.provider,
                         definition->probe.function, err.message);
    }
}

static bool define_usdt(struct definition *definition, struct program *program, struct error *err)
{
    CLEANUP(string_vector_free) string_vector others = {0};
    vector_each (file, &program->files)
        if (!find_notes(definition, *file, &others, err))
            return false;
    if (!definition->sites.count)
        return explain_missing_note(&definition->probe, program, &others, err);
    if (!definition->probe.arguments.count)
        add_every_argument(definition);
    return add_arguments(definition, err) &&
           probe_sites_define(&definition->sites, definition->catalog, definition->tracepoint, false, err);
}

static bool define_in_program(struct definition *definition, struct program *target, struct error *err)
{
    const struct probe_spec *probe = &definition->probe;
    CLEANUP(program_close) struct program named;
    program_open(&named, definition->warnings);
    if (probe->binary && !libraries_add_named(&named, target, probe->binary, err))
        return false;
    struct program *program = probe->binary ? &named : target;
    if (!program->files.count) {
        (void)error_set(err, "there is no program in which to look for it");
        return error_hint(err, "name the program or the library, as in %s",
                          probe->provider ? "usdt:FILE:PROVIDER:NAME" : "uprobe:FILE:FUNCTION");
    }
    return probe->kind == PROBE_USDT ? define_usdt(definition, program, err)
                                     : define_uprobe(definition, program, err);
}

static bool check_rights(struct catalog *catalog, struct error *err)
{
    int tracefs = catalog_tracefs(catalog, err);
    if (tracefs < 0 && err->code != EACCES)
        return false;
    if (tracefs >= 0 && (faccessat(tracefs, "dynamic_events", W_OK, AT_EACCESS) == 0 || errno != EACCES))
        return true;
    (void)error_set(err, "a probe needs root, since it is defined by writing to tracefs");
    return error_hint(err, "run the same command with sudo");
}

static bool define(struct choice *choice, struct catalog *catalog, struct program *target, struct error *err)
{
    CLEANUP(definition_free) struct definition definition = {catalog, target->objects->warnings};
    const struct probe_spec *probe = &definition.probe;
    if (!probe_parse(&definition.probe, choice->probe, err) || !check_rights(catalog, err))
        return false;
    AUTO_FREE char *name = memory_format("%s%s", probe->function, probe->is_return ? "__return" : "");
    definition.tracepoint = dynamic_events_name(&catalog->probes, catalog->tracefs, name, err);
    if (!definition.tracepoint)
        return false;
    bool is_defined = probe->kind == PROBE_KPROBE ? define_kprobe(&definition, err)
                                                  : define_in_program(&definition, target, err);
    if (!is_defined)
        return false;
    choice->tracepoint = memory_string(definition.tracepoint);
    choice->attr.config = (uint64_t)tracefs_id(catalog->tracefs, choice->tracepoint);
    return true;
}

bool probes_define(selection *chosen, struct catalog *catalog, const struct target *target,
                   char *const *command, struct warnings *warnings, struct error *err)
{
    bool has_probes = false;
    vector_each (choice, chosen)
        has_probes |= choice->probe && !choice->tracepoint;
    if (!has_probes)
        return true;
    CLEANUP(program_close) struct program program;
    program_open(&program, warnings);
    if (!libraries_add_target(&program, target, command, err))
        return false;
    vector_each (choice, chosen) {
        bool is_pending = choice->probe && !choice->tracepoint;
        if (is_pending && !define(choice, catalog, &program, err))
            return error_prefix(err, "cannot use %s", choice->name);
    }
    return true;
}
