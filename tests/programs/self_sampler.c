/* Samples itself at the default rate for 500 ms, and prints the count of samples and their last period. */
#include "spin.h"

#include <ringside/sampler.h>
#include <stdio.h>

int main(void)
{
    struct ringside_sampler *sampler;
    if (ringside_sampler_open(&sampler, NULL) != 0 || ringside_sampler_start(sampler) != 0)
        return 1;
    spin(500);
    unsigned long long period = 0;
    for (const struct ringside_record *record; (record = ringside_sampler_next(sampler));)
        if (record->kind == RINGSIDE_RECORD_SAMPLE)
            period = record->period;
    printf("%llu %llu\n", (unsigned long long)ringside_sampler_get_totals(sampler)->samples, period);
    ringside_sampler_close(sampler);
    return 0;
}
