#include "support.h"

#include "unwind/expression.h"

#include <dwarf.h>

#define RSP 7
#define RIP 16

static uint64_t result;

static enum expression_result evaluate(const Dwarf_Op *operations, size_t count, uint64_t rip)
{
    static const uint64_t words[] = {0x111, 0x222};
    struct registers registers = {0};
    registers_set(&registers, RSP, 0x7000);
    registers_set(&registers, RIP, rip);
    struct stack_copy copy = {0x7000, bytes_of(words, sizeof words), 8};
    return expression_evaluate(&(struct rule_expression){operations, count}, &registers, &copy, 0, &result);
}

#define EVALUATE(rip, ...) evaluate((Dwarf_Op[]){__VA_ARGS__}, countof(((Dwarf_Op[]){__VA_ARGS__})), rip)

TEST(a_plt_stubs_frame_grows_after_its_push)
{
    for (uint64_t into = 0; into < 16; into++) {
        assert_int_equal(EVALUATE(0x1020 + into, {DW_OP_breg7, 8}, {DW_OP_breg16}, {DW_OP_lit15}, {DW_OP_and},
                                  {DW_OP_lit11}, {DW_OP_ge}, {DW_OP_lit3}, {DW_OP_shl}, {DW_OP_plus}),
                         EXPRESSION_ADDRESS);
        assert_int_equal(result, into < 11 ? 0x7008 : 0x7010);
    }
}

TEST(memory_is_read_only_from_the_copy)
{
    assert_int_equal(EVALUATE(0, {DW_OP_breg7, 8}, {DW_OP_deref}), EXPRESSION_ADDRESS);
    assert_int_equal(result, 0x222);
    assert_int_equal(EVALUATE(0, {DW_OP_breg7, 9}, {DW_OP_deref}), EXPRESSION_NO_BYTES);
}

TEST(operands_can_be_reordered)
{
    assert_int_equal(EVALUATE(0, {DW_OP_lit1}, {DW_OP_lit9}, {DW_OP_lit4}, {DW_OP_rot}, {DW_OP_swap},
                              {DW_OP_minus}, {DW_OP_mul}, {DW_OP_stack_value}),
                     EXPRESSION_VALUE);
    assert_int_equal(result, 4 * (9 - 1));
}

TEST(broken_expressions_are_refused)
{
    assert_int_equal(EVALUATE(0, {DW_OP_plus}), EXPRESSION_INVALID);
    assert_int_equal(EVALUATE(0, {DW_OP_breg3}), EXPRESSION_INVALID);
    assert_int_equal(EVALUATE(0, {DW_OP_lit1}, {DW_OP_lit0}, {DW_OP_div}), EXPRESSION_INVALID);
    assert_int_equal(EVALUATE(0, {DW_OP_skip, (Dwarf_Word)-3}), EXPRESSION_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plt_stubs_frame_grows_after_its_push),
        cmocka_unit_test(memory_is_read_only_from_the_copy),
        cmocka_unit_test(operands_can_be_reordered),
        cmocka_unit_test(broken_expressions_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
