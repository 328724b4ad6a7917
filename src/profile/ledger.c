#include "profile/ledger.h"

/* What is left of a sample when it is forgotten. */
#define FAINTEST_SAMPLE 0.02

#define UNKNOWN_NAME "[unknown]"

/* It has no padding. */
struct subject_key {
    const char *name;
    uint64_t number;
    uint32_t parent;
    uint16_t kind;
    uint8_t in_kernel, inlined;
};

static struct ledger_subject *intern_subject(struct ledger *ledger, struct subject_key key)
{
    if (key.name)
        key.name = table_intern_text(&ledger->texts, key.name, strlen(key.name));
    bool added;
    struct ledger_subject *subject = table_intern(&ledger->subjects, &key, sizeof key, &added);
    if (added) {
        *subject = (struct ledger_subject){key.kind, key.name, key.number, key.in_kernel, key.inlined};
        subject->part_of[key.kind] = table_index(subject);
    }
    return subject;
}

void ledger_open(struct ledger *ledger)
{
    *ledger = (struct ledger){.subjects = TABLE_OF(struct ledger_subject), .stacks = TABLE_OF(struct weight)};
    intern_subject(ledger, (struct subject_key){.name = ""});
}

void ledger_close(struct ledger *ledger)
{
    table_free(&ledger->texts);
    table_free(&ledger->subjects);
    table_free(&ledger->stacks);
    buffer_free(&ledger->scratch);
}

static uint32_t intern_library(struct ledger *ledger, const char *name, bool in_kernel)
{
    return table_index(intern_subject(
        ledger, (struct subject_key){.name = name, .kind = SUBJECT_LIBRARY, .in_kernel = in_kernel}));
}

static uint32_t intern_function(struct ledger *ledger, const struct ledger_subject *like, const char *object)
{
    uint32_t library = intern_library(ledger, object, like->in_kernel);
    struct ledger_subject *function =
        intern_subject(ledger, (struct subject_key){like->name, like->number, library, SUBJECT_FUNCTION,
                                                    like->in_kernel, like->inlined});
    function->part_of[SUBJECT_LIBRARY] = library;
    return table_index(function);
}

uint32_t ledger_function(struct ledger *ledger, const struct site *site)
{
    struct ledger_subject like = {SUBJECT_FUNCTION, site->function ? site->function : UNKNOWN_NAME,
                                  site->symbol ? site->symbol->start : 0, site->in_kernel, site->inlined};
    return intern_function(ledger, &like, site->object);
}

static struct ledger_subject *intern_command(struct ledger *ledger, const char *name)
{
    return intern_subject(ledger, (struct subject_key){.name = name, .kind = SUBJECT_COMMAND});
}

/* A process goes by the name of its first thread, or else of any. */
static uint32_t intern_process(struct ledger *ledger, uint64_t pid, const char *name, bool is_its_own)
{
    struct ledger_subject *process =
        intern_subject(ledger, (struct subject_key){.number = pid, .kind = SUBJECT_PROCESS});
    if (!process->name || is_its_own)
        process->name = intern_command(ledger, name)->name;
    return table_index(process);
}

uint32_t ledger_thread(struct ledger *ledger, int32_t pid, int32_t tid, const char *comm)
{
    comm = comm ? comm : UNKNOWN_NAME;
    struct ledger_subject *thread =
        intern_subject(ledger, (struct subject_key){comm, (uint32_t)tid, (uint32_t)pid, SUBJECT_THREAD});
    if (!thread->part_of[SUBJECT_COMMAND]) {
        thread->part_of[SUBJECT_COMMAND] = table_index(intern_command(ledger, comm));
        thread->part_of[SUBJECT_PROCESS] = intern_process(ledger, (uint32_t)pid, comm, pid == tid);
    }
    return table_index(thread);
}

void ledger_add(struct ledger *ledger, const struct ledger_stack *stack)
{
    struct buffer *key = &ledger->scratch;
    key->size = 0;
    buffer_add(key, (uint32_t[]){stack->event, stack->thread, stack->leaf}, 3 * sizeof(uint32_t));
    if (stack->functions)
        buffer_add(key, stack->functions, stack->depth * sizeof(uint32_t));
    weight_add(table_intern(&ledger->stacks, key->data, key->size, NULL), stack->weight);
}

