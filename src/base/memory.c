#include "base/memory.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGE_SIZE (2 * MIB)

static void (*exhaustion_handler)(size_t size);

void memory_set_exhaustion_handler(void (*handler)(size_t size))
{
    exhaustion_handler = handler;
}

void memory_exhausted(size_t size)
{
    if (exhaustion_handler)
        exhaustion_handler(size);
    abort();
}

static void *checked(void *block, size_t size)
{
    if (!block)
        memory_exhausted(size);
    return block;
}

static size_t total_size(size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > PTRDIFF_MAX)
        memory_exhausted(SIZE_MAX);
    return MAX(total, 1);
}

void *memory_allocate(size_t size)
{
    return checked(malloc(MAX(size, 1)), size);
}

void *memory_zeroed(size_t count, size_t size)
{
    size_t total = total_size(count, size);
    return checked(calloc(1, total), total);
}

void *memory_resize(void *block, size_t count, size_t size)
{
    size_t total = total_size(count, size);
    return checked(realloc(block, total), total);
}

void *memory_aligned(size_t count, size_t size)
{
    size_t total = align_up(total_size(count, size), CACHE_LINE);
    return memset(checked(aligned_alloc(CACHE_LINE, total), total), 0, total);
}

void *memory_large(size_t size)
{
    if (size < HUGE_PAGE_SIZE)
        return memory_allocate(size);
    size = align_up(total_size(1, size), HUGE_PAGE_SIZE);
    void *block = checked(aligned_alloc(HUGE_PAGE_SIZE, size), size);
    (void)madvise(block, size, MADV_HUGEPAGE);
    return block;
}

void *memory_large_zeroed(size_t size)
{
    void *block = memory_large(size);
    /* The compiler would turn malloc() and memset() into calloc(). */
    explicit_bzero(block, size);
    return block;
}

char *memory_string(const char *string)
{
    return checked(strdup(string), strlen(string));
}

char *memory_format(const char *format, ...)
{
    char *string;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&string, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : string, strlen(format));
}

/* musl's allocator does both of these by itself. */
void memory_tune(void)
{
#ifdef __GLIBC__
    /* Left to itself, glibc raises this as blocks are freed, and keeps every outgrown table in its heap. */
    mallopt(M_MMAP_THRESHOLD, (int)MIB);
#endif
}

void memory_trim(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

void *vector_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    *capacity = MAX(needed, MAX(*capacity * 2, 2));
    return memory_resize(items, *capacity, item_size);
}

void string_vector_free(string_vector *strings)
{
    vector_each (string, strings)
        free(*string);
    vector_free(strings);
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void string_vector_sort(string_vector *strings)
{
    vector_sort(strings, compare_strings);
}

bool string_vector_has(const string_vector *strings, const char *string)
{
    vector_each (item, strings)
        if (strcmp(*item, string) == 0)
            return true;
    return false;
}

void int_vector_add_sorted(int_vector *numbers, int number)
{
    size_t place = 0;
    while (place < numbers->count && numbers->items[place] < number)
        place++;
    if (place == numbers->count || numbers->items[place] != number)
        vector_insert(numbers, place, number);
}

bool int_vector_has(const int_vector *numbers, int number)
{
    vector_each (item, numbers)
        if (*item == number)
            return true;
    return false;
}
