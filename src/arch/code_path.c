#include "arch/code_path.h"

struct frame_value value_of_constant(int64_t constant)
{
    return value_plus((struct frame_value){BASE_ZERO}, constant);
}

struct frame_value value_plus(struct frame_value value, int64_t amount)
{
    int32_t *offset = &value.offsets[value.loads];
    if (value.base == BASE_UNKNOWN || __builtin_add_overflow(*offset, amount, offset))
        return VALUE_UNKNOWN;
    return value;
}

struct frame_value value_at(struct frame_value address)
{
    if (!value_is_known(address) || address.loads == FRAME_VALUE_MAX_LOADS)
        return VALUE_UNKNOWN;
    address.loads++;
    return address;
}

struct frame_value value_address(struct frame_value value)
{
    if (!value.loads || value.offsets[value.loads])
        return VALUE_UNKNOWN;
    value.loads--;
    return value;
}

bool value_distance(struct frame_value a, struct frame_value b, int64_t *distance)
{
    *distance = (int64_t)a.offsets[a.loads] - b.offsets[b.loads];
    a.offsets[a.loads] = b.offsets[b.loads] = 0;
    return a.base != BASE_UNKNOWN && value_equals(a, b);
}

void code_path_start(struct code_path *path, const struct arch *arch, uint64_t at)
{
    *path = (struct code_path){arch, at};
    for (unsigned number = 0; number < ARCH_MAX_REGISTERS; number++)
        path->registers[number] = value_of_register(number);
}

struct frame_value code_path_opaque(struct code_path *path)
{
    return (struct frame_value){(uint16_t)(BASE_FIRST_OPAQUE + path->opaque_count++)};
}

void code_path_set(struct code_path *path, unsigned number, struct frame_value value)
{
    bool loses_stack = number == path->arch->stack_pointer && value.base == BASE_UNKNOWN;
    path->registers[number] = loses_stack ? code_path_opaque(path) : value;
}

struct frame_value code_path_load(const struct code_path *path, struct frame_value address, unsigned number)
{
    bool may_alias = false;
    for (const struct stack_slot *slot = path->slots; slot < path->slots + path->slot_count; slot++) {
        if (value_equals(slot->address, address))
            return slot->value;
        may_alias |=
            slot->address.base != address.base && value_equals(slot->value, value_of_register(number));
    }
    /* A prologue saves a register by the stack pointer, and its epilogue may restore it by the frame pointer.
     */
    return may_alias && number != path->arch->frame_pointer ? VALUE_UNKNOWN : value_at(address);
}

void code_path_store(struct code_path *path, struct frame_value address, struct frame_value value)
{
    for (struct stack_slot *slot = path->slots; slot < path->slots + path->slot_count; slot++)
        if (value_equals(slot->address, address)) {
            slot->value = value;
            return;
        }
    /* What a return needs is saved first, so later stores can be left out. */
    int64_t distance;
    bool is_on_stack = value_distance(address, path->registers[path->arch->stack_pointer], &distance) ||
                       value_distance(address, path->registers[path->arch->frame_pointer], &distance) ||
                       address.base >= BASE_FIRST_OPAQUE;
    if (is_on_stack && value_is_known(value) && path->slot_count < CODE_PATH_MAX_SLOTS)
        path->slots[path->slot_count++] = (struct stack_slot){address, value};
}
