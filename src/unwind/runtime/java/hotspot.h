/*
 * Where one HotSpot JVM keeps things, from the VMStructs tables that it exports for debuggers.
 *
 * Its memory is read after the sample, when a class or some code may have been freed and its address reused.
 * So a read is trusted for a sample only in one of two ways: the JVM's count of frees has stood still from
 * before the sample until after the read, or the same thing was read both before the sample and after it.
 *
 * The modules of this folder share it. One thread at a time may use it, or any of them.
 */
#pragma once

#include "unwind/runtime/runtime.h"

/* Addresses in the process. */
struct hotspot_symbols {
    uint64_t structs, types; /* gHotSpotVMStructs and gHotSpotVMTypes */

    /* These are 0 if libjvm.so is stripped. */
    uint64_t stub_list;    /* StubCodeDesc::_list */
    uint64_t freed_chunks; /* of class loaders' memory; each is counted before it can be reused */
    uint64_t code_epoch;   /* moves on before any code is freed that ran since it last did */
};

/* The offsets of fields, the addresses of static ones, and the sizes of types. */
struct hotspot_layout {
    uint64_t version, heaps, interpreter, call_stub_return, java_heap, collections, object_class;
    uint64_t array_length, array_data, space_low, space_boundary;
    uint64_t heap_memory, heap_segment_map, heap_segment_bits, block_used, block_size;
    uint64_t queue_buffer, queue_end, codelet_size, codelet_description;
    uint64_t blob_name, blob_size, blob_frame_size, blob_data, blob_code;
    uint64_t method, compile_id, verified_entry, osr_entry, stubs, original_pc, deopt, deopt_method_handle;
    uint64_t metadata, pcs, scopes, dependencies;
    uint64_t mutable_data, mutable_size, relocation_size, immutable_data, immutable_size;
    uint64_t const_method, const_method_size, constants, total_size, flags, code_size, name_index;
    uint64_t pool_size, pool_holder, source_index, class_name, class_loader, loader_size, loader_is_for_one;
    uint64_t symbol_length, symbol_body;
};

struct hotspot_vm {
    const struct process_memory *memory;
    const struct arch *arch;
    struct runtime_functions *functions;
    struct hotspot_symbols symbols;
    unsigned version; /* such as 21 */
    struct hotspot_layout layout;

    struct sample_clock clock;
    uint64_t sample_time;
    uint64_t now; /* after the sample, and before any read for it */

    /* The count of frees was this from `last_free` until `frees_read`. It starts as a new JVM's. */
    uint64_t frees, last_free, frees_read;
};

enum hotspot_status {
    HOTSPOT_UNREAD, /* it is still starting, or it has exited, or we may not read it */
    HOTSPOT_KNOWN,
    HOTSPOT_UNKNOWN,
};

/* Fills in the version and the layout. */
enum hotspot_status hotspot_read_layout(struct hotspot_vm *vm);

bool hotspot_read(const struct hotspot_vm *vm, uint64_t address, void *to, size_t size);
bool hotspot_is_readable(const struct hotspot_vm *vm);

/*
 * A time since which the JVM has freed no class and no code, or UINT64_MAX if it cannot be read. What has
 * just been read was therefore at its address for any sample since then. Call this early and often, since a
 * change counts from when it is seen.
 */
uint64_t hotspot_last_free(struct hotspot_vm *vm);

/* The same for code, whose frees cannot be counted in every JVM. */
uint64_t hotspot_last_code_free(struct hotspot_vm *vm);

/* Without these symbols, collections are counted instead, which takes the layout. */
bool hotspot_counts_frees(const struct hotspot_vm *vm);

/*
 * Whether something needs no new check, because it ran after the last free. A check alone does not show that,
 * since freed memory may pass one.
 */
bool hotspot_is_unfreed(const struct hotspot_vm *vm, uint64_t sampled, uint64_t checked);

/* An unsigned number of up to 8 bytes, or 0 if it cannot be read. */
uint64_t hotspot_number(const struct hotspot_vm *vm, uint64_t address, size_t size);

/* The same, from a copy of a structure. */
uint64_t hotspot_field(struct bytes structure, uint64_t offset, size_t size);

/* A C string, cut to fit, or "". */
#define HOTSPOT_NAME_SIZE 64
void hotspot_string(const struct hotspot_vm *vm, uint64_t address, char text[HOTSPOT_NAME_SIZE]);

/* A number of a compressed stream, in the UNSIGNED5 encoding. */
uint32_t hotspot_unsigned5(const struct hotspot_vm *vm, struct cursor *in);
