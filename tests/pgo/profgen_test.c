/* From built branch samples, in a built binary, to the text of a profile. */
#include "support.h"

#include "pgo/collector.h"
#include "pgo/context/call_order.h"
#include "pgo/format/formats.h"
#include "pgo/format/summary.h"
#include "pgo/format/unsymbolized.h"
#include "pgo/gcc.h"
#include "pgo/generate.h"

#define INSTRUCTION_SIZE 4
#define CODE_END 128
#define FOREIGN 0x7000

/* Addresses. main() calls leaf() on its line 3, and has helper() inlined on its line 4. */
enum {
    MAIN = 16,
    MAIN_CALL = 24,
    MAIN_INLINED = 28,
    MAIN_RETURN = 36,
    LEAF = 48,
    LEAF_RETURN = 60,
};

static struct pgo_binary binary;
static struct pgo_options options;
static struct collector_stats stats;
static struct buffer text;
static size_t max_size;
static uint64_t moment; /* of the samples that are given */

static const struct name *name_of(const char *name)
{
    return names_intern(&binary.names, name, strlen(name));
}

static const struct inline_scope *add_scope(const char *name, const struct inline_scope *caller,
                                            uint32_t line)
{
    struct inline_scope *scope = table_intern(&binary.scopes, name, strlen(name), NULL);
    *scope = (struct inline_scope){name_of(name), caller, location_of(line, 0)};
    return scope;
}

static void set_loc(uint32_t at, const struct inline_scope *scope, uint32_t line)
{
    binary.loc_numbers[at] = (uint32_t)binary.locs.count;
    vector_push(&binary.locs, (struct debug_loc){scope, location_of(line, 0)});
}

/* It has an instruction on each line, and the last is a return. */
static const struct inline_scope *add_function(const char *name, uint32_t first, uint32_t last)
{
    const struct inline_scope *scope = add_scope(name, NULL, 0);
    struct binary_function *function = table_intern(&binary.functions, name, strlen(name), NULL);
    function->name = scope->function;
    vector_push(&function->extents, (struct extent){first, last + INSTRUCTION_SIZE});
    vector_push(&binary.func_ranges, (struct func_range){first, last + INSTRUCTION_SIZE, 0, function, true});
    for (uint32_t at = first; at <= last; at += INSTRUCTION_SIZE) {
        enum instruction_kind kind = at == last ? INSTRUCTION_RETURN : INSTRUCTION_PLAIN;
        binary.code.marks[at] = (uint8_t)(kind << 4 | INSTRUCTION_SIZE);
        set_loc(at, scope, 1 + (at - first) / INSTRUCTION_SIZE);
    }
    return scope;
}

static int set_up(__attribute__((unused)) void **state)
{
    binary = (struct pgo_binary){"app", memory_new(struct image), .names = NAMES_EMPTY,
                                 .functions = TABLE_OF(struct binary_function),
                                 .scopes = TABLE_OF(struct inline_scope)};
    binary.code =
        (struct code){.image = binary.image, .end = CODE_END, .marks = memory_zeroed(CODE_END + 1, 1)};
    binary.loc_numbers = memory_zeroed(CODE_END, sizeof *binary.loc_numbers);
    vector_push(&binary.locs, (struct debug_loc){0});
    set_loc(MAIN_INLINED, add_scope("helper", add_function("main", MAIN, MAIN_RETURN), 4), 1);
    binary.code.marks[MAIN_CALL] = INSTRUCTION_CALL << 4 | INSTRUCTION_SIZE;
    add_function("leaf", LEAF, LEAF_RETURN);
    options = PGO_DEFAULT_OPTIONS;
    options.format = PGO_TEXT;
    max_size = COLLECTOR_MAX_SIZE;
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    binary_close(&binary);
    buffer_free(&text);
    return 0;
}

/* The branches of one run of main(), as the LBR has them: the latest first. */
static const uint32_t one_run[][2] = {
    {MAIN_RETURN, FOREIGN}, {LEAF_RETURN, MAIN_INLINED}, {MAIN_CALL, LEAF}, {FOREIGN, MAIN}};

