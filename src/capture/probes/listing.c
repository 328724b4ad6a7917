#include "capture/probes/listing.h"

#include "base/text.h"
#include "binary/symbols/demangle.h"
#include "capture/probes/sites.h"

static char *describe_note(const struct image *image, const struct sdt_note *note)
{
    const struct probe_abi *abi = image->arch ? image->arch->probe_abi : NULL;
    AUTO_BUFFER struct buffer text = {0};
    buffer_format(&text, "usdt:%s:%s:%s", image->path, note->provider, note->name);
    unsigned count = abi ? MIN(sdt_argument_count(note), UINT8_MAX) : 0;
    for (unsigned number = 1; number <= count; number++) {
        struct sdt_operand operand;
        const char *type;
        if (sdt_argument(note, abi, number, &operand, &type, &(struct error){0}) && type)
            buffer_format(&text, ",arg%u:%s", number, type);
    }
    return memory_string(buffer_terminate(&text));
}

bool listing_add_usdt(struct program_file *file, string_vector *names, struct error *err)
{
    AUTO_VECTOR sdt_note_vector notes = {0};
    CLEANUP(table_free) struct table seen = {0};
    bool is_whole = sdt_read(file->image, &notes, err);
    vector_each (note, &notes) {
        AUTO_FREE char *key = memory_format("%s:%s", note->provider, note->name);
        bool is_new;
        table_intern(&seen, key, strlen(key), &is_new);
        if (is_new)
            vector_push(names, describe_note(file->image, note));
    }
    return is_whole;
}

static void add_entry(probe_site_vector *sites, struct program_file *file, const struct elf_symbol *symbol)
{
    struct bytes code = image_bytes_at(file->image, symbol->address, PF_X);
    const struct boundary entry = {file,
                                   (uint64_t)(code.data - file->image->data),
                                   BOUNDARY_ENTER,
                                   symbols_find(&file->go_functions, symbol->address),
                                   {symbol->name, symbol->address}};
    probe_sites_add_boundary(sites, SITE_ENTRY, &entry, "");
}

/* A name stands for all its overloads and clones, so a parameter must be readable in each. */
static char *describe_function(const char *name, probe_site_vector *sites)
{
    CLEANUP(string_vector_free) string_vector parameters = {0};
    probe_sites_add_parameters(sites, &parameters);
    AUTO_BUFFER struct buffer text = {0};
    buffer_text(&text, name);
    vector_each (parameter, &parameters)
        buffer_format(&text, ",%s", *parameter);
    return memory_string(buffer_terminate(&text));
}

void listing_add_functions(struct program_file *file,
                           bool (*is_wanted)(const void *context, const char *name), const void *context,
                           string_vector *names)
{
    program_read_file(file);
    CLEANUP(table_free) struct table functions = TABLE_OF(probe_site_vector);
    vector_each (symbol, &file->names) {
        if (!file->image->arch || symbol->type != STT_FUNC ||
            !image_bytes_at(file->image, symbol->address, PF_X).size)
            continue;
        AUTO_FREE char *stem = memory_string(symbol->name);
        if (!symbols_find(&file->go_functions, symbol->address)) {
            *strchrnul(stem, '@') = '\0';
            if (clone_suffix_kind(stem) != CLONE_WHOLE)
                continue;
            stem[clone_suffix_start(stem)] = '\0';
        }
        AUTO_FREE char *name = memory_format("uprobe:%s:%s", file->image->path, demangle(stem, &file->arena));
        if (is_wanted(context, name))
            add_entry(table_intern(&functions, name, strlen(name), NULL), file, symbol);
    }
    table_each (probe_site_vector, sites, &functions) {
        vector_push(names, describe_function(table_key(&functions, sites), sites));
        probe_sites_free(sites);
    }
}
