/*
 * Copies of the blobs in a JVM's code cache: compiled methods, stubs and the interpreter.
 *
 * The JVM frees compiled methods and reuses their addresses, so a copy is checked again whenever it
 * may have done so. Copies are dropped to keep their total size bounded.
 */
#pragma once

#include "unwind/runtime/java/hotspot.h"

enum blob_kind {
    BLOB_STUB,
    BLOB_FRAMELESS, /* it only jumps on, as a vtable stub does */
    BLOB_ADAPTER,   /* it moves arguments between the interpreter's places and compiled code's */
    BLOB_DEOPTIMIZER,
    BLOB_INTERPRETER,
    BLOB_NMETHOD,
};

struct blob {
    enum blob_kind kind;
    char name[HOTSPOT_NAME_SIZE];
    struct code_window code;
    uint64_t frame_size; /* in bytes, with the return address; or 0 */
    struct map exits;    /* for unwind/runtime/java/exits.h; it owns its values */

    /* Of an nmethod. */
    uint64_t compile_id, method, verified_entry, osr_entry, stubs, deopt_handlers[2];
    uint64_t original_pc_offset; /* from the stack pointer of a frame that awaits deoptimization */
    struct bytes metadata, pcs, scopes;

    uint64_t start, end, identity;
    uint64_t copied, checked; /* times of reads */
    uint64_t sampled;         /* the latest sample that it was checked for; with none, it may be half made */
    uint64_t since;           /* before then, other code may have been here */
    size_t size;
    VECTOR(uint8_t *) copies;
};

struct code_heap {
    uint64_t start, end, segment_map;
    unsigned segment_bits;
};

struct blob_slot {
    uint64_t start;
    struct blob *blob;
};

#define CODE_CACHE_MAX_HEAPS 4

/* All zeros is ready for code_cache_open(). */
struct code_cache {
    size_t heap_count;
    struct code_heap heaps[CODE_CACHE_MAX_HEAPS];
    VECTOR(struct blob_slot) blobs; /* sorted */
    size_t size;
    uint64_t swept;
};

/* Returns false if the JVM has no code cache yet. */
bool code_cache_open(struct code_cache *cache, const struct hotspot_vm *vm);
void code_cache_free(struct code_cache *cache);

/* The heap around an address, or NULL. */
const struct code_heap *code_cache_heap(const struct code_cache *cache, uint64_t address);

/* The blob whose code was at an address at the sample's time, or NULL. It is valid until the next call. */
struct blob *code_cache_find(struct code_cache *cache, struct hotspot_vm *vm, uint64_t address);