static void add_shard(struct ledger *ledger, const struct profile_shard *shard, const struct slots *slots,
                      const struct sites *sites, const uint32_t *function_of_site)
{
    u32_vector threads = {0}, path = {0};
    vector_reserve(&threads, 1);
    for (size_t i = 0; i < table_count(&shard->contexts); i++) {
        const struct context *context = profile_context(shard, i);
        vector_push(&threads, ledger_thread(ledger, context->pid, context->tid, context->comm));
    }
    for (size_t i = 0; i < table_count(&shard->stacks); i++) {
        struct counted_stack stack = profile_stack(shard, i);
        path.count = 0;
        slots_of_stack(slots, &stack, &path);
        vector_each (step, &path)
            *step = function_of_site[sites->of_slot[*step]];
        ledger_add(ledger, &(struct ledger_stack){
                               weight_of(stack.counts), profile_context(shard, stack.context)->event,
                               threads.items[stack.context], function_of_site[sites->of_leaf[stack.leaf]],
                               path.count, path.items});
    }
    for (uint32_t event = 0; event < shard->filtered_out.count; event++)
        ledger_add(ledger, &(struct ledger_stack){weight_of(shard->filtered_out.items[event]), event});
    vector_free(&threads);
    vector_free(&path);
}

void ledger_add_profile(struct ledger *ledger, const struct profile *profile, bool with_inlines)
{
    struct slots slots;
    struct sites sites;
    slots_open(&slots, profile->model->frames, with_inlines);
    sites_open(&sites, &slots, SITE_FUNCTION);
    AUTO_FREE uint32_t *function_of_site = memory_zeroed(table_count(&sites.all), sizeof(uint32_t));
    for (uint32_t id = 0; id < table_count(&sites.all); id++)
        function_of_site[id] = ledger_function(ledger, sites_at(&sites, id));
    for (unsigned i = 0; i < profile->shard_count; i++)
        add_shard(ledger, &profile->shards[i], &slots, &sites, function_of_site);
    sites_close(&sites);
    slots_close(&slots);
}

void ledger_fade(struct ledger *ledger, double factor)
{
    size_t count = table_count(&ledger->stacks), faded = 0;
    for (size_t i = 0; i < count; i++) {
        struct weight *weight = table_at(&ledger->stacks, i);
        double kept = weight->samples * factor < FAINTEST_SAMPLE ? 0 : factor;
        *weight = (struct weight){weight->samples * kept, weight->period * kept};
        faded += kept == 0;
    }
    if (faded <= count / 2)
        return;
    struct table old = ledger->stacks;
    ledger->stacks = TABLE_OF(struct weight);
    for (size_t i = 0; i < count; i++) {
        const struct weight *weight = table_at(&old, i);
        if (weight->samples > 0)
            weight_add(table_intern(&ledger->stacks, table_key(&old, weight), table_key_size(weight), NULL),
                       *weight);
    }
    table_free(&old);
}

uint32_t ledger_copy_subject(struct ledger *to, const struct ledger *from, uint32_t id)
{
    const struct ledger_subject *subject = ledger_subject(from, id);
    if (id == SUBJECT_NONE)
        return id;
    switch (subject->kind) {
    case SUBJECT_FUNCTION:
        return intern_function(to, subject, ledger_subject(from, subject->part_of[SUBJECT_LIBRARY])->name);
    case SUBJECT_LIBRARY:
        return intern_library(to, subject->name, subject->in_kernel);
    case SUBJECT_COMMAND:
        return table_index(intern_command(to, subject->name));
    case SUBJECT_PROCESS:
        return intern_process(to, subject->number, subject->name, true);
    default:
        return ledger_thread(to, (int32_t)ledger_subject(from, subject->part_of[SUBJECT_PROCESS])->number,
                             (int32_t)subject->number, subject->name);
    }
}

static uint32_t copy_once(struct ledger *to, const struct ledger *from, uint32_t *copies, uint32_t id)
{
    if (!copies[id])
        copies[id] = ledger_copy_subject(to, from, id);
    return copies[id];
}

void ledger_copy_stacks(struct ledger *to, const struct ledger *from)
{
    AUTO_FREE uint32_t *copies = memory_zeroed(table_count(&from->subjects), sizeof *copies);
    u32_vector path = {0};
    for (size_t i = 0; i < table_count(&from->stacks); i++) {
        struct ledger_stack stack = ledger_stack(from, i);
        if (stack.weight.samples == 0)
            continue;
        path.count = 0;
        for (size_t depth = 0; depth < stack.depth; depth++)
            vector_push(&path, copy_once(to, from, copies, stack.functions[depth]));
        stack.functions = path.items;
        stack.thread = copy_once(to, from, copies, stack.thread);
        stack.leaf = copy_once(to, from, copies, stack.leaf);
        ledger_add(to, &stack);
    }
    vector_free(&path);
}
