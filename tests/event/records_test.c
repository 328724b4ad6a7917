#include "support.h"

#include "event/ring.h"
#include "event/sideband.h"

#include <stdlib.h>

static const struct perf_event_attr everything = {
    .sample_type = (PERF_SAMPLE_MAX - 1) & ~(uint64_t)PERF_SAMPLE_WEIGHT,
    .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID | PERF_FORMAT_TOTAL_TIME_ENABLED | ABI_FORMAT_LOST,
    .branch_sample_type = ABI_BRANCH_HW_INDEX | ABI_BRANCH_COUNTERS,
    .sample_regs_user = 0x3,
    .sample_regs_intr = 0x1,
};

/* clang-format off */
static const uint64_t full_sample[] = {
    0,                                     /* the header */
    7, 0x1000, 20ULL << 32 | 10, 999,      /* id, ip, pid and tid, time */
    0xda7a, 7, 8, 3, 4000,                 /* address, id, stream, cpu, period */
    2, 555, 11, 7, 0, 22, 9, 0,            /* two counters */
    2, 0x1000, 0x2000,                     /* the callchain */
    0xaabbccddULL << 32 | 4,               /* raw data */
    1, 5, 0xf0, 0x70, 1 | 33 << 4, 6,      /* one branch, with its index and counter */
    2, 101, 102,                           /* user registers */
    16, 0x51, 0x52, 8,                     /* the stack, half copied */
    9ULL << 32 | 77, 0x42, 1,              /* weights, data source, transaction */
    2, 103,                                /* interrupt registers */
    0xf1, 0xc6, 4096, 8192, 8, 0xa0,       /* physical address, cgroup, page sizes, aux */
};
/* clang-format on */

TEST(every_sample_field_is_found)
{
    struct record record = {PERF_RECORD_SAMPLE, 0, bytes_of(full_sample, sizeof full_sample)};
    struct sample sample;
    assert_true(sample_decode(&everything, &record, &sample));
    assert_int_equal(sample.identity.tid, 20);
    assert_int_equal(sample.identity.cpu, 3);
    assert_int_equal(sample.period, 4000);
    struct sample_counter counter;
    assert_true(sample_counter(&everything, &sample, 1, &counter));
    assert_int_equal(counter.value, 22);
    assert_int_equal(counter.id, 9);
    assert_false(sample_counter(&everything, &sample, 2, &counter));
    assert_int_equal(sample_callchain_entry(&sample, 1), 0x2000);
    assert_int_equal(load_u32(sample.raw.data), 0xaabbccdd);
    assert_int_equal(sample_branch(&sample, 0).cycles, 33);
    assert_true(sample_branch(&sample, 0).mispredicted);
    assert_int_equal(sample.user_stack.size, 8);
    assert_int_equal(sample.weight, 77);
    assert_int_equal(load_u64(sample.interrupt_registers.values.data), 103);
    assert_int_equal(sample.code_page_size, 8192);
    assert_int_equal(load_u64(sample.aux.data), 0xa0);
}

TEST(a_sample_cut_anywhere_is_refused)
{
    struct sample sample;
    for (size_t size = RECORD_HEADER_SIZE; size < sizeof full_sample; size++)
        assert_false(sample_decode(
            &everything, &(struct record){PERF_RECORD_SAMPLE, 0, bytes_of(full_sample, size)}, &sample));
}

TEST(a_ring_gives_each_record_once_and_whole_across_its_end)
{
    static struct perf_event_mmap_page control;
    static uint8_t data[1024], wrapped[UINT16_MAX];
    struct ring ring = {&control, data, sizeof data, 0, wrapped};
    uint64_t seed = 3, written = 0, taken = 0;
    while (taken < 5000) {
        for (size_t words; words = 2 + random_below(&seed, 30),
                           control.data_head + 8 * words - control.data_tail <= sizeof data;
             written++) {
            for (size_t i = 0; i < words; i++, control.data_head += 8)
                store_u64(data + control.data_head % sizeof data, i ? written : (uint64_t)words * 8 << 48);
        }
        struct bytes batch = ring_acquire(&ring, ring_head(&ring), 1 + random_below(&seed, 600)),
                     rest = batch;
        for (struct record record; record_take(&rest, &record); taken++)
            assert_int_equal(load_u64(record.bytes.data + record.bytes.size - 8), taken);
        assert_int_equal(rest.size, 0);
        ring_release(&ring, batch);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_sample_field_is_found),
        cmocka_unit_test(a_sample_cut_anywhere_is_refused),
        cmocka_unit_test(a_ring_gives_each_record_once_and_whole_across_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
