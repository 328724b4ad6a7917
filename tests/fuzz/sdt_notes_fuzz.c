/* The notes of USDT probes, with their operands as each architecture writes them. */
#include "fuzzing.h"

#include "binary/elf/sdt.h"

#define MAX_ARGUMENTS 16

static void read_arguments(const struct sdt_note *note, const struct probe_abi *abi)
{
    for (unsigned number = 1; number <= MIN(sdt_argument_count(note) + 1, MAX_ARGUMENTS); number++) {
        struct sdt_operand operand;
        const char *type;
        bool is_read = sdt_argument(note, abi, number, &operand, &type, &(struct error){0});
        if (is_read &&
            (strlen(operand.symbol) >= sizeof operand.symbol || (operand.base && *operand.base != '%')))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_VECTOR sdt_note_vector notes = {0};
    (void)sdt_parse(bytes_of(data, size), size % 2 == 0, size, &notes, &(struct error){0});
    vector_each (note, &notes) {
        read_arguments(note, &probe_abi_x86_64);
        read_arguments(note, &probe_abi_arm64);
    }
    return 0;
}
