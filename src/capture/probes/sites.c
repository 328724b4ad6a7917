#include "capture/probes/sites.h"

#include "base/file.h"
#include "base/text.h"
#include "binary/dwarf/parameters.h"
#include "capture/probes/field.h"

#include <inttypes.h>

#define MAX_PARAMETERS 16

void probe_sites_add_boundary(probe_site_vector *sites, enum site_kind kind, const struct boundary *boundary,
                              const char *typed)
{
    const char *name = boundary->piece.name;
    bool is_clone = name && !boundary->is_go && !text_equal(name, typed) &&
                    (strstr(name, ".isra") || strstr(name, ".constprop") || strstr(name, ".part") ||
                     strstr(name, ".specialized") || strstr(name, ".argprom"));
    vector_push(sites, (struct probe_site){kind, boundary->file, boundary->offset, boundary->piece,
                                           boundary->is_go, is_clone});
}

/* Returns 0 unless the file has bytes for the address, in a segment with these flags. */
static uint64_t offset_of(const struct image *image, uint64_t address, unsigned flags)
{
    struct bytes bytes = image_bytes_at(image, address, flags);
    return bytes.size ? (uint64_t)(bytes.data - image->data) : 0;
}

/* A probe in the middle of an instruction would damage the program. */
static bool is_nop(const struct image *image, uint64_t address)
{
    struct bytes code = image_bytes_at(image, address, PF_X);
    return code.size && image->arch && image->arch->decode &&
           image->arch->decode(image->arch, code, address).is_padding;
}

bool probe_sites_add_note(probe_site_vector *sites, struct program_file *file, const struct sdt_note *note,
                          struct error *err)
{
    const struct image *image = file->image;
    if (!is_nop(image, note->address))
        return error_set(err, "%s: its note gives 0x%" PRIx64 ", where there is no nop", image->path,
                         note->address);
    if (note->semaphore && !offset_of(image, note->semaphore, PF_W))
        return error_set(err, "%s: its semaphore at 0x%" PRIx64 " is not among the file's data", image->path,
                         note->semaphore);
    uint64_t offset = offset_of(image, note->address, PF_X);
    /* The linker may have folded functions that are the same. */
    vector_each (known, sites)
        if (known->file == file && known->offset == offset)
            return true;
    vector_push(sites, (struct probe_site){SITE_NOTE, file, offset, .note = *note});
    return true;
}

void probe_sites_free(probe_site_vector *sites)
{
    vector_each (site, sites)
        buffer_free(&site->fields);
    vector_free(sites);
}

static const struct probe_abi *abi_of(const struct probe_site *site)
{
    return site->file->image->arch->probe_abi;
}

static bool find_signature(const struct probe_site *site, struct signature *signature)
{
    *signature =
        (struct signature){program_locations(site->file), abi_of(site), site->piece.address, site->is_clone};
    return signature_find(signature);
}

static bool explain_missing_signature(const struct probe_site *site, struct error *err)
{
    (void)error_set(err, "%s has no debug information for %s", site->file->image->path, site->piece.name);
    return error_hint(err,
                      "build it with -g, or install its debug package; arg1, arg2 and so on need neither");
}

static bool fetch_numbered(const struct probe_site *site, unsigned number, struct fetch *out,
                           struct error *err)
{
    if (site->is_clone) {
        (void)error_set(err, "the compiler made %s of the function, whose arguments may differ",
                        site->piece.name);
        return error_hint(err, "give the parameter's name, or probe %s by that name", site->piece.name);
    }
    struct signature signature;
    if (find_signature(site, &signature) && signature_has_own_convention(&signature)) {
        (void)error_set(err, "the compiler has changed how the function is called");
        return error_hint(err, "give the parameter's name, or a register such as %s",
                          abi_of(site)->arguments[0]);
    }
    *out = fetch_argument(abi_of(site), number - 1);
    if (!site->is_go)
        return true;
    for (unsigned i = 0; i < number; i++)
        if (!abi_of(site)->go_arguments[i])
            return error_set(err, "Go passes only %u words in registers", i);
    return fetch_set(out, err, "%s", abi_of(site)->go_arguments[number - 1]);
}

