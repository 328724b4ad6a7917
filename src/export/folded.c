#include "export/folded.h"

#include "base/text.h"

#define NO_WORD UINT32_MAX
#define FEW_LINES 8
#define DEEPEST_KEY 256

/* How many lines ahead to fetch words, which lie in the order that stacks were first seen. */
#define FETCH_AHEAD 8

/* A line's words are numbered in alphabetical order, so lines sort and merge without touching text. */
struct folding {
    const struct profile *profile;
    const struct slots *slots;
    struct folded_style style;
    struct table words;
    const char **sorted_words;
    uint32_t *word_of_slot;
    uint32_t word_of_state[WAIT_STATES];
    uint32_t **word_of_context; /* by shard */
    struct sorted_shard *shards;
};

struct folded_line {
    const uint32_t *words;
    size_t length;
    uint64_t weight;
    uint64_t key; /* while sorting: two of its words */
};

struct sorted_shard {
    VECTOR(struct folded_line) lines;
    size_t next;
    struct arena arena;
};

static uint32_t intern_word(struct folding *folding, const char *name, bool bracketed)
{
    AUTO_BUFFER struct buffer word = {0};
    buffer_text(&word, bracketed ? "[" : "");
    text_add_printable(&word, name);
    buffer_text(&word, bracketed ? "]" : "");
    for (char *at = buffer_terminate(&word); (at = strchr(at, ';'));)
        *at = ':';
    return table_index(table_intern(&folding->words, word.data, word.size, NULL));
}

static void gather_words(struct folding *folding)
{
    struct sites sites;
    sites_open(&sites, folding->slots, SITE_FUNCTION);
    AUTO_FREE uint32_t *word_of_site = memory_zeroed(table_count(&sites.all), sizeof *word_of_site);
    for (uint32_t i = 0; i < table_count(&sites.all); i++) {
        const struct site *site = sites_at(&sites, i);
        word_of_site[i] = intern_word(folding, site->function ? site->function : site->object,
                                      !site->function && site->object[0] != '[');
    }
    for (uint32_t slot = 0; slot <= folding->slots->truncated; slot++)
        folding->word_of_slot[slot] = word_of_site[sites.of_slot[slot]];
    sites_close(&sites);
    for (enum wait_state state = 0; state < WAIT_STATES; state++)
        folding->word_of_state[state] = intern_word(folding, wait_state_name(state), true);

    for (size_t i = 0; i < folding->profile->shard_count; i++) {
        const struct profile_shard *shard = &folding->profile->shards[i];
        folding->word_of_context[i] = memory_zeroed(table_count(&shard->contexts), sizeof(uint32_t));
        for (size_t context = 0; context < table_count(&shard->contexts); context++) {
            const char *comm = profile_context(shard, context)->comm;
            folding->word_of_context[i][context] = comm ? intern_word(folding, comm, false) : NO_WORD;
        }
    }
}

static int compare_words(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void renumber_words(struct folding *folding)
{
    size_t count = table_count(&folding->words);
    folding->sorted_words = memory_zeroed(count, sizeof *folding->sorted_words);
    for (size_t i = 0; i < count; i++)
        folding->sorted_words[i] = table_key(&folding->words, table_at(&folding->words, i));
    qsort(folding->sorted_words, count, sizeof *folding->sorted_words, compare_words);
    AUTO_FREE uint32_t *rank = memory_zeroed(count, sizeof *rank);
    /* In a table without values, an entry and its key have one address. */
    for (uint32_t i = 0; i < count; i++)
        rank[table_index(folding->sorted_words[i])] = i;
    for (uint32_t slot = 0; slot <= folding->slots->truncated; slot++)
        folding->word_of_slot[slot] = rank[folding->word_of_slot[slot]];
    for (size_t state = 0; state < WAIT_STATES; state++)
        folding->word_of_state[state] = rank[folding->word_of_state[state]];
    for (size_t i = 0; i < folding->profile->shard_count; i++)
        for (uint32_t *word = folding->word_of_context[i],
                      *end = word + table_count(&folding->profile->shards[i].contexts);
             word < end; word++)
            *word = *word == NO_WORD ? NO_WORD : rank[*word];
}

static int compare_lines(const void *left, const void *right)
{
    const struct folded_line *a = left, *b = right;
    for (size_t i = 0, common = MIN(a->length, b->length); i < common; i++)
        if (a->words[i] != b->words[i])
            return COMPARE(a->words[i], b->words[i]);
    return COMPARE(a->length, b->length);
}

static int compare_keys(const void *left, const void *right)
{
    return COMPARE(((const struct folded_line *)left)->key, ((const struct folded_line *)right)->key);
}

/* Sorts lines that agree up to `depth`, by two words at a time, so that comparing never chases a pointer. */
static void sort_lines(struct folded_line *lines, size_t count, size_t depth)
{
    if (count < FEW_LINES || depth > DEEPEST_KEY) {
        qsort(lines, count, sizeof *lines, compare_lines);
        return;
    }
    for (struct folded_line *line = lines; line < lines + count; line++)
        line->key = (depth < line->length ? line->words[depth] + UINT64_C(1) : 0) << 32 |
                    (depth + 1 < line->length ? line->words[depth + 1] + 1 : 0);
    size_t same = 1;
    while (same < count && lines[same].key == lines[0].key)
        same++;
    if (same < count)
        qsort(lines, count, sizeof *lines, compare_keys);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && lines[end].key == lines[first].key;)
            end++;
        if (end - first > 1 && lines[first].key)
            sort_lines(lines + first, end - first, depth + 2);
    }
}

