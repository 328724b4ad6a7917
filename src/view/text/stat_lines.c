#include "view/text/stat_lines.h"

#include "catalog/generic.h"
#include "event/event.h"

#include <math.h>

/* Welford's method. */
void mean_add(struct mean *mean, double value)
{
    double distance = value - mean->value;
    mean->value += distance / ++mean->count;
    mean->squares += distance * (value - mean->value);
}

double mean_error(const struct mean *mean)
{
    return mean->count > 1 ? sqrt(mean->squares / (mean->count - 1) / mean->count) : 0;
}

void stat_line_add(struct stat_line *line, struct count count)
{
    /* A run in which it never got a turn says nothing of its value. */
    if (count.running || !count.enabled)
        mean_add(&line->value, count.value);
    mean_add(&line->enabled, (double)count.enabled);
    mean_add(&line->running, (double)count.running);
}

/* The words are perf's, since scripts look for them. */
static const struct {
    const char *event, *divisor, *unit;
} ratios[] = {
    {"instructions", "cycles", "insn per cycle"},
    {"branch-misses", "branches", "of all branches"},
    {"cache-misses", "cache-references", "of all cache refs"},
    {"stalled-cycles-frontend", "cycles", "frontend cycles idle"},
    {"stalled-cycles-backend", "cycles", "backend cycles idle"},
    {"L1-dcache-load-misses", "L1-dcache-loads", "of all L1-dcache accesses"},
    {"L1-icache-load-misses", "L1-icache-loads", "of all L1-icache accesses"},
    {"LLC-load-misses", "LLC-loads", "of all LL-cache accesses"},
    {"dTLB-load-misses", "dTLB-loads", "of all dTLB cache accesses"},
    {"iTLB-load-misses", "iTLB-loads", "of all iTLB cache accesses"},
};

/* On any kind of core. */
static bool counts_event(const struct stat_line *line, const char *name)
{
    const struct perf_event_attr *own = &line->counter->attr;
    struct perf_event_attr attr = {0};
    return generic_lookup(name, &attr) && attr.type == own->type && attr.config == (uint32_t)own->config;
}

static bool share_place(const struct stat_line *a, const struct stat_line *b)
{
    const char *first = a->counter->choice->cgroup, *second = b->counter->choice->cgroup;
    return a->cpu == b->cpu && strcmp(first ? first : "", second ? second : "") == 0;
}

static bool share_modes(const struct counter *a, const struct counter *b)
{
    return a->attr.config >> ABI_PMU_TYPE_SHIFT == b->attr.config >> ABI_PMU_TYPE_SHIFT &&
           a->attr.exclude_user == b->attr.exclude_user && a->attr.exclude_kernel == b->attr.exclude_kernel;
}

/* One of its own group is best, as it was counted at the same moments. */
static double find_divisor(const struct stat_line *line, const stat_line_vector *all, const char *name)
{
    double found = 0;
    vector_each (other, all)
        if (share_place(line, other) && share_modes(line->counter, other->counter) &&
            counts_event(other, name) &&
            (found == 0 || other->counter->choice->leader == line->counter->choice->leader))
            found = other->value.value;
    return found;
}

static double cpu_seconds(const struct stat_line *line, const stat_line_vector *all)
{
    vector_each (other, all)
        if (share_place(line, other) && event_is_clock(&other->counter->attr))
            return other->value.value / 1e3;
    return 0;
}

static struct derived rate_of(double rate)
{
    static const char *const units[] = {"/sec", "K/sec", "M/sec", "G/sec"};
    size_t step = 0;
    for (; rate >= 1e3 && step + 1 < countof(units); step++)
        rate /= 1e3;
    return (struct derived){rate, 3, "", units[step]};
}

struct derived stat_line_derive(const struct stat_line *line, const stat_line_vector *all, double seconds)
{
    double value = line->value.value;
    if (!stat_line_is_counted(line) || seconds <= 0)
        return (struct derived){0};
    if (event_is_clock(&line->counter->attr))
        return (struct derived){value / 1e3 / seconds, 3, "", "CPUs utilized"};
    for (size_t i = 0; i < countof(ratios); i++) {
        double divisor = counts_event(line, ratios[i].event) ? find_divisor(line, all, ratios[i].divisor) : 0;
        if (divisor > 0)
            return counts_event(line, "instructions")
                       ? (struct derived){value / divisor, 2, " ", ratios[i].unit}
                       : (struct derived){100 * value / divisor, 2, "%", ratios[i].unit};
    }
    double busy = cpu_seconds(line, all);
    if (busy <= 0 || *line->unit)
        return (struct derived){0};
    return counts_event(line, "cycles") ? (struct derived){value / busy / 1e9, 3, "", "GHz"}
                                        : rate_of(value / busy);
}