/* Its stack, if it has one, is the place where the latest branch led. */
static void give(struct branch_consumer *collector, unsigned worker, const uint32_t (*branches)[2],
                 size_t length, uint64_t count)
{
    CLEANUP(branch_sample_free)
    struct branch_sample sample = {
        .count = count, .moment = moment, .has_stack = collector->needs_whole_stacks, .link_addresses = true};
    vector_push(&sample.frames, (struct code_place){NULL, branches[0][1]});
    for (size_t i = 0; i < length; i++)
        vector_push(&sample.branches, (struct taken_branch){{NULL, branches[i][0]}, {NULL, branches[i][1]}});
    collector->take(collector, worker, &sample);
}

static struct branch_consumer *new_collector(bool with_stacks, unsigned jobs)
{
    struct branch_consumer *collector = collector_new(&binary, 1, jobs, max_size);
    collector->needs_whole_stacks = with_stacks;
    return collector;
}

static char *generate(struct pgo_counts *counts)
{
    struct error err;
    size_t functions;
    text.size = 0;
    if (!generate_profile(&binary, counts, &options, &text, &functions, &err))
        fail_msg("%s", err.message);
    return buffer_terminate(&text);
}

/* Frees the collector. */
static char *finish(struct branch_consumer *collector)
{
    CLEANUP(counts_free) struct pgo_counts counts = COUNTS_EMPTY;
    collector_end_input(collector);
    stats = collector_sum(collector, 0, &options, &counts);
    collector_free(collector);
    return generate(&counts);
}

static char *profile_of(bool with_stacks, const uint32_t (*branches)[2], size_t length)
{
    struct branch_consumer *collector = new_collector(with_stacks, 1);
    give(collector, 0, branches, length, 10);
    return finish(collector);
}

TEST(a_flat_profile_has_lines_calls_and_inlined_callees_and_its_totals_are_bytes)
{
    assert_string_equal(profile_of(false, one_run, 4), "main:240:10\n"
                                                       " 1: 10\n"
                                                       " 2: 10\n"
                                                       " 3: 10 leaf:10\n"
                                                       " 5: 10\n"
                                                       " 6: 10\n"
                                                       " 4: helper:40\n"
                                                       "  1: 10\n"
                                                       "leaf:160:10\n"
                                                       " 1: 10\n"
                                                       " 2: 10\n"
                                                       " 3: 10\n"
                                                       " 4: 10\n");
}

TEST(lines_of_a_sampled_function_that_never_ran_count_zero)
{
    assert_contains(profile_of(false, one_run + 2, 2),
                    "main:120:10\n 1: 10\n 2: 10\n 3: 10 leaf:10\n 5: 0\n 6: 0\n");
}

TEST(a_range_that_runs_through_a_return_is_left_out)
{
    const uint32_t gap[][2] = {{LEAF_RETURN, FOREIGN}, {FOREIGN, MAIN}};
    options.format = PGO_UNSYMBOLIZED;
    assert_string_equal(profile_of(false, gap, 2), "0\n1\n1->10:10\n");
}

TEST(a_return_in_the_record_puts_its_caller_back_on_the_stack)
{
    options.preinline = options.nest = false;
    assert_string_equal(profile_of(true, one_run + 1, 3),
                        "[main:3 @ leaf]:40:10\n 1: 10\n 2: 10\n 3: 10\n 4: 10\n"
                        "[main]:30:10\n 1: 10\n 2: 10\n 3: 10 leaf:10\n");
}

TEST(the_preinliner_nests_a_hot_call_and_not_a_cold_one)
{
    options.cold_count = 9;
    assert_string_equal(
        profile_of(true, one_run + 1, 3),
        "main:60:10\n 1: 10\n 2: 10\n 3: leaf:40\n  1: 10\n  2: 10\n  3: 10\n  4: 10\n  !Attributes: 2\n");
    options.cold_count = 10;
    assert_string_equal(profile_of(true, one_run + 1, 3), "leaf:40:10\n 1: 10\n 2: 10\n 3: 10\n 4: 10\n"
                                                          "main:30:10\n 1: 10\n 2: 10\n 3: 10 leaf:10\n");
}

