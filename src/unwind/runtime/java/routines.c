#include "unwind/runtime/java/routines.h"

#define MAX_ROUTINES 4096

/* A StubCodeDesc, which VMStructs leaves out. The list starts with the newest. */
struct stub_description {
    uint64_t next, group, name, start, end;
};

static const struct java_routine *find(const struct java_routines *routines, uint64_t address)
{
    size_t count;
    vector_count_up_to(count, &routines->sorted, start, address);
    return count && address < routines->sorted.items[count - 1].end ? &routines->sorted.items[count - 1]
                                                                    : NULL;
}

static void add(struct java_routines *routines, const struct hotspot_vm *vm, struct java_routine routine,
                uint64_t name)
{
    if (routine.end <= routine.start || routines->sorted.count == MAX_ROUTINES ||
        find(routines, routine.start))
        return;
    size_t index;
    vector_count_up_to(index, &routines->sorted, start, routine.start);
    hotspot_string(vm, name, routine.name);
    vector_insert(&routines->sorted, index, routine);
}

static void read_codelets(struct java_routines *routines, const struct hotspot_vm *vm)
{
    const struct hotspot_layout *layout = &vm->layout;
    uint64_t queue = hotspot_number(vm, layout->interpreter, 8);
    uint64_t at = hotspot_number(vm, queue + layout->queue_buffer, 8);
    uint64_t end = at + hotspot_number(vm, queue + layout->queue_end, 4);
    for (size_t count = 0; at < end && count < MAX_ROUTINES; count++) {
        uint64_t next = at + hotspot_number(vm, at + layout->codelet_size, 4);
        add(routines, vm, (struct java_routine){at, next},
            hotspot_number(vm, at + layout->codelet_description, 8));
        at = next;
    }
    routines->has_codelets = true;
}

const struct java_routine *java_routines_codelet(struct java_routines *routines, const struct hotspot_vm *vm,
                                                 uint64_t address)
{
    if (!routines->has_codelets)
        read_codelets(routines, vm);
    return find(routines, address);
}

static void read_new_stubs(struct java_routines *routines, const struct hotspot_vm *vm)
{
    uint64_t newest = hotspot_number(vm, vm->symbols.stub_list, 8), at = newest;
    for (size_t count = 0; at && count < MAX_ROUTINES; count++) {
        struct stub_description stub;
        if (!hotspot_read(vm, at, &stub, sizeof stub))
            break;
        add(routines, vm, (struct java_routine){stub.start, stub.end}, stub.name);
        /* The newest of last time is read again, since it may have had no end yet. */
        at = at == routines->newest_stub ? 0 : stub.next;
    }
    routines->newest_stub = newest;
    routines->checked = vm->now;
}

const struct java_routine *java_routines_stub(struct java_routines *routines, const struct hotspot_vm *vm,
                                              uint64_t address)
{
    if (!find(routines, address) && vm->symbols.stub_list && routines->checked < vm->sample_time)
        read_new_stubs(routines, vm);
    return find(routines, address);
}

void java_routines_free(struct java_routines *routines)
{
    vector_free(&routines->sorted);
}
