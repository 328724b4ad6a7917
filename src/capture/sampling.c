#include "capture/sampling.h"

#include "arch/arch.h"
#include "base/text.h"
#include "capture/clocks.h"
#include "event/event.h"

#include <strings.h>

#define PERF_DEFAULT_STACK_COPY (8 * KIB)
#define SMALLEST_STACK_COPY (4 * KIB)
#define SMALL_SAMPLE 512
#define MAX_RATE 1000000

/* A single write to a file has been seen to stall for 105 ms. */
#define STALL_MS 120
#define WANTED_SAMPLES 30 /* at a low rate, which buys a longer stall for little */
#define SMALLEST_WANTED_RING (512 * KIB)
#define LARGEST_WANTED_RING (32 * MIB)

/* In a smaller ring, stack copies shrink to leave room for this many samples, or at an unknown rate, these.
 */
#define MIN_SLACK_SAMPLES 8
#define UNPACED_SLACK_SAMPLES 512

struct named_number {
    const char *name;
    uint64_t number;
};

static bool find_number(const struct named_number *table, size_t count, const char *name, uint64_t *number,
                        const char *what, struct error *err)
{
    AUTO_BUFFER struct buffer known = {0};
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(table[i].name, name) == 0) {
            *number = table[i].number;
            return true;
        }
        buffer_format(&known, "%s%s", i ? ", " : "", table[i].name);
    }
    return error_set(err, "%s '%s' is not supported; these are: %s", what, name, buffer_terminate(&known));
}

enum call_graph_mode sampling_best_call_graph(void)
{
    return arch_of_host() ? CALL_GRAPH_UNWIND : CALL_GRAPH_FRAME_POINTERS;
}

enum call_graph_mode sampling_usual_call_graph(const struct sampling *sampling)
{
    return sampling->overwrite ? CALL_GRAPH_FRAME_POINTERS : sampling_best_call_graph();
}

bool sampling_parse_call_graph(const char *text, struct call_graph *out, struct error *err)
{
    static const struct named_number modes[] = {
        {"unwind", CALL_GRAPH_UNWIND}, {"fp", CALL_GRAPH_FRAME_POINTERS}, {"dwarf", CALL_GRAPH_DWARF},
        {"lbr", CALL_GRAPH_BRANCHES},  {"none", CALL_GRAPH_NONE},         {"no", CALL_GRAPH_NONE},
    };
    AUTO_FREE char *copy = memory_string(text);
    char *size_text = copy;
    uint64_t mode, size = 0;
    if (!find_number(modes, countof(modes), strsep(&size_text, ","), &mode, "call-graph mode", err))
        return false;
    if (size_text && (mode == CALL_GRAPH_NONE || mode == CALL_GRAPH_BRANCHES))
        return error_set(err, "call-graph mode '%s' takes no size", copy);
    if (size_text && (!text_to_size(size_text, &size, NULL) || !size || size > 64 * KIB))
        return error_set(err, "call-graph size '%s' is not a number from 1 to %d", size_text,
                         ABI_LARGEST_RECORD);
    *out = (struct call_graph){(enum call_graph_mode)mode, (uint32_t)MIN(size, ABI_LARGEST_RECORD)};
    return true;
}

bool sampling_parse_branch_filter(const char *text, uint64_t *out, struct error *err)
{
    static const struct named_number filters[] = {
        {"u", PERF_SAMPLE_BRANCH_USER},
        {"k", PERF_SAMPLE_BRANCH_KERNEL},
        {"hv", PERF_SAMPLE_BRANCH_HV},
        {"any", PERF_SAMPLE_BRANCH_ANY},
        {"any_call", PERF_SAMPLE_BRANCH_ANY_CALL},
        {"any_ret", PERF_SAMPLE_BRANCH_ANY_RETURN},
        {"ind_call", PERF_SAMPLE_BRANCH_IND_CALL},
        {"abort_tx", PERF_SAMPLE_BRANCH_ABORT_TX},
        {"in_tx", PERF_SAMPLE_BRANCH_IN_TX},
        {"no_tx", PERF_SAMPLE_BRANCH_NO_TX},
        {"cond", PERF_SAMPLE_BRANCH_COND},
        {"ind_jmp", PERF_SAMPLE_BRANCH_IND_JUMP},
        {"call", PERF_SAMPLE_BRANCH_CALL},
        {"no_flags", PERF_SAMPLE_BRANCH_NO_FLAGS},
        {"no_cycles", PERF_SAMPLE_BRANCH_NO_CYCLES},
        {"save_type", PERF_SAMPLE_BRANCH_TYPE_SAVE},
        {"stack", PERF_SAMPLE_BRANCH_CALL_STACK},
        {"hw_index", ABI_BRANCH_HW_INDEX},
    };
    CLEANUP(string_vector_free) string_vector names = {0};
    text_split(text, ",", &names);
    vector_each (name, &names) {
        uint64_t bit;
        if (!find_number(filters, countof(filters), *name, &bit, "branch filter", err))
            return false;
        *out |= bit;
    }
    if (!(*out & ~(uint64_t)PERF_SAMPLE_BRANCH_PLM_ALL))
        *out |= PERF_SAMPLE_BRANCH_ANY;
    return true;
}

