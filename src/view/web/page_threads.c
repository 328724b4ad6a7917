#include "view/web/page_threads.h"

#include "base/text.h"
#include "profile/compare/threads.h"
#include "view/short_command.h"

#define MAX_NAMES_COMPARED 256
#define BRIEF_COMMAND_WIDTH 32

struct page_thread {
    const char *host, *name; /* either may be NULL */
    int32_t pid, tid;        /* negative if the input does not say */
    uint64_t weight;         /* under that name; a thread goes by the one that it did most under */
    const char *command;     /* of its process then, or NULL */
    uint32_t number;
};

/* A thread without an id is known by its name. */
static struct page_thread *find_thread(struct page_threads *threads, struct page_thread seen)
{
    AUTO_BUFFER struct buffer key = {0};
    buffer_u32(&key, (uint32_t)seen.pid);
    buffer_u32(&key, (uint32_t)seen.tid);
    buffer_string(&key, seen.host ? seen.host : "");
    buffer_text(&key, seen.tid < 0 && seen.name ? seen.name : "");
    bool added;
    struct page_thread *thread = table_intern(&threads->by_identity, key.data, key.size, &added);
    int order = COMPARE(thread->weight, seen.weight);
    if (!order)
        order = text_compare(seen.name, thread->name);
    if (!order)
        order = text_compare(seen.command, thread->command);
    if (added || order < 0)
        *thread = seen;
    return thread;
}

static void find_by_labels(struct page_threads *threads, const struct profile *profile)
{
    size_t count = table_count(&profile->labels);
    AUTO_FREE uint64_t *weights = memory_zeroed(count, sizeof *weights);
    vector_each (sample, &profile->samples)
        weights[(*sample)->labels] = saturating_add(weights[(*sample)->labels], (*sample)->counts.period);
    for (size_t i = 0; i < count; i++) {
        const struct labels *labels = profile_labels(profile, i);
        struct page_thread seen = {labels->host, labels->comm, labels->pid,
                                   labels->tid,  weights[i],   labels->cmdline};
        threads->of_labels[i] = weights[i] ? table_index(find_thread(threads, seen)) : NO_ID;
    }
}

static void find_by_name(struct page_threads *threads, const struct comparison *comparison)
{
    CLEANUP(thread_list_close) struct thread_list list;
    thread_list_open(&list, comparison, MAX_NAMES_COMPARED);
    for (size_t i = 0; i < table_count(&comparison->profile.labels); i++) {
        const char *name = table_key(&list.names, table_at(&list.names, list.of_labels[i]));
        struct page_thread seen = {NULL, arena_string(&threads->by_identity.arena, name), -1, -1};
        threads->of_labels[i] = table_index(find_thread(threads, seen));
    }
}

static void find_markers(struct page_threads *threads, const struct moments *moments)
{
    vector_each (part, &moments->parts) {
        vector_each (marker, &(*part)->markers) {
            struct page_thread seen = {(*part)->host, marker->comm, marker->pid, marker->tid};
            vector_push(&threads->markers,
                        (struct page_marker){marker, table_index(find_thread(threads, seen))});
        }
    }
}

static int compare_threads(const void *left, const void *right)
{
    const struct page_thread *a = *(struct page_thread *const *)left,
                             *b = *(struct page_thread *const *)right;
    int order = text_compare(a->host, b->host);
    if (!order)
        order = COMPARE(a->pid, b->pid);
    if (!order)
        order = COMPARE(a->tid != a->pid, b->tid != b->pid);
    if (!order)
        order = COMPARE(a->tid, b->tid);
    return order ? order : text_compare(a->name, b->name);
}

static int compare_markers(const void *left, const void *right)
{
    const struct page_marker *a = left, *b = right;
    int order = COMPARE(a->thread, b->thread);
    if (!order)
        order = COMPARE(a->marker->start, b->marker->start);
    if (!order)
        order = COMPARE(a->marker->depth, b->marker->depth);
    return order ? order : strcmp(a->marker->name, b->marker->name);
}

static uint32_t number_of(const struct page_threads *threads, uint32_t index)
{
    return ((const struct page_thread *)table_at(&threads->by_identity, index))->number;
}

