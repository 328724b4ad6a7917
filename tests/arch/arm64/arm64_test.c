#include "support.h"

#include "arch/arm64/instructions.h"
#include "arch/frame_layout.h"

#include <elf.h>

#define CODE(...) bytes_of((const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}))

#define PUSH_48 0xa9bd7bfd  /* stp x29, x30, [sp, #-48]! */
#define POP_48 0xa8c37bfd   /* ldp x29, x30, [sp], #48 */
#define SET_FP 0x910003fd   /* mov x29, sp */
#define RESET_SP 0x910003bf /* mov sp, x29 */
#define ALLOCA 0xcb2063ff   /* sub sp, sp, x0 */
#define CALL 0x94000040     /* bl .+256 */
#define RET 0xd65f03c0
#define NOP 0xd503201f
#define BTI_C 0xd503245f
#define BR_X17 0xd61f0220

#define SUM(base, offset) value_plus(value_of_register(base), offset)

static enum frame_kind find_frame(struct bytes code, uint64_t at, struct frame_layouts *out)
{
    return frame_layout_find(&(struct code_window){arch_of_elf(EM_AARCH64), 0, code, .is_partial = true},
                             &(struct frame_place){at}, out);
}

static struct frame_layout frame_at(struct bytes code, uint64_t at)
{
    struct frame_layouts layouts;
    assert_int_equal(find_frame(code, at, &layouts), FRAME_KIND_CALLED);
    assert_true(layouts.count && !layouts.items[0].is_guess);
    return layouts.items[0];
}

TEST(branches_have_their_kinds_and_targets)
{
    const struct {
        uint32_t word;
        enum instruction_kind kind;
        uint64_t target;
    } cases[] = {
        {CALL, INSTRUCTION_CALL, 0x1100},
        {0x17ffffff, INSTRUCTION_JUMP, 0xffc},         /* b .-4 */
        {0x54ffffe1, INSTRUCTION_CONDITIONAL, 0xffc},  /* b.ne .-4 */
        {0xb4000040, INSTRUCTION_CONDITIONAL, 0x1008}, /* cbz x0, .+8 */
        {0x3707ffe0, INSTRUCTION_CONDITIONAL, 0xffc},  /* tbnz w0, #0, .-4 */
        {0xd63f0000, INSTRUCTION_CALL},                /* blr x0 */
        {0xd73f0801, INSTRUCTION_CALL},                /* blraa x0, x1 */
        {BR_X17, INSTRUCTION_INDIRECT_JUMP},
        {RET, INSTRUCTION_RETURN},
        {0xd65f0bff, INSTRUCTION_RETURN}, /* retaa */
        {PUSH_48, INSTRUCTION_PLAIN},
    };
    for (size_t i = 0; i < countof(cases); i++) {
        struct instruction instruction = arm64_decode_word(cases[i].word, 0x1000);
        assert_int_equal(instruction.kind, cases[i].kind);
        assert_int_equal(instruction.target, cases[i].target);
    }
    struct instruction load = arm64_decode_word(0x58000040, 0x1000); /* ldr x0, .+8 */
    assert_int_equal(load.literal, 0x1008);
    assert_int_equal(load.literal_size, 8);
}

TEST(a_frame_is_found_at_each_instruction)
{
    struct bytes code = CODE(PUSH_48, SET_FP, ALLOCA, CALL, RESET_SP, POP_48, RET);
    for (uint64_t at = 0; at <= 24; at += 24) {
        assert_true(value_equals(frame_at(code, at).cfa, SUM(ARM64_SP, 0)));
        assert_true(value_equals(frame_at(code, at).return_address, SUM(ARM64_LR, 0)));
        assert_true(value_equals(frame_at(code, at).registers[ARM64_FP], SUM(ARM64_FP, 0)));
    }
    const unsigned bases[][2] = {{4, ARM64_SP}, {8, ARM64_FP}, {12, ARM64_FP}, {20, ARM64_SP}};
    for (size_t i = 0; i < countof(bases); i++) {
        struct frame_layout layout = frame_at(code, bases[i][0]);
        assert_true(value_equals(layout.cfa, SUM(bases[i][1], 48)));
        assert_true(value_equals(layout.return_address, value_at(SUM(bases[i][1], 8))));
        assert_true(value_equals(layout.registers[ARM64_FP], value_at(SUM(bases[i][1], 0))));
    }
    assert_true(arm64_lacks_frame_record(code, 4));
    assert_false(arm64_lacks_frame_record(code, 8) || arm64_lacks_frame_record(code, 20));
    assert_true(arm64_lacks_frame_record(code, 24));
}

