/* view/web/page/profile.js describes the data that this writes. */
#include "view/web/flame.h"

#include "base/json.h"
#include "base/text.h"
#include "base/thread.h"
#include "profile/compare/flame.h"
#include "profile/rows.h"
#include "view/amounts.h"
#include "view/short_name.h"
#include "view/web/embedded.h"

#include <math.h>

#define ERROR_STEPS 32
#define MAX_BOXES 300000
#define MAX_BYTES_OF_TREE 2800000
#define MAX_BYTES_OF_FUNCTIONS 4000000

/* The page has a menu of threads, and its size grows with their number. */
#define MAX_THREADS 256

struct page {
    const struct comparison *comparison;
    uint64_t periods[SIDES];
    struct flame_buckets buckets;
    row_vector sums;               /* of each function in each bucket */
    struct function_sums *spreads; /* NULL unless there are several runs */
    uint64_t *weights;             /* by function: its total over both sides */
    uint32_t *numbers;   /* by function: its place in the page's list, if it is heavy enough to have one */
    uint64_t min_weight; /* that weight */
    struct json trees[2];
    double pruned_share;
};

static uint64_t raise_limit(uint64_t min_weight)
{
    return saturating_add(min_weight, MAX(min_weight / 4, 1));
}

static void add_name(struct json *json, const char *key, const char *name)
{
    AUTO_BUFFER struct buffer text = {0};
    text_add_printable(&text, name);
    json_bytes(json, key, buffer_bytes(&text));
}

/* Five bits to a character, the lowest first. The second half of the alphabet says that more follow. */
static void pack(struct buffer *out, uint64_t value)
{
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (; value >= 32; value /= 32)
        buffer_char(out, alphabet[32 + value % 32]);
    buffer_char(out, alphabet[value]);
}

/* A clock's samples all weigh the same, so this makes the second number 0. */
static void pack_counts(struct buffer *out, const struct page *page, uint32_t bucket, struct counts counts)
{
    uint64_t expected = counts.samples * page->periods[flame_bucket_side(bucket)];
    pack(out, counts.samples);
    pack(out,
         counts.period >= expected ? 2 * (counts.period - expected) : 2 * (expected - counts.period) - 1);
}

/* Rounded up, in units that are this much finer than a weight. */
static void pack_error(struct buffer *out, double error)
{
    pack(out, (uint64_t)ceil(MIN(error * ERROR_STEPS, 0x1p63)));
}

static int compare_sums(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return a->group != b->group ? COMPARE(a->group, b->group) : COMPARE(a->site, b->site);
}

static void sum_functions(struct page *page)
{
    const struct profile *profile = &page->comparison->profile;
    CLEANUP(projection_close) struct projection functions;
    projection_open(&functions, profile, NULL, NULL);
    page->sums = rows_sum(
        profile, (struct grouping){&functions, flame_bucket_of, &page->buckets, page->buckets.count});
    vector_sort(&page->sums, compare_sums);
    vector_each (row, &page->sums)
        page->weights[row->site] = saturating_add(page->weights[row->site], row->total.period);
}

static void add_function(struct json *json, const struct function *function)
{
    AUTO_BUFFER struct buffer name = {0}, brief = {0};
    text_add_printable(&name, function->name);
    short_name_add(&brief, buffer_terminate(&name));
    json_open(json, NULL, '[');
    json_bytes(json, NULL, buffer_bytes(&name));
    json_string(json, NULL,
                text_equal(buffer_terminate(&brief), buffer_terminate(&name)) ? ""
                                                                              : buffer_terminate(&brief));
    add_name(json, NULL, function->object);
    json_unsigned(json, NULL, function->kind);
    json_unsigned(json, NULL, function->inlined);
    json_close(json, ']');
}

