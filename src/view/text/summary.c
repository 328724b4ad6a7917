#include "view/text/summary.h"

#include "base/tags.h"
#include "base/text.h"
#include "view/text/evlist.h"

#include <inttypes.h>
#include <time.h>

static void add_string_line(struct buffer *out, const struct features *features, unsigned number,
                            const char *label)
{
    if (!features_has(features, number))
        return;
    buffer_format(out, "# %s : ", label);
    text_add_printable(out, features_string(features, number));
    buffer_char(out, '\n');
}

static void add_machine(struct buffer *out, const struct features *features)
{
    add_string_line(out, features, FEATURE_HOSTNAME, "hostname");
    add_string_line(out, features, FEATURE_OS_RELEASE, "os release");
    add_string_line(out, features, FEATURE_VERSION, "perf version");
    add_string_line(out, features, FEATURE_ARCH, "arch");
    struct cursor in = features_cursor(features, FEATURE_CPU_COUNT);
    uint32_t available = cursor_u32(&in), online = cursor_u32(&in);
    if (!cursor_overran(&in))
        buffer_format(out, "# nrcpus online : %u\n# nrcpus avail : %u\n", online, available);
    add_string_line(out, features, FEATURE_CPU_DESCRIPTION, "cpudesc");
    add_string_line(out, features, FEATURE_CPU_ID, "cpuid");
    in = features_cursor(features, FEATURE_TOTAL_MEMORY);
    if (cursor_left(&in))
        buffer_format(out, "# total memory : %" PRIu64 " kB\n", cursor_u64(&in));

    struct tag tag;
    for (const char *tags = tags_in(&features->tags); tags_next(&tags, &tag);)
        buffer_format(out, "# label : %.*s=%.*s\n", (int)tag.key.size, tag.key.data, (int)tag.value.size,
                      tag.value.data);

    in = features_cursor(features, FEATURE_COMMAND_LINE);
    if (!cursor_left(&in))
        return;
    buffer_text(out, "# cmdline :");
    for (uint32_t count = cursor_u32(&in); count && cursor_left(&in); count--) {
        buffer_char(out, ' ');
        text_add_printable(out, features_take_string(&in));
    }
    buffer_char(out, '\n');
}

static void add_event(struct buffer *out, const struct event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    buffer_text(out, "# event : name = ");
    text_add_printable(out, event->name);
    buffer_format(out, ", type = %u, config = %#llx, %s = %llu, sample_type = ", attr->type, attr->config,
                  attr->freq ? "sample_freq" : "sample_period", attr->sample_period);
    evlist_add_sample_type(out, attr->sample_type);
    buffer_char(out, '\n');
}

static void add_times(struct buffer *out, const struct features *features)
{
    struct time_range times = features_sample_times(features);
    if (times.last) {
        buffer_format(out, "# time of first sample : %" PRIu64 ".%06" PRIu64 "\n",
                      times.first / NS_PER_SECOND, times.first % NS_PER_SECOND / 1000);
        buffer_format(out, "# time of last sample : %" PRIu64 ".%06" PRIu64 "\n", times.last / NS_PER_SECOND,
                      times.last % NS_PER_SECOND / 1000);
        buffer_format(out, "# sample duration : %10.3f ms\n", (double)(times.last - times.first) / 1e6);
    }
    struct cursor in = features_cursor(features, FEATURE_CLOCK_DATA);
    cursor_u32(&in); /* the section's version */
    uint32_t clock = cursor_u32(&in);
    time_t seconds = (time_t)(cursor_u64(&in) / NS_PER_SECOND);
    struct tm local;
    char date[64];
    if (!cursor_overran(&in) && localtime_r(&seconds, &local) &&
        strftime(date, sizeof date, "%F %T %z", &local))
        buffer_format(out, "# captured on : %s\n# clockid : %u\n", date, clock);
}

void summary_add_header(struct buffer *out, const struct recording *recording)
{
    const struct features *features = &recording->features;
    buffer_text(out, "# ========\n# file : ");
    text_add_printable(out, recording->name);
    buffer_format(out, "\n# format : %s\n", recording_format_name(recording));
    if (recording->format == RECORDING_FILE)
        buffer_format(out, "# data offset : %" PRIu64 "\n# data size : %" PRIu64 "\n",
                      recording->header.data.offset, recording->header.data.size);
    add_machine(out, features);
    vector_each (event, &recording->events->all)
        add_event(out, *event);
    add_times(out, features);
    if (features_has(features, FEATURE_COMPRESSED))
        buffer_text(out, "# compressed : zstd\n");
    if (recording->has_names)
        buffer_text(out, "# names : stored in the recording\n");
    buffer_text(out, "# ========\n");
}

void summary_add_stats(struct buffer *out, const struct totals *counts, const struct events *events)
{
    uint64_t total = 0;
    for (size_t type = 0; type < FORMAT_RECORD_TYPES; type++)
        total += counts->records[type];
    buffer_format(out, "\nAggregated stats:\n%16s events: %10" PRIu64 "\n", "TOTAL", total);
    for (uint32_t type = 0; type < FORMAT_RECORD_TYPES; type++) {
        const char *name = format_record_name(type);
        if (counts->records[type] || type == PERF_RECORD_SAMPLE)
            buffer_format(out, "%16s events: %10" PRIu64 "  (%4.1f%%)\n", name ? name : "UNKNOWN",
                          counts->records[type],
                          100.0 * (double)counts->records[type] / (double)MAX(total, 1));
    }
    vector_each (event, &events->all) {
        uint64_t samples = totals_samples(counts, *event);
        if (!samples)
            continue;
        text_add_printable(out, (*event)->name);
        buffer_format(out, " stats:\n%16s events: %10" PRIu64 "\n", "SAMPLE", samples);
    }
    for (enum synthetic_kind kind = SYNTHETIC_BEGIN; kind < SYNTHETIC_KINDS; kind++)
        if (counts->synthetic[kind])
            buffer_format(out, "%s stats:\n%16s events: %10" PRIu64 "\n", synthetic_name(kind), "TRACE",
                          counts->synthetic[kind]);
}