/* Some instructions take no probe, and the one that does then comes later. Those of arm64 are only hints. */
static bool has_run_instructions(const struct probe_site *site)
{
    const struct image *image = site->file->image;
    return image->arch->link_register == ARCH_NO_REGISTER &&
           site->offset != offset_of(image, site->piece.address, PF_X);
}

static bool fetch_at_entry(const struct probe_site *site, const struct probe_argument *argument,
                           struct fetch *out, struct error *err)
{
    struct signature signature;
    if (field_result_members(argument))
        return error_set(err, "it is known only at the return; put %%return after the function's name");
    if (has_run_instructions(site))
        return error_set(err, "the first instruction of %s takes no probe, and may change it",
                         site->piece.name);
    if (argument->number)
        return fetch_numbered(site, argument->number, out, err);
    if (!find_signature(site, &signature))
        return explain_missing_signature(site, err);
    return signature_fetch_parameter(&signature, argument->value, out, err);
}

static bool fetch_at_return(const struct probe_site *site, const struct probe_argument *argument,
                            struct fetch *out, struct error *err)
{
    const char *members = field_result_members(argument);
    struct signature signature;
    if (!members)
        return error_set(err, "at the return, only " PROBE_RETURN_VALUE " is known");
    if (find_signature(site, &signature))
        return signature_fetch_result(&signature, members, out, err);
    if (*members)
        return explain_missing_signature(site, err);
    if (site->is_clone)
        return error_set(err, "the compiler made %s of the function, whose result may differ",
                         site->piece.name);
    *out = (struct fetch){.type = "x64"};
    return fetch_set(out, err, "%s", abi_of(site)->result);
}

/* It goes by the instruction pointer, since older kernels read the wrong address for "@+OFFSET". */
static bool fetch_variable(const struct probe_site *site, const struct sdt_operand *operand,
                           struct fetch *out, struct error *err)
{
    uint64_t address = 0;
    program_read_file(site->file);
    vector_each (symbol, &site->file->names) {
        if (!text_equal(symbol->name, operand->symbol))
            continue;
        if (address && address != symbol->address)
            return error_set(err, "it is in %s, and several variables have that name", operand->symbol);
        address = symbol->address;
    }
    if (!address)
        return error_set(err, "it is in %s, which is not among the file's symbols", operand->symbol);
    uint64_t distance = address + (uint64_t)operand->offset - site->note.address;
    return fetch_set(out, err, "%s", operand->base) && fetch_load(out, (int64_t)distance, err);
}

static bool fetch_at_note(const struct probe_site *site, const struct probe_argument *argument,
                          struct fetch *out, struct error *err)
{
    struct sdt_operand operand;
    *out = (struct fetch){0};
    if (!argument->number) {
        (void)error_set(err, "those of a USDT probe are arg1, arg2 and so on");
        return error_hint(err, "to give one a name and a type, write it as query=arg1:string");
    }
    if (!sdt_argument(&site->note, abi_of(site), argument->number, &operand, &out->type, err))
        return false;
    if (*operand.symbol)
        return fetch_variable(site, &operand, out, err);
    if (!operand.base) {
        fetch_set_constant(out, (uint64_t)operand.offset);
        return true;
    }
    return fetch_set(out, err, "%s", operand.base) &&
           (!operand.in_memory || fetch_load(out, operand.offset, err));
}

static bool fetch_at(const struct probe_site *site, const struct probe_argument *argument, struct fetch *out,
                     struct error *err)
{
    if (!abi_of(site))
        return error_set(err, "values can be read only in programs for x86-64 and arm64");
    if (*argument->value == '%') {
        *out = (struct fetch){.type = "x64"};
        return fetch_set(out, err, "%s", argument->value);
    }
    if (site->kind == SITE_NOTE)
        return fetch_at_note(site, argument, out, err);
    if (site->kind == SITE_RETURN)
        return fetch_at_return(site, argument, out, err);
    return fetch_at_entry(site, argument, out, err);
}

