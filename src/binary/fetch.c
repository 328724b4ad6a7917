#include "binary/fetch.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

bool fetch_set(struct fetch *fetch, struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(fetch->place, sizeof fetch->place, format, arguments);
    va_end(arguments);
    return (size_t)length < sizeof fetch->place || error_set(err, "it takes too many steps for the kernel");
}

bool fetch_load(struct fetch *fetch, int64_t offset, struct error *err)
{
    const struct fetch inner = *fetch;
    return fetch_set(fetch, err, "%+" PRId64 "(%s)", offset, inner.place);
}

const char *fetch_integer_type(char form, uint64_t size)
{
    static const char *const types[][4] = {
        {"s8", "s16", "s32", "s64"}, {"u8", "u16", "u32", "u64"}, {"x8", "x16", "x32", "x64"}};
    for (size_t i = 0; i < countof(types); i++)
        for (size_t power = 0; power < countof(*types); power++)
            if (*types[i][power] == form && size == 1U << power)
                return types[i][power];
    return NULL;
}

void fetch_set_constant(struct fetch *fetch, uint64_t number)
{
    unsigned bits = fetch->type ? (unsigned)strtoul(fetch->type + 1, NULL, 10) : 0;
    if (bits && bits < 64) {
        bool is_negative = *fetch->type == 's' && number >> (bits - 1) & 1;
        number = is_negative ? number | UINT64_MAX << bits : number & ~(UINT64_MAX << bits);
    }
    snprintf(fetch->place, sizeof fetch->place, "\\0x%" PRIx64, number);
}

struct fetch fetch_argument(const struct probe_abi *abi, unsigned index)
{
    struct fetch fetch = {.type = "x64"};
    unsigned count = 0;
    while (abi->arguments[count])
        count++;
    if (index < count)
        snprintf(fetch.place, sizeof fetch.place, "%s", abi->arguments[index]);
    else
        snprintf(fetch.place, sizeof fetch.place, "+%zu(%%sp)",
                 abi->stack_arguments + (index - count) * sizeof(uint64_t));
    return fetch;
}
