/* Following instructions, which may be a JIT's or a damaged binary's. The first bytes say where, and whose.
 */
#include "fuzzing.h"

#include "binary/rules/call_site.h"
#include "binary/rules/frame_rule.h"

#define START 0x1000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint16_t machines[] = {EM_X86_64, EM_386, EM_AARCH64};
    struct cursor in = cursor_over(bytes_of(data, size));
    uint8_t choice = cursor_u8(&in), into = cursor_u8(&in);
    struct code_window code = {arch_of_elf(machines[(choice >> 3) % countof(machines)]), START,
                               cursor_bytes(&in, cursor_left(&in)), choice & 1};
    if (into >= code.bytes.size || !code.arch->follow)
        return 0;
    struct frame_place place = {START + into + (bool)(choice & 2), choice & 2};
    if (choice & 4)
        place.function = (struct code_range){START, START + code.bytes.size};
    struct arena arena = {0};
    for (const struct frame_rule *rule = rule_infer(&code, &place, &arena); rule; rule = rule->alternative)
        if (rule->saved_count > ARCH_MAX_REGISTERS)
            abort();
    call_site_check(call_site_read(&code, place.address, &arena), place.address, START);
    frame_layout_is_last_stub(&code, place.address);
    frame_layout_first_push(&code, (struct code_range){START, START + code.bytes.size});
    arena_free(&arena);
    return 0;
}
