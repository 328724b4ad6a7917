#include "binary/code/program.h"

#include "base/file.h"
#include "base/spelling.h"
#include "base/text.h"
#include "binary/dwarf/unwind_ranges.h"
#include "binary/elf/locate.h"
#include "binary/symbols/demangle.h"
#include "binary/symbols/go.h"

#include <ctype.h>
#include <demangle.h>

void program_open(struct program *program, struct warnings *warnings)
{
    *program = (struct program){objects_new(&(struct object_search){0}, warnings)};
}

void program_close(struct program *program)
{
    vector_each (item, &program->files) {
        struct program_file *file = *item;
        debug_info_close(file->locations);
        vector_free(&file->functions);
        unwind_ranges_close(&file->ranges);
        vector_free(&file->go_functions);
        vector_free(&file->names);
        map_free(&file->slots);
        arena_free(&file->arena);
        free(file);
    }
    vector_free(&program->files);
    objects_free(program->objects);
}

void program_add(struct program *program, struct image *image)
{
    vector_each (file, &program->files) {
        if (file_status_is_same(&(*file)->image->status, &image->status)) {
            image_close(image);
            return;
        }
    }
    struct program_file *file = memory_new(struct program_file);
    *file = (struct program_file){image, locate_given(program->objects, image, NULL)};
    vector_push(&program->files, file);
}

void program_read_file(struct program_file *file)
{
    if (file->is_read)
        return;
    file->is_read = true;
    WITH_LOCK(&file->object->lock);
    const struct image *debug = locate_debug(file->object);
    elf_symbols_read(file->image, debug, &file->functions, &file->arena, file->object->set->warnings);
    elf_symbols_read_slots(file->image, &file->functions, &file->slots);
    if (file->image->is_go)
        go_read_symbols(file->image, &file->go_functions);
    symbols_finish(&file->go_functions);
    bool has_symtab = elf_symbols_list(file->image, ".symtab", &file->names);
    if (!has_symtab && debug)
        has_symtab = elf_symbols_list(debug, ".symtab", &file->names);
    elf_symbols_list(file->image, ".dynsym", &file->names);
    /* Go's own table and MiniDebugInfo outlive stripping. */
    vector_each (function, &file->functions)
        if (!has_symtab && !text_ends_with(function->name, "@plt"))
            vector_push(&file->names, (struct elf_symbol){function->name, function->start, .type = STT_FUNC});
}

struct debug_info *program_locations(struct program_file *file)
{
    if (file->has_sought_locations)
        return file->locations;
    file->has_sought_locations = true;
    struct object *object = file->object;
    WITH_LOCK(&object->lock);
    struct image *debug = locate_debug(object);
    if (debug && image_section(debug, ".debug_info").scn && locate_shared_debug(object))
        file->locations = debug_info_open_locations(debug, object->shared_debug, object->set->warnings);
    return file->locations;
}

const struct symbol *program_code_around(struct program_file *file, uint64_t address)
{
    program_read_file(file);
    const struct symbol *function = symbols_find(&file->functions, address);
    return function ? function
                    : unwind_ranges_find(&file->ranges, file->image, &(struct lookup_extent){address});
}

/* Leaves out spaces, and if asked what stands in angle and square brackets. The caller frees the result. */
static char *simplify(const char *name, bool without_brackets)
{
    char *simple = memory_string(name), *out = simple;
    without_brackets &= !strstr(name, "operator");
    for (int depth = 0; *name; name++) {
        depth += without_brackets && (*name == '<' || *name == '[');
        if (!depth && *name != ' ')
            *out++ = *name;
        depth -= depth && (*name == '>' || *name == ']');
    }
    *out = '\0';
    return simple;
}

struct query {
    const char *typed;
    char *simple;
    char *word; /* every spelling of the function has this in it */
    bool has_parameters, has_brackets;
};

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static struct query query_of(const char *name)
{
    AUTO_FREE char *bare = simplify(name, true);
    size_t start = 0, length = 0;
    for (size_t at = 0; bare[at] && !(bare[at] == '(' && at && is_in_word(bare[at - 1])); at++) {
        if (!is_in_word(bare[at]))
            continue;
        start = at && is_in_word(bare[at - 1]) ? start : at;
        length = at + 1 - start;
    }
    return (struct query){name, simplify(name, false),
                          memory_format("%.*s", strstr(name, "operator") ? 0 : (int)length, bare + start),
                          text_ends_with(bare, ")") || text_ends_with(bare, ")const"), strpbrk(name, "<[")};
}