static void add_function_errors(struct json *json, const struct page *page)
{
    const struct comparison *comparison = page->comparison;
    struct buffer *out = json_value(json, "errors");
    buffer_char(out, '"');
    for (size_t id = 0; page->spreads && id < table_count(&comparison->profile.functions); id++) {
        if (page->weights[id] < page->min_weight)
            continue;
        pack_error(out, change_standard_error(comparison, &page->spreads[id].self.spread));
        pack_error(out, change_standard_error(comparison, &page->spreads[id].total.spread));
    }
    buffer_char(out, '"');
}

/* Stops early, leaving the text unfit, once it has passed `max_size` bytes. */
static void add_functions(struct json *json, struct page *page, size_t max_size)
{
    uint32_t listed = 0, unlisted = 0;
    json_open(json, "functions", '[');
    for (size_t id = 0; id < table_count(&page->comparison->profile.functions) && json->text.size <= max_size;
         id++) {
        if (page->weights[id] >= page->min_weight) {
            page->numbers[id] = listed++;
            add_function(json, profile_function(&page->comparison->profile, id));
        } else {
            unlisted += page->weights[id] != 0;
        }
    }
    json_close(json, ']');
    json_unsigned(json, "unlisted", unlisted);
    add_function_errors(json, page);
    struct buffer *out = json_value(json, "sums");
    buffer_char(out, '"');
    vector_each (sum, &page->sums) {
        if (page->weights[sum->site] < page->min_weight)
            continue;
        pack(out, sum->group);
        pack(out, page->numbers[sum->site]);
        pack_counts(out, page, sum->group, sum->self);
        pack_counts(out, page, sum->group, sum->total);
    }
    buffer_char(out, '"');
}

static void add_heaviest_functions(struct json *json, struct page *page)
{
    for (size_t start = json->text.size;; json->text.size = start) {
        add_functions(json, page, start + MAX_BYTES_OF_FUNCTIONS);
        if (json->text.size - start <= MAX_BYTES_OF_FUNCTIONS || page->min_weight == UINT64_MAX)
            return;
        uint64_t lightest = UINT64_MAX;
        for (size_t id = 0; id < table_count(&page->comparison->profile.functions); id++)
            if (page->weights[id] >= page->min_weight)
                lightest = MIN(lightest, page->weights[id]);
        page->min_weight = raise_limit(lightest);
    }
}

static void add_tree(struct json *json, const struct page *page, const struct flame *flame)
{
    json_open(json, NULL, '{');
    json_unsigned(json, "heaviestPruned", flame->heaviest_pruned);
    json_unsigned(json, "count", flame->boxes.count);
    struct buffer *out = json_value(json, "boxes");
    buffer_char(out, '"');
    uint32_t next_depth = 0;
    vector_each (box, &flame->boxes) {
        uint32_t number = box->function >= FLAME_PRUNED ? box->function : page->numbers[box->function];
        bool is_plain = box->depth == next_depth && !box->share_count;
        pack(out, (uint64_t)(number - FLAME_PRUNED) * 2 + !is_plain);
        if (!is_plain) {
            pack(out, next_depth - box->depth);
            pack(out, box->share_count);
        }
        for (uint32_t i = 0; i < box->share_count; i++) {
            const struct flame_share *share = &flame->shares.items[box->first_share + i];
            pack(out, share->bucket);
            pack_counts(out, page, share->bucket, share->counts);
        }
        next_depth = box->depth + 1;
    }
    buffer_char(out, '"');
    buffer_char(json_value(json, "errors"), '"');
    for (size_t i = 0; comparison_has_several_runs(page->comparison) && i < flame->boxes.count; i++)
        pack_error(out, flame->boxes.items[i].standard_error);
    buffer_char(out, '"');
    json_close(json, '}');
}

static void make_tree(void *context, size_t inverted)
{
    struct page *page = context;
    struct json *json = &page->trees[inverted];
    struct flame flame;
    flame_open(&flame, &page->buckets, inverted,
               (struct flame_limits){MAX_BOXES, UINT32_MAX, page->min_weight});
    for (uint64_t min_weight = MAX(flame.heaviest_pruned, page->min_weight);;
         min_weight = raise_limit(min_weight)) {
        add_tree(json, page, &flame);
        if (json->text.size <= MAX_BYTES_OF_TREE)
            break;
        *json = (struct json){{json->text.data, 0, json->text.capacity}};
        flame_prune(&flame, raise_limit(min_weight));
    }
    if (!inverted)
        page->pruned_share = flame_pruned_share(&flame);
    flame_close(&flame);
}

