#include "built_profile.h"

#include "profile/call_tree.h"
#include "profile/merger.h"
#include "profile/rewrite.h"
#include "profile/rows.h"

#define SEEDS 100

static void open_sum(struct profile *sum, const struct profile *left, const struct profile *right)
{
    profile_open(sum, 1);
    merger_add_flat(sum, left);
    merger_add_flat(sum, right);
}

TEST(merging_is_associative_and_commutative)
{
    for (uint64_t round = 0; round < SEEDS; round++) {
        uint64_t seed = round;
        struct profile parts[3], ab, bc, left, right;
        for (size_t i = 0; i < countof(parts); i++)
            open_random_profile(&parts[i], &seed);
        open_sum(&ab, &parts[0], &parts[1]);
        open_sum(&left, &ab, &parts[2]);
        open_sum(&bc, &parts[2], &parts[1]);
        open_sum(&right, &parts[0], &bc);
        assert_int_equal(left.samples.count, right.samples.count);
        AUTO_FREE char *left_text = folded_text(&left), *right_text = folded_text(&right);
        assert_string_equal(left_text, right_text);
        profile_close(&ab);
        profile_close(&bc);
        for (size_t i = 0; i < countof(parts); i++)
            profile_close(&parts[i]);
    }
}

static uint32_t one_group(const void *context, const struct profile_sample *sample)
{
    (void)context;
    (void)sample;
    return 0;
}

struct tree_totals {
    uint64_t self[4], total[4];
};

/* `above` has a bit for each function on the way to the node. */
static void add_up(struct call_tree *tree, struct tree_node node, unsigned above, struct tree_totals *totals)
{
    tree_node_vector children = {0};
    call_tree_split(tree, node, &children);
    uint64_t ending = node.weight;
    vector_each (child, &children) {
        ending -= child->weight;
        if (!(above >> child->function & 1))
            totals->total[child->function] += child->weight;
        if (!tree->from_root && !node.depth)
            totals->self[child->function] = child->weight;
        add_up(tree, *child, above | 1U << child->function, totals);
    }
    if (tree->from_root && node.depth)
        totals->self[node.function] += ending;
    vector_free(&children);
}

TEST(a_trees_totals_equal_the_flat_totals)
{
    for (uint64_t round = 0; round < SEEDS; round++) {
        uint64_t seed = round;
        CLEANUP(profile_close) struct profile profile;
        open_random_profile(&profile, &seed);
        CLEANUP(projection_close) struct projection functions;
        projection_open(&functions, &profile, NULL, NULL);
        CLEANUP(rows_free)
        row_vector rows = rows_sum(&profile, (struct grouping){&functions, one_group, NULL, 1});
        struct tree_totals flat = {0}, of_tree = {0};
        vector_each (row, &rows) {
            flat.self[row->site] += row->self.period;
            flat.total[row->site] += row->total.period;
        }
        assert_int_equal(rows.count, table_count(&profile.functions));
        CLEANUP(call_tree_close) struct call_tree tree;
        call_tree_open(&tree, &profile, round % 2);
        add_up(&tree, call_tree_add_all(&tree, &profile), 0, &of_tree);
        assert_memory_equal(&flat, &of_tree, sizeof flat);
    }
}

TEST(flattening_joins_the_samples_of_all_shards_and_loses_no_weight)
{
    for (uint64_t round = 0; round < SEEDS; round++) {
        uint64_t seed = round;
        CLEANUP(profile_close) struct profile profile, distinct;
        open_random_profile(&profile, &seed);
        profile_open(&distinct, 1);
        merger_add_flat(&distinct, &profile);
        profile_flatten(&profile, (struct flattening){0});
        assert_int_equal(profile.samples.count, distinct.samples.count);
        uint64_t difference = 0;
        for (size_t i = 0; i < profile.samples.count; i++)
            difference += profile.samples.items[i]->counts.period - distinct.samples.items[i]->counts.period;
        assert_int_equal(difference, 0);
    }
}

/* Adds a location in a function at an address, with one call inlined there unless that is NULL. */
static uint32_t add_place(struct profile *profile, const char *name, uint64_t address, const char *inlined)
{
    struct location location = {.function =
                                    profile_add_function(profile, (struct function){name, "app", address}),
                                .first_call = (uint32_t)profile->calls.count};
    if (inlined)
        vector_push(&profile->calls,
                    (struct call){.function = profile_add_function(
                                      profile, (struct function){inlined, "app", .inlined = true})});
    vector_push(&profile->calls, (struct call){.function = location.function});
    return profile_add_location(profile, location);
}

static void add_call(struct profile *profile, struct labels labels, uint32_t caller, uint32_t leaf)
{
    struct profile_sample *sample = profile_begin_sample(profile->shards, 2);
    *sample = (struct profile_sample){{1, 1}, profile_add_labels(profile, labels), leaf, 2};
    sample->stack[0] = leaf;
    sample->stack[1] = caller;
    profile_end_sample(profile->shards, sample);
    profile_collect(profile);
}

TEST(flattening_spreads_inlined_calls_and_keeps_overloads_apart)
{
    struct profile profile;
    profile_open(&profile, 1);
    uint32_t caller = add_place(&profile, "main", 0x10, "run");
    add_call(&profile, (struct labels){.comm = "app"}, caller, add_place(&profile, "f", 0x20, NULL));
    add_call(&profile, (struct labels){.comm = "app"}, caller, add_place(&profile, "f", 0x20, NULL));
    add_call(&profile, (struct labels){.comm = "app"}, caller, add_place(&profile, "f", 0x30, NULL));
    add_call(&profile, (struct labels){.state = WAIT_BLOCKED}, caller, add_place(&profile, "f", 0x30, "g"));
    profile_flatten(&profile, (struct flattening){0});
    assert_int_equal(profile.samples.count, 3);
    assert_string_equal(profile_function(&profile, (*vector_last(&profile.samples))->leaf)->name, "f");
    AUTO_FREE char *text = folded_text(&profile);
    assert_string_equal(text, "app;main;run;f 3\nmain;run;f;g;[blocked] 1\n");
}

static void rename_parts(void *context, uint32_t id, struct function *function)
{
    (void)context;
    (void)id;
    if (function->name[0] == 'p')
        function->name = "f";
}

TEST(a_call_to_a_part_of_a_function_is_no_recursion)
{
    struct profile profile;
    profile_open(&profile, 2);
    add_path(&profile, (struct labels){0}, "mfpg", 1);
    add_path(&profile, (struct labels){0}, "mfg", 2);
    add_path(&profile, (struct labels){0}, "mffg", 4);
    profile_flatten(&profile, (struct flattening){.rename = rename_parts, .joins_parts = true});
    AUTO_FREE char *text = folded_text(&profile);
    assert_string_equal(text, "m;f;f;g 4\nm;f;g 3\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merging_is_associative_and_commutative),
        cmocka_unit_test(a_trees_totals_equal_the_flat_totals),
        cmocka_unit_test(flattening_joins_the_samples_of_all_shards_and_loses_no_weight),
        cmocka_unit_test(flattening_spreads_inlined_calls_and_keeps_overloads_apart),
        cmocka_unit_test(a_call_to_a_part_of_a_function_is_no_recursion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
