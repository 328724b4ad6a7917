/* The DWARF expressions in CFI: for PLT entries, signal frames and realigned stacks. */
#pragma once

#include "unwind/registers.h"

enum expression_result {
    EXPRESSION_ADDRESS,  /* the result says where the value is */
    EXPRESSION_VALUE,    /* the result is the value itself */
    EXPRESSION_NO_BYTES, /* it read outside the stack copy; the result is the address */
    EXPRESSION_INVALID,
};

enum expression_result expression_evaluate(const struct rule_expression *expression,
                                           const struct registers *registers, const struct stack_copy *copy,
                                           uint64_t cfa, uint64_t *result);
