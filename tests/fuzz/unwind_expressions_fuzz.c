/* DWARF expressions as libdw hands them over: each operation is a code and two numbers. */
#include "fuzzing.h"

#include "unwind/expression.h"

#define STACK_START 0x7000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    VECTOR(Dwarf_Op) operations = {0};
    for (struct cursor in = cursor_over(bytes_of(data, size)); cursor_left(&in) && !cursor_overran(&in);) {
        Dwarf_Op operation = {.offset = operations.count};
        operation.atom = cursor_u8(&in);
        operation.number = (Dwarf_Word)cursor_signed_varint(&in);
        operation.number2 = (Dwarf_Word)cursor_signed_varint(&in);
        vector_push(&operations, operation);
    }
    struct registers registers = {0};
    for (unsigned number = 0; number < ARCH_MAX_REGISTERS; number += 1 + (number == 2))
        registers_set(&registers, number, STACK_START + number);
    uint64_t result;
    for (unsigned word_size = 4; word_size <= 8; word_size += 4)
        expression_evaluate(&(struct rule_expression){operations.items, operations.count}, &registers,
                            &(struct stack_copy){STACK_START, bytes_of(data, size), word_size}, STACK_START,
                            &result);
    vector_free(&operations);
    return 0;
}
