#include "unwind/runtime/java/code_cache.h"

#include "base/text.h"

#define MAX_CACHE_SIZE (16 * MIB)
#define MAX_IDLE (20 * NS_PER_SECOND)
#define MAX_PART_SIZE (4 * MIB)
#define HEADER_SIZE 384 /* enough for a heap block's header and an nmethod's */
#define MAX_HOPS 1024
#define FREE_SEGMENT 0xff

struct blob_header {
    uint64_t address; /* of the blob */
    struct bytes fields;
    uint8_t bytes[HEADER_SIZE];
};

bool code_cache_open(struct code_cache *cache, const struct hotspot_vm *vm)
{
    const struct hotspot_layout *layout = &vm->layout;
    uint64_t array = hotspot_number(vm, layout->heaps, 8);
    uint64_t count = hotspot_number(vm, array + layout->array_length, 4);
    uint64_t items = hotspot_number(vm, array + layout->array_data, 8);
    cache->heap_count = MIN(count, CODE_CACHE_MAX_HEAPS);
    for (size_t i = 0; i < cache->heap_count; i++) {
        uint64_t heap = hotspot_number(vm, items + 8 * i, 8);
        cache->heaps[i] = (struct code_heap){
            hotspot_number(vm, heap + layout->heap_memory + layout->space_low, 8),
            hotspot_number(vm, heap + layout->heap_memory + layout->space_boundary, 8),
            hotspot_number(vm, heap + layout->heap_segment_map + layout->space_low, 8),
            (unsigned)hotspot_number(vm, heap + layout->heap_segment_bits, 4) % 32,
        };
    }
    return cache->heap_count;
}

static void blob_free(struct blob *blob)
{
    map_delete_all(&blob->exits);
    vector_each (data, &blob->copies)
        free(*data);
    vector_free(&blob->copies);
    free(blob);
}

static void drop(struct code_cache *cache, size_t index)
{
    cache->size -= cache->blobs.items[index].blob->size;
    blob_free(cache->blobs.items[index].blob);
    vector_remove(&cache->blobs, index);
}

void code_cache_free(struct code_cache *cache)
{
    while (cache->blobs.count)
        drop(cache, cache->blobs.count - 1);
    vector_free(&cache->blobs);
}

const struct code_heap *code_cache_heap(const struct code_cache *cache, uint64_t address)
{
    for (const struct code_heap *heap = cache->heaps; heap < cache->heaps + cache->heap_count; heap++)
        if (address >= heap->start && address < heap->end)
            return heap;
    return NULL;
}

/* Each byte of the segment map says how far back to look for the block's start. Returns 0 if it is free. */
static uint64_t find_start(const struct hotspot_vm *vm, const struct code_heap *heap, uint64_t address)
{
    uint64_t segment = (address - heap->start) >> heap->segment_bits;
    for (unsigned hops = 0; hops < MAX_HOPS; hops++) {
        uint8_t back;
        if (!hotspot_read(vm, heap->segment_map + segment, &back, 1) || back == FREE_SEGMENT ||
            back > segment)
            return 0;
        if (!back)
            return heap->start + (segment << heap->segment_bits) + vm->layout.block_size;
        segment -= back;
    }
    return 0;
}

/* Returns false unless the blob's block is in use. */
static bool read_header(const struct hotspot_vm *vm, uint64_t address, struct blob_header *header)
{
    uint64_t before = vm->layout.block_size;
    size_t size = vm->memory->read(vm->memory, address - before, header->bytes, HEADER_SIZE);
    if (size <= before)
        return false;
    header->address = address;
    header->fields = bytes_of(header->bytes + before, size - before);
    return hotspot_field(bytes_of(header->bytes, size), vm->layout.block_used, 1);
}

static uint64_t word(const struct blob_header *header, uint64_t offset)
{
    return hotspot_field(header->fields, offset, 8);
}

static uint64_t integer(const struct blob_header *header, uint64_t offset)
{
    return hotspot_field(header->fields, offset, 4);
}

/* A field that was a pointer until it became an offset from the blob. */
static uint64_t place(const struct hotspot_vm *vm, const struct blob_header *header, uint64_t offset)
{
    return vm->version < 25 ? word(header, offset) : header->address + integer(header, offset);
}

