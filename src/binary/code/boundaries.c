#include "binary/code/boundaries.h"

#include "base/text.h"
#include "binary/rules/object_rules.h"

#include <inttypes.h>

/* Each probe takes the kernel some milliseconds to set. */
#define MAX_BOUNDARIES 1024
#define MAX_FOLLOWED 48
#define MAX_RESUMPTIONS 128

/* Code that a call can run without returning or calling. */
struct body {
    struct program_file *file;
    uint64_t start, end;
};

/* Execution comes to `start`, and the probe is on the first instruction from there that takes one. */
struct entry {
    const char *name;
    uint64_t start, probe;
};

struct search {
    struct program *program;
    struct program_file *home;
    VECTOR(struct entry) entries;
    VECTOR(struct body) bodies;
    size_t max_bodies;
    boundary_vector *found;
    bool stays_inside; /* jumps are followed only to the function's own cold fragments */
    bool escapes;
};

static struct instruction decode(const struct program_file *file, uint64_t address)
{
    return file->image->arch->decode(file->image->arch, image_bytes_at(file->image, address, PF_X), address);
}

/* Returns false if the instruction takes no probe. */
static bool mark(struct search *search, struct program_file *file, uint64_t address, unsigned step)
{
    struct bytes code = image_bytes_at(file->image, address, PF_X);
    if (!file->image->arch->takes_uprobe(code))
        return false;
    uint64_t offset = (uint64_t)(code.data - file->image->data);
    search->escapes |= step == BOUNDARY_JUMP;
    vector_each (known, search->found) {
        if (known->file == file && known->offset == offset) {
            known->steps |= step;
            return true;
        }
    }
    vector_push(search->found,
                (struct boundary){file, offset, step, symbols_find(&file->go_functions, address)});
    return true;
}

/* Returns false if its extent is unknown, or there are too many. */
static bool add_body(struct search *search, struct program_file *file, uint64_t address)
{
    vector_each (body, &search->bodies)
        if (body->file == file && address >= body->start && address < body->end)
            return true;
    const struct symbol *code = program_code_around(file, address);
    if (!code || !file->image->arch || search->bodies.count >= search->max_bodies)
        return false;
    vector_push(&search->bodies, (struct body){file, code->start, code->end});
    return true;
}

static bool is_entry(const struct search *search, const struct program_file *file, uint64_t address)
{
    vector_each (entry, &search->entries)
        if (file == search->home && address >= entry->start && address <= entry->probe)
            return true;
    return false;
}

/* These return the step that a jump is, or 0 if the code that it leads to will be probed. */
static unsigned follow_import(struct search *search, const char *name)
{
    AUTO_VECTOR piece_vector pieces = {0};
    struct program_file *library = program_find_export(search->program, name, strcspn(name, "@"), &pieces);
    if (!library)
        return BOUNDARY_JUMP;
    unsigned step = 0;
    vector_each (piece, &pieces) {
        if (is_entry(search, library, piece->address))
            step = BOUNDARY_REPEAT;
        else if (piece->is_ifunc || !add_body(search, library, piece->address))
            step = BOUNDARY_JUMP;
    }
    return step;
}

static unsigned follow(struct search *search, struct program_file *file, uint64_t target)
{
    if (is_entry(search, file, target))
        return BOUNDARY_REPEAT;
    const struct symbol *code = program_code_around(file, target);
    bool is_own = code && (code->start == search->bodies.items[0].start ||
                           (code->name && clone_suffix_kind(code->name) == CLONE_COLD));
    if (search->stays_inside && !is_own)
        return BOUNDARY_JUMP;
    if (code && code->name && text_ends_with(code->name, "@plt"))
        return follow_import(search, code->name);
    return add_body(search, file, target) ? 0 : BOUNDARY_JUMP;
}

/* Code that was built with -fno-plt jumps through the GOT slot itself. */
static unsigned follow_indirect(struct search *search, const struct program_file *file, uint64_t jump)
{
    const struct arch *arch = file->image->arch;
    uint64_t slot =
        arch->plt_slot(arch, image_bytes_at(file->image, jump, PF_X), jump, image_got_address(file->image));
    const char *name = map_get(&file->slots, slot);
    return name && !search->stays_inside ? follow_import(search, name) : BOUNDARY_JUMP;
}

/* With more than the return address on the stack, an indirect jump is a switch and no tail call. */
static bool has_frame(const struct program_file *file, uint64_t address)
{
    uint64_t offset = (uint64_t)(image_bytes_at(file->image, address, PF_X).data - file->image->data);
    const struct frame_rule *rule = object_rule(file->object, offset, false);
    const struct arch *arch = file->image->arch;
    int32_t pushed_by_call = arch->link_register == ARCH_NO_REGISTER ? sizeof(uint64_t) : 0;
    return rule && !rule->outermost && !rule->cfa_expression &&
           (rule->cfa_register != arch->stack_pointer || rule->cfa_offset > pushed_by_call);
}

