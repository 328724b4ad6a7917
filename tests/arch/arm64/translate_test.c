/* What is decided for an arm64 instruction. A wrong operand would make its stub reach outside our copy. */
#include "support.h"

#include "arch/arm64/evaluator.h"

#define SVE_SIZE 32

static struct arm64_instruction translated(uint32_t word)
{
    struct arm64_instruction instruction;
    uint32_t stub[ARM64_MAX_STUB];
    arm64_translate(&instruction, word, SVE_SIZE, stub);
    return instruction;
}

TEST(an_operand_has_its_place_and_size)
{
    static const struct {
        uint32_t word;
        int base, offset, size;
        bool written;
    } cases[] = {
        {0xf9400c20, 1, 24, 8, false},        /* ldr x0, [x1, 24] */
        {0x781fafe0, ARM64_SP, -6, 2, true},  /* strh w0, [sp, -6]! */
        {0x3cc10440, 2, 0, 16, false},        /* ldr q0, [x2], 16 */
        {0x697f0440, 2, -8, 8, false},        /* ldpsw x0, x1, [x2, -8] */
        {0xad020460, 3, 64, 32, true},        /* stp q0, q1, [x3, 64] */
        {0x5cffffc0, ARM64_PC, -8, 8, false}, /* ldr d0, .-8 */
        {0xc8248440, 2, 0, 16, true},         /* stlxp w4, x0, x1, [x2] */
        {0x4860fc82, 4, 0, 16, true},         /* caspal x0, x1, x2, x3, [x4] */
        {0xb8e00041, 2, 0, 4, true},          /* ldaddal w0, w1, [x2] */
        {0xd95f0020, 1, -16, 8, false},       /* ldapur x0, [x1, -16] */
        {0x4cc24020, 1, 0, 48, false},        /* ld3 {v0.16b-v2.16b}, [x1], x2 */
        {0x4d208420, 1, 0, 16, true},         /* st2 {v0.d, v1.d}[1], [x1] */
        {0xa5a3a020, 1, 24, 8, false},        /* ld1sb z0.s, p0/z, [x1, 3, mul vl] */
        {0xe5ffe020, 1, -128, 128, true},     /* st4d {z0.d-z3.d}, p0, [x1, -4, mul vl] */
        {0xe58107e0, ARM64_SP, 36, 4, true},  /* str p0, [sp, 9, mul vl] */
        {0x85438020, 1, 6, 2, false},         /* ld1rsh z0.d, p0/z, [x1, 6] */
    };
    for (size_t i = 0; i < countof(cases); i++) {
        struct arm64_instruction found = translated(cases[i].word);
        if (found.base != cases[i].base || found.offset != cases[i].offset || found.size != cases[i].size ||
            found.written != cases[i].written)
            fail_msg("%08x has %u bytes at %d from register %u", cases[i].word, found.size, (int)found.offset,
                     found.base);
    }
}

TEST(what_needs_keys_tags_or_the_kernel_is_not_run)
{
    static const struct {
        uint32_t word;
        enum arm64_action action;
    } cases[] = {
        {0xd503233f, ARM64_NOTHING},     /* paciasp */
        {0xd50323ff, ARM64_STRIP},       /* autibsp */
        {0xdac11020, ARM64_STRIP},       /* autia x0, x1 */
        {0xd65f0bff, ARM64_RETURN},      /* retaa */
        {0xd71f0801, ARM64_JUMP},        /* braa x0, x1 */
        {0xd63f0c1f, ARM64_CALL},        /* blrabz x0 */
        {0xd503245f, ARM64_NOTHING},     /* bti c */
        {0xd4000001, ARM64_SYSTEM_CALL}, /* svc 0 */
        {0xdac10020, ARM64_END},         /* pacia x0, x1 */
        {0xf8200420, ARM64_END},         /* ldraa x0, [x1] */
        {0x9adf101f, ARM64_END},         /* irg sp, x0 */
        {0x69000440, ARM64_END},         /* stgp x0, x1, [x2] */
        {0xf83fd100, ARM64_END},         /* ld64b x0, [x8] */
        {0x19c20420, ARM64_END},         /* setp [x0]!, x1!, x2 */
        {0xc5c1c000, ARM64_END},         /* ld1d z0.d, p0/z, [x0, z1.d] */
        {0xa4016000, ARM64_END},         /* ldff1b z0.b, p0/z, [x0, x1] */
        {0xd503477f, ARM64_END},         /* smstart */
        {0xd51bd040, ARM64_END},         /* msr tpidr_el0, x0 */
        {0xd4200000, ARM64_END},         /* brk 0 */
    };
    for (size_t i = 0; i < countof(cases); i++) {
        struct arm64_instruction found = translated(cases[i].word);
        if (found.action != cases[i].action || found.stub_size)
            fail_msg("%08x has action %u", cases[i].word, found.action);
    }
}

TEST(any_stub_and_any_operand_fit)
{
    uint64_t seed = 1;
    for (int i = 0; i < 200000; i++) {
        struct arm64_instruction found;
        uint32_t stub[ARM64_MAX_STUB];
        uint64_t high = random_below(&seed, 1 << 16), low = random_below(&seed, 1 << 16);
        arm64_translate(&found, (uint32_t)(high << 16 | low), ARM64_MAX_VECTOR, stub);
        assert_true(found.stub_size <= ARM64_MAX_STUB && found.size <= ARM64_WIDEST_OPERAND);
        assert_true(found.action != ARM64_ACCESS || (found.size && found.stub_size));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_operand_has_its_place_and_size),
        cmocka_unit_test(what_needs_keys_tags_or_the_kernel_is_not_run),
        cmocka_unit_test(any_stub_and_any_operand_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
