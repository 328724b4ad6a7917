#include "support.h"

#include "capture/aggregation.h"

static void put_topology(int cpu, const char *name, int id)
{
    AUTO_FREE char *path = memory_format("sys/devices/system/cpu/cpu%d/%s", cpu, name),
                   *line = memory_format("%d", id);
    hybrid_root_put(path, line);
}

static uint64_t assert_named(enum aggregation aggregation, int cpu, const char *name)
{
    struct aggregate aggregate = aggregate_of(&(struct kernel){.root = hybrid_root()}, aggregation, cpu);
    AUTO_FREE char *found = memory_format("%s%d", aggregate.prefix, aggregate.number);
    assert_string_equal(found, name);
    return aggregate.key;
}

/* Two sockets of one core each. CPUs 8 and 10 are the threads of the first. */
TEST(cores_of_one_id_in_two_sockets_are_told_apart)
{
    hybrid_root();
    for (int cpu = 8; cpu <= 10; cpu++) {
        put_topology(cpu, "topology/physical_package_id", cpu % 2);
        put_topology(cpu, "topology/die_id", -1);
        put_topology(cpu, "topology/core_id", 7);
        put_topology(cpu, cpu % 2 ? "node12/cpulist" : "node0/cpulist", cpu);
    }
    uint64_t first = assert_named(AGGREGATE_CORE, 8, "S0-D0-C7");
    assert_int_equal(assert_named(AGGREGATE_CORE, 10, "S0-D0-C7"), first);
    assert_true(assert_named(AGGREGATE_CORE, 9, "S1-D0-C7") > first);
    assert_true(assert_named(AGGREGATE_DIE, 9, "S1-D0") > assert_named(AGGREGATE_DIE, 10, "S0-D0"));
    assert_true(assert_named(AGGREGATE_SOCKET, 9, "S1") > assert_named(AGGREGATE_SOCKET, 10, "S0"));
    assert_true(assert_named(AGGREGATE_NODE, 9, "N12") > assert_named(AGGREGATE_NODE, 10, "N0"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(cores_of_one_id_in_two_sockets_are_told_apart)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