/* Adds the address of each byte of a constant that lies among the body's instructions. */
static void find_literals(struct body body, struct map *literals)
{
    struct instruction instruction;
    for (uint64_t at = body.start; at < body.end; at += MAX(instruction.size, 1)) {
        instruction = decode(body.file, at);
        for (unsigned i = 0; i < instruction.literal_size; i++)
            map_put(literals, instruction.literal + i, literals);
    }
}

static bool scan_body(struct search *search, struct body body, struct error *err)
{
    CLEANUP(map_free) struct map literals = {0};
    find_literals(body, &literals);
    struct instruction instruction;
    for (uint64_t at = body.start; at < body.end; at += instruction.size) {
        instruction = decode(body.file, at);
        if (map_get(&literals, at))
            instruction.kind = INSTRUCTION_PLAIN;
        unsigned step = 0;
        if (instruction.kind == INSTRUCTION_RETURN)
            step = BOUNDARY_RETURN;
        else if (instruction.kind == INSTRUCTION_JUMP || instruction.kind == INSTRUCTION_CONDITIONAL)
            step = follow(search, body.file, instruction.target);
        else if (instruction.kind == INSTRUCTION_INDIRECT_JUMP && !has_frame(body.file, at))
            step = follow_indirect(search, body.file, at);
        /* A probe in data, or in the middle of an instruction, would damage the program. */
        if (!instruction.size || at + instruction.size > body.end)
            return error_set(err, "what is at 0x%" PRIx64 " in %s is no instruction", at,
                             body.file->image->path);
        if (step && !mark(search, body.file, at, step) && instruction.kind != INSTRUCTION_INDIRECT_JUMP)
            return error_set(err, "the instruction at 0x%" PRIx64 " in %s takes no probe", at,
                             body.file->image->path);
    }
    return true;
}

/* Whether decoding from the start of its function arrives at the address. */
static bool starts_instruction(struct program_file *file, uint64_t address)
{
    const struct symbol *code = program_code_around(file, address);
    if (!code)
        return false;
    uint64_t at = code->start;
    for (uint8_t size = 1; at < address && size; at += size)
        size = decode(file, at).size;
    return at == address && address + file->image->arch->call_size < code->end;
}

/* Appends the direct calls in [start, end) of any of the targets. */
static void find_calls(struct program_file *file, uint64_t start, uint64_t end, const u64_vector *targets,
                       u64_vector *calls)
{
    const struct arch *arch = file->image->arch;
    struct bytes code = image_bytes_at(file->image, start, PF_X);
    size_t size = MIN(code.size, end - start);
    for (size_t at = 0;
         (at += arch->find_call(bytes_of(code.data + at, size - at), start + at)) + arch->call_size <= size;
         at++) {
        uint64_t called = arch->call_target(code.data + at, start + at);
        vector_each (target, targets)
            if (*target == called && starts_instruction(file, start + at))
                vector_push(calls, start + at);
    }
}

/* Where a call's last jump leads cannot be known, but where it comes back to can. */
static void mark_resumptions(struct search *search, struct program_file *file)
{
    AUTO_VECTOR u64_vector targets = {0}, calls = {0};
    vector_each (entry, &search->entries) {
        AUTO_FREE char *stub = memory_format("%.*s@plt", (int)strcspn(entry->name, "@"), entry->name);
        if (file == search->home)
            vector_push(&targets, entry->start);
        vector_each (function, &file->functions)
            if (text_equal(function->name, stub))
                vector_push(&targets, function->start);
    }
    vector_each (segment, &file->image->segments)
        if (targets.count && file->image->header.e_ident[EI_CLASS] == ELFCLASS64)
            find_calls(file, segment->p_vaddr, segment->p_vaddr + segment->p_filesz, &targets, &calls);
    for (size_t i = 0; i < MIN(calls.count, MAX_RESUMPTIONS); i++)
        mark(search, file, calls.items[i] + file->image->arch->call_size, BOUNDARY_RESUME);
}

/* If the function calls its .part, an entry there would count each call twice. */
static bool is_called_by_whole(const struct search *search, const piece_vector *pieces, uint64_t address)
{
    AUTO_VECTOR u64_vector calls = {0};
    vector_each (piece, pieces) {
        const struct symbol *code = program_code_around(search->home, piece->address);
        if (piece->kind == CLONE_WHOLE && code)
            find_calls(search->home, code->start, code->end, &(u64_vector){&address, 1, 1}, &calls);
    }
    return calls.count;
}