TEST(each_dropped_sample_is_counted_under_its_reason)
{
    struct branch_consumer *collector = new_collector(true, 1);
    give(collector, 0, one_run + 1, 3, 1);
    give(collector, 0, one_run + 2, 2, 20); /* in leaf()'s prologue */
    give(collector, 0, (const uint32_t[][2]){{FOREIGN, FOREIGN}}, 1, 300);
    collector->take(collector, 0, &(struct branch_sample){.count = 4000, .other_process = true});
    finish(collector);
    assert_int_equal(stats.best, COUNTED_WITH_STACK);
    assert_int_equal(stats.used, 1);
    assert_int_equal(stats.samples[DROPPED_BAD_STACK], 20);
    assert_int_equal(stats.samples[DROPPED_OUTSIDE], 300);
    assert_int_equal(stats.samples[DROPPED_BY_FILTER], 4000);
    assert_int_equal(stats.total, 4321);
}

static struct branch_consumer *random_samples(uint64_t seed, unsigned jobs)
{
    struct branch_consumer *collector = new_collector(seed % 2, jobs);
    for (unsigned i = 0; i < 50; i++) {
        size_t first = random_below(&seed, 3), length = 2 + random_below(&seed, 3 - first);
        give(collector, i % jobs, one_run + first, length, 1 + random_below(&seed, 1000));
    }
    return collector;
}

TEST(no_format_depends_on_how_samples_are_shared_among_workers)
{
    for (uint64_t seed = 0; seed < 30; seed++) {
        options.format = (const enum pgo_format[]){PGO_TEXT, PGO_EXTBINARY, PGO_UNSYMBOLIZED}[seed % 3];
        finish(random_samples(seed, 1));
        AUTO_BUFFER struct buffer alone = text;
        text = (struct buffer){0};
        finish(random_samples(seed, 7));
        assert_int_equal(text.size, alone.size);
        assert_memory_equal(text.data, alone.data, alone.size);
    }
}

/* leaf() has two blocks that ran equally often, or else only the first of them ran. */
static void give_leaf(struct branch_consumer *collector, unsigned worker, bool both_blocks, uint64_t count)
{
    const uint32_t branches[][2] = {{both_blocks ? LEAF_RETURN : LEAF + INSTRUCTION_SIZE, FOREIGN},
                                    {FOREIGN, LEAF}};
    give(collector, worker, branches, 2, count);
}

TEST(the_overlap_of_the_halves_is_the_sum_of_each_blocks_lesser_share_on_any_number_of_workers)
{
    for (unsigned jobs = 1; jobs < 8; jobs++) {
        struct branch_consumer *collector = new_collector(jobs % 2, jobs);
        for (unsigned i = 0; i < 1024; i++) {
            unsigned place = i * (2 * jobs - 1) % 1024;
            moment = (UINT64_C(1) << 40) + place * 4096;
            give_leaf(collector, i % jobs, place < 512, 1);
        }
        finish(collector);
        assert_true(stats.has_overlap && stats.overlap == 0.5);
    }
}

TEST(inputs_follow_one_another_whatever_their_clocks_say)
{
    struct branch_consumer *collector = new_collector(false, 2);
    for (unsigned input = 0; input < 4; input++) {
        for (unsigned i = 0; i < 8; i++) {
            moment = (UINT64_C(9) - input) * 1000000 + i;
            give_leaf(collector, i % 2, i < 4, 1);
        }
        collector_end_input(collector);
    }
    finish(collector);
    assert_true(stats.has_overlap && stats.overlap > 0.9999);
}

TEST(an_input_that_cannot_be_cut_near_its_middle_has_no_overlap)
{
    struct branch_consumer *collector = new_collector(false, 1);
    give_leaf(collector, 0, true, 100);
    moment += 1000;
    give_leaf(collector, 0, true, 1);
    finish(collector);
    assert_false(stats.has_overlap);
}

