#include "input/runs.h"

#include "base/text.h"

#include <time.h>

/* As in perf.data.2026013112000000, from --switch-output or a snapshot. */
#define TIMESTAMP_DIGITS 16
#define DIGITS "0123456789"

/* perf drains its rings one after another, so the files that it rotates overlap a little. */
#define MAX_OVERLAP (10 * NS_PER_MS)

struct run_file {
    char *name;
    uint32_t recorder;
    struct time_range times; /* since 1970, if it says */
};

struct recorder {
    uint32_t job;   /* from 1, or 0 */
    uint32_t place; /* stands for its host and rank */
    uint32_t run;
    bool is_by_name;         /* nothing in its files says that they belong together */
    struct time_range times; /* of all its files */
};

/* Counts from 0 how often a key has come. */
static uint32_t count_repeats(struct table *counts, const void *key, size_t size)
{
    return (*(uint32_t *)table_intern(counts, key, size, NULL))++;
}

/* YYYYMMDDHHMMSS and hundredths, at the end of a name or before an extension. */
static bool is_timestamp(const char *text)
{
    if (strspn(text, DIGITS) != TIMESTAMP_DIGITS || (text[TIMESTAMP_DIGITS] && text[TIMESTAMP_DIGITS] != '.'))
        return false;
    int fields[7];
    for (size_t i = 0; i < countof(fields); i++)
        fields[i] = 10 * (text[2 * i] - '0') + (text[2 * i + 1] - '0');
    struct tm time = {.tm_year = 100 * fields[0] + fields[1] - 1900,
                      .tm_mon = fields[2] - 1,
                      .tm_mday = fields[3],
                      .tm_hour = fields[4],
                      .tm_min = fields[5],
                      .tm_sec = fields[6]};
    char normalized[32];
    return timegm(&time) >= 0 && strftime(normalized, sizeof normalized, "%Y%m%d%H%M%S", &time) &&
           text_starts_with(text, normalized);
}

/* Adds the name without its timestamp, if it has one. */
static void add_series_name(struct buffer *out, const char *name)
{
    const char *dot = strchr(text_base_name(name), '.');
    while (dot && !is_timestamp(dot + 1))
        dot = strchr(dot + 1, '.');
    if (!dot) {
        buffer_text(out, name);
        return;
    }
    const char *extension = dot + 1 + TIMESTAMP_DIGITS;
    buffer_add(out, name, (size_t)(dot - name));
    buffer_add(out, extension, strlen(extension) - (text_ends_with(extension, ".gz") ? strlen(".gz") : 0));
}

/* What the recorder's own options say. */
struct recorder_options {
    bool switches_output;
    const char *pattern; /* the name for its output if that has %h or %r in it, or NULL */
};

/* The value in --output=NAME or -qoNAME, or the word itself. */
static const char *option_value(const char *word)
{
    const char *before = word[0] == '-' ? strchr(word, word[1] == '-' ? '=' : 'o') : NULL;
    return before ? before + 1 : word;
}

static struct recorder_options read_options(const struct features *features)
{
    struct recorder_options options = {0};
    struct cursor in = features_cursor(features, FEATURE_COMMAND_LINE);
    const char *previous = "";
    for (uint32_t count = cursor_u32(&in); count && cursor_left(&in) && !text_equal(previous, "--");
         count--) {
        const char *word = features_take_string(&in);
        bool is_of_option = word[0] == '-' || previous[0] == '-';
        if (!options.pattern && is_of_option && (strstr(word, "%h") || strstr(word, "%r")))
            options.pattern = option_value(word);
        options.switches_output |= text_starts_with(word, "--switch-output");
        previous = word;
    }
    return options;
}

/*
 * The kernel gives no two events one id until it boots again, and the clock data tells boots apart. perf
 * seldom writes that, so its command line must show that it made a series. Otherwise only the name is left.
 */
static struct recorder *find_recorder(struct runs *runs, const struct recording *recording,
                                      struct recorder_options options, bool *added)
{
    const struct features *features = &recording->features;
    const struct events *events = recording->events;
    bool has_id = events->all.count && events->all.items[0]->ids.count;
    bool is_by_name = !has_id || !(features_wall_shift(features) || options.switches_output);
    AUTO_BUFFER struct buffer key = {0}, piece = {0};
    buffer_u64(&key, has_id ? events->all.items[0]->ids.items[0] : 0);
    buffer_u64(&key, features_wall_shift(features));
    buffer_string(&key, features_string(features, FEATURE_HOSTNAME));
    buffer_add_bytes(&key, buffer_bytes(&features->sections[FEATURE_COMMAND_LINE]));
    if (is_by_name)
        add_series_name(&key, recording->name);

    /* No two pieces of a series have the same times, so each copy of one goes to another recorder. */
    struct time_range times = recording->counts.times;
    buffer_add_bytes(&piece, buffer_bytes(&key));
    buffer_add_bytes(&piece, buffer_bytes(&features->sections[FEATURE_CLOCK_DATA]));
    buffer_add(&piece, &times, sizeof times);
    bool has_times = times.first <= times.last && times.last;
    buffer_u32(&key, has_times ? count_repeats(&runs->copies, piece.data, piece.size) : 0);

    struct recorder *recorder = table_intern(&runs->recorders, key.data, key.size, added);
    recorder->is_by_name = is_by_name;
    return recorder;
}

