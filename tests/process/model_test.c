#include "support.h"

#include "process/locator.h"

#include <stdio.h>
#include <sys/mman.h>

#define PROCESSES 4
#define PAGES 48
#define STEPS 600
#define PAGE UINT64_C(4096)
#define STEP_TIME (50 * NS_PER_MS)

static const struct perf_event_attr attr = {0};
static const struct sideband_stamp stamp = {&attr};

/* The naive model: what every page of every process holds after every step. */
static struct page {
    int file; /* 0 if unmapped */
    uint64_t offset;
} history[STEPS][PROCESSES][PAGES];

static void queue(struct model *model, struct buffer *encoded, uint64_t time)
{
    struct bytes rest = buffer_bytes(encoded);
    for (struct record record; record_take(&rest, &record);)
        model_queue(model, &record, time);
    buffer_free(encoded);
}

static struct buffer take_random_step(uint64_t *seed, int step)
{
    struct buffer out = {0};
    struct page(*now)[PAGES] = memcpy(history[step], history[step - 1], sizeof history[step]);
    int process = (int)random_below(seed, PROCESSES), parent = (process + 1) % PROCESSES, pid = process + 1;
    uint64_t kind = random_below(seed, 20);
    if (kind == 0) {
        sideband_encode_comm(&out, &(struct sideband_comm){pid, pid, "new", true}, &stamp);
        memset(now[process], 0, sizeof now[process]);
    } else if (kind == 1) {
        sideband_encode_task(&out, PERF_RECORD_FORK, 0,
                             &(struct sideband_task){pid, parent + 1, pid, parent + 1}, &stamp);
        memcpy(now[process], now[parent], sizeof now[process]);
    } else {
        uint64_t first = random_below(seed, PAGES), count = 1 + random_below(seed, PAGES - first) / 2,
                 offset = random_below(seed, 9);
        int file = 1 + (int)random_below(seed, 9);
        char path[] = {'/', (char)('0' + file), 0};
        struct sideband_mmap mmap = {
            pid, pid, first * PAGE, count * PAGE, offset * PAGE, .protection = PROT_EXEC, .path = path};
        sideband_encode_mmap(&out, &mmap, &stamp);
        for (uint64_t i = 0; i < count; i++)
            now[process][first + i] = (struct page){file, (offset + i) * PAGE};
    }
    return out;
}

static void check_random_lookups(struct model *model, uint64_t *seed, int first_step)
{
    struct locator locator;
    locator_open(&locator, model);
    for (int i = 0; i < 50000; i++) {
        uint64_t step = first_step + random_below(seed, STEPS - first_step), page = random_below(seed, PAGES);
        int process = (int)random_below(seed, PROCESSES);
        locator_choose(&locator, process + 1, process + 1, step * STEP_TIME + random_below(seed, 2));
        const struct frame_key *found = &locator_find(&locator, page * PAGE + 5, ADDRESS_USER)->frame->key;
        struct page expected = history[step][process][page];
        assert_int_equal(found->object == model->objects->unknown ? 0 : found->object->name[0] - '0',
                         expected.file);
        assert_int_equal(found->offset, (expected.file ? expected.offset : page * PAGE) + 5);
    }
    locator_close(&locator);
}

TEST(lookups_at_any_time_agree_with_a_naive_model_whatever_order_records_came_in)
{
    for (uint64_t trial = 0; trial < 5; trial++) {
        uint64_t seed = trial;
        struct model *model = model_new(&(struct object_search){0}, NULL);
        struct buffer records[STEPS];
        for (int step = 1; step < STEPS; step++)
            records[step] = take_random_step(&seed, step);
        for (int step = STEPS - 1; step > 0; step--)
            queue(model, &records[step], step * STEP_TIME);
        model_advance(model, STEPS / 2 * STEP_TIME);
        model_advance(model, UINT64_MAX);
        check_random_lookups(model, &seed, 0);
        model_retire(model, STEPS / 2 * STEP_TIME);
        check_random_lookups(model, &seed, STEPS / 2);
        model_free(model);
    }
}

TEST(dead_processes_are_forgotten_and_live_ones_are_not)
{
    struct model *model = model_new(&(struct object_search){0}, NULL);
    struct buffer out = {0};
    sideband_encode_comm(&out, &(struct sideband_comm){1, 1, "shell", true}, &stamp);
    queue(model, &out, 1);
    for (int pid = 2; pid < 2000; pid++) {
        uint64_t time = pid * NS_PER_SECOND;
        sideband_encode_task(&out, PERF_RECORD_FORK, 0, &(struct sideband_task){pid, 1, pid, 1}, &stamp);
        sideband_encode_task(&out, PERF_RECORD_EXIT, 0, &(struct sideband_task){pid, 1, pid, 1}, &stamp);
        queue(model, &out, time);
        model_advance(model, time);
        model_retire(model, time);
    }
    assert_in_range(model->processes.by_id.count, 2, 20);
    assert_in_range(model->threads.by_id.count, 2, 20);
    struct task task = model_hold_task(model, 1, 1, UINT64_MAX - 1);
    assert_string_equal(task.comm, "shell");
    model_release_tasks(model, &task, 1);
    model_free(model);
}

static bool is_mapped(struct model *model, uint64_t address, uint64_t time)
{
    struct task task = model_hold_task(model, 1, 1, time);
    bool found = space_find(task.user, address);
    model_release_tasks(model, &task, 1);
    return found;
}

TEST(an_unmap_removes_whole_mappings_and_only_from_its_time_on)
{
    CLEANUP(warnings_free) struct warnings warnings = {0};
    struct model *model = model_new(&(struct object_search){0}, &warnings);
    for (uint64_t start = 100; start <= 500; start += 100) {
        struct buffer encoded = {0};
        sideband_encode_mmap(&encoded, &(struct sideband_mmap){1, 1, start, 50, .path = "/lib"}, &stamp);
        queue(model, &encoded, 1);
    }
    model_advance(model, 1);
    struct address_range present[] = {{210, 220}, {349, 400}, {360, 370}};
    model_unmap_others(model, 1, 10, &(address_range_vector){present, countof(present)});
    for (uint64_t start = 100; start <= 500; start += 100) {
        assert_true(is_mapped(model, start, 9));
        assert_int_equal(is_mapped(model, start, 10), start == 200 || start == 300);
        assert_int_equal(is_mapped(model, start + 49, 10), start == 200 || start == 300);
    }
    model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lookups_at_any_time_agree_with_a_naive_model_whatever_order_records_came_in),
        cmocka_unit_test(an_unmap_removes_whole_mappings_and_only_from_its_time_on),
        cmocka_unit_test(dead_processes_are_forgotten_and_live_ones_are_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