void page_threads_open(struct page_threads *threads, const struct comparison *comparison,
                       const struct moments *moments)
{
    size_t label_count = table_count(&comparison->profile.labels);
    *threads = (struct page_threads){TABLE_OF(struct page_thread),
                                     .of_labels = memory_zeroed(label_count, sizeof *threads->of_labels)};
    if (comparison->has_two_sides)
        find_by_name(threads, comparison);
    else
        find_by_labels(threads, &comparison->profile);
    if (moments)
        find_markers(threads, moments);

    table_each (struct page_thread, thread, &threads->by_identity)
        vector_push(&threads->all, thread);
    vector_sort(&threads->all, compare_threads);
    for (uint32_t i = 0; i < threads->all.count; i++)
        threads->all.items[i]->number = i;
    for (size_t i = 0; i < label_count; i++)
        if (threads->of_labels[i] != NO_ID)
            threads->of_labels[i] = number_of(threads, threads->of_labels[i]);
    vector_each (marker, &threads->markers)
        marker->thread = number_of(threads, marker->thread);
    vector_sort(&threads->markers, compare_markers);
}

void page_threads_close(struct page_threads *threads)
{
    table_free(&threads->by_identity);
    vector_free(&threads->all);
    vector_free(&threads->markers);
    free(threads->of_labels);
}

static bool starts_process(const struct page_threads *threads, size_t index)
{
    const struct page_thread *thread = threads->all.items[index];
    if (!index || thread->pid < 0)
        return true;
    const struct page_thread *before = threads->all.items[index - 1];
    return before->pid != thread->pid || text_compare(before->host, thread->host) != 0;
}

static void add_name(struct json *json, const char *name, int32_t id, const char *host)
{
    AUTO_BUFFER struct buffer text = {0};
    text_add_printable(&text, name ? name : "[unknown]");
    if (id >= 0)
        buffer_format(&text, " (%d)", id);
    if (host) {
        buffer_text(&text, " on ");
        text_add_printable(&text, host);
    }
    json_bytes(json, "name", buffer_bytes(&text));
}

static void add_command(struct json *json, const char *command)
{
    AUTO_BUFFER struct buffer text = {0}, brief = {0};
    text_add_printable(&text, command ? command : "");
    if (command)
        short_command_add(&brief, buffer_terminate(&text), BRIEF_COMMAND_WIDTH);
    json_bytes(json, "command", buffer_bytes(&text));
    json_bytes(json, "brief", buffer_bytes(&brief));
}

static void add_key(struct json *json, const struct page_thread *thread, bool many_hosts)
{
    struct buffer *out = json_value(json, "key");
    if (thread->tid >= 0 && !many_hosts)
        buffer_format(out, "\"%d\"", thread->tid);
    else
        buffer_format(out, "\"n%u\"", thread->number);
}

void page_threads_add(struct json *json, const struct page_threads *threads)
{
    size_t count = threads->all.count;
    bool many_hosts =
        count && text_compare(threads->all.items[0]->host, threads->all.items[count - 1]->host) != 0;
    json_open(json, "processes", '[');
    for (size_t i = 0; i < count; i++) {
        const struct page_thread *first = threads->all.items[i];
        if (!starts_process(threads, i))
            continue;
        json_open(json, NULL, '{');
        add_name(json, first->name, first->pid < 0 ? first->tid : first->pid,
                 many_hosts ? first->host : NULL);
        add_command(json, first->command);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_open(json, "threads", '[');
    for (size_t i = 0, processes = 0; i < count; i++) {
        const struct page_thread *thread = threads->all.items[i];
        processes += starts_process(threads, i);
        json_open(json, NULL, '{');
        add_name(json, thread->name, thread->tid, NULL);
        add_key(json, thread, many_hosts);
        json_unsigned(json, "process", processes - 1);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static uint64_t length_of(const struct marker *marker)
{
    return marker->kind == MARKER_UNFINISHED ? UINT64_MAX : marker->end - marker->start;
}

static int compare_lengths(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)right, *(const uint64_t *)left);
}

void page_threads_thin_markers(struct page_threads *threads, size_t max)
{
    AUTO_VECTOR u64_vector lengths = {0};
    vector_each (each, &threads->markers)
        if (each->marker->kind != MARKER_MARK)
            vector_push(&lengths, length_of(each->marker));
    vector_sort(&lengths, compare_lengths);
    size_t mark_count = threads->markers.count - lengths.count, marks_seen = 0, kept = 0;
    size_t mark_step = MAX((mark_count + max - 1) / max, 1);

    /* Of the spans that are just as long as the limit, there is room for some. */
    uint64_t limit = lengths.count > max ? lengths.items[max - 1] : 0;
    size_t ties = max;
    vector_each (length, &lengths)
        ties -= *length > limit;
    vector_each (each, &threads->markers) {
        bool keeps = length_of(each->marker) > limit;
        if (each->marker->kind == MARKER_MARK) {
            keeps = marks_seen++ % mark_step == 0;
        } else if (length_of(each->marker) == limit && ties) {
            keeps = true;
            ties--;
        }
        if (keeps)
            threads->markers.items[kept++] = *each;
    }
    threads->markers.count = kept;
}
