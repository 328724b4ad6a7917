#include "input/totals.h"

static void add_times(struct totals *totals, const struct recording *recording)
{
    struct time_range times = recording->counts.times;
    if (times.first > times.last)
        return;
    uint64_t shift = features_wall_shift(&recording->features);
    if (shift || (recording->format == RECORDING_PPROF && times.first)) {
        totals->wall.first = MIN(totals->wall.last ? totals->wall.first : UINT64_MAX, times.first + shift);
        totals->wall.last = MAX(totals->wall.last, times.last + shift);
    }
    totals->duration =
        MAX(totals->duration, MAX(times.last - times.first, totals->wall.last - totals->wall.first));
}

void totals_add(struct totals *totals, const struct recording *recording, const uint32_t *event_numbers)
{
    const struct recording_counts *counts = &recording->counts;
    totals->inputs++;
    totals->text_inputs += recording_is_text(recording) && recording->format != RECORDING_PPROF;
    totals->folded_inputs += recording->format == RECORDING_FOLDED || recording->format == RECORDING_BPFTRACE;
    totals->has_spans |= counts->has_spans || counts->synthetic[SYNTHETIC_BEGIN];
    totals->may_have_waits |= recording->format == RECORDING_FOLDED;
    vector_each (event, &recording->events->all) {
        totals->has_stacks |= event_has_stacks(&(*event)->attr);
        totals->may_have_waits |= (*event)->wall || event_is_called(*event, synthetic_name(SYNTHETIC_WAIT));
    }
    totals->weight = saturating_add(totals->weight, counts->weight);
    totals->lost += recording_lost(recording);
    for (size_t type = 0; type < FORMAT_RECORD_TYPES; type++)
        totals->records[type] += counts->records[type];
    for (size_t kind = 0; kind < SYNTHETIC_KINDS; kind++)
        totals->synthetic[kind] += counts->synthetic[kind];
    for (uint32_t event = 0; event < counts->samples.count; event++) {
        uint32_t number = event_numbers ? event_numbers[event] : event;
        while (totals->samples.count <= number)
            vector_push(&totals->samples, 0);
        totals->samples.items[number] +=
            counts->samples.items[event] - (recording->events->all.items[event]->wall ? counts->waits : 0);
    }
    add_times(totals, recording);
}
