#include "unwind/runtime/java/methods.h"

#include "base/text.h"

#define MAX_CACHE_SIZE (4 * MIB)
#define MAX_HEADER_SIZE 128
#define MAX_LINE_TABLE_SIZE (64 * KIB)
#define MAX_SYMBOL_LENGTH 1024
#define HAS_LINE_TABLE 1
#define LONG_LINE_ENTRY 0xff

/* What leads from a Method to its names. */
struct method_links {
    uint64_t const_method, pool, holder, class_name, loader;
    uint64_t loader_name,
        loader_serial; /* these end a ClassLoaderData; a reloaded class differs only there */
    uint8_t header[MAX_HEADER_SIZE];
};

typedef VECTOR(struct java_line) java_line_vector;

static uint64_t header_field(const struct method_links *links, uint64_t offset, size_t size)
{
    return hotspot_field(bytes_of(links->header, sizeof links->header), offset, size);
}

static bool read_links(const struct hotspot_vm *vm, uint64_t address, struct method_links *links)
{
    const struct hotspot_layout *layout = &vm->layout;
    *links = (struct method_links){hotspot_number(vm, address + layout->const_method, 8)};
    if (!hotspot_read(vm, links->const_method, links->header,
                      MIN(layout->const_method_size, MAX_HEADER_SIZE)))
        return false;
    links->pool = header_field(links, layout->constants, 8);
    links->holder = hotspot_number(vm, links->pool + layout->pool_holder, 8);
    links->class_name = hotspot_number(vm, links->holder + layout->class_name, 8);
    links->loader = hotspot_number(vm, links->holder + layout->class_loader, 8);
    uint64_t end[2];
    if (!hotspot_read(vm, links->loader + layout->loader_size - sizeof end, end, sizeof end))
        return false;
    links->loader_name = end[0];
    links->loader_serial = end[1];
    return true;
}

static bool add_symbol(const struct hotspot_vm *vm, uint64_t symbol, struct buffer *out)
{
    size_t length = hotspot_number(vm, symbol + vm->layout.symbol_length, 2);
    length = MIN(length, MAX_SYMBOL_LENGTH);
    uint8_t *text = buffer_room(out, length);
    if (!length || !hotspot_read(vm, symbol + vm->layout.symbol_body, text, length) ||
        memchr(text, 0, length))
        return false;
    out->size += length;
    return true;
}

static bool add_constant(const struct hotspot_vm *vm, uint64_t pool, uint64_t index, struct buffer *out)
{
    return index && add_symbol(vm, hotspot_number(vm, pool + vm->layout.pool_size + 8 * index, 8), out);
}

/* The JVM gives the classes that it makes an address or a serial number, which differs from run to run. */
static void drop_serial_numbers(struct buffer *name)
{
    static const char *const stems[] = {"$$Lambda$", "/$Proxy", "/GeneratedMethodAccessor",
                                        "/GeneratedConstructorAccessor"};
    char *text = buffer_terminate(name), *address = strstr(text, "+0x");
    size_t size = address ? (size_t)(address - text) : name->size;
    name->size = size;
    while (size && text_is_digit(text[size - 1]))
        size--;
    for (size_t i = 0; i < countof(stems); i++) {
        size_t length = strlen(stems[i]);
        if (size >= length && memcmp(text + size - length, stems[i], length) == 0)
            name->size = size - (text[size - 1] == '$');
    }
}

/* Such as "java.util.HashMap.get" in "java/util/HashMap.java". Returns 0 if they cannot be read. */
static uint64_t name_function(const struct hotspot_vm *vm, const struct method_links *links)
{
    AUTO_BUFFER struct buffer name = {0}, file = {0};
    if (!add_symbol(vm, links->class_name, &name))
        return 0;
    drop_serial_numbers(&name);
    const char *class_name = buffer_terminate(&name);
    buffer_add(&file, class_name, (size_t)(text_base_name(class_name) - class_name));
    for (size_t i = 0; i < name.size; i++)
        name.data[i] = name.data[i] == '/' ? '.' : name.data[i];
    buffer_char(&name, '.');
    if (!add_constant(vm, links->pool, header_field(links, vm->layout.name_index, 2), &name))
        return 0;
    bool has_file =
        add_constant(vm, links->pool, hotspot_number(vm, links->pool + vm->layout.source_index, 2), &file);
    return runtime_functions_add(vm->functions, LANGUAGE_JAVA, buffer_terminate(&name),
                                 has_file ? buffer_terminate(&file) : NULL);
}

static uint32_t read_signed(const struct hotspot_vm *vm, struct cursor *in)
{
    uint32_t value = hotspot_unsigned5(vm, in);
    return value >> 1 ^ -(value & 1);
}

