#include "profile/tasks.h"

/* At one time, they go in this order. */
enum task_note_kind {
    TASK_FORK,
    TASK_ANNOUNCEMENT, /* of a process that was already running */
    TASK_EXEC,
    TASK_NAME,
    TASK_SAMPLES,
    TASK_EXIT,
};

struct task_note {
    uint32_t run;
    enum task_note_kind kind;
    int64_t time, until; /* timestamps, until task_tree_take() */
    int32_t pid, parent_pid;
    bool is_of_leader;
    const char *name;
    struct sideband_arguments arguments;
    struct counts counts;
};

/* The samples of one event in one program of one process. It has no padding. */
struct usage_key {
    uint64_t born;
    int32_t pid;
    uint32_t event;
};

struct task_log {
    _Alignas(CACHE_LINE) VECTOR(struct task_note) events;
    struct table usages; /* of struct task_note */
    struct usage_key last_key;
    struct task_note *last_usage;
    struct arena texts;
};

static void take_sample(struct consumer *consumer, struct worker *worker,
                        const struct resolved_sample *resolved)
{
    struct task_log *own = &container_of(consumer, struct task_tree, consumer)->workers[worker->index];
    const struct sample_identity *identity = &resolved->sample->identity;
    struct usage_key key = {resolved->record ? worker->locator.task->process_born : 0,
                            identity->pid > 0 ? identity->pid : identity->tid, resolved->event->counted_as};
    int64_t time = (int64_t)identity->time;
    if (!own->last_usage || memcmp(&key, &own->last_key, sizeof key) != 0) {
        bool added;
        own->last_key = key;
        own->last_usage = table_intern(&own->usages, &key, sizeof key, &added);
        if (added)
            *own->last_usage =
                (struct task_note){.kind = TASK_SAMPLES, .time = time, .until = time, .pid = key.pid};
    }
    struct task_note *usage = own->last_usage;
    if (resolved->comm && (!usage->name || (time < usage->time && !resolved->record)))
        usage->name = arena_string(&own->texts, resolved->comm);
    usage->time = MIN(usage->time, time);
    usage->until = MAX(usage->until, time);
    if (!resolved->wait.state)
        counts_add(&usage->counts, (struct counts){resolved->count, resolved->sample->period});
}

static bool decode_comm(struct task_log *own, const struct record *record, struct task_note *event)
{
    struct sideband_comm comm;
    if (!sideband_decode_comm(record, &comm) || comm.pid != comm.tid)
        return false;
    event->kind = comm.exec ? TASK_EXEC : TASK_NAME;
    event->pid = comm.pid;
    event->parent_pid = comm.arguments.parent_pid;
    event->name = arena_string(&own->texts, comm.name);
    event->arguments = comm.arguments;
    struct bytes *words = &event->arguments.words;
    words->data = words->size ? arena_copy(&own->texts, words->data, words->size) : NULL;
    return true;
}

static bool decode_task(const struct record *record, struct task_note *event)
{
    struct sideband_task task;
    if (!sideband_decode_task(record, &task))
        return false;
    event->pid = task.pid;
    event->is_of_leader = task.pid == task.tid;
    if (record->type == PERF_RECORD_EXIT) {
        event->kind = TASK_EXIT;
        return true;
    }
    event->kind = (record->misc & PERF_RECORD_MISC_FORK_EXEC) || !event->time ? TASK_ANNOUNCEMENT : TASK_FORK;
    event->parent_pid = task.parent_pid;
    return event->is_of_leader;
}

static void take_record(struct consumer *consumer, struct worker *worker, const struct batch *batch,
                        const struct record *record)
{
    struct task_log *own = &container_of(consumer, struct task_tree, consumer)->workers[worker->index];
    struct task_note event = {.time = (int64_t)events_other_time(batch->events, record)};
    event.until = event.time;
    if (record->type == PERF_RECORD_COMM ? decode_comm(own, record, &event) : decode_task(record, &event))
        vector_push(&own->events, event);
}

void task_tree_open(struct task_tree *tree, unsigned jobs)
{
    *tree = (struct task_tree){{.wants_waits = true,
                                .record_types = SIDEBAND_TASK_TYPES,
                                .sample = take_sample,
                                .record = take_record},
                               .workers = memory_aligned(jobs, sizeof *tree->workers),
                               .jobs = jobs};
    for (unsigned i = 0; i < jobs; i++)
        tree->workers[i] = (struct task_log){.usages = TABLE_OF(struct task_note)};
}

