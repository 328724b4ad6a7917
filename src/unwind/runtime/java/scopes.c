#include "unwind/runtime/java/scopes.h"

/* A PcDesc. They are sorted, and those at either end have no scope. */
struct pc_description {
    int32_t offset;
    uint32_t scope, objects, flags;
};

/* All zeros if there is none. */
static struct pc_description description_at(const struct blob *nmethod, size_t index)
{
    struct pc_description description = {0};
    if (index < nmethod->pcs.size / sizeof description)
        memcpy(&description, nmethod->pcs.data + index * sizeof description, sizeof description);
    return description;
}

/* The index of the first at an address or after it. */
static size_t find_from(const struct blob *nmethod, uint64_t address)
{
    size_t low = 0, high = nmethod->pcs.size / sizeof(struct pc_description);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (description_at(nmethod, middle).offset < (int64_t)(address - nmethod->code.start))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_at(const struct blob *nmethod, size_t index, uint64_t address)
{
    struct pc_description description = description_at(nmethod, index);
    return description.scope && nmethod->code.start + (uint64_t)description.offset == address;
}

bool java_scopes_describe_call(const struct blob *nmethod, uint64_t return_address)
{
    return is_at(nmethod, find_from(nmethod, return_address), return_address);
}

static void read_chain(const struct hotspot_vm *vm, const struct blob *nmethod, size_t index,
                       struct java_scopes *out)
{
    out->count = 0;
    for (uint32_t at = description_at(nmethod, index).scope; at && out->count < JAVA_MAX_SCOPES;) {
        struct cursor in = cursor_over(nmethod->scopes);
        cursor_skip(&in, at);
        at = hotspot_unsigned5(vm, &in);
        uint64_t number = hotspot_unsigned5(vm, &in);
        /* It is stored plus one. The method's entry is -1, and counts as its first bytecode. */
        int64_t bci = hotspot_unsigned5(vm, &in);
        if (cursor_overran(&in))
            break;
        out->items[out->count++] =
            (struct java_scope){hotspot_field(nmethod->metadata, 8 * (number - 1), 8), MAX(bci - 1, 0)};
        if (!at)
            return;
    }
    out->count = 1;
    out->items[0] = (struct java_scope){nmethod->method, -1};
}

/* Keeps the outer scopes that both have. */
static void keep_common(struct java_scopes *scopes, const struct java_scopes *other)
{
    size_t ours = scopes->count - 1, theirs = other->count - 1;
    for (; ours && theirs; ours--, theirs--)
        if (scopes->items[ours].bci != other->items[theirs].bci ||
            scopes->items[ours - 1].method != other->items[theirs - 1].method)
            break;
    if (scopes->items[ours].bci != other->items[theirs].bci)
        scopes->items[ours].bci = -1;
    scopes->count -= ours;
    memmove(scopes->items, scopes->items + ours, scopes->count * sizeof *scopes->items);
}

void java_scopes_of_call(const struct hotspot_vm *vm, const struct blob *nmethod, uint64_t return_address,
                         struct java_scopes *out)
{
    size_t index = find_from(nmethod, return_address);
    read_chain(vm, nmethod, index, out);
    if (is_at(nmethod, index, return_address))
        return;
    struct java_scopes before;
    read_chain(vm, nmethod, index - 1, &before);
    keep_common(out, &before);
}

void java_scopes_of_instruction(const struct hotspot_vm *vm, const struct blob *nmethod, uint64_t address,
                                struct java_scopes *out)
{
    read_chain(vm, nmethod, find_from(nmethod, address + 1), out);
}