/* Runs of leaf() under random stacks, 12 deep, of two calls in main(). */
static struct branch_consumer *deep_samples(unsigned jobs)
{
    binary.code.marks[MAIN] = binary.code.marks[MAIN_CALL];
    struct branch_consumer *collector = new_collector(true, jobs);
    for (uint64_t i = 0, seed = 1; i < 500; i++) {
        CLEANUP(branch_sample_free)
        struct branch_sample sample = {.count = 1, .has_stack = true, .link_addresses = true};
        vector_push(&sample.frames, (struct code_place){NULL, FOREIGN});
        while (sample.frames.count <= 12) {
            uint32_t call = random_below(&seed, 2) ? MAIN : MAIN_CALL;
            vector_push(&sample.frames, (struct code_place){NULL, call + INSTRUCTION_SIZE});
        }
        vector_push(&sample.branches, (struct taken_branch){{NULL, LEAF + 4}, {NULL, FOREIGN}});
        vector_push(&sample.branches, (struct taken_branch){{NULL, LEAF + 8}, {NULL, LEAF}});
        collector->take(collector, (unsigned)i % jobs, &sample);
    }
    return collector;
}

TEST(too_many_contexts_are_cut_to_one_depth_on_any_number_of_workers)
{
    options.format = PGO_UNSYMBOLIZED;
    options.max_cycle = 0;
    const size_t sizes_and_depths[][2] = {{20000, TALLY_WHOLE_STACKS}, {3000, 8}, {200, 4}, {20, 1}, {1, 0}};
    for (size_t i = 0; i < countof(sizes_and_depths); i++) {
        max_size = COLLECTOR_MAX_SIZE;
        options.max_depth = (int64_t)sizes_and_depths[i][1];
        AUTO_FREE char *expected = memory_string(finish(deep_samples(1)));
        assert_int_equal(stats.depth, TALLY_WHOLE_STACKS);
        max_size = sizes_and_depths[i][0];
        options.max_depth = -1;
        for (unsigned jobs = 1; jobs < 6; jobs += 2) {
            assert_string_equal(finish(deep_samples(jobs)), expected);
            assert_int_equal(stats.depth, sizes_and_depths[i][1]);
        }
    }
}

TEST(an_unsymbolized_profile_is_read_back_as_it_was_written)
{
    options.format = PGO_UNSYMBOLIZED;
    for (uint64_t seed = 0; seed < 10; seed++) {
        AUTO_FREE char *written = memory_string(finish(random_samples(seed, 1)));
        CLEANUP(counts_free) struct pgo_counts counts = COUNTS_EMPTY;
        assert_true(unsymbolized_read(&binary, buffer_terminate(&text), true, &counts, &(struct error){0}));
        assert_int_equal(counts.has_contexts, seed % 2);
        assert_string_equal(generate(&counts), written);
    }
}

TEST(disjoint_ranges_give_each_position_the_sum_of_those_that_covered_it)
{
    for (uint64_t count = 0, seed = 1; count < 100; count++) {
        AUTO_VECTOR pair_vector ranges = {0};
        uint64_t sums[CODE_END] = {0};
        while (ranges.count < count) {
            uint32_t from = (uint32_t)random_below(&seed, CODE_END);
            struct pair_count range = {from, from + (uint32_t)random_below(&seed, CODE_END - from),
                                       random_below(&seed, 9)};
            vector_push(&ranges, range);
            for (uint32_t at = range.from; at <= range.to; at++)
                sums[at] += range.count;
        }
        ranges_make_disjoint(&ranges);
        uint64_t found[CODE_END] = {0};
        vector_each (range, &ranges) {
            assert_true(range == ranges.items || range[-1].to < range->from);
            for (uint32_t at = range->from; at <= range->to; at++)
                found[at] = range->count;
        }
        assert_memory_equal(found, sums, sizeof sums);
    }
}

/* A letter stands for a frame. */
static const char *shortened(const char *frames, int64_t max_cycle, int64_t max_depth)
{
    AUTO_VECTOR u32_vector context = {0};
    for (; *frames; frames++)
        vector_push(&context, (uint32_t)*frames);
    context_shorten(&context, &(struct pgo_options){.max_cycle = max_cycle, .max_depth = max_depth});
    text.size = 0;
    vector_each (frame, &context)
        buffer_char(&text, (char)*frame);
    return buffer_terminate(&text);
}

TEST(recursion_is_folded_before_a_context_is_cut_to_its_innermost_frames)
{
    assert_string_equal(shortened("maaabcbcbcd", -1, -1), "mabcd");
    assert_string_equal(shortened("maaabcbcbcd", 1, -1), "mabcbcbcd");
    assert_string_equal(shortened("maaabcbcbcd", 0, -1), "maaabcbcbcd");
    assert_string_equal(shortened("maaabcbcbcd", -1, 4), "abcd");
    assert_string_equal(shortened("abacab", -1, -1), "abacab");
}