static uint64_t identity_of(const struct hotspot_vm *vm, const struct blob_header *header,
                            enum blob_kind kind)
{
    uint64_t parts[] = {word(header, vm->layout.blob_name), integer(header, vm->layout.blob_size),
                        kind == BLOB_NMETHOD ? integer(header, vm->layout.compile_id) : 0};
    return table_hash(parts, sizeof parts);
}

static enum blob_kind kind_of(const char *name)
{
    static const struct {
        const char *name;
        enum blob_kind kind;
    } kinds[] = {
        {"nmethod", BLOB_NMETHOD},
        {"native nmethod", BLOB_NMETHOD},
        {"Interpreter", BLOB_INTERPRETER},
        {"I2C/C2I adapters", BLOB_ADAPTER},
        {"MethodHandles adapters", BLOB_ADAPTER},
        {"vtable chunks", BLOB_FRAMELESS},
        {"InlineCacheBuffer", BLOB_FRAMELESS},
        {"DeoptimizationBlob", BLOB_DEOPTIMIZER},
        {"UncommonTrapBlob", BLOB_DEOPTIMIZER},
    };
    for (size_t i = 0; i < countof(kinds); i++)
        if (text_equal(kinds[i].name, name))
            return kinds[i].kind;
    return BLOB_STUB;
}

static bool copy(const struct hotspot_vm *vm, struct blob *blob, uint64_t start, uint64_t end,
                 struct bytes *out)
{
    uint64_t size = end - start;
    if (!size || size > MAX_PART_SIZE)
        return !size;
    uint8_t *data = memory_allocate(size);
    vector_push(&blob->copies, data);
    blob->size += size;
    *out = bytes_of(data, size);
    return hotspot_read(vm, start, data, size);
}

static bool copy_debug_info(const struct hotspot_vm *vm, const struct blob_header *header, struct blob *blob)
{
    const struct hotspot_layout *layout = &vm->layout;
    if (vm->version < 25) {
        uint64_t scopes = word(header, layout->scopes), pcs = blob->start + integer(header, layout->pcs);
        return copy(vm, blob, blob->start + integer(header, layout->metadata), scopes, &blob->metadata) &&
               copy(vm, blob, scopes, pcs, &blob->scopes) &&
               copy(vm, blob, pcs, blob->start + integer(header, layout->dependencies), &blob->pcs);
    }
    uint64_t changing = word(header, layout->mutable_data), fixed = word(header, layout->immutable_data);
    uint64_t scopes = fixed + integer(header, layout->scopes);
    return copy(vm, blob, changing + integer(header, layout->relocation_size),
                changing + integer(header, layout->mutable_size), &blob->metadata) &&
           copy(vm, blob, fixed + integer(header, layout->pcs), scopes, &blob->pcs) &&
           copy(vm, blob, scopes, fixed + integer(header, layout->immutable_size), &blob->scopes);
}

static bool read_nmethod(const struct hotspot_vm *vm, const struct blob_header *header, struct blob *blob)
{
    const struct hotspot_layout *layout = &vm->layout;
    blob->compile_id = integer(header, layout->compile_id);
    blob->method = word(header, layout->method);
    blob->verified_entry = vm->version < 25
                               ? word(header, layout->verified_entry)
                               : blob->code.start + hotspot_field(header->fields, layout->verified_entry, 2);
    blob->osr_entry = word(header, layout->osr_entry);
    blob->stubs = blob->start + integer(header, layout->stubs);
    blob->deopt_handlers[0] = place(vm, header, layout->deopt);
    blob->deopt_handlers[1] = place(vm, header, layout->deopt_method_handle);
    blob->original_pc_offset = integer(header, layout->original_pc);
    return copy_debug_info(vm, header, blob);
}

static bool is_still_there(const struct hotspot_vm *vm, const struct blob *blob)
{
    struct blob_header header;
    return read_header(vm, blob->start, &header) && identity_of(vm, &header, blob->kind) == blob->identity;
}

