#include "support.h"

#include "binary/symbols/clone_suffix.h"

#include <string.h>

static void check(const char *name, const char *stem, enum clone_kind kind)
{
    assert_int_equal(clone_suffix_start(name), strlen(stem));
    assert_int_equal(clone_suffix_kind(name), kind);
}

TEST(a_run_of_suffixes_is_cut_whole)
{
    check("parse.isra.0", "parse", CLONE_WHOLE);
    check("parse.constprop.2.isra.0", "parse", CLONE_WHOLE);
    check("_ZL5parsev.__uniq.8191.llvm.77", "_ZL5parsev", CLONE_WHOLE);
    check("parse.123", "parse", CLONE_WHOLE);
}

TEST(the_smallest_fragment_in_a_run_gives_its_kind)
{
    check("parse.part.0", "parse", CLONE_PART);
    check("parse.part.0.lto_priv.1", "parse", CLONE_PART);
    check("parse.part.0.cold", "parse", CLONE_COLD);
    check("parse.cold.1", "parse", CLONE_COLD);
    check("parse.__part.3", "parse", CLONE_COLD);
}

TEST(only_the_last_run_counts)
{
    check("main.part.run.isra.0", "main.part.run", CLONE_WHOLE);
    check("main.cold.run", "main.cold.run", CLONE_WHOLE);
}

TEST(other_names_are_left_alone)
{
    const char *const names[] = {"", "parse", ".cold", "parse.", "parse.colder", "parse.col", "parse.1a"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        check(names[i], names[i], CLONE_WHOLE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_of_suffixes_is_cut_whole),
        cmocka_unit_test(the_smallest_fragment_in_a_run_gives_its_kind),
        cmocka_unit_test(only_the_last_run_counts),
        cmocka_unit_test(other_names_are_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