TEST(a_discriminator_means_what_its_compiler_meant)
{
    location unrolled = location_of(7, 3 << 1 | 4 << 8); /* a base of 3, and a duplication factor of 4 */
    assert_int_equal(binary_base_location(&binary, unrolled), location_of(7, 3));
    assert_int_equal(binary_duplication(&binary, unrolled), 4);
    binary.dialect = DIALECT_LLVM_FLOW_SENSITIVE;
    assert_int_equal(binary_base_location(&binary, unrolled), unrolled);
    assert_int_equal(binary_duplication(&binary, unrolled), 1);
    binary.dialect = DIALECT_GCC;
    assert_int_not_equal(gcc_part_of_line(12, 0, 5), gcc_part_of_line(12, 0, 9));
    assert_int_equal(gcc_part_of_line(13, 2, 5), 2);
    binary.gcc_version = gcc_version_of("GNU C++17 13.2.0 -mtune=generic -O2");
    assert_int_equal(binary_base_location(&binary, unrolled), unrolled);
    assert_int_equal(binary_duplication(&binary, unrolled), 1);
    binary.gcc_version = gcc_version_of("GNU C23 16.2.0");
    assert_int_equal(binary_base_location(&binary, unrolled), location_of(7, 6));
    assert_int_equal(binary_duplication(&binary, unrolled), 4);
    assert_int_equal(gcc_version_of("GNU AS 2.40"), 0);
    assert_int_equal(gcc_version_of("Debian clang version 19.1.7"), 0);
}

static struct node *add_node(struct trie *trie, struct node *parent, const char *name, uint64_t head)
{
    struct node *node = trie_child(trie, parent, 0, name_of(name));
    node->present = true;
    node->head = head;
    return node;
}

static struct node *add_inlined(struct trie *trie, struct node *parent, location call, const char *name,
                                uint32_t line, uint64_t count)
{
    struct node *node = trie_child(trie, parent, call, name_of(name));
    node->present = true;
    node->total = node_line(node, location_of(line, 0))->count = count;
    return node;
}

static const char *reshaped_for_gcc(struct trie *trie)
{
    gcc_reshape(trie, &binary, &options);
    CLEANUP(listing_close) struct listing listing;
    listing_open(&listing, trie);
    format_text(&listing, &text);
    return buffer_terminate(&text);
}

TEST(gcc_12_gets_parts_joined_and_a_profile_for_what_ran_only_inlined)
{
    CLEANUP(trie_free) struct trie trie = {0};
    struct node *f = add_inlined(&trie, &trie.root, 0, "f", 1, 9);
    add_inlined(&trie, add_inlined(&trie, f, 0, "f", 2, 7), location_of(3, 0), "g", 1, 5);
    add_inlined(&trie, f, location_of(4, 0), "g", 1, 3);
    assert_string_equal(reshaped_for_gcc(&trie), "f:9:9\n 1: 9\n 2: 7\n 3: 5\n 4: 3\n"
                                                 " 3: g:5\n  1: 5\n 4: g:3\n  1: 3\n"
                                                 "g:8:8\n 1: 8\n");
}

TEST(gcc_12_gets_the_least_part_of_a_line_if_another_line_has_the_count_of_its_greatest)
{
    CLEANUP(trie_free) struct trie trie = {0};
    struct node *f = add_inlined(&trie, &trie.root, 0, "f", 1, 800);
    const uint64_t parts[][3] = {{2, 5, 801},   {2, 20, 100}, {3, 5, 4000},
                                 {3, 20, 3000}, {4, 5, 99},   {4, 9, 100}};
    for (size_t i = 0; i < countof(parts); i++)
        node_line(f, location_of((uint32_t)parts[i][0], gcc_part_of_line(12, 0, (uint32_t)parts[i][1])))
            ->count = parts[i][2];
    assert_string_equal(reshaped_for_gcc(&trie), "f:800:800\n 1: 800\n 2: 100\n 3: 4000\n 4: 100\n");
}