bool sampling_parse_clock(const char *text, clockid_t *out, struct error *err)
{
    static const struct named_number clocks[] = {
        {"monotonic", CLOCK_MONOTONIC}, {"mono", CLOCK_MONOTONIC},    {"monotonic_raw", CLOCK_MONOTONIC_RAW},
        {"raw", CLOCK_MONOTONIC_RAW},   {"realtime", CLOCK_REALTIME}, {"real", CLOCK_REALTIME},
        {"boottime", CLOCK_BOOTTIME},   {"boot", CLOCK_BOOTTIME},     {"tai", CLOCK_TAI},
    };
    uint64_t number;
    if (strncasecmp(text, "CLOCK_", strlen("CLOCK_")) == 0)
        text += strlen("CLOCK_");
    if (!text_to_unsigned(text, &number) &&
        !find_number(clocks, countof(clocks), text, &number, "clock", err))
        return false;
    *out = (clockid_t)MIN(number, INT32_MAX);
    return true;
}

static void set_common_fields(const struct sampling *sampling, struct perf_event_attr *attr)
{
    attr->size = sizeof *attr;
    attr->sample_type |=
        PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
    attr->read_format |= PERF_FORMAT_ID | ABI_FORMAT_LOST;
    attr->sample_id_all = 1;
    attr->use_clockid = sampling->clock != CLOCKS_PERF;
    attr->clockid = sampling->clock;
}

struct perf_event_attr sampling_dummy_attr(const struct sampling *sampling)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .sample_period = 1,
                                   .exclude_kernel = 1,
                                   .exclude_hv = 1};
    set_common_fields(sampling, &attr);
    return attr;
}

static void set_rate(const struct sampling *sampling, struct perf_event_attr *attr)
{
    bool tracepoint = attr->type == PERF_TYPE_TRACEPOINT;
    if (!attr->sample_period) {
        attr->freq = sampling->frequency || (!sampling->period && !tracepoint);
        uint64_t usual =
            sampling->default_frequency ? sampling->default_frequency : SAMPLING_DEFAULT_FREQUENCY;
        if (attr->freq)
            attr->sample_freq = sampling->frequency ? sampling->frequency : usual;
        else
            attr->sample_period = MAX(sampling->period, 1);
    }
    /* A software event that is asked for its period samples every occurrence, whatever the period. */
    if (attr->freq || attr->sample_period == 1 || event_is_clock(attr))
        attr->sample_type |= PERF_SAMPLE_PERIOD;
}

static bool set_call_graph(struct call_graph graph, struct perf_event_attr *attr, struct error *err)
{
    if (graph.mode == CALL_GRAPH_NONE)
        return true;
    attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
    if (graph.mode == CALL_GRAPH_FRAME_POINTERS) {
        attr->sample_max_stack = (uint16_t)graph.size;
        attr->sample_regs_user = arch_of_host() ? arch_of_host()->perf_link_register : 0;
        if (attr->sample_regs_user)
            attr->sample_type |= PERF_SAMPLE_REGS_USER;
    } else if (graph.mode == CALL_GRAPH_BRANCHES) {
        if (attr->branch_sample_type)
            return error_set(err, "--call-graph lbr cannot share the branch record with -b or -j");
        attr->sample_type |= PERF_SAMPLE_BRANCH_STACK;
        attr->branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_CALL_STACK |
                                   PERF_SAMPLE_BRANCH_NO_CYCLES | PERF_SAMPLE_BRANCH_NO_FLAGS |
                                   ABI_BRANCH_HW_INDEX;
    } else {
        if (!arch_of_host())
            return error_set(err, "stacks can be unwound on x86-64 and arm64 only; use --call-graph fp");
        attr->sample_regs_user = arch_of_host()->sample_regs_user;
        attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attr->sample_stack_user = (uint32_t)align_up(graph.size, 8);
        /* Our own mode keeps the kernel's walk, to carry on with where a copy ends. */
        attr->exclude_callchain_user = graph.mode == CALL_GRAPH_DWARF;
        if (graph.mode == CALL_GRAPH_DWARF && !graph.size)
            attr->sample_stack_user = PERF_DEFAULT_STACK_COPY;
    }
    return true;
}