static void add_description(struct json *json, const struct page *page, const char *title)
{
    static const char *const units[] = {
        [UNIT_NANOSECONDS] = "nanoseconds", [UNIT_EVENTS] = "events", [UNIT_SAMPLES] = "samples"};
    const struct comparison *comparison = page->comparison;
    add_name(json, "title", title);
    json_string(json, "unit", units[comparison->sides[SIDE_NEW].unit]);
    add_name(json, "event", comparison->sides[SIDE_NEW].event);
    json_bool(json, "wall", comparison->sides[SIDE_NEW].wall);
    json_open(json, "verdicts", '[');
    for (int direction = -1; direction <= 1; direction++)
        json_string(json, NULL, amounts_verdict(comparison, direction));
    json_close(json, ']');
    json_open(json, "deviations", '{');
    json_unsigned(json, "part", CHANGE_NOISE_OF_PART);
    json_unsigned(json, "whole", CHANGE_NOISE_OF_WHOLE);
    json_close(json, '}');
    json_open(json, "sides", '[');
    for (enum side side = 0; side < SIDES && comparison->sides[side].name; side++) {
        AUTO_BUFFER struct buffer text = {0};
        amounts_add_side(&text, comparison, side);
        json_open(json, NULL, '{');
        json_bytes(json, "text", buffer_bytes(&text));
        json_unsigned(json, "period", page->periods[side]);
        json_unsigned(json, "divisor", comparison_divisor(comparison, side));
        json_close(json, '}');
    }
    json_close(json, ']');
    json_open(json, "threads", '[');
    const struct table *threads = &page->buckets.threads.names;
    for (size_t i = 0; i < table_count(threads); i++)
        add_name(json, NULL, table_key(threads, table_at(threads, i)));
    json_close(json, ']');
}

double flame_add_page(struct buffer *out, const struct comparison *comparison, const char *title)
{
    size_t count = table_count(&comparison->profile.functions);
    struct page page = {comparison, .weights = memory_zeroed(count, sizeof *page.weights),
                        .numbers = memory_zeroed(count, sizeof *page.numbers), .min_weight = 1};
    for (size_t side = 0; side < SIDES; side++)
        page.periods[side] =
            comparison->sides[side].counts.period / MAX(comparison->sides[side].counts.samples, 1);
    if (comparison_has_several_runs(comparison))
        page.spreads = comparison_sum_functions(comparison);
    flame_buckets_open(&page.buckets, comparison, MAX_THREADS);
    sum_functions(&page);

    AUTO_JSON struct json json = {0};
    json_open(&json, NULL, '{');
    add_description(&json, &page, title);
    add_heaviest_functions(&json, &page);
    thread_for_each(thread_usable_cpus(), countof(page.trees), make_tree, &page);
    json_open(&json, "trees", '[');
    for (size_t i = 0; i < countof(page.trees); i++) {
        buffer_add_bytes(json_value(&json, NULL), buffer_bytes(&page.trees[i].text));
        json_free(&page.trees[i]);
    }
    json_close(&json, ']');
    json_close(&json, '}');

    const char *mark = strstr(embedded_page, EMBEDDED_PROFILE_MARK);
    buffer_add(out, embedded_page, (size_t)(mark - embedded_page));
    buffer_add_bytes(out, buffer_bytes(&json.text));
    buffer_text(out, mark + strlen(EMBEDDED_PROFILE_MARK));
    thread_list_close(&page.buckets.threads);
    rows_free(&page.sums);
    free(page.spreads);
    free(page.weights);
    free(page.numbers);
    return page.pruned_share;
}
