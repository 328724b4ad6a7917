/*
 * An image of a JVM's memory, which is also the stack of its samples. It starts with the pointers to the two
 * VMStructs tables and to the list of stubs, a count of frees, and then the registers of each sample.
 */
#include "fuzzing.h"

#include "unwind/runtime/java/exits.h"
#include "unwind/runtime/java/walk.h"

#define IMAGE_START 0x10000
#define SAMPLES 8

struct image_memory {
    struct process_memory memory;
    struct bytes bytes;
};

static size_t read_image(const struct process_memory *memory, uint64_t address, void *to, size_t size)
{
    struct bytes image = ((const struct image_memory *)memory)->bytes;
    if (address - IMAGE_START >= image.size)
        return 0;
    size = MIN(size, image.size - (address - IMAGE_START));
    memcpy(to, image.data + (address - IMAGE_START), size);
    return size;
}

/* Time passes only from one sample to the next. */
static uint64_t read_clock(clockid_t id)
{
    (void)id;
    return 0;
}

static void walk_samples(struct jvm *jvm, struct bytes image)
{
    static const uint8_t numbers[] = {JAVA_PC, JAVA_SP, JAVA_FP, JAVA_RAX, JAVA_RBX, JAVA_R13};
    struct cursor in = cursor_over(image);
    cursor_skip(&in, 32);
    for (unsigned sample = 0; sample < SAMPLES; sample++) {
        AUTO_VECTOR u64_vector frames = {0};
        struct java_walk walk = {jvm, &(struct stack_copy){IMAGE_START, image, 8}, .frames = &frames};
        for (size_t i = 0; i < countof(numbers); i++)
            registers_set(&walk.registers, numbers[i], cursor_u32(&in));
        walk.is_interrupted = cursor_u32(&in);
        jvm->vm.sample_time = jvm->vm.now += NS_PER_SECOND;
        java_walk_run(&walk);
        vector_each (address, &frames)
            if (!runtime_functions_symbol(jvm->vm.functions, *address))
                abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct image_memory image = {{read_image}, bytes_of(data, size)};
    struct hotspot_symbols symbols = {IMAGE_START, IMAGE_START + 8, IMAGE_START + 16, IMAGE_START + 24,
                                      IMAGE_START + 24};
    struct jvm jvm = {
        {&image.memory, arch_of_uname("x86_64"), runtime_functions_new(), symbols, .clock = {read_clock}}};
    if (jvm_open(&jvm) == HOTSPOT_KNOWN)
        walk_samples(&jvm, image.bytes);
    /* Once more, as if it had exited. */
    image.bytes.size = 0;
    walk_samples(&jvm, bytes_of(data, size));
    jvm_free(&jvm);
    runtime_functions_free(jvm.vm.functions);
    return 0;
}
