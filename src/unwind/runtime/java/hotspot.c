#include "unwind/runtime/java/hotspot.h"

#include "base/text.h"

#define MAX_ENTRIES 4096
#define MAX_OFFSET 4096

/* The counts miss a little, such as the old methods of a class that an agent redefines. */
#define RECHECK_INTERVAL NS_PER_SECOND

/* The entries of the two tables, which are the same in every version. */
struct vm_struct_entry {
    uint64_t type, field, field_type;
    uint32_t is_static;
    uint64_t offset, address;
};

struct vm_type_entry {
    uint64_t type, superclass;
    uint32_t kinds[3];
    uint64_t size;
};

struct wanted {
    const char *type, *field; /* without a field, the type's size */
    size_t member;
    unsigned first, last; /* the versions that must have it; 0 for no bound */
};

#define AT(member) offsetof(struct hotspot_layout, member)

static const struct wanted all_wanted[] = {
    {"Abstract_VM_Version", "_vm_major_version", AT(version)},
    {"CodeCache", "_heaps", AT(heaps)},
    {"AbstractInterpreter", "_code", AT(interpreter)},
    {"StubRoutines", "_call_stub_return_address", AT(call_stub_return)},
    {"Universe", "_collectedHeap", AT(java_heap)},
    {"CollectedHeap", "_total_collections", AT(collections)},
    {"vmClasses", "_klasses[static_cast<int>(vmClassID::Object_klass_knum)]", AT(object_class)},
    {"GrowableArrayBase", "_len", AT(array_length)},
    {"GrowableArray<int>", "_data", AT(array_data)},
    {"VirtualSpace", "_low", AT(space_low)},
    {"VirtualSpace", "_high_boundary", AT(space_boundary)},
    {"CodeHeap", "_memory", AT(heap_memory)},
    {"CodeHeap", "_segmap", AT(heap_segment_map)},
    {"CodeHeap", "_log2_segment_size", AT(heap_segment_bits)},
    {"HeapBlock::Header", "_used", AT(block_used)},
    {"HeapBlock", NULL, AT(block_size)},
    {"StubQueue", "_stub_buffer", AT(queue_buffer)},
    {"StubQueue", "_queue_end", AT(queue_end)},
    {"InterpreterCodelet", "_size", AT(codelet_size)},
    {"InterpreterCodelet", "_description", AT(codelet_description)},
    {"CodeBlob", "_name", AT(blob_name)},
    {"CodeBlob", "_size", AT(blob_size)},
    {"CodeBlob", "_frame_size", AT(blob_frame_size)},
    {"CodeBlob", "_data_offset", AT(blob_data)},
    {"nmethod", "_compile_id", AT(compile_id)},
    {"nmethod", "_osr_entry_point", AT(osr_entry)},
    {"nmethod", "_stub_offset", AT(stubs)},
    {"nmethod", "_orig_pc_offset", AT(original_pc)},
    {"nmethod", "_scopes_pcs_offset", AT(pcs)},
    {"Method", "_constMethod", AT(const_method)},
    {"ConstMethod", NULL, AT(const_method_size)},
    {"ConstMethod", "_constants", AT(constants)},
    {"ConstMethod", "_constMethod_size", AT(total_size)},
    {"ConstMethod", "_code_size", AT(code_size)},
    {"ConstMethod", "_name_index", AT(name_index)},
    {"ConstantPool", NULL, AT(pool_size)},
    {"ConstantPool", "_pool_holder", AT(pool_holder)},
    {"ConstantPool", "_source_file_name_index", AT(source_index)},
    {"Klass", "_name", AT(class_name)},
    {"Klass", "_class_loader_data", AT(class_loader)},
    {"ClassLoaderData", NULL, AT(loader_size)},
    {"ClassLoaderData", "_has_class_mirror_holder", AT(loader_is_for_one)},
    {"Symbol", "_length", AT(symbol_length)},
    {"Symbol", "_body", AT(symbol_body)},

    {"ConstMethod", "_flags", AT(flags), .last = 17},
    {"ConstMethod", "_flags._flags", AT(flags), .first = 21},

    {"CodeBlob", "_code_begin", AT(blob_code), .last = 21},
    {"CompiledMethod", "_method", AT(method), .last = 21},
    {"CompiledMethod", "_scopes_data_begin", AT(scopes), .last = 21},
    {"CompiledMethod", "_deopt_handler_begin", AT(deopt), .last = 21},
    {"CompiledMethod", "_deopt_mh_handler_begin", AT(deopt_method_handle), .last = 21},
    {"nmethod", "_verified_entry_point", AT(verified_entry), .last = 21},
    {"nmethod", "_metadata_offset", AT(metadata), .last = 21},
    {"nmethod", "_dependencies_offset", AT(dependencies), .last = 21},

    {"CodeBlob", "_code_offset", AT(blob_code), .first = 25},
    {"CodeBlob", "_mutable_data", AT(mutable_data), .first = 25},
    {"CodeBlob", "_mutable_data_size", AT(mutable_size), .first = 25},
    {"CodeBlob", "_relocation_size", AT(relocation_size), .first = 25},
    {"nmethod", "_method", AT(method), .first = 25},
    {"nmethod", "_scopes_data_offset", AT(scopes), .first = 25},
    {"nmethod", "_deopt_handler_offset", AT(deopt), .first = 25},
    {"nmethod", "_deopt_mh_handler_offset", AT(deopt_method_handle), .first = 25},
    {"nmethod", "_verified_entry_offset", AT(verified_entry), .first = 25},
    {"nmethod", "_immutable_data", AT(immutable_data), .first = 25},
    {"nmethod", "_immutable_data_size", AT(immutable_size), .first = 25},
};

