#include "support.h"

#include "arch/arch.h"

#include <elf.h>

#define CODE(text) bytes_of(text, sizeof(text) - 1)

TEST(an_architecture_is_found_by_its_elf_number_or_its_name)
{
    const struct arch *wide = arch_of_elf(EM_X86_64);
    assert_int_equal(wide->word_size, 8);
    assert_ptr_equal(arch_of_elf(EM_386), wide->compat);
    assert_int_equal(wide->compat->word_size, 4);
    assert_ptr_equal(arch_of_uname("x86_64"), wide);
    assert_ptr_equal(arch_of_uname("i686"), wide);
    assert_int_equal(arch_of_uname("aarch64")->elf_machine, EM_AARCH64);
#ifdef __x86_64__
    assert_ptr_equal(arch_of_host(), wide);
#endif
}

TEST(an_unknown_architecture_is_not_taken_for_another)
{
    assert_null(arch_of_elf(EM_NONE));
    assert_null(arch_of_elf(EM_VAX));
    assert_null(arch_of_uname(""));
    assert_null(arch_of_uname("x86_64_"));
}

TEST(every_architecture_maps_perfs_registers_to_distinct_dwarf_numbers)
{
    for (unsigned machine = 0; machine < EM_NUM; machine++) {
        const struct arch *arch = arch_of_elf(machine);
        if (!arch)
            continue;
        assert_in_range(arch->register_count, 1, ARCH_MAX_REGISTERS);
        uint64_t seen = 0;
        for (unsigned bit = 0; bit < arch->perf_register_count; bit++) {
            unsigned number = arch->dwarf_of_perf[bit];
            if (number == ARCH_NO_REGISTER)
                continue;
            assert_true(number < arch->register_count && !(seen >> number & 1));
            assert_true(!arch->sample_regs_user || arch->sample_regs_user >> bit & 1);
            seen |= UINT64_C(1) << number;
        }
        assert_true(seen >> arch->stack_pointer & seen >> arch->frame_pointer &
                    seen >> arch->instruction_pointer & 1);
    }
}

TEST(the_same_bytes_decode_by_the_architecture_that_is_asked)
{
    const struct arch *wide = arch_of_elf(EM_X86_64), *narrow = arch_of_elf(EM_386);
    struct bytes code = CODE("\x48\x89\xe5"); /* mov %rsp, %rbp; or dec %eax, and a mov */
    assert_int_equal(wide->decode(wide, code, 0).size, 3);
    assert_int_equal(narrow->decode(narrow, code, 0).size, 1);

    code = CODE("\xe8\xf0\xff\xff\xff");
    struct instruction call = wide->decode(wide, code, 0x1000);
    assert_int_equal(call.kind, INSTRUCTION_CALL);
    assert_int_equal(call.target, 0xff5);
    assert_int_equal(wide->call_target(code.data, 0x1000), 0xff5);
}

TEST(a_lazy_plt_entry_gives_its_slot_and_its_frame)
{
    const struct arch *arch = arch_of_elf(EM_X86_64);
    struct bytes plt = CODE("\xff\x35\0\0\0\0\xff\x25\0\0\0\0\x0f\x1f\x40\0"
                            "\xff\x25\0\x20\0\0\x68\0\0\0\0\xe9\xe0\xff\xff\xff");
    assert_int_equal(arch->plt_entry_size(plt, 0), 16);
    assert_int_equal(arch->plt_slot(arch, bytes_of(plt.data + 16, 16), 0x1010, 0), 0x3016);
    const uint32_t sizes[][2] = {{0, 16}, {6, 24}, {16, 8}, {22, 8}, {27, 16}};
    for (size_t i = 0; i < countof(sizes); i++)
        assert_int_equal(arch->plt_frame_size(arch, plt, sizes[i][0]), sizes[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_architecture_is_found_by_its_elf_number_or_its_name),
        cmocka_unit_test(an_unknown_architecture_is_not_taken_for_another),
        cmocka_unit_test(every_architecture_maps_perfs_registers_to_distinct_dwarf_numbers),
        cmocka_unit_test(the_same_bytes_decode_by_the_architecture_that_is_asked),
        cmocka_unit_test(a_lazy_plt_entry_gives_its_slot_and_its_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