/* If `name` starts with what `pattern` expanded to, returns the digits of its %r. Otherwise returns none. */
static struct bytes match_rank(const char *pattern, const char *name, const char *host)
{
    struct bytes rank = {0};
    for (const char *at = pattern; *at; at++) {
        int code = at[0] == '%' && at[1] && strchr("hpr%", at[1]) ? *++at : '\0';
        size_t length = *name == *at;
        if (code == 'h')
            length = text_starts_with(name, host) ? strlen(host) : 0;
        else if (code == 'p' || code == 'r')
            length = strspn(name, DIGITS);
        if (!length)
            return (struct bytes){0};
        if (code == 'r')
            rank = bytes_of(name, length);
        name += length;
    }
    return rank;
}

/* Only its name tells a file's rank, so the renamed files of a host have one place. */
static uint32_t find_place(struct runs *runs, const struct recording *recording, const char *pattern)
{
    const char *host = features_string(&recording->features, FEATURE_HOSTNAME);
    AUTO_BUFFER struct buffer key = {0};
    buffer_string(&key, host);
    buffer_add_bytes(&key, match_rank(text_base_name(pattern), text_base_name(recording->name), host));
    return table_index(table_intern(&runs->places, key.data, key.size, NULL));
}

void runs_add(struct runs *runs, const struct recording *recording)
{
    if (!runs->files.count) {
        runs->recorders = TABLE_OF(struct recorder);
        runs->copies = TABLE_OF(uint32_t);
    }
    bool added;
    struct recorder_options options = read_options(&recording->features);
    struct recorder *recorder = find_recorder(runs, recording, options, &added);
    if (added)
        recorder->times.first = UINT64_MAX;
    if (added && options.pattern) {
        recorder->job =
            1 + table_index(table_intern(&runs->jobs, options.pattern, strlen(options.pattern), NULL));
        recorder->place = find_place(runs, recording, options.pattern);
    }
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

/*
 * A job's recorders are one run for as long as they overlap in time, but a run has only one in each place: a
 * second starts another run. Returns the number of runs.
 */
static uint32_t number_runs(struct runs *runs)
{
    VECTOR(struct recorder *) sorted = {0};
    for (size_t i = 0; i < table_count(&runs->recorders); i++)
        vector_push(&sorted, table_at(&runs->recorders, i));
    vector_sort(&sorted, compare_recorders);
    struct table taken = TABLE_OF(uint32_t);
    uint32_t count = 0, job = 0, first_run = 0;
    uint64_t end = 0;
    vector_each (item, &sorted) {
        struct recorder *recorder = *item;
        bool is_idle = recorder->times.first > recorder->times.last;
        bool joins = job && recorder->job == job && (is_idle || recorder->times.first <= end);
        if (!joins)
            first_run = count;
        const uint32_t key[] = {first_run, recorder->place};
        recorder->run = first_run + count_repeats(&taken, key, sizeof key);
        count = MAX(count, recorder->run + 1);
        end = MAX(joins ? end : 0, recorder->times.last);
        job = recorder->job;
    }
    table_free(&taken);
    vector_free(&sorted);
    return count;
}

static int compare_files(const void *left, const void *right)
{
    const struct run_file *a = left, *b = right;
    return a->recorder != b->recorder ? COMPARE(a->recorder, b->recorder)
                                      : COMPARE(a->times.first, b->times.first);
}

static void warn_of_overlap(struct runs *runs, struct warnings *warnings)
{
    vector_sort(&runs->files, compare_files);
    for (size_t i = 1; i < runs->files.count; i++) {
        const struct run_file *later = &runs->files.items[i], *earlier = later - 1;
        if (later->recorder == earlier->recorder &&
            saturating_add(later->times.first, MAX_OVERLAP) < earlier->times.last) {
            warnings_add(warnings, "%s and %s are of one run and overlap in time, so samples may count twice",
                         earlier->name, later->name);
            return;
        }
    }
}

/* The files must be in the order in which they were added. */
static void warn_of_guesses(const struct runs *runs, struct warnings *warnings)
{
    struct guess {
        const struct run_file *first, *last;
        uint32_t files;
        bool is_job;
    };
    AUTO_FREE struct guess *guesses = memory_zeroed(runs->names.count, sizeof *guesses);
    vector_each (file, &runs->files) {
        const struct recorder *recorder = table_at(&runs->recorders, file->recorder);
        struct guess *guess = &guesses[recorder->run];
        if (!guess->files++)
            guess->first = file;
        guess->last = file;
        guess->is_job |= file->recorder != guess->first->recorder;
    }
    for (const struct guess *guess = guesses; guess < guesses + runs->names.count; guess++) {
        if (guess->files < 2)
            continue;
        const struct recorder *recorder = table_at(&runs->recorders, guess->first->recorder);
        const char *reason =
            guess->is_job ? "they overlap in time, and -o named them as ranks or hosts of a job"
                          : "their names differ only in a timestamp; if they are separate runs, rename them";
        if (guess->is_job || recorder->is_by_name)
            warnings_add(warnings, "%u files, %s to %s, are taken as one run: %s", guess->files,
                         guess->first->name, guess->last->name, reason);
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
    warn_of_guesses(runs, warnings);
    warn_of_overlap(runs, warnings);
}

void runs_free(struct runs *runs)
{
    vector_each (file, &runs->files)
        free(file->name);
    vector_free(&runs->files);
    string_vector_free(&runs->names);
    table_free(&runs->recorders);
    table_free(&runs->jobs);
    table_free(&runs->places);
    table_free(&runs->copies);
    table_free(&runs->by_file);
}
