#include "unwind/runtime/python/python.h"

#include "base/text.h"
#include "binary/elf/dynamic.h"
#include "binary/elf/locate.h"
#include "unwind/runtime/python/merge.h"
#include "unwind/runtime/python/threads.h"

struct python {
    struct runtime_process process;
    struct python_layout layout;
    pthread_mutex_t lock;
    struct python_threads threads;
};

static bool is_binary_name(const char *name)
{
    name += text_starts_with(name, "lib") ? strlen("lib") : 0;
    if (!text_starts_with(name, "python"))
        return false;
    char next = name[strlen("python")];
    return !next || text_is_digit(next);
}

static bool recognizes(const char *path)
{
    return is_binary_name(text_base_name(path));
}

static void warn_of_build(const struct runtime_process *found, const struct python_build *build)
{
    unsigned version = (unsigned)build->version;
    AUTO_FREE char *name =
        version ? memory_format("Python %u.%u.%u", version >> 24, version >> 16 & 0xff, version >> 8 & 0xff)
                : memory_string("Python before 3.11");
    warnings_add(found->warnings,
                 "%s%s (%s) gets native stacks only; Python frames need a usual 64-bit build of 3.11 to 3.14",
                 python_build_is_free_threaded(build) ? "free-threaded " : "", name,
                 found->text.object->identity.path);
}

/* This goes by the file, since the process may not have mapped its data yet. */
static struct runtime_process *open_python(const struct runtime_process *found)
{
    const struct mapping *text = &found->text;
    WITH_LOCK(&text->object->lock);
    const struct image *image = locate_image(text->object);
    const GElf_Phdr *segment = image ? image_segment_at(image, text->offset, true) : NULL;
    /* A program that leaves it all to libpython has no evaluator. */
    if (!segment || !dynamic_symbol(image, "PyEval_EvalCode"))
        return NULL;
    uint64_t runtime = dynamic_symbol(image, "_PyRuntime"), code_type = dynamic_symbol(image, "PyCode_Type");
    uint64_t version = dynamic_symbol(image, "Py_Version");
    struct cursor in = cursor_over(image_bytes_at(image, version, 0));
    struct python_build build = {version ? cursor_u32(&in) : 0, image_bytes_at(image, runtime, 0),
                                 image_bytes_at(image, code_type, 0)};
    struct python_layout layout;
    if (!python_layout_find(&build, &layout)) {
        warn_of_build(found, &build);
        return NULL;
    }
    uint64_t bias = image_bias(segment, text->start, text->offset);
    struct python *python = memory_new(struct python);
    *python = (struct python){
        *found, layout, .threads = {{&python->process, &python->layout, bias + code_type}, bias + runtime}};
    return &python->process;
}

static void close_python(struct runtime_process *process)
{
    struct python *python = container_of(process, struct python, process);
    python_threads_free(&python->threads);
    free(python);
}

static enum step note_frame(struct runtime_process *process, struct unwinder *unwinder)
{
    (void)process;
    python_merge_note_frame(unwinder);
    return STEP_FAILED;
}

static void finish(struct runtime_process *process, struct unwinder *unwinder)
{
    python_merge(process, unwinder);
}

static bool read_frames(struct runtime_process *process, int32_t tid, const struct stack_copy *stack,
                        heap_frames *out)
{
    struct python *python = container_of(process, struct python, process);
    WITH_BUSY_LOCK(&python->lock);
    return python_threads_read(&python->threads, tid, stack, out);
}

const struct runtime runtime_python = {recognizes, open_python, close_python,
                                       note_frame, finish,      read_frames};
