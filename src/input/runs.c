#include "input/runs.h"

#include "base/text.h"

/* As in perf.data.2026013112000000, from --switch-output or a snapshot. */
#define TIMESTAMP_DIGITS 16

/* perf drains its rings one after another, so the files that it rotates overlap a little. */
#define MAX_SEAM (10 * NS_PER_MS)

struct run_file {
    char *name;
    uint32_t recorder;
    struct time_range times; /* since 1970, if it says */
};

struct recorder {
    uint32_t job; /* from 1, or 0 */
    uint32_t run;
    struct time_range times; /* of all its files */
};

static size_t series_name_length(const char *name)
{
    size_t length = strlen(name) - (text_ends_with(name, ".gz") ? strlen(".gz") : 0);
    const char *dot = memrchr(name, '.', length);
    bool is_stamped = dot && name + length - (dot + 1) == TIMESTAMP_DIGITS &&
                      strspn(dot + 1, "0123456789") == TIMESTAMP_DIGITS;
    return is_stamped ? (size_t)(dot - name) : strlen(name);
}

/* Two recorders may have left series under one name, but the kernel gave their events different ids. */
static struct recorder *find_recorder(struct runs *runs, const struct recording *recording, bool *added)
{
    AUTO_BUFFER struct buffer key = {0};
    const struct events *events = recording->events;
    bool has_id = events->all.count && events->all.items[0]->ids.count;
    buffer_u64(&key, has_id ? events->all.items[0]->ids.items[0] : 0);
    buffer_string(&key, features_string(&recording->features, FEATURE_HOSTNAME));
    buffer_add(&key, recording->name, series_name_length(recording->name));
    return table_intern(&runs->recorders, key.data, key.size, added);
}

/* The ranks of a job were all given one name for their output, with %h or %r in it. */
static uint32_t find_job(struct runs *runs, const struct features *features)
{
    struct cursor in = features_cursor(features, FEATURE_COMMAND_LINE);
    const char *previous = "";
    for (uint32_t count = cursor_u32(&in); count && cursor_left(&in) && !text_equal(previous, "--");
         count--) {
        const char *word = features_take_string(&in);
        bool is_of_option = word[0] == '-' || previous[0] == '-';
        if (is_of_option && (strstr(word, "%h") || strstr(word, "%r")))
            return 1 + table_index(table_intern(&runs->jobs, word, strlen(word), NULL));
        previous = word;
    }
    return 0;
}

void runs_add(struct runs *runs, const struct recording *recording)
{
    if (!runs->files.count)
        runs->recorders = TABLE_OF(struct recorder);
    bool added;
    struct recorder *recorder = find_recorder(runs, recording, &added);
    if (added)
        *recorder = (struct recorder){find_job(runs, &recording->features), .times = {UINT64_MAX, 0}};
    struct time_range times = recording->counts.times;
    if (times.first <= times.last) {
        uint64_t shift = features_wall_shift(&recording->features);
        times = (struct time_range){times.first + shift, times.last + shift};
    }
    recorder->times.first = MIN(recorder->times.first, times.first);
    recorder->times.last = MAX(recorder->times.last, times.last);
    vector_push(&runs->files,
                (struct run_file){memory_string(recording->name), table_index(recorder), times});
}

static int compare_recorders(const void *left, const void *right)
{
    const struct recorder *a = *(struct recorder *const *)left, *b = *(struct recorder *const *)right;
    return a->job != b->job ? COMPARE(a->job, b->job) : COMPARE(a->times.first, b->times.first);
}

/* A job's recorders are one run for as long as they overlap in time. Returns the number of runs. */
static uint32_t number_runs(struct runs *runs)
{
    VECTOR(struct recorder *) sorted = {0};
    for (size_t i = 0; i < table_count(&runs->recorders); i++)
        vector_push(&sorted, table_at(&runs->recorders, i));
    vector_sort(&sorted, compare_recorders);
    uint32_t count = 0, job = 0;
    uint64_t end = 0;
    vector_each (item, &sorted) {
        struct recorder *recorder = *item;
        bool is_idle = recorder->times.first > recorder->times.last;
        bool joins = job && recorder->job == job && (is_idle || recorder->times.first <= end);
        count += !joins;
        recorder->run = count - 1;
        end = MAX(joins ? end : 0, recorder->times.last);
        job = recorder->job;
    }
    vector_free(&sorted);
    return count;
}

static int compare_files(const void *left, const void *right)
{
    const struct run_file *a = left, *b = right;
    return a->recorder != b->recorder ? COMPARE(a->recorder, b->recorder)
                                      : COMPARE(a->times.first, b->times.first);
}

static void note_overlap(struct runs *runs, struct warnings *warnings)
{
    vector_sort(&runs->files, compare_files);
    for (size_t i = 1; i < runs->files.count; i++) {
        const struct run_file *later = &runs->files.items[i], *earlier = later - 1;
        if (later->recorder == earlier->recorder &&
            saturating_add(later->times.first, MAX_SEAM) < earlier->times.last) {
            warnings_add(warnings, "%s and %s are of one run and overlap in time, so samples may count twice",
                         earlier->name, later->name);
            return;
        }
    }
}

void runs_finish(struct runs *runs, struct warnings *warnings)
{
    for (uint32_t count = number_runs(runs); runs->names.count < count;)
        vector_push(&runs->names, NULL);
    runs->by_file = TABLE_OF(uint32_t);
    vector_each (file, &runs->files) {
        const struct recorder *recorder = table_at(&runs->recorders, file->recorder);
        *(uint32_t *)table_intern(&runs->by_file, file->name, strlen(file->name), NULL) = recorder->run;
        if (!runs->names.items[recorder->run])
            runs->names.items[recorder->run] = memory_string(file->name);
    }
    note_overlap(runs, warnings);
}

void runs_free(struct runs *runs)
{
    vector_each (file, &runs->files)
        free(file->name);
    vector_free(&runs->files);
    string_vector_free(&runs->names);
    table_free(&runs->recorders);
    table_free(&runs->jobs);
    table_free(&runs->by_file);
}