/* The function's name, as far as the query spells such things out. The caller frees it. */
static char *spell_like(const struct query *query, const char *mangled, struct arena *arena)
{
    if (text_equal(mangled, query->typed))
        return memory_string(query->simple);
    bool with_parameters = query->has_parameters && !text_ends_with(query->simple, "operator()");
    AUTO_FREE char *full = with_parameters ? cplus_demangle_v3(mangled, DMGL_PARAMS | DMGL_ANSI) : NULL;
    return simplify(full ? full : demangle(mangled, arena), !query->has_brackets);
}

static bool matches(const struct query *query, const char *spelled, bool in_any_scope)
{
    if (!in_any_scope || !text_ends_with(spelled, query->simple) || text_equal(spelled, query->simple))
        return text_equal(spelled, query->simple);
    return strchr(":./", spelled[strlen(spelled) - strlen(query->simple) - 1]);
}

static bool is_function(const struct program_file *file, const struct elf_symbol *symbol)
{
    return symbol->type != STT_OBJECT && image_bytes_at(file->image, symbol->address, PF_X).size;
}

/* Appends the pieces, and each different name that they have. */
static void search_file(struct program_file *file, const struct query *query, bool in_any_scope,
                        piece_vector *pieces, string_vector *spellings)
{
    program_read_file(file);
    vector_each (symbol, &file->names) {
        if (!strstr(symbol->name, query->word) || !is_function(file, symbol))
            continue;
        struct piece piece = {symbol->name, symbol->address, .is_ifunc = symbol->type == STT_GNU_IFUNC};
        AUTO_FREE char *stem = memory_string(symbol->name);
        if (!symbols_find(&file->go_functions, symbol->address)) {
            *strchrnul(stem, '@') = '\0';
            piece.kind = clone_suffix_kind(stem);
            stem[clone_suffix_start(stem)] = '\0';
        }
        bool is_as_typed = text_equal(symbol->name, query->typed);
        AUTO_FREE char *spelled = spell_like(query, is_as_typed ? symbol->name : stem, &file->arena);
        if (!matches(query, spelled, in_any_scope))
            continue;
        vector_push(pieces, piece);
        if (!string_vector_has(spellings, spelled))
            vector_push(spellings, memory_string(spelled));
    }
}

static void explain_absence(const struct program *program, const char *name, struct error *err)
{
    struct program_file *first = program->files.items[0];
    struct spelling spelling = {name};
    vector_each (symbol, &first->names)
        if (is_function(first, symbol))
            spelling_consider(&spelling, demangle(symbol->name, &first->arena));
    (void)error_set(err, "there is no function '%s' in %s%s", name, first->image->path,
                    program->files.count > 1 ? " or its libraries" : "");
    if (spelling.nearest)
        (void)error_hint(err, "did you mean '%s'?", spelling.nearest);
    else
        (void)error_hint(err,
                         "it may have been inlined or stripped; if it is in another file, name that one");
}

struct program_file *program_find(struct program *program, const char *name, piece_vector *pieces,
                                  struct error *err)
{
    struct query query = query_of(name);
    CLEANUP(string_vector_free) string_vector spellings = {0};
    struct program_file *found = NULL;
    /* The program's own Cache::flush is more likely meant than some library's flush. */
    for (size_t i = 0; i < 2 * program->files.count && !spellings.count; i++)
        search_file(found = program->files.items[i / 2], &query, i % 2, pieces, &spellings);
    free(query.simple);
    free(query.word);
    if (!spellings.count)
        explain_absence(program, name, err);
    else if (spellings.count > 1)
        (void)error_set(err, "'%s' could be %s or %s%s; give more of its name", name, spellings.items[0],
                        spellings.items[1], spellings.count > 2 ? ", among others" : "");
    return spellings.count == 1 ? found : NULL;
}

struct program_file *program_find_export(struct program *program, const char *name, size_t length,
                                         piece_vector *pieces)
{
    vector_each (file, &program->files) {
        AUTO_VECTOR elf_symbol_vector exports = {0};
        elf_symbols_list((*file)->image, ".dynsym", &exports);
        vector_each (symbol, &exports)
            if (strncmp(symbol->name, name, length) == 0 && !symbol->name[length])
                vector_push(pieces, (struct piece){symbol->name, symbol->address,
                                                   .is_ifunc = symbol->type == STT_GNU_IFUNC});
        if (pieces->count)
            return *file;
    }
    return NULL;
}
