#include "binary/rules/jit_code.h"

#include "base/file.h"
#include "base/remote_memory.h"
#include "binary/rules/jit_loads.h"
#include "binary/symbols/object_symbols.h"

#define RECHECK_INTERVAL (100 * NS_PER_MS)
#define MAX_ANSWERS 32768

/* Of a process's memory. Every page size is a multiple of the first. */
#define WINDOW_ALIGNMENT (4 * KIB)
#define WINDOW_BEFORE (8 * KIB)
#define WINDOW_SIZE (128 * KIB)
#define CHECKED_BYTES 32

struct answers {
    uint64_t version, checked_at; /* the first tells one piece of code at the address from another */
    bool has_rule, has_call_site;
    const struct frame_rule *rule;
    const struct call_site *call_site;
};

struct jit_code {
    pthread_mutex_t lock;
    unsigned depth; /* of its holder's calls */
    struct object *object;
    const struct arch *arch;
    uint64_t time;
    struct map answers; /* by address, doubled, plus one for a return address */
    size_t answer_count;
    struct arena arena;
    struct jit_loads loads;
    uint8_t window[WINDOW_SIZE];
};

static void forget_answers(struct jit_code *code)
{
    map_delete_all(&code->answers);
    arena_free(&code->arena);
    code->answer_count = 0;
}

static struct jit_code *jit_code_of(struct object *object)
{
    struct jit_code *code = object->jit_code;
    if (code)
        return code;
    struct jit_code *made = memory_new(struct jit_code);
    made->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    made->object = object;
    if (atomic_compare_exchange_strong(&object->jit_code, &code, made))
        return made;
    free(made);
    return code;
}

struct jit_code *jit_code_lock(struct object *object, const struct arch *arch, uint64_t time)
{
    struct jit_code *code = jit_code_of(object);
    thread_lock_busily(&code->lock);
    code->arch = arch;
    code->time = time;
    if (!code->depth++ && code->answer_count > MAX_ANSWERS)
        forget_answers(code);
    return code;
}

void jit_code_unlock(struct jit_code **code)
{
    (*code)->depth--;
    pthread_mutex_unlock(&(*code)->lock);
}

void jit_code_free(struct jit_code *code)
{
    if (!code)
        return;
    forget_answers(code);
    jit_loads_free(&code->loads);
    free(code);
}

static struct bytes read_memory(struct jit_code *code, uint64_t address, size_t size)
{
    const struct object *object = code->object;
    bool may_read = object->set->origin.may_read_memory;
    return bytes_of(code->window,
                    may_read ? remote_memory_read((int32_t)object->identity.base, address, code->window, size)
                             : 0);
}

static struct code_window window_around(struct jit_code *code, uint64_t address)
{
    uint64_t page = address - address % WINDOW_ALIGNMENT, start = page - WINDOW_BEFORE;
    struct bytes bytes = read_memory(code, start, WINDOW_SIZE);
    if (bytes.size <= WINDOW_BEFORE)
        bytes = read_memory(code, start = page, WINDOW_SIZE);
    return (struct code_window){code->arch, start, bytes, .is_partial = true};
}

static const struct jit_load *find_load(struct jit_code *code, int dump, uint64_t address)
{
    if (dump < 0)
        return NULL;
    jit_loads_update(&code->loads, dump);
    return jit_loads_find(&code->loads, address,
                          code->object->set->origin.monotonic_clock ? code->time : UINT64_MAX);
}

/* 0 if nothing is known of the code there. */
static uint64_t version_of(struct jit_code *code, uint64_t address, bool is_return)
{
    struct bytes bytes = read_memory(code, address, CHECKED_BYTES);
    if (bytes.size)
        return table_hash(bytes.data, bytes.size);
    AUTO_CLOSE int dump = object_open_jit_dump(code->object);
    const struct jit_load *load = find_load(code, dump, address - is_return);
    return load ? load->code_offset : 0;
}

static struct answers *find_answers(struct jit_code *code, uint64_t address, bool is_return)
{
    struct answers *answers = map_intern(&code->answers, address << 1 | is_return, sizeof *answers);
    if (answers->checked_at && code->time - answers->checked_at + RECHECK_INTERVAL < 2 * RECHECK_INTERVAL)
        return answers;
    uint64_t version = version_of(code, address, is_return);
    /* The last samples of a process are read after its exit. */
    if (version && version != answers->version)
        *answers = (struct answers){version};
    code->answer_count += !answers->checked_at;
    answers->checked_at = code->time;
    return answers;
}

/* The code around an address. */
struct jit_piece {
    struct code_window window;
    struct image *dumped; /* or NULL, if the window is the process's memory */
};

static void piece_close(struct jit_piece *piece)
{
    image_close(piece->dumped);
}

/* A runtime buffers its jitdump file, so the memory may already hold other code. */
static bool is_still_there(struct bytes dumped, struct bytes live)
{
    size_t size = MIN(MIN(dumped.size, live.size), CHECKED_BYTES);
    return !size || memcmp(dumped.data, live.data, size) == 0;
}

static struct jit_piece piece_open(struct jit_code *code, uint64_t address)
{
    struct jit_piece live = {window_around(code, address)}, dumped = {0};
    AUTO_CLOSE int dump = object_open_jit_dump(code->object);
    const struct jit_load *load = find_load(code, dump, address);
    dumped.dumped = load ? jit_load_open(load, dump, code->arch) : NULL;
    if (!dumped.dumped)
        return live;
    dumped.window = image_code_around(dumped.dumped, address);
    dumped.window.is_partial = true;
    if (is_still_there(code_window_at(&dumped.window, address), code_window_at(&live.window, address)))
        return dumped;
    piece_close(&dumped);
    return live;
}

static const struct frame_rule *find_rule(struct jit_code *code, uint64_t address, bool is_return)
{
    CLEANUP(piece_close) struct jit_piece piece = piece_open(code, address - is_return);
    const struct code_window *window = &piece.window;
    if (!code_window_at(window, address - is_return).size)
        return NULL;
    struct frame_place place = {address, is_return};
    if (!piece.dumped)
        return rule_infer(window, &place, &code->arena);
    CLEANUP(cfi_free) struct cfi cfi = {0};
    const struct frame_rule *rule = cfi_from_eh_frame(&cfi, piece.dumped, address - is_return, &code->arena);
    place.function = (struct code_range){window->start, window->start + window->bytes.size};
    return rule ? rule : rule_infer(window, &place, &code->arena);
}

const struct frame_rule *jit_code_rule(struct jit_code *code, uint64_t address, bool is_return)
{
    struct answers *answers = find_answers(code, address, is_return);
    if (!answers->has_rule) {
        answers->has_rule = true;
        answers->rule = answers->version ? find_rule(code, address, is_return) : NULL;
    }
    return answers->rule;
}

const struct call_site *jit_code_call_site(struct jit_code *code, uint64_t return_address)
{
    struct answers *answers = find_answers(code, return_address, true);
    if (answers->has_call_site || !answers->version)
        return answers->call_site;
    answers->has_call_site = true;
    CLEANUP(piece_close) struct jit_piece piece = piece_open(code, return_address - 1);
    if (code_window_at(&piece.window, return_address - 1).size)
        answers->call_site = call_site_read(&piece.window, return_address, &code->arena);
    return answers->call_site;
}