void task_tree_close(struct task_tree *tree)
{
    for (struct task_log *own = tree->workers; own < tree->workers + tree->jobs; own++) {
        vector_free(&own->events);
        table_free(&own->usages);
        arena_free(&own->texts);
    }
    free(tree->workers);
    vector_free(&tree->events);
    vector_free(&tree->processes);
}

static const struct event *event_of(const struct task_log *own, const struct events *events,
                                    const struct task_note *usage)
{
    return events->all.items[((const struct usage_key *)table_key(&own->usages, usage))->event];
}

/* The first with samples that tell CPU time, or else the first with any. */
static const struct event *choose_event(const struct task_tree *tree, const struct events *events)
{
    const struct event *best = NULL;
    for (const struct task_log *own = tree->workers; own < tree->workers + tree->jobs; own++) {
        table_each (struct task_note, usage, &own->usages) {
            const struct event *event = event_of(own, events, usage);
            int order =
                best ? COMPARE(event_tells_cpu_time(&event->attr), event_tells_cpu_time(&best->attr)) : 1;
            if (order > 0 || (!order && event->index < best->index))
                best = event;
        }
    }
    return best;
}

static struct counts cpu_time_of(const struct event *event, struct counts counts)
{
    if (!event_tells_cpu_time(&event->attr))
        counts.period = counts.samples;
    else if (!event_is_clock(&event->attr))
        counts.period = counts.samples * NS_PER_SECOND / event->attr.sample_freq;
    return counts;
}

/* What has no timestamp was so before the recording began. */
static void keep_event(struct task_tree *tree, struct task_note event, uint32_t run, uint64_t origin)
{
    event.run = run;
    event.time = event.time ? (int64_t)((uint64_t)event.time - origin) : INT64_MIN;
    event.until = event.until ? (int64_t)((uint64_t)event.until - origin) : INT64_MIN;
    if (event.pid > 0)
        vector_push(&tree->events, event);
}

void task_tree_take(struct task_tree *tree, const struct events *events, uint32_t run, uint64_t origin)
{
    const struct event *chosen = choose_event(tree, events);
    tree->lacks_cpu_time |= chosen && !event_tells_cpu_time(&chosen->attr);
    for (struct task_log *own = tree->workers; own < tree->workers + tree->jobs; own++) {
        vector_each (event, &own->events)
            keep_event(tree, *event, run, origin);
        table_each (struct task_note, usage, &own->usages) {
            const struct event *event = event_of(own, events, usage);
            bool counts = chosen && (event == chosen || events_are_twins(event, chosen));
            usage->counts = counts ? cpu_time_of(event, usage->counts) : (struct counts){0};
            keep_event(tree, *usage, run, origin);
        }
        own->events.count = 0;
        own->last_usage = NULL;
        table_free(&own->usages);
    }
}

static int compare_events(const void *left, const void *right)
{
    const struct task_note *a = left, *b = right;
    const int orders[] = {COMPARE(a->run, b->run), COMPARE(a->time, b->time), COMPARE(a->kind, b->kind),
                          COMPARE(a->pid, b->pid)};
    for (size_t i = 0; i < countof(orders); i++)
        if (orders[i])
            return orders[i];
    return 0;
}

/* A process while the tree is being made. */
struct task_node {
    struct process process;
    uint32_t run;
    bool is_kept;
    u32_vector children;
};

struct task_replay {
    VECTOR(struct task_node) nodes;
    struct map latest; /* by run and pid: an index plus one */
};

static uint32_t find_node(const struct task_replay *replay, uint32_t run, int32_t pid)
{
    return (uint32_t)(uintptr_t)map_get(&replay->latest, (uint64_t)run << 32 | (uint32_t)pid) - 1;
}

static struct task_node *add_node(struct task_replay *replay, const struct task_note *event)
{
    struct process process = {event->pid, .parent = NO_ID, .start = MAX(event->time, 0),
                              .end = MAX(event->time, 0)};
    uint32_t parent = event->kind == TASK_FORK ? find_node(replay, event->run, event->parent_pid) : NO_ID;
    if (parent != NO_ID) {
        process.parent = parent;
        struct process *forker = &replay->nodes.items[parent].process;
        process.name = forker->name;
        process.arguments = forker->arguments;
        forker->end = MAX(forker->end, event->time);
    }
    vector_push(&replay->nodes, (struct task_node){process, event->run});
    map_put(&replay->latest, (uint64_t)event->run << 32 | (uint32_t)event->pid,
            (void *)(uintptr_t)replay->nodes.count);
    return vector_last(&replay->nodes);
}