static bool needs_a_counter(const struct perf_event_attr *attr)
{
    return attr->type != PERF_TYPE_SOFTWARE && attr->type != PERF_TYPE_TRACEPOINT &&
           attr->type != PERF_TYPE_BREAKPOINT;
}

bool sampling_make_attr(const struct sampling *sampling, const struct choice *choice,
                        struct perf_event_attr *attr, bool *unwinds, struct error *err)
{
    *attr = choice->attr;
    set_common_fields(sampling, attr);
    set_rate(sampling, attr);
    if (choice->most_precise)
        attr->precise_ip = 3;
    if (attr->type == PERF_TYPE_TRACEPOINT)
        attr->sample_type |= PERF_SAMPLE_RAW;
    attr->sample_type |= sampling->sample_type;
    if (sampling->data_addresses)
        attr->sample_type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC;
    if (sampling->branch_filter) {
        attr->sample_type |= PERF_SAMPLE_BRANCH_STACK;
        attr->branch_sample_type = sampling->branch_filter;
    }
    if (needs_a_counter(attr) && !choice->reads_group)
        attr->read_format |= SAMPLING_READ_TIMES;
    if (choice->reads_group) {
        attr->sample_type |= PERF_SAMPLE_READ;
        attr->read_format |= PERF_FORMAT_GROUP;
    }

    struct call_graph graph = sampling->call_graph;
    if (choice->call_graph && !sampling_parse_call_graph(choice->call_graph, &graph, err))
        return false;
    if (graph.mode == CALL_GRAPH_DEFAULT && (attr->type == PERF_TYPE_TRACEPOINT || event_is_dummy(attr)))
        graph.mode = CALL_GRAPH_NONE;
    else if (graph.mode == CALL_GRAPH_DEFAULT)
        graph.mode = sampling_usual_call_graph(sampling);
    *unwinds = graph.mode == CALL_GRAPH_UNWIND;
    return set_call_graph(graph, attr, err);
}

uint64_t sampling_known_rate(const struct perf_event_attr *attr)
{
    if (attr->freq)
        return MIN(attr->sample_freq, MAX_RATE);
    if (!event_is_clock(attr) || !attr->sample_period)
        return 0;
    return MAX(MIN(NS_PER_SECOND / attr->sample_period, MAX_RATE), 1);
}

size_t sampling_ring_wanted(const struct perf_event_attr *attr)
{
    uint64_t rate = sampling_known_rate(attr), sample_size = SMALL_SAMPLE;
    if (event_copies_stacks(attr))
        sample_size += attr->sample_stack_user ? attr->sample_stack_user : ABI_LARGEST_RECORD;
    if (!attr->sample_period || event_is_dummy(attr))
        return SMALLEST_WANTED_RING;
    uint64_t needed = rate ? MAX(rate * STALL_MS / 1000, WANTED_SAMPLES) * sample_size : LARGEST_WANTED_RING;
    size_t size = SMALLEST_WANTED_RING;
    while (size < needed && size < LARGEST_WANTED_RING)
        size *= 2;
    return size;
}

void sampling_fit_stack_copy(struct perf_event_attr *attr, size_t ring_size)
{
    if (!event_copies_stacks(attr) || attr->sample_stack_user)
        return;
    /* A user with little memory to lock is better served by whole stacks than by slack. */
    uint64_t slack_ms = ring_size >= 2 * MIB ? 30 : 15, rate = sampling_known_rate(attr);
    if (ring_size >= 16 * MIB)
        slack_ms = 60;
    uint64_t samples = rate ? MAX(rate * slack_ms / 1000, MIN_SLACK_SAMPLES) : UNPACED_SLACK_SAMPLES;
    size_t size = rate ? 64 * KIB : 32 * KIB;
    while (size > SMALLEST_STACK_COPY && size * samples > ring_size)
        size /= 2;
    attr->sample_stack_user = (uint32_t)MIN(size, ABI_LARGEST_RECORD);
}