/* The table follows the bytecodes. */
static void read_lines(const struct hotspot_vm *vm, const struct method_links *links, uint64_t start,
                       java_line_vector *lines)
{
    uint64_t end = links->const_method + 8 * header_field(links, vm->layout.total_size, 4);
    size_t size = MIN(end - start, MAX_LINE_TABLE_SIZE);
    if (!(header_field(links, vm->layout.flags, 1) & HAS_LINE_TABLE) || end <= start)
        return;
    AUTO_FREE uint8_t *table = memory_allocate(size);
    if (!hotspot_read(vm, start, table, size))
        return;
    struct cursor in = cursor_over(bytes_of(table, size));
    struct java_line entry = {0};
    for (uint8_t byte = cursor_u8(&in); byte; byte = cursor_u8(&in)) {
        entry.bci += byte == LONG_LINE_ENTRY ? read_signed(vm, &in) : byte >> 3U;
        entry.line += byte == LONG_LINE_ENTRY ? read_signed(vm, &in) : byte & 7U;
        vector_push(lines, entry);
    }
}

static size_t size_of_method(size_t line_count)
{
    return sizeof(struct java_method) + line_count * sizeof(struct java_line);
}

static struct java_method *read_method(const struct hotspot_vm *vm, const struct method_links *links)
{
    struct java_method head = {name_function(vm, links), links->const_method + vm->layout.const_method_size,
                               (uint32_t)header_field(links, vm->layout.code_size, 2),
                               table_hash(links, sizeof *links), .checked = vm->now};
    if (!head.function)
        return NULL;
    AUTO_VECTOR java_line_vector lines = {0};
    read_lines(vm, links, head.bytecodes + head.code_size, &lines);
    struct java_method *method = memory_allocate(size_of_method(lines.count));
    *method = head;
    vector_each (line, &lines)
        method->lines[method->line_count++] = *line;
    return method;
}

/* The JVM's three own loaders never unload a class, but for a hidden one that has loader data to itself. */
static bool is_permanent(const struct hotspot_vm *vm, const struct method_links *links)
{
    const struct hotspot_layout *layout = &vm->layout;
    uint64_t object_class = hotspot_number(vm, layout->object_class, 8);
    if (links->loader == hotspot_number(vm, object_class + layout->class_loader, 8))
        return true;
    AUTO_BUFFER struct buffer name = {0};
    if (hotspot_number(vm, links->loader + layout->loader_is_for_one, 1) ||
        !add_symbol(vm, links->loader_name, &name))
        return false;
    /* Any other loader's ends in its hash code. */
    const char *text = buffer_terminate(&name);
    return text_equal(text, "'app'") || text_equal(text, "'platform'");
}

/*
 * After a free, what was read may be the remains of an unloaded class, whose identity is junk that could
 * recur. So it is kept for later samples only if it cannot be that.
 */
static struct java_method *load(struct java_methods *methods, struct hotspot_vm *vm, uint64_t address,
                                const struct method_links *links)
{
    if (vm->last_free > vm->sample_time && !is_permanent(vm, links))
        return NULL;
    struct java_method *method = read_method(vm, links);
    if (!method)
        return NULL;
    method->since = hotspot_last_free(vm);
    if (method->since <= vm->sample_time) {
        method->sampled = vm->sample_time;
    } else if (is_permanent(vm, links)) {
        method->checked = 0;
    } else {
        free(method);
        return NULL;
    }
    methods->size += size_of_method(method->line_count);
    map_put(&methods->by_address, address, method);
    return method;
}

static struct java_method *refresh(struct java_methods *methods, struct hotspot_vm *vm, uint64_t address)
{
    if (methods->size > MAX_CACHE_SIZE)
        java_methods_free(methods);
    struct method_links links;
    if (!read_links(vm, address, &links))
        return NULL;
    struct java_method *old = map_get(&methods->by_address, address);
    if (old && old->identity == table_hash(&links, sizeof links)) {
        old->checked = vm->now;
        old->sampled = MAX(old->sampled, vm->sample_time);
        return old;
    }
    if (old) {
        methods->size -= size_of_method(old->line_count);
        map_delete(&methods->by_address, address);
    }
    return load(methods, vm, address, &links);
}

const struct java_method *java_methods_find(struct java_methods *methods, struct hotspot_vm *vm,
                                            uint64_t address, uint64_t time)
{
    if (!address || address % 8)
        return NULL;
    struct java_method *method = map_get(&methods->by_address, address);
    if (method && method->since > vm->sample_time)
        return NULL;
    if (method && (method->checked >= time || hotspot_is_unfreed(vm, method->sampled, method->checked)))
        return method;
    method = refresh(methods, vm, address);
    return method && method->since <= vm->sample_time ? method : NULL;
}

void java_methods_free(struct java_methods *methods)
{
    map_delete_all(&methods->by_address);
    methods->size = 0;
}

uint64_t java_method_place(const struct java_method *method, int64_t bci)
{
    struct java_line best = {0};
    for (const struct java_line *entry = method->lines; entry < method->lines + method->line_count; entry++)
        if (entry->bci <= bci && entry->bci >= best.bci)
            best = *entry;
    return runtime_function_line(method->function, best.line);
}
