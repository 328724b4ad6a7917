/* view/web/page/profile.js describes the data that this writes. */
#include "view/web/flame.h"

#include "base/json.h"
#include "base/text.h"
#include "profile/flame.h"
#include "view/amounts.h"
#include "view/short_name.h"
#include "view/web/embedded.h"

#include <math.h>

#define ERROR_STEPS 32
#define MAX_BOXES 300000
#define MAX_BYTES_OF_TREE 2800000
#define MAX_BYTES_OF_FUNCTIONS 4000000

struct lane_sum {
    uint32_t lane, function;
    struct counts self, total;
};

struct page {
    const struct calls *calls;
    uint64_t periods[SIDES];
    VECTOR(struct lane_sum) sums;
    struct function_spread *spreads;
    uint64_t *weights; /* by function: its total over both sides */
    uint32_t *numbers; /* by function: its place in the page's list, if it is heavy enough to have one */
    uint64_t least;    /* that weight */
    struct json trees[2];
    double pruned_share;
};

static uint64_t raise_limit(uint64_t least)
{
    return saturating_add(least, MAX(least / 4, 1));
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
static void pack_counts(struct buffer *out, const struct page *page, uint32_t lane, struct counts counts)
{
    uint64_t expected = counts.samples * page->periods[flame_lane_side(lane)];
    pack(out, counts.samples);
    pack(out,
         counts.period >= expected ? 2 * (counts.period - expected) : 2 * (expected - counts.period) - 1);
}

/* Rounded up, in units that are this much finer than a weight. */
static void pack_error(struct buffer *out, double error)
{
    pack(out, (uint64_t)ceil(MIN(error * ERROR_STEPS, 0x1p63)));
}

static void sum_functions(struct page *page)
{
    const struct calls *calls = page->calls;
    size_t count = table_count(&calls->functions),
           lane_count = table_count(&calls->threads) * FLAME_LANES_OF_THREAD;
    AUTO_FREE u32_vector *lanes = memory_zeroed(lane_count, sizeof *lanes);
    for (uint32_t i = 0; i < calls->stacks.count; i++)
        vector_push(&lanes[flame_lane(&calls->stacks.items[i])], i);
    for (uint32_t lane = 0; lane < lane_count; lane++) {
        if (!lanes[lane].count)
            continue;
        AUTO_FREE struct function_sum *sums = memory_zeroed(count, sizeof *sums);
        vector_each (index, &lanes[lane])
            calls_sum(&calls->stacks.items[*index], sums);
        vector_free(&lanes[lane]);
        for (uint32_t id = 0; id < count; id++) {
            if (sums[id].last_stack)
                vector_push(&page->sums, (struct lane_sum){lane, id, sums[id].self, sums[id].total});
            page->weights[id] = saturating_add(page->weights[id], sums[id].total.period);
        }
    }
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
    const struct calls *calls = page->calls;
    struct buffer *out = json_value(json, "errors");
    buffer_char(out, '"');
    for (size_t id = 0; calls_have_several_runs(calls) && id < table_count(&calls->functions); id++) {
        if (page->weights[id] < page->least)
            continue;
        pack_error(out, change_standard_error(calls, &page->spreads[id].self));
        pack_error(out, change_standard_error(calls, &page->spreads[id].total));
    }
    buffer_char(out, '"');
}

/* Stops early, leaving the text unfit, once it has passed `most` bytes. */
static void add_functions(struct json *json, struct page *page, size_t most)
{
    uint32_t listed = 0, unlisted = 0;
    json_open(json, "functions", '[');
    for (size_t id = 0; id < table_count(&page->calls->functions) && json->text.size <= most; id++) {
        if (page->weights[id] >= page->least) {
            page->numbers[id] = listed++;
            add_function(json, calls_function(page->calls, id));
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
        if (page->weights[sum->function] < page->least)
            continue;
        pack(out, sum->lane);
        pack(out, page->numbers[sum->function]);
        pack_counts(out, page, sum->lane, sum->self);
        pack_counts(out, page, sum->lane, sum->total);
    }
    buffer_char(out, '"');
}

static void add_heaviest_functions(struct json *json, struct page *page)
{
    for (size_t start = json->text.size;; json->text.size = start) {
        add_functions(json, page, start + MAX_BYTES_OF_FUNCTIONS);
        if (json->text.size - start <= MAX_BYTES_OF_FUNCTIONS || page->least == UINT64_MAX)
            return;
        uint64_t lightest = UINT64_MAX;
        for (size_t id = 0; id < table_count(&page->calls->functions); id++)
            if (page->weights[id] >= page->least)
                lightest = MIN(lightest, page->weights[id]);
        page->least = raise_limit(lightest);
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
            pack(out, share->lane);
            pack_counts(out, page, share->lane, share->counts);
        }
        next_depth = box->depth + 1;
    }
    buffer_char(out, '"');
    buffer_char(json_value(json, "errors"), '"');
    for (size_t i = 0; calls_have_several_runs(page->calls) && i < flame->boxes.count; i++)
        pack_error(out, flame->boxes.items[i].standard_error);
    buffer_char(out, '"');
    json_close(json, '}');
}

static void make_tree(void *context, size_t inverted)
{
    struct page *page = context;
    struct json *json = &page->trees[inverted];
    struct flame flame;
    flame_open(&flame, page->calls, inverted, (struct flame_limits){MAX_BOXES, UINT32_MAX, page->least});
    for (uint64_t least = MAX(flame.heaviest_pruned, page->least);; least = raise_limit(least)) {
        add_tree(json, page, &flame);
        if (json->text.size <= MAX_BYTES_OF_TREE)
            break;
        *json = (struct json){{json->text.data, 0, json->text.capacity}};
        flame_prune(&flame, raise_limit(least));
    }
    if (!inverted)
        page->pruned_share = flame_pruned_share(&flame);
    flame_close(&flame);
}

static void add_description(struct json *json, const struct page *page, const char *title)
{
    static const char *const units[] = {
        [UNIT_NANOSECONDS] = "nanoseconds", [UNIT_EVENTS] = "events", [UNIT_SAMPLES] = "samples"};
    const struct calls *calls = page->calls;
    add_name(json, "title", title);
    json_string(json, "unit", units[calls->sides[SIDE_NEW].unit]);
    add_name(json, "event", calls->sides[SIDE_NEW].event);
    json_bool(json, "wall", calls->sides[SIDE_NEW].wall);
    json_open(json, "verdicts", '[');
    for (int direction = -1; direction <= 1; direction++)
        json_string(json, NULL, amounts_verdict(calls, direction));
    json_close(json, ']');
    json_open(json, "deviations", '{');
    json_unsigned(json, "part", CHANGE_NOISE_OF_PART);
    json_unsigned(json, "whole", CHANGE_NOISE_OF_WHOLE);
    json_close(json, '}');
    json_open(json, "sides", '[');
    for (enum side side = 0; side < SIDES && calls->sides[side].name; side++) {
        AUTO_BUFFER struct buffer text = {0};
        amounts_add_side(&text, calls, side);
        json_open(json, NULL, '{');
        json_bytes(json, "text", buffer_bytes(&text));
        json_unsigned(json, "period", page->periods[side]);
        json_unsigned(json, "divisor", calls_divisor(calls, side));
        json_close(json, '}');
    }
    json_close(json, ']');
    json_open(json, "threads", '[');
    for (size_t i = 0; i < table_count(&calls->threads); i++)
        add_name(json, NULL, calls_thread(calls, i)->name);
    json_close(json, ']');
}

double flame_add_page(struct buffer *out, const struct calls *calls, const char *title)
{
    size_t count = table_count(&calls->functions);
    struct page page = {calls, .spreads = calls_spread(calls),
                        .weights = memory_zeroed(count, sizeof *page.weights),
                        .numbers = memory_zeroed(count, sizeof *page.numbers), .least = 1};
    for (size_t side = 0; side < SIDES; side++)
        page.periods[side] = calls->sides[side].counts.period / MAX(calls->sides[side].counts.samples, 1);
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
    vector_free(&page.sums);
    free(page.spreads);
    free(page.weights);
    free(page.numbers);
    return page.pruned_share;
}