/* The instructions that take no probe leave the stack pointer alone. */
static bool add_entry(struct search *search, const struct piece *piece, struct error *err)
{
    struct program_file *file = search->home;
    if (file->image->is_go && !file->go_functions.count)
        return error_set(err, "Go programs must be built with Go 1.18 or later");
    if (symbols_find(&file->go_functions, piece->address) &&
        (file->image->header.e_ident[EI_CLASS] != ELFCLASS64 || text_ends_with(piece->name, ".abi0")))
        return error_set(
            err, "Go code that is 32-bit, or written in assembly, does not say which goroutine it is in");
    uint64_t at = piece->address;
    while (!mark(search, file, at, BOUNDARY_ENTER)) {
        struct instruction instruction = decode(file, at);
        if (!instruction.size || instruction.kind != INSTRUCTION_PLAIN)
            return error_set(err, "its first instruction takes no probe");
        at += instruction.size;
        if (instruction.size == 1) /* a lock prefix */
            at += decode(file, at).size;
    }
    vector_last(search->found)->piece = *piece;
    vector_push(&search->entries, (struct entry){piece->name, piece->address, at});
    return true;
}

static bool add_pieces(struct search *search, const piece_vector *pieces, struct error *err)
{
    if (!arch_check_decoder(search->home->image->arch, search->home->image->path, err))
        return false;
    vector_each (piece, pieces) {
        if (piece->is_ifunc) {
            (void)error_set(err, "it only chooses, when the program starts, which function does the work");
            return error_hint(err, "give the name that `ringside report` shows for that one");
        }
        if (!add_body(search, search->home, piece->address))
            return error_set(err, "%s does not say where it ends", search->home->image->path);
        bool is_entered = piece->kind == CLONE_WHOLE ||
                          (piece->kind == CLONE_PART && !is_called_by_whole(search, pieces, piece->address));
        if (is_entered && !is_entry(search, search->home, piece->address) && !add_entry(search, piece, err))
            return false;
    }
    return search->entries.count || error_set(err, "it is only a piece of a function, and is never called");
}

bool boundaries_find(struct program *program, const char *name, boundary_vector *out, struct error *err)
{
    AUTO_VECTOR piece_vector pieces = {0};
    struct search search = {program, program_find(program, name, &pieces, err), .found = out};
    search.max_bodies = pieces.count + MAX_FOLLOWED;
    bool fine = search.home && add_pieces(&search, &pieces, err);
    for (size_t i = 0; fine && i < search.bodies.count; i++)
        fine = scan_body(&search, search.bodies.items[i], err);
    vector_each (file, &program->files)
        if (fine && search.escapes && (*file)->is_read && (*file)->image->arch)
            mark_resumptions(&search, *file);
    if (fine && out->count > MAX_BOUNDARIES)
        fine = error_set(err, "it needs %zu probes, and the limit is %d; name one overload or instance",
                         out->count, MAX_BOUNDARIES);
    vector_free(&search.entries);
    vector_free(&search.bodies);
    return fine || (search.home && error_prefix(err, "cannot probe %s", name));
}

/* A .part is entered from the function, or from inlined copies of its start. */
static struct program_file *find_whole_pieces(struct program *program, const char *name, piece_vector *pieces,
                                              struct error *err)
{
    struct program_file *file = program_find(program, name, pieces, err);
    for (size_t i = pieces->count; i--;)
        if (pieces->items[i].kind != CLONE_WHOLE && !text_equal(pieces->items[i].name, name))
            vector_remove(pieces, i);
    return file;
}

bool boundaries_find_entries(struct program *program, const char *name, boundary_vector *out,
                             struct error *err)
{
    AUTO_VECTOR piece_vector pieces = {0};
    struct search search = {program, find_whole_pieces(program, name, &pieces, err), .found = out};
    search.max_bodies = pieces.count;
    bool fine = search.home && add_pieces(&search, &pieces, err);
    vector_free(&search.entries);
    vector_free(&search.bodies);
    return fine && (out->count <= MAX_BOUNDARIES ||
                    error_set(err, "it has %zu overloads and instances; name one", out->count));
}

static bool add_returns(struct program *program, const struct boundary *entry, boundary_vector *out,
                        bool *escapes, struct error *err)
{
    AUTO_VECTOR boundary_vector all = {0};
    struct search search = {program, entry->file, .max_bodies = MAX_FOLLOWED, .found = &all,
                            .stays_inside = true};
    bool fine = add_body(&search, entry->file, entry->piece.address);
    for (size_t i = 0; fine && i < search.bodies.count; i++)
        fine = scan_body(&search, search.bodies.items[i], err);
    vector_free(&search.bodies);
    *escapes |= search.escapes;
    vector_each (boundary, &all) {
        boundary->piece = entry->piece;
        if (boundary->steps & BOUNDARY_RETURN)
            vector_push(out, *boundary);
    }
    return fine;
}

bool boundaries_find_returns(struct program *program, const char *name, boundary_vector *out, bool *escapes,
                             struct error *err)
{
    AUTO_VECTOR boundary_vector entries = {0};
    if (!boundaries_find_entries(program, name, &entries, err))
        return false;
    vector_each (entry, &entries)
        if (!add_returns(program, entry, out, escapes, err))
            return false;
    return true;
}
