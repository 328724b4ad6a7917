#include "binary/rules/jit_code.h"

#include "base/remote_memory.h"
#include "base/thread.h"

#define RECHECK_INTERVAL (100 * NS_PER_MS)
#define MAX_ANSWERS 32768

/* Of a process's memory. Every page size is a multiple of the first. */
#define WINDOW_ALIGNMENT (4 * KIB)
#define WINDOW_SIZE (16 * KIB)
#define CHECKED_BYTES 32

struct answers {
    uint64_t version, checked_at; /* the first tells one piece of code at the address from another */
    bool has_rule, has_call_site;
    const struct frame_rule *rule;
    const struct call_site *call_site;
};

struct jit_code {
    pthread_mutex_t lock;
    struct object *object;
    const struct arch *arch;
    uint64_t time;
    struct map answers; /* by address, doubled, plus one for a return address */
    size_t answer_count;
    struct arena arena;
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
    if (code->answer_count > MAX_ANSWERS)
        forget_answers(code);
    return code;
}

void jit_code_unlock(struct jit_code **code)
{
    pthread_mutex_unlock(&(*code)->lock);
}

void jit_code_free(struct jit_code *code)
{
    if (code)
        forget_answers(code);
    free(code);
}

static struct bytes read_memory(struct jit_code *code, uint64_t address, size_t size)
{
    const struct object *object = code->object;
    bool may_read = object->set->origin.may_read_memory;
    return bytes_of(code->window,
                    may_read ? remote_memory_read((int32_t)object->identity.base, address, code->window, size) : 0);
}

static struct code_window window_around(struct jit_code *code, uint64_t address)
{
    uint64_t page = address - address % WINDOW_ALIGNMENT, start = page - WINDOW_ALIGNMENT;
    struct bytes bytes = read_memory(code, start, WINDOW_SIZE);
    if (!bytes.size)
        bytes = read_memory(code, start = page, WINDOW_SIZE);
    return (struct code_window){code->arch, start, bytes, .is_partial = true};
}

static struct answers *find_answers(struct jit_code *code, uint64_t address, bool is_return)
{
    struct answers *answers = map_intern(&code->answers, address << 1 | is_return, sizeof *answers);
    if (answers->checked_at && code->time - answers->checked_at + RECHECK_INTERVAL < 2 * RECHECK_INTERVAL)
        return answers;
    struct bytes bytes = read_memory(code, address, CHECKED_BYTES);
    /* The last samples of a process are read after its exit. */
    uint64_t version = bytes.size ? table_hash(bytes.data, bytes.size) : answers->version;
    if (version != answers->version)
        *answers = (struct answers){version};
    answers->checked_at = code->time;
    return answers;
}

const struct frame_rule *jit_code_rule(struct jit_code *code, uint64_t address, bool is_return)
{
    struct answers *answers = find_answers(code, address, is_return);
    if (answers->has_rule)
        return answers->rule;
    answers->has_rule = true;
    code->answer_count++;
    struct code_window window = window_around(code, address);
    if (code_window_at(&window, address).size)
        answers->rule = rule_infer(&window, &(struct frame_place){address, is_return}, &code->arena);
    return answers->rule;
}

const struct call_site *jit_code_call_site(struct jit_code *code, uint64_t return_address)
{
    struct answers *answers = find_answers(code, return_address, true);
    if (answers->has_call_site)
        return answers->call_site;
    answers->has_call_site = true;
    code->answer_count++;
    struct code_window window = window_around(code, return_address);
    if (code_window_at(&window, return_address).size)
        answers->call_site = call_site_read(&window, return_address, &code->arena);
    return answers->call_site;
}
