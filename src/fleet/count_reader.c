#include "fleet/count_reader.h"

#include "base/text.h"
#include "fleet/counts.h"

#include <errno.h>

struct count_reader {
    struct branch_consumer *collector;
    const struct pgo_binary *binary;
    u64_vector offsets;
    struct branch_sample sample;
};

static struct code_place place_at(const struct count_reader *reader, size_t index)
{
    uint64_t offset = reader->offsets.items[index];
    return (struct code_place){offset == FLEET_OUTSIDE ? NULL : reader->binary->object, offset};
}

static bool read_context(struct count_reader *reader)
{
    struct branch_sample *sample = &reader->sample;
    size_t count = reader->offsets.count, depth = count ? reader->offsets.items[0] : 0;
    if (depth >= count || (count - 1 - depth) % FLEET_BRANCH_WORDS)
        return false;
    for (size_t i = 1; i <= depth; i++)
        vector_push(&sample->frames, place_at(reader, i));
    for (size_t i = 1 + depth; i < count; i += FLEET_BRANCH_WORDS)
        vector_push(&sample->branches, (struct taken_branch){place_at(reader, i), place_at(reader, i + 1),
                                                             reader->offsets.items[i + 2]});
    reader->collector->take(reader->collector, 0, sample);
    return true;
}

static bool take_count(struct count_reader *reader, enum count_kind kind, uint64_t count)
{
    static const enum counter_kind counters[] = {[COUNT_RANGE] = COUNTER_RANGE,
                                                 [COUNT_BRANCH] = COUNTER_BRANCH,
                                                 [COUNT_MISPREDICTED] = COUNTER_MISPREDICTED};
    static const size_t sizes[] = {[COUNT_ADDRESS] = 1,
                                   [COUNT_RANGE] = 2,
                                   [COUNT_BRANCH] = 2,
                                   [COUNT_MISPREDICTED] = 2,
                                   [COUNT_SAMPLES] = 0};
    struct branch_sample *sample = &reader->sample;
    sample->count = count;
    sample->frames.count = sample->branches.count = 0;
    if (kind == COUNT_CONTEXT)
        return read_context(reader);
    if (kind == COUNT_KINDS || reader->offsets.count != sizes[kind])
        return false;
    if (kind == COUNT_ADDRESS) {
        sample->ip = place_at(reader, 0);
        reader->collector->take(reader->collector, 0, sample);
    } else if (kind == COUNT_SAMPLES) {
        collector_add_samples(reader->collector, count);
    } else {
        collector_add_pair(reader->collector, counters[kind], reader->offsets.items[0],
                           reader->offsets.items[1], count);
    }
    return true;
}

static bool read_line(struct count_reader *reader, char *line)
{
    const char *name = strsep(&line, " ");
    enum count_kind kind = 0;
    while (kind < COUNT_KINDS && !text_equal(name, fleet_count_names[kind]))
        kind++;
    uint64_t count;
    if (!line || !text_to_unsigned(strsep(&line, " "), &count))
        return false;
    for (reader->offsets.count = 0; line && *line;) {
        int64_t offset;
        if (!text_to_signed(strsep(&line, " "), &offset))
            return false;
        vector_push(&reader->offsets, (uint64_t)offset);
    }
    return take_count(reader, kind, count);
}

bool fleet_read_counts(FILE *lines, struct branch_consumer *collector, const struct pgo_binary *binary,
                       struct error *err)
{
    struct count_reader reader = {collector, binary, .sample.has_stack = collector->wants_stacks};
    AUTO_FREE char *line = NULL;
    size_t room = 0;
    bool is_valid = true;
    while (is_valid && getline(&line, &room, lines) > 0) {
        line[strcspn(line, "\n")] = '\0';
        is_valid = read_line(&reader, line);
    }
    vector_free(&reader.offsets);
    branch_sample_free(&reader.sample);
    if (ferror(lines))
        return error_system(err, errno, "cannot read the counts");
    return is_valid || error_set(err, "the table is damaged: a row of `counts` has a bad '%.20s'", line);
}