struct findings {
    bool is_found[countof(all_wanted)];
    uint64_t values[countof(all_wanted)];
};

bool hotspot_read(const struct hotspot_vm *vm, uint64_t address, void *to, size_t size)
{
    return !size || vm->memory->read(vm->memory, address, to, size) == size;
}

uint64_t hotspot_number(const struct hotspot_vm *vm, uint64_t address, size_t size)
{
    uint64_t value = 0;
    return hotspot_read(vm, address, &value, size) ? value : 0;
}

bool hotspot_is_readable(const struct hotspot_vm *vm)
{
    return hotspot_number(vm, vm->symbols.structs, 8);
}

bool hotspot_counts_frees(const struct hotspot_vm *vm)
{
    return vm->symbols.freed_chunks && vm->symbols.code_epoch;
}

static bool count_frees(const struct hotspot_vm *vm, uint64_t *frees)
{
    *frees = 0;
    if (!hotspot_counts_frees(vm))
        return hotspot_read(vm, hotspot_number(vm, vm->layout.java_heap, 8) + vm->layout.collections, frees,
                            4);
    uint64_t epoch;
    if (!hotspot_read(vm, vm->symbols.code_epoch, &epoch, 8) ||
        !hotspot_read(vm, vm->symbols.freed_chunks, frees, 8))
        return false;
    *frees += epoch;
    return true;
}

/* Later than any sample so far, even by a coarse clock. */
static uint64_t after_now(const struct hotspot_vm *vm)
{
    uint64_t now = vm->clock.read(vm->clock.id);
    return MAX(now, vm->now) + 1;
}

uint64_t hotspot_last_free(struct hotspot_vm *vm)
{
    uint64_t frees;
    if (!count_frees(vm, &frees))
        return UINT64_MAX;
    if (frees != vm->frees)
        vm->last_free = after_now(vm);
    vm->frees = frees;
    vm->frees_read = vm->now;
    return vm->last_free;
}

uint64_t hotspot_last_code_free(struct hotspot_vm *vm)
{
    /* Until Java 20 a thread of its own freed code, with no collection. */
    return vm->version < 21 && !hotspot_counts_frees(vm) ? after_now(vm) : hotspot_last_free(vm);
}

