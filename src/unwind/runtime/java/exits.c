#include "unwind/runtime/java/exits.h"

#define MAX_PROLOGUE_SIZE 160
#define MAX_EPILOGUE_STEPS 8
#define MAX_KEPT_EXITS 4096

static struct frame_value above(unsigned number, uint64_t offset)
{
    return value_plus(value_of_register(number), (int64_t)offset);
}

struct java_exit java_exit_by_size(uint64_t frame_size)
{
    return (struct java_exit){value_at(above(JAVA_SP, frame_size - 8)), above(JAVA_SP, frame_size),
                              frame_size > 8 ? value_at(above(JAVA_SP, frame_size - 16))
                                             : value_of_register(JAVA_FP)};
}

struct java_exit java_exit_by_frame_pointer(void)
{
    return (struct java_exit){value_at(above(JAVA_FP, 8)), above(JAVA_FP, 16), value_at(above(JAVA_FP, 0))};
}

/* Goes straight on, since the branches of prologues and epilogues lead to slow paths. */
static struct instruction follow(const struct blob *blob, struct code_path *path)
{
    struct instruction instruction = path->arch->follow(path, code_window_at(&blob->code, path->at));
    path->at += instruction.size;
    return instruction;
}

bool java_exit_in_prologue(const struct blob *nmethod, uint64_t address, struct java_exit *out)
{
    uint64_t entry =
        address - nmethod->osr_entry < MAX_PROLOGUE_SIZE ? nmethod->osr_entry : nmethod->verified_entry;
    *out = java_exit_by_size(8);
    if (address <= entry || !nmethod->frame_size)
        return true;
    if (address - entry >= MAX_PROLOGUE_SIZE)
        return false;
    struct code_path path;
    code_path_start(&path, nmethod->code.arch, entry);
    int64_t depth = 0;
    while (path.at < address) {
        struct instruction instruction = follow(nmethod, &path);
        /* The JVM writes a jump over the first instruction of a method that it has given up. */
        if (!instruction.size || (instruction.kind == INSTRUCTION_JUMP && path.at == entry + 5) ||
            !value_distance(value_of_register(JAVA_SP), path.registers[JAVA_SP], &depth))
            return false;
        struct frame_value saved = code_path_load(&path, above(JAVA_SP, (uint64_t)-8), ARCH_NO_REGISTER);
        bool has_saved = value_equals(saved, value_of_register(JAVA_FP));
        if (has_saved && (uint64_t)depth + 8 == nmethod->frame_size)
            return false;
        *out = java_exit_by_size((uint64_t)depth + 8);
        if (!has_saved)
            out->fp = value_of_register(JAVA_FP);
    }
    return true;
}

/* The interpreter returns by "jmp *%r13", or from a native method by "jmp *%rdi". */
static unsigned return_register(struct bytes code)
{
    if (bytes_start_with(code, "\x41\xff\xe5", 3))
        return JAVA_R13;
    return bytes_start_with(code, "\xff\xe7", 2) ? JAVA_RDI : ARCH_NO_REGISTER;
}

bool java_exit_in_epilogue(const struct blob *blob, uint64_t address, struct java_exit *out)
{
    struct code_path path;
    code_path_start(&path, blob->code.arch, address);
    for (unsigned steps = 0; steps < MAX_EPILOGUE_STEPS; steps++) {
        unsigned number = return_register(code_window_at(&blob->code, path.at));
        struct frame_value sp = path.registers[JAVA_SP], fp = path.registers[JAVA_FP];
        if (blob->kind == BLOB_INTERPRETER && number != ARCH_NO_REGISTER) {
            *out = (struct java_exit){path.registers[number], sp, fp};
            return value_equals(fp, value_of_register(JAVA_FP));
        }
        struct instruction instruction = follow(blob, &path);
        if (instruction.kind == INSTRUCTION_RETURN && blob->kind != BLOB_INTERPRETER) {
            *out = (struct java_exit){code_path_load(&path, sp, ARCH_NO_REGISTER), value_plus(sp, 8), fp};
            return !value_equals(out->sp, above(JAVA_SP, blob->frame_size));
        }
        if (instruction_ends_block(&instruction) || instruction.kind == INSTRUCTION_CALL)
            break;
    }
    return false;
}

uint64_t java_exit_count_pushed(const struct blob *nmethod, uint64_t address)
{
    struct code_path path;
    code_path_start(&path, nmethod->code.arch, address);
    int64_t popped = 0, next;
    for (unsigned steps = 0; steps < MAX_EPILOGUE_STEPS; steps++) {
        struct instruction instruction = follow(nmethod, &path);
        if (!value_distance(path.registers[JAVA_SP], value_of_register(JAVA_SP), &next) ||
            (next != popped + 8 && next != popped - 8 && instruction.kind != INSTRUCTION_CALL))
            break;
        popped = next;
    }
    return (uint64_t)MAX(popped, 0);
}

uint64_t java_exit_find_enter(const struct blob *interpreter, struct code_range entry)
{
    static const char enter[] = "\x50\x55\x48\x8b\xec"; /* push %rax; push %rbp; mov %rsp, %rbp */
    struct bytes code = code_window_at(&interpreter->code, entry.start);
    const uint8_t *found =
        code.size ? memmem(code.data, MIN(code.size, entry.end - entry.start), enter, sizeof enter - 1)
                  : NULL;
    return found ? entry.start + (uint64_t)(found - code.data) + 1 : 0;
}

const struct java_exits *java_exits_of_stub(struct blob *stub, const struct frame_place *place)
{
    uint64_t key = place->address << 1 | place->is_return;
    struct java_exits *exits = map_get(&stub->exits, key);
    if (exits)
        return exits;
    if (stub->exits.count == MAX_KEPT_EXITS)
        map_delete_all(&stub->exits);
    exits = map_intern(&stub->exits, key, sizeof *exits);
    struct frame_layouts layouts;
    if (frame_layout_find(&stub->code, place, &layouts) != FRAME_KIND_CALLED)
        return exits;
    for (const struct frame_layout *layout = layouts.items; layout < layouts.items + layouts.count; layout++)
        if (!layout->is_guess)
            exits->items[exits->count++] =
                (struct java_exit){layout->return_address, layout->cfa, layout->registers[JAVA_FP]};
    return exits;
}
