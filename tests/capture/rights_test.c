/* The advice after a refusal, on machines that are played through /proc. */
#include "support.h"

#include "capture/rights.h"

#define NO_CAPABILITY "0000000000000000"
#define PERFMON "0000004000000000"
#define SYS_ADMIN "0000000000200000"

static struct kernel kernel;

static void play(const char *paranoia, const char *capabilities)
{
    kernel.root = hybrid_root();
    AUTO_FREE char *status = memory_format("Name:\ttest\nCapEff:\t%s", capabilities);
    hybrid_root_put("proc/self/status", status);
    hybrid_root_put("proc/self/uid_map", "         0          0 4294967295");
    hybrid_root_put("proc/sys/kernel/perf_event_paranoid", paranoia);
    hybrid_root_put("proc/sys/kernel/cap_last_cap", "40");
}

static const char *advice(enum paranoia needed)
{
    static struct error err, both;
    rights_explain_refusal(&kernel, (struct right){"it needs", needed}, &err);
    error_format(&both, 0, "%s; %s", err.message, err.hint);
    return both.message;
}

TEST(above_level_2_only_sys_admin_or_the_setting_helps)
{
    play("3", PERFMON);
    assert_true(rights_are_lacking(&kernel, PARANOIA_OWN_PROGRAMS));
    assert_contains(advice(PARANOIA_WHOLE_CPUS), "CAP_SYS_ADMIN");
    assert_contains(advice(PARANOIA_WHOLE_CPUS), "kernel.perf_event_paranoid=0");
    assert_null(strstr(advice(PARANOIA_OWN_PROGRAMS), "PERFMON"));
    play("4", SYS_ADMIN);
    assert_false(rights_are_lacking(&kernel, PARANOIA_TRACEPOINTS));
    assert_contains(advice(PARANOIA_OWN_PROGRAMS), "seccomp");
}

TEST(at_level_2_perfmon_is_enough_where_it_exists)
{
    play("2", PERFMON);
    assert_false(rights_are_lacking(&kernel, PARANOIA_TRACEPOINTS));
    play("2", NO_CAPABILITY);
    assert_false(rights_are_lacking(&kernel, PARANOIA_OWN_PROGRAMS));
    assert_contains(advice(PARANOIA_KERNEL), "CAP_PERFMON");
    hybrid_root_put("proc/sys/kernel/cap_last_cap", "37");
    assert_contains(advice(PARANOIA_KERNEL), "CAP_SYS_ADMIN");
}

TEST(capabilities_in_a_user_namespace_are_no_help)
{
    play("2", SYS_ADMIN);
    hybrid_root_put("proc/self/uid_map", "         0       1000          1");
    assert_contains(advice(PARANOIA_WHOLE_CPUS), "outside this user namespace");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(above_level_2_only_sys_admin_or_the_setting_helps),
        cmocka_unit_test(at_level_2_perfmon_is_enough_where_it_exists),
        cmocka_unit_test(capabilities_in_a_user_namespace_are_no_help),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