bool hotspot_is_unfreed(const struct hotspot_vm *vm, uint64_t sampled, uint64_t checked)
{
    return hotspot_counts_frees(vm) && vm->frees_read >= vm->sample_time && sampled >= vm->last_free &&
           checked + RECHECK_INTERVAL > vm->sample_time;
}

uint64_t hotspot_field(struct bytes structure, uint64_t offset, size_t size)
{
    uint64_t value = 0;
    if (range_within(offset, size, structure.size))
        memcpy(&value, structure.data + offset, size);
    return value;
}

void hotspot_string(const struct hotspot_vm *vm, uint64_t address, char text[HOTSPOT_NAME_SIZE])
{
    text[vm->memory->read(vm->memory, address, text, HOTSPOT_NAME_SIZE - 1)] = '\0';
}

uint32_t hotspot_unsigned5(const struct hotspot_vm *vm, struct cursor *in)
{
    uint32_t sum = 0, excluded = vm->version >= 21; /* from then on, no byte is 0 */
    for (unsigned i = 0; i < 5; i++) {
        uint32_t byte = cursor_u8(in);
        sum += (byte - excluded) << (6 * i);
        if (byte < 192)
            break;
    }
    return sum;
}

static void note(struct findings *findings, const char *type, const char *field, uint64_t value)
{
    for (size_t i = 0; i < countof(all_wanted); i++) {
        if (!text_equal(all_wanted[i].type, type) || text_compare(all_wanted[i].field, field) != 0)
            continue;
        findings->is_found[i] = true;
        findings->values[i] = value;
    }
}

static void find_fields(const struct hotspot_vm *vm, struct findings *findings)
{
    uint64_t table = hotspot_number(vm, vm->symbols.structs, 8), last_type = 0;
    char type[HOTSPOT_NAME_SIZE], field[HOTSPOT_NAME_SIZE];
    for (size_t i = 0; i < MAX_ENTRIES; i++) {
        struct vm_struct_entry entry;
        if (!hotspot_read(vm, table + i * sizeof entry, &entry, sizeof entry) || !entry.type)
            return;
        if (entry.type != last_type)
            hotspot_string(vm, entry.type, type);
        last_type = entry.type;
        hotspot_string(vm, entry.field, field);
        if (entry.is_static || entry.offset < MAX_OFFSET)
            note(findings, type, field, entry.is_static ? entry.address : entry.offset);
    }
}

static void find_sizes(const struct hotspot_vm *vm, struct findings *findings)
{
    uint64_t table = hotspot_number(vm, vm->symbols.types, 8);
    for (size_t i = 0; i < MAX_ENTRIES; i++) {
        struct vm_type_entry entry;
        char type[HOTSPOT_NAME_SIZE];
        if (!hotspot_read(vm, table + i * sizeof entry, &entry, sizeof entry) || !entry.type)
            return;
        hotspot_string(vm, entry.type, type);
        if (entry.size < MAX_OFFSET)
            note(findings, type, NULL, entry.size);
    }
}

enum hotspot_status hotspot_read_layout(struct hotspot_vm *vm)
{
    struct findings findings = {0};
    find_fields(vm, &findings);
    find_sizes(vm, &findings);
    vm->version = (unsigned)hotspot_number(vm, findings.values[0], 4);
    if (!vm->version)
        return HOTSPOT_UNREAD;
    if (vm->version != 17 && vm->version != 21 && vm->version != 25)
        return HOTSPOT_UNKNOWN;
    for (size_t i = 0; i < countof(all_wanted); i++) {
        const struct wanted *wanted = &all_wanted[i];
        if (vm->version < wanted->first || (wanted->last && vm->version > wanted->last))
            continue;
        if (!findings.is_found[i])
            return HOTSPOT_UNKNOWN;
        store_u64((char *)&vm->layout + wanted->member, findings.values[i]);
    }
    return HOTSPOT_KNOWN;
}