static void apply_event(struct task_replay *replay, const struct task_note *event)
{
    uint32_t index = event->kind == TASK_FORK ? NO_ID : find_node(replay, event->run, event->pid);
    struct task_node *node = index == NO_ID ? add_node(replay, event) : &replay->nodes.items[index];
    struct process *process = &node->process;
    /* A recorded command is announced, and then starts with an exec. */
    if (event->kind == TASK_FORK || (event->kind == TASK_EXEC && event->time <= 0 && !process->has_start)) {
        process->start = process->end = event->time;
        process->has_start = true;
    }
    /* An exec by another thread ends the first one, and the process goes on. */
    if (event->kind == TASK_EXEC) {
        process->arguments = (struct sideband_arguments){0};
        process->has_end = false;
    }
    if (event->arguments.words.size)
        process->arguments = event->arguments;
    if (event->name && (event->kind != TASK_SAMPLES || !process->name))
        process->name = event->name;
    if (event->parent_pid && !process->parent_pid)
        process->parent_pid = event->parent_pid;
    if (event->kind != TASK_NAME && event->kind != TASK_ANNOUNCEMENT &&
        (!process->has_end || event->kind == TASK_EXIT))
        process->end =
            event->kind == TASK_EXIT && event->is_of_leader ? event->time : MAX(process->end, event->until);
    process->has_end |= event->kind == TASK_EXIT && event->is_of_leader;
    counts_add(&process->self, event->counts);
    node->is_kept |= event->kind == TASK_SAMPLES;
}

static bool descends_from(const struct task_replay *replay, uint32_t node, uint32_t ancestor)
{
    while (node != NO_ID && node != ancestor)
        node = replay->nodes.items[node].process.parent;
    return node == ancestor;
}

/* One that was already running may have been announced before its parent. */
static void find_parents(struct task_replay *replay)
{
    for (uint32_t i = 0; i < replay->nodes.count; i++) {
        struct task_node *node = &replay->nodes.items[i];
        uint32_t parent = find_node(replay, node->run, node->process.parent_pid);
        if (node->process.parent != NO_ID || parent == NO_ID)
            continue;
        const struct process *found = &replay->nodes.items[parent].process;
        if (!(found->has_start && found->start > node->process.start) && !descends_from(replay, parent, i))
            node->process.parent = parent;
    }
}

/* Appends the nodes that are kept, depth first. */
static void list_processes(struct task_tree *tree, struct task_replay *replay)
{
    AUTO_VECTOR u32_vector pending = {0};
    struct task_node *nodes = replay->nodes.items;
    for (uint32_t i = (uint32_t)replay->nodes.count; i--;) {
        uint32_t parent = nodes[i].process.parent;
        u32_vector *siblings = parent == NO_ID ? &pending : &nodes[parent].children;
        if (nodes[i].is_kept)
            vector_push(siblings, i);
    }
    AUTO_FREE uint32_t *places = memory_zeroed(replay->nodes.count, sizeof *places);
    while (pending.count) {
        uint32_t index = pending.items[--pending.count];
        struct process process = nodes[index].process;
        if (process.parent != NO_ID) {
            process.parent = places[process.parent];
            process.depth = tree->processes.items[process.parent].depth + 1;
        }
        places[index] = (uint32_t)tree->processes.count;
        vector_push(&tree->processes, process);
        vector_each (child, &nodes[index].children)
            vector_push(&pending, *child);
        vector_free(&nodes[index].children);
    }
}

void task_tree_finish(struct task_tree *tree, bool keeps_unsampled)
{
    struct task_replay replay = {0};
    vector_sort(&tree->events, compare_events);
    vector_each (event, &tree->events)
        apply_event(&replay, event);
    find_parents(&replay);
    struct task_node *nodes = replay.nodes.items;
    vector_each (node, &replay.nodes) {
        tree->has_arguments |= node->process.arguments.words.size > 0;
        node->is_kept |= keeps_unsampled && (node->process.has_start || node->process.has_end);
        for (uint32_t up = node->process.parent; node->is_kept && up != NO_ID && !nodes[up].is_kept;
             up = nodes[up].process.parent)
            nodes[up].is_kept = true;
    }
    list_processes(tree, &replay);
    for (size_t i = tree->processes.count; i--;) {
        struct process *process = &tree->processes.items[i];
        counts_add(&process->total, process->self);
        if (process->parent != NO_ID)
            counts_add(&tree->processes.items[process->parent].total, process->total);
    }
    vector_free(&replay.nodes);
    map_free(&replay.latest);
}