/* The kernel wants one type for all sites. A constant takes that of the others. */
static bool choose_type(const probe_site_vector *sites, const struct fetch *fetches, const char **type,
                        struct error *err)
{
    const struct fetch *chosen = NULL;
    for (size_t i = 0; i < sites->count; i++) {
        const struct fetch *fetch = &fetches[i];
        if (sites->items[i].kind == SITE_PLAIN)
            continue;
        if (!chosen || (fetch_is_constant(chosen) && !fetch_is_constant(fetch))) {
            chosen = fetch;
        } else if (!fetch_is_constant(fetch) && !text_equal(fetch->type, chosen->type)) {
            (void)error_set(err, "it is %s in one place and %s in another", chosen->type, fetch->type);
            return error_hint(err, "put the type that you want after it, as in :%s", chosen->type);
        }
    }
    *type = chosen ? chosen->type : "x64";
    return true;
}

bool probe_sites_add_field(probe_site_vector *sites, const struct probe_argument *argument, struct error *err)
{
    AUTO_FREE struct fetch *fetches = memory_zeroed(sites->count, sizeof *fetches);
    for (size_t i = 0; i < sites->count; i++) {
        const struct probe_site *site = &sites->items[i];
        if (site->kind == SITE_PLAIN)
            continue;
        if (!fetch_at(site, argument, &fetches[i], err) || !field_complete(&fetches[i], argument, err))
            return error_prefix(err, "cannot read %s", argument->value);
    }
    const char *type;
    if (!choose_type(sites, fetches, &type, err))
        return error_prefix(err, "cannot read %s", argument->value);
    for (size_t i = 0; i < sites->count; i++) {
        fetches[i].type = type;
        field_add(&sites->items[i].fields, argument->name, &fetches[i]);
    }
    return true;
}

void probe_sites_add_parameters(probe_site_vector *sites, string_vector *names)
{
    CLEANUP(string_vector_free) string_vector all = {0};
    struct signature signature;
    if (find_signature(sites->items, &signature))
        signature_list(&signature, &all);
    vector_each (name, &all) {
        CLEANUP(probe_free) struct probe_spec probe = {0};
        struct error ignored;
        if (names->count == MAX_PARAMETERS || !probe_parse_arguments(&probe, *name, &ignored) ||
            probe.arguments.count != 1)
            continue;
        probe.arguments.items->number = 0; /* even if it is called arg2 */
        if (probe_sites_add_field(sites, probe.arguments.items, &ignored))
            vector_push(names, memory_string(*name));
    }
}

bool probe_sites_miss_inlined_calls(const probe_site_vector *sites)
{
    struct signature signature;
    return find_signature(sites->items, &signature) && signature_is_inlined(&signature);
}

bool probe_sites_define(probe_site_vector *sites, struct catalog *catalog, const char *tracepoint,
                        bool is_return, struct error *err)
{
    vector_each (site, sites) {
        const struct image *image = site->file->image;
        struct stat status;
        AUTO_CLOSE int file = file_open_regular(AT_FDCWD, image->path, 0, &status);
        if (file < 0 || status.st_ino != image->status.st_ino)
            return error_set(err, "cannot probe %s: it has been deleted or replaced", image->path);
        const struct dynamic_probe probe = {tracepoint, buffer_terminate(&site->fields), is_return};
        uint64_t semaphore = site->note.semaphore ? offset_of(image, site->note.semaphore, PF_W) : 0;
        if (!dynamic_events_add_uprobe(&catalog->probes, &probe, file, site->offset, semaphore, err))
            return error_prefix(err, "cannot probe %s", image->path);
    }
    return true;
}
