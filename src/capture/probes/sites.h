/* The instructions that one uprobe event is put on, and the fields that each reads. One thread at a time. */
#pragma once

#include "base/buffer.h"
#include "binary/code/boundaries.h"
#include "binary/elf/sdt.h"
#include "catalog/catalog.h"
#include "catalog/probe.h"

enum site_kind {
    SITE_ENTRY,
    SITE_RETURN,
    SITE_NOTE,
    SITE_PLAIN, /* it has the others' fields, with nothing in them */
};

struct probe_site {
    enum site_kind kind;
    struct program_file *file;
    uint64_t offset;    /* in the file */
    struct piece piece; /* of an entry or a return */
    bool is_go;
    bool is_clone; /* the compiler may have changed its parameters, and the user did not name it */
    struct sdt_note note;
    struct buffer fields; /* in the kernel's syntax, each after a space */
};

typedef VECTOR(struct probe_site) probe_site_vector;

/* `typed` is the function's name as the user gave it. */
void probe_sites_add_boundary(probe_site_vector *sites, enum site_kind kind, const struct boundary *boundary,
                              const char *typed);
bool probe_sites_add_note(probe_site_vector *sites, struct program_file *file, const struct sdt_note *note,
                          struct error *err);
void probe_sites_free(probe_site_vector *sites);

/* Gives every site a field for the argument, or else none. */
bool probe_sites_add_field(probe_site_vector *sites, const struct probe_argument *argument,
                           struct error *err);

/* Does so for each parameter that can be read, and appends their names. The first site is an entry. */
void probe_sites_add_parameters(probe_site_vector *sites, string_vector *names);

/* Whether the function of the first site may also have been inlined. */
bool probe_sites_miss_inlined_calls(const probe_site_vector *sites);

/* With `is_return`, the sites are entries, and the kernel fires at the return. */
bool probe_sites_define(probe_site_vector *sites, struct catalog *catalog, const char *tracepoint,
                        bool is_return, struct error *err);
