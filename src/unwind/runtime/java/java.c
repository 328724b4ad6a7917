#include "unwind/runtime/java/java.h"

#include "base/text.h"
#include "binary/elf/locate.h"
#include "binary/symbols/elf_symbols.h"
#include "unwind/runtime/java/walk.h"

#include <errno.h>

#define RETRY_PAUSE (10 * NS_PER_MS)

/* CodeCache::_gc_epoch, before any collection. */
#define FIRST_GC_EPOCH 2

struct java_process {
    struct runtime_process process;
    pthread_mutex_t lock;
    enum hotspot_status status;
    uint64_t next_try;
    struct jvm jvm;
    u64_vector frames;
};

static bool recognizes(const char *path)
{
    return text_starts_with(text_base_name(path), "libjvm.so");
}

static uint64_t find_hidden(const struct image *image, uint64_t bias, const char *name)
{
    uint64_t value = elf_symbols_value(image, name);
    return value ? bias + value : 0;
}

static bool find_symbols(const struct mapping *text, struct hotspot_vm *vm)
{
    WITH_LOCK(&text->object->lock);
    const struct image *image = locate_image(text->object);
    const GElf_Phdr *segment = image ? image_segment_at(image, text->offset, true) : NULL;
    AUTO_VECTOR elf_symbol_vector exported = {0};
    if (!segment || !elf_symbols_list(image, ".dynsym", &exported))
        return false;
    uint64_t bias = image_bias(segment, text->start, text->offset);
    vector_each (symbol, &exported) {
        if (text_equal(symbol->name, "gHotSpotVMStructs"))
            vm->symbols.structs = bias + symbol->address;
        if (text_equal(symbol->name, "gHotSpotVMTypes"))
            vm->symbols.types = bias + symbol->address;
    }
    vm->symbols.stub_list = find_hidden(image, bias, "_ZN12StubCodeDesc5_listE");
    vm->symbols.freed_chunks =
        find_hidden(image, bias, "_ZN9metaspace13InternalStats32_num_chunks_returned_to_freelistE");
    vm->symbols.code_epoch = find_hidden(image, bias, "_ZN9CodeCache9_gc_epochE");
    vm->frees = hotspot_counts_frees(vm) ? FIRST_GC_EPOCH : 0;
    if (!vm->symbols.code_epoch)
        vm->symbols.code_epoch = find_hidden(image, bias, "_ZN14NMethodSweeper11_traversalsE");
    vm->arch = image->arch;
    return vm->symbols.structs && vm->symbols.types;
}

static struct runtime_process *open_java(const struct runtime_process *found)
{
    const char *path = found->text.object->identity.path;
    struct hotspot_vm vm = {.functions = found->functions, .clock = found->clock};
    if (!find_symbols(&found->text, &vm)) {
        warnings_add(found->warnings, "%s: no Java frames, since HotSpot's tables were not found in it",
                     path);
        return NULL;
    }
    if (vm.arch != arch_of_elf(EM_X86_64)) {
        warnings_add(found->warnings, "%s: no Java frames, since those are read only on x86-64", path);
        return NULL;
    }
    struct java_process *java = memory_new(struct java_process);
    java->process = *found;
    java->jvm.vm = vm;
    java->jvm.vm.memory = &java->process.memory;
    if (hotspot_counts_frees(&vm))
        hotspot_last_free(&java->jvm.vm);
    return &java->process;
}

static void close_java(struct runtime_process *process)
{
    struct java_process *java = container_of(process, struct java_process, process);
    jvm_free(&java->jvm);
    vector_free(&java->frames);
    free(java);
}

/* The tables are filled in as the JVM starts, so this waits until it has run code that it generated. */
static void read_tables(struct java_process *java, uint64_t time)
{
    const struct runtime_process *process = &java->process;
    const char *path = process->text.object->identity.path;
    errno = 0;
    bool is_forbidden = !hotspot_is_readable(&java->jvm.vm) && errno == EPERM;
    java->status = is_forbidden ? HOTSPOT_UNKNOWN : jvm_open(&java->jvm);
    java->next_try = time + RETRY_PAUSE;
    if (is_forbidden)
        warnings_add(
            process->warnings,
            "%s: no Java frames, since the JVM's memory may not be read; that takes the right to trace it",
            path);
    else if (java->status == HOTSPOT_UNKNOWN)
        warnings_add(
            process->warnings,
            "%s: no Java frames, since this build of Java %u is not known; HotSpot 17, 21 and 25 are", path,
            java->jvm.vm.version);
}

static void set_times(struct hotspot_vm *vm, uint64_t sample_time)
{
    uint64_t now = vm->clock.read(vm->clock.id);
    vm->sample_time = sample_time;
    vm->now = MAX(now, sample_time);
}

/* Returns false if there was no room for them all. */
static bool replace_top(struct unwinder *unwinder, const u64_vector *frames)
{
    struct stack *stack = unwinder->stack;
    enum address_kind kind = step_top(unwinder)->kind;
    stack->count -= frames->count > 0;
    vector_each (address, frames) {
        if (stack->count == STACK_MAX_FRAMES)
            return false;
        stack_push(stack, locator_find(unwinder->locator, *address, kind), kind);
        kind = ADDRESS_USER_RETURN;
    }
    return true;
}

static enum step enter_native_caller(struct unwinder *unwinder, const struct registers *registers)
{
    struct caller_claim claim = {unwinder->arch, unwinder->locator, step_top(unwinder),
                                 .return_address = registers->values[unwinder->arch->instruction_pointer]};
    if (caller_check_call(&claim) == CALL_REFUTED)
        return STEP_REFUSED;
    *unwinder->caller = *registers;
    return step_enter_caller(unwinder, false) == STEP_TAKEN ? STEP_TAKEN : STEP_REFUSED;
}

static enum step step_java(struct runtime_process *process, struct unwinder *unwinder)
{
    const struct stack_frame *top = step_top(unwinder);
    struct object *code = top->frame->key.object;
    if (code->identity.kind != OBJECT_JIT)
        return STEP_FAILED;
    struct java_process *java = container_of(process, struct java_process, process);
    uint64_t time = unwinder->locator->time;
    WITH_BUSY_LOCK(&java->lock);
    if (java->status == HOTSPOT_UNREAD && time >= java->next_try)
        read_tables(java, time);
    if (java->status != HOTSPOT_KNOWN || !code_cache_heap(&java->jvm.code, top->address))
        return STEP_FAILED;
    code->has_runtime = true;
    set_times(&java->jvm.vm, time);
    java->frames.count = 0;
    struct java_walk walk = {&java->jvm, &unwinder->copy, *unwinder->registers, top->kind == ADDRESS_USER,
                             &java->frames};
    enum step step = java_walk_run(&walk);
    if (!replace_top(unwinder, &java->frames))
        return STEP_REFUSED;
    if (step != STEP_TAKEN)
        return step;
    return enter_native_caller(unwinder, &walk.registers);
}

const struct runtime runtime_java = {recognizes, open_java, close_java, step_java, .is_urgent = true};