TEST(a_large_frame_is_sized_by_its_constant)
{
    /* mov x12, #4112; add sp, sp, x12 */
    assert_true(value_equals(frame_at(CODE(0xd282020c, 0x8b2c63ff, RET), 0).cfa, SUM(ARM64_SP, 4112)));
}

TEST(a_call_that_never_returns_is_not_followed_into_the_next_function)
{
    struct frame_layout layout = frame_at(CODE(PUSH_48, CALL, PUSH_48, POP_48, RET), 4);
    assert_true(value_equals(layout.cfa, SUM(ARM64_SP, 48)));
    assert_true(value_equals(layout.return_address, value_at(SUM(ARM64_SP, 8))));
}

TEST(a_frame_that_cannot_be_proved_is_at_most_a_guess)
{
    struct frame_layouts layouts;
    /* A switch. */
    assert_int_equal(find_frame(CODE(NOP, BR_X17, RET), 0, &layouts), FRAME_KIND_CALLED);
    assert_true(layouts.count == 1 && layouts.items[0].is_guess);
    /* sub sp, sp, #4096; b.ne .-4; add sp, sp, #8192 */
    assert_int_equal(find_frame(CODE(0xd14007ff, 0x54ffffe1, 0x91400bff, RET), 0, &layouts),
                     FRAME_KIND_UNKNOWN);
}

TEST(the_signal_trampoline_is_known_by_its_instructions)
{
    struct frame_layouts layouts;
    for (uint64_t at = 4; at <= 8; at += 4)
        assert_int_equal(find_frame(CODE(NOP, 0xd2801168, 0xd4000001), at, &layouts), FRAME_KIND_SIGRETURN);
}

TEST(plt_entries_of_each_size_give_their_slots)
{
    const struct arch *arch = arch_of_elf(EM_AARCH64);
    /* adrp x16, .+0x20000; ldr x17, [x16, #24]; add x16, x16, #24 */
    const uint32_t adrp = 0x90000110, ldr = 0xf9400e11, add = 0x91006210, autia1716 = 0xd503219f;
    struct bytes plain = CODE(adrp, ldr, add, BR_X17, adrp);
    struct bytes guarded = CODE(BTI_C, adrp, ldr, add, autia1716, BR_X17, BTI_C);
    struct bytes first = CODE(0xa9bf7bf0, adrp, ldr, add, BR_X17, NOP, NOP, NOP, adrp);
    assert_int_equal(arch->plt_entry_size(plain, 0), 16);
    assert_int_equal(arch->plt_entry_size(guarded, 0), 24);
    assert_int_equal(arch->plt_entry_size(first, 0), 32);
    assert_int_equal(arch->plt_slot(arch, plain, 0x1230, 0), 0x21018);
    assert_int_equal(arch->plt_slot(arch, guarded, 0x1ffc, 0), 0x22018);
    assert_int_equal(arch->plt_slot(arch, first, 0x1000, 0), 0);
    const uint32_t sizes[][2] = {{0, 0}, {4, 16}, {16, 16}, {32, 0}};
    for (size_t i = 0; i < countof(sizes); i++)
        assert_int_equal(arch->plt_frame_size(arch, first, sizes[i][0]), sizes[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(branches_have_their_kinds_and_targets),
        cmocka_unit_test(a_frame_is_found_at_each_instruction),
        cmocka_unit_test(a_large_frame_is_sized_by_its_constant),
        cmocka_unit_test(a_call_that_never_returns_is_not_followed_into_the_next_function),
        cmocka_unit_test(a_frame_that_cannot_be_proved_is_at_most_a_guess),
        cmocka_unit_test(the_signal_trampoline_is_known_by_its_instructions),
        cmocka_unit_test(plt_entries_of_each_size_give_their_slots),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
