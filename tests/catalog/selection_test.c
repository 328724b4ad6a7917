#include "support.h"

#include "catalog/selection.h"

#include <errno.h>
#include <fcntl.h>

static int open_anything(const struct perf_event_attr *attr, struct kernel_place place)
{
    (void)attr;
    (void)place;
    return open("/dev/null", O_RDONLY);
}

static int open_software_only(const struct perf_event_attr *attr, struct kernel_place place)
{
    return attr->type == PERF_TYPE_SOFTWARE ? open_anything(attr, place) : -ENOENT;
}

static struct kernel kernel;
static struct catalog catalog;
static selection chosen;
static struct error err;

static int forget(void **state)
{
    (void)state;
    selection_free(&chosen);
    if (catalog.kernel)
        catalog_close(&catalog);
    return 0;
}

static void start(struct kernel machine)
{
    forget(NULL);
    kernel = machine;
    catalog_open(&catalog, &kernel);
}

static bool parse_on(const char *root, const char *text)
{
    start((struct kernel){open_anything, root});
    return selection_parse(&chosen, &catalog, text, &err);
}

static void assert_event(size_t index, uint32_t type, uint64_t config)
{
    assert_in_range(index, 0, chosen.count - 1);
    assert_int_equal(chosen.items[index].attr.type, type);
    assert_int_equal(chosen.items[index].attr.config, config);
}

TEST(generic_cache_and_raw_names_give_the_kernels_codes)
{
    assert_true(
        parse_on("/none", "cpu-cycles,branch-misses,cs,L1-dcache-load-misses,dTLB-stores,branch-loads,r1a8"));
    assert_event(0, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
    assert_event(1, PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES);
    assert_event(2, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES);
    assert_event(3, PERF_TYPE_HW_CACHE, 0x10000);
    assert_event(4, PERF_TYPE_HW_CACHE, 0x103);
    assert_event(5, PERF_TYPE_HW_CACHE, 0x5);
    assert_event(6, PERF_TYPE_RAW, 0x1a8);
}

TEST(modifiers_terms_and_groups_apply)
{
    assert_true(parse_on("/none", "cycles:upp,{instructions/period=7,name=work/,faults}:k,mem:0x1000/8:w"));
    const struct choice *items = chosen.items;
    assert_true(items[0].attr.exclude_kernel && !items[0].attr.exclude_user);
    assert_int_equal(items[0].attr.precise_ip, 2);
    assert_int_equal(items[1].attr.sample_period, 7);
    assert_string_equal(items[1].name, "work");
    assert_int_equal(items[2].leader, 1);
    assert_true(items[2].attr.exclude_user);
    assert_int_equal(items[3].attr.bp_addr, 0x1000);
    assert_int_equal(items[3].attr.bp_len, 8);
}

TEST(pmu_terms_are_placed_by_the_format_files)
{
    assert_true(
        parse_on(hybrid_root(), "cpu_core/event=0x1c2,umask=3,inv/u,cpu_core/mem-loads,ldlat=30/,reads"));
    assert_event(0, 4, 0x1008003c2);
    assert_event(1, 4, 0x1cd);
    assert_int_equal(chosen.items[1].attr.config1, 30);
    assert_event(2, 20, 1);
    assert_string_equal(chosen.items[2].name, "uncore_imc/reads/");
}

TEST(the_default_is_cycles_on_every_kind_of_core_or_else_the_clock)
{
    start((struct kernel){open_anything, hybrid_root()});
    assert_true(selection_add_default(&chosen, &catalog, &err));
    assert_event(0, PERF_TYPE_HARDWARE, 10ULL << 32);
    assert_event(1, PERF_TYPE_HARDWARE, 4ULL << 32);
    start((struct kernel){open_software_only, "/none"});
    assert_true(selection_add_default(&chosen, &catalog, &err));
    assert_string_equal(chosen.items[0].name, "cpu-clock");
}

TEST(a_group_is_repeated_for_each_kind_of_core)
{
    assert_true(parse_on(hybrid_root(), "{cycles,instructions,cs}"));
    assert_int_equal(chosen.count, 6);
    assert_event(4, PERF_TYPE_HARDWARE, 4ULL << 32 | PERF_COUNT_HW_INSTRUCTIONS);
    assert_int_equal(chosen.items[5].leader, 3);
}

TEST(vendor_names_are_encoded_and_listed)
{
    assert_true(parse_on("/none", "br_inst_retired.near_taken:u"));
    assert_event(0, PERF_TYPE_RAW, 0x20c4);
    assert_true(chosen.items[0].attr.exclude_kernel);
    CLEANUP(string_vector_free) string_vector names = {0};
    assert_true(catalog_list(&catalog, CATALOG_VENDOR, &names, &err));
    assert_true(string_vector_has(&names, "br_inst_retired.near_taken"));
}

TEST(mistakes_are_named)
{
    static const char *const cases[][2] = {
        {"cycels", "cycels"},        {"cycles:x", "modifier 'x'"},        {"cycles,", "missing"},
        {"{cycles", "a group is"},   {"cpu_core/umask=0x100/", "8 bits"}, {"cpu_core/evnt=1/", "'evnt'"},
        {"cs/period=0/", "above 0"}, {"cpu_core/event=1", "closing"},     {"cycles:pppp", "three times"},
    };
    for (size_t i = 0; i < countof(cases); i++) {
        assert_false(parse_on(hybrid_root(), cases[i][0]));
        assert_contains(err.message, cases[i][1]);
    }
}

int main(void)
{
    setenv("LIBPFM_FORCE_PMU", "skl", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(generic_cache_and_raw_names_give_the_kernels_codes),
        cmocka_unit_test(modifiers_terms_and_groups_apply),
        cmocka_unit_test(pmu_terms_are_placed_by_the_format_files),
        cmocka_unit_test(the_default_is_cycles_on_every_kind_of_core_or_else_the_clock),
        cmocka_unit_test(a_group_is_repeated_for_each_kind_of_core),
        cmocka_unit_test(vendor_names_are_encoded_and_listed),
        cmocka_unit_test(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, forget);
}