TEST(gcc_16_gets_the_sum_of_the_copies_of_a_line_or_a_call)
{
    binary.gcc_version = 16;
    CLEANUP(trie_free) struct trie trie = {0};
    struct node *f = add_inlined(&trie, &trie.root, 0, "f", 1, 9);
    for (uint32_t copy = 0; copy < 3; copy++) {
        node_line(f, location_of(2, copy << 15 | 1))->count = 4;
        add_inlined(&trie, f, location_of(3, copy << 15), "g", 1, 5);
    }
    assert_string_equal(reshaped_for_gcc(&trie), "f:9:9\n 1: 9\n 2.1: 12\n 3: g:15\n  1: 15\n");
}

TEST(callees_come_first_and_in_a_cycle_the_hotter_call_decides)
{
    CLEANUP(trie_free) struct trie trie = {0};
    struct node *b = add_node(&trie, add_node(&trie, &trie.root, "m", 1), "b", 1);
    struct node *a = add_node(&trie, b, "a", 100);
    add_node(&trie, a, "b", 5);
    add_node(&trie, a, "z", 5);
    AUTO_VECTOR function_vector order = call_order_bottom_up(&trie, 0);
    vector_each (contexts, &order) {
        buffer_format(&text, "%s%zu ", contexts->items[0]->function->text, contexts->count);
        vector_free(contexts);
    }
    assert_string_equal(buffer_terminate(&text), "z1 a1 b2 m1 ");
}

TEST(a_threshold_is_the_least_count_needed_to_reach_its_share)
{
    CLEANUP(trie_free) struct trie trie = {0};
    struct node *node = add_node(&trie, &trie.root, "f", 3);
    const uint64_t counts[] = {9000000, 950000, 49995, 5};
    for (uint32_t i = 0; i < countof(counts); i++)
        node_line(node, location_of(i, 0))->count = counts[i];
    struct summary summary = summary_of(&trie);
    assert_int_equal(summary.total, 10000000);
    assert_int_equal(summary_threshold(&summary, SUMMARY_HOTTEST), 9000000);
    assert_int_equal(summary_threshold(&summary, SUMMARY_HOT), 950000);
    assert_int_equal(summary_threshold(&summary, SUMMARY_COLD), 49995);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SET_UP(a_flat_profile_has_lines_calls_and_inlined_callees_and_its_totals_are_bytes),
        WITH_SET_UP(lines_of_a_sampled_function_that_never_ran_count_zero),
        WITH_SET_UP(a_range_that_runs_through_a_return_is_left_out),
        WITH_SET_UP(a_return_in_the_record_puts_its_caller_back_on_the_stack),
        WITH_SET_UP(the_preinliner_nests_a_hot_call_and_not_a_cold_one),
        WITH_SET_UP(each_dropped_sample_is_counted_under_its_reason),
        WITH_SET_UP(no_format_depends_on_how_samples_are_shared_among_workers),
        WITH_SET_UP(
            the_overlap_of_the_halves_is_the_sum_of_each_blocks_lesser_share_on_any_number_of_workers),
        WITH_SET_UP(inputs_follow_one_another_whatever_their_clocks_say),
        WITH_SET_UP(an_input_that_cannot_be_cut_near_its_middle_has_no_overlap),
        WITH_SET_UP(too_many_contexts_are_cut_to_one_depth_on_any_number_of_workers),
        WITH_SET_UP(an_unsymbolized_profile_is_read_back_as_it_was_written),
        WITH_SET_UP(disjoint_ranges_give_each_position_the_sum_of_those_that_covered_it),
        WITH_SET_UP(recursion_is_folded_before_a_context_is_cut_to_its_innermost_frames),
        WITH_SET_UP(a_discriminator_means_what_its_compiler_meant),
        WITH_SET_UP(gcc_12_gets_parts_joined_and_a_profile_for_what_ran_only_inlined),
        WITH_SET_UP(gcc_12_gets_the_least_part_of_a_line_if_another_line_has_the_count_of_its_greatest),
        WITH_SET_UP(gcc_16_gets_the_sum_of_the_copies_of_a_line_or_a_call),
        WITH_SET_UP(callees_come_first_and_in_a_cycle_the_hotter_call_decides),
        WITH_SET_UP(a_threshold_is_the_least_count_needed_to_reach_its_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