static bool read_blob(const struct hotspot_vm *vm, uint64_t address, struct blob *blob)
{
    const struct hotspot_layout *layout = &vm->layout;
    struct blob_header header;
    if (!read_header(vm, address, &header))
        return false;
    int32_t frame_words = (int32_t)integer(&header, layout->blob_frame_size);
    *blob = (struct blob){.code = {vm->arch, place(vm, &header, layout->blob_code), .is_partial = true},
                          .frame_size = 8 * (uint64_t)MAX(frame_words, 0),
                          .start = address,
                          .end = address + integer(&header, layout->blob_size),
                          .copied = vm->now,
                          .checked = vm->now,
                          .size = sizeof *blob};
    hotspot_string(vm, word(&header, layout->blob_name), blob->name);
    blob->kind = kind_of(blob->name);
    blob->identity = identity_of(vm, &header, blob->kind);
    if (!*blob->name ||
        !copy(vm, blob, blob->code.start, address + integer(&header, layout->blob_data), &blob->code.bytes))
        return false;
    return blob->kind != BLOB_NMETHOD || (read_nmethod(vm, &header, blob) && is_still_there(vm, blob));
}

static void drop_idle(struct code_cache *cache, uint64_t now, uint64_t age)
{
    for (size_t i = cache->blobs.count; i-- > 0;)
        if (now - cache->blobs.items[i].blob->checked >= age)
            drop(cache, i);
}

static void make_room(struct code_cache *cache, uint64_t now)
{
    if (cache->size <= MAX_CACHE_SIZE && now < cache->swept + NS_PER_SECOND)
        return;
    cache->swept = now;
    drop_idle(cache, now, MAX_IDLE);
    for (uint64_t age = MAX_IDLE / 2; cache->size > MAX_CACHE_SIZE / 4 * 3; age /= 2)
        drop_idle(cache, now, age);
}

static void insert(struct code_cache *cache, const struct hotspot_vm *vm, struct blob *blob)
{
    make_room(cache, vm->now);
    size_t index;
    vector_count_up_to(index, &cache->blobs, start, blob->end - 1);
    for (; index && cache->blobs.items[index - 1].blob->end > blob->start; index--)
        drop(cache, index - 1);
    vector_insert(&cache->blobs, index, (struct blob_slot){blob->start, blob});
    cache->size += blob->size;
}

/* `old` is an earlier copy from that address, or NULL. */
static struct blob *load(struct code_cache *cache, struct hotspot_vm *vm, uint64_t address,
                         const struct blob *old)
{
    const struct code_heap *heap = code_cache_heap(cache, address);
    uint64_t start = heap ? find_start(vm, heap, address) : 0;
    if (!start)
        return NULL;
    struct blob *blob = memory_new(struct blob);
    if (!read_blob(vm, start, blob) || address < blob->start || address >= blob->end) {
        blob_free(blob);
        return NULL;
    }
    bool is_same = old && old->start == blob->start && old->identity == blob->identity;
    blob->since = is_same ? old->since : hotspot_last_code_free(vm);
    blob->sampled = blob->since <= vm->sample_time ? vm->sample_time : 0;
    insert(cache, vm, blob);
    return blob;
}

static struct blob *find_copy(const struct code_cache *cache, uint64_t address)
{
    size_t count;
    vector_count_up_to(count, &cache->blobs, start, address);
    struct blob *blob = count ? cache->blobs.items[count - 1].blob : NULL;
    return blob && address < blob->end ? blob : NULL;
}

/* Whether a copy lasted until the sample. */
static bool check(const struct hotspot_vm *vm, struct blob *blob)
{
    if (!blob->sampled)
        return false;
    if (blob->checked >= vm->sample_time || hotspot_is_unfreed(vm, blob->sampled, blob->checked))
        return true;
    if (!is_still_there(vm, blob))
        return false;
    blob->checked = vm->now;
    blob->sampled = vm->sample_time;
    return true;
}

struct blob *code_cache_find(struct code_cache *cache, struct hotspot_vm *vm, uint64_t address)
{
    struct blob *blob = find_copy(cache, address);
    if (blob && blob->since > vm->sample_time)
        return NULL;
    if (!blob || !check(vm, blob))
        blob = load(cache, vm, address, blob);
    return blob && blob->since <= vm->sample_time && code_window_at(&blob->code, address).size ? blob : NULL;
}