static void sort_shard(void *context, size_t index)
{
    const struct folding *folding = context;
    const struct profile_shard *shard = &folding->profile->shards[index];
    struct sorted_shard sorted = {0};
    u32_vector slots = {0};
    for (size_t i = 0; i < table_count(&shard->stacks); i++) {
        struct counted_stack stack = profile_stack(shard, i);
        const struct context *label = profile_context(shard, stack.context);
        if (!folding->style.events[label->event])
            continue;
        slots.count = 0;
        slots_of_stack(folding->slots, &stack, &slots);
        uint32_t *words = arena_allocate(&sorted.arena, (slots.count + 2) * sizeof *words);
        words[0] = folding->word_of_context[index][stack.context];
        size_t length = words[0] != NO_WORD;
        length += slots.count;
        uint32_t *leaf_end = words + length;
        vector_each (slot, &slots)
            *--leaf_end = folding->word_of_slot[*slot];
        if (label->state != WAIT_RUNNING)
            words[length++] = folding->word_of_state[label->state];
        vector_push(&sorted.lines,
                    (struct folded_line){words, length,
                                         folding->style.weight == FOLDED_SAMPLES ? stack.counts.samples
                                                                                 : stack.counts.period});
    }
    vector_free(&slots);
    if (sorted.lines.count)
        sort_lines(sorted.lines.items, sorted.lines.count, 0);
    folding->shards[index] = sorted;
}

static const struct folded_line *line_ahead(const struct sorted_shard *shard, size_t distance)
{
    return shard->lines.items && shard->next + distance < shard->lines.count
               ? &shard->lines.items[shard->next + distance]
               : NULL;
}

/* Takes the first line off the shards, with the weights of all that equal it. */
static bool take_line(const struct folding *folding, struct folded_line *line)
{
    struct sorted_shard *end = folding->shards + folding->profile->shard_count;
    const struct folded_line *first = NULL, *next;
    for (const struct sorted_shard *shard = folding->shards; shard < end; shard++)
        if ((next = line_ahead(shard, 0)) && (!first || compare_lines(next, first) < 0))
            first = next;
    if (!first)
        return false;
    *line = (struct folded_line){first->words, first->length, 0};
    for (struct sorted_shard *shard = folding->shards; shard < end; shard++) {
        for (; (next = line_ahead(shard, 0)) && compare_lines(next, line) == 0; shard->next++) {
            line->weight += next->weight;
            const struct folded_line *later = line_ahead(shard, FETCH_AHEAD);
            if (later) {
                __builtin_prefetch(later->words);
                __builtin_prefetch(later->words + CACHE_LINE / sizeof *later->words);
            }
        }
    }
    return true;
}

static bool print_lines(const struct folding *folding, const struct output *output, struct error *err)
{
    AUTO_BUFFER struct buffer out = {0};
    for (struct folded_line line; take_line(folding, &line);) {
        if (folding->style.weight == FOLDED_MICROSECONDS)
            line.weight = MAX(line.weight / 1000 + (line.weight % 1000 >= 500), 1);
        for (size_t i = 0; i < line.length; i++) {
            const char *word = folding->sorted_words[line.words[i]];
            buffer_add(&out, word, table_key_size(word));
            buffer_char(&out, i + 1 < line.length ? ';' : ' ');
        }
        buffer_decimal(&out, (int64_t)MIN(line.weight, INT64_MAX), 0, ' ');
        buffer_char(&out, '\n');
        if (!output_write_some(output, &out, err))
            return false;
    }
    return output_write(output, &out, err);
}

bool folded_print(const struct profile *profile, const struct slots *slots, struct folded_style style,
                  const struct output *output, struct error *err)
{
    unsigned shards = profile->shard_count;
    struct folding folding = {profile,
                              slots,
                              style,
                              .word_of_slot = memory_zeroed(slots->truncated + 1, sizeof(uint32_t)),
                              .word_of_context = memory_zeroed(shards, sizeof(uint32_t *)),
                              .shards = memory_zeroed(shards, sizeof(struct sorted_shard))};
    gather_words(&folding);
    renumber_words(&folding);
    thread_for_each(shards, shards, sort_shard, &folding);
    bool printed = print_lines(&folding, output, err);

    for (unsigned i = 0; i < shards; i++) {
        vector_free(&folding.shards[i].lines);
        arena_free(&folding.shards[i].arena);
        free(folding.word_of_context[i]);
    }
    free(folding.shards);
    free(folding.word_of_context);
    free(folding.word_of_slot);
    free((void *)folding.sorted_words);
    table_free(&folding.words);
    return printed;
}
