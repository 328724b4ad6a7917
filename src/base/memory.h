/*
 * Heap allocation that does not return on failure, and a growable array.
 *
 * A recording on disk is valid between any two writes, so running out of memory has nothing to undo
 * and needs no error path through every caller.
 */
#pragma once

#include "base/macros.h"

#include <stdlib.h>

/*
 * Calls the handler, which reports the failure and ends the process without allocating. The default aborts.
 */
_Noreturn void memory_exhausted(size_t size);
void memory_set_exhaustion_handler(void (*handler)(size_t size));

/* Everything returned here is released with free(). */
__attribute__((malloc, returns_nonnull)) void *memory_allocate(size_t size);
__attribute__((malloc, returns_nonnull)) void *memory_zeroed(size_t count, size_t size);
__attribute__((returns_nonnull)) void *memory_resize(void *block, size_t count, size_t size);
__attribute__((returns_nonnull)) char *memory_string(const char *string);
__attribute__((returns_nonnull)) PRINTF_LIKE(1) char *memory_format(const char *format, ...);

/* Zeroed, and starting on a cache line: for an array with an element per thread. */
__attribute__((malloc, returns_nonnull)) void *memory_aligned(size_t count, size_t size);

/* Not zeroed. From 2 MiB up it asks for huge pages, which saves most of the page faults. */
__attribute__((malloc, returns_nonnull)) void *memory_large(size_t size);

/* It is written now, since a zero page that is first read and then written costs two faults and a TLB flush.
 */
__attribute__((malloc, returns_nonnull)) void *memory_large_zeroed(size_t size);

/* Makes free() give large blocks back to the kernel at once. For the start of the program. */
void memory_tune(void);

/* Gives the heap's free pages back to the kernel. */
void memory_trim(void);

#define memory_new(type) ((type *)memory_zeroed(1, sizeof(type)))

static inline void memory_free_indirect(void *pointer)
{
    free(*(void **)pointer);
}
#define AUTO_FREE CLEANUP(memory_free_indirect)

/* A growable array. All zeros is an empty one. */
#define VECTOR(type)            \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

__attribute__((returns_nonnull)) void *vector_grow(void *items, size_t *capacity, size_t needed,
                                                   size_t item_size);

#define vector_reserve(vector, needed)                                                                    \
    ((needed) > (vector)->capacity                                                                        \
         ? (void)((vector)->items =                                                                       \
                      vector_grow((vector)->items, &(vector)->capacity, needed, sizeof *(vector)->items)) \
         : (void)0)

#define vector_push(vector, ...)                                   \
    do {                                                           \
        __typeof__(*(vector)->items) pushed_item_ = (__VA_ARGS__); \
        vector_reserve(vector, (vector)->count + 1);               \
        (vector)->items[(vector)->count++] = pushed_item_;         \
    } while (0)

#define vector_insert(vector, index, ...)                                         \
    do {                                                                          \
        size_t index_ = (index);                                                  \
        vector_push(vector, __VA_ARGS__);                                         \
        __typeof__(*(vector)->items) inserted_ = *vector_last(vector);            \
        __builtin_memmove((vector)->items + index_ + 1, (vector)->items + index_, \
                          ((vector)->count - 1 - index_) * sizeof inserted_);     \
        (vector)->items[index_] = inserted_;                                      \
    } while (0)

#define vector_remove(vector, index)                                               \
    do {                                                                           \
        size_t index_ = (index);                                                   \
        __builtin_memmove((vector)->items + index_, (vector)->items + index_ + 1,  \
                          (--(vector)->count - index_) * sizeof *(vector)->items); \
    } while (0)

#define vector_last(vector) (&(vector)->items[(vector)->count - 1])

#define vector_each(item, vector)                              \
    for (__typeof__(*(vector)->items) *item = (vector)->items; \
         item && item < (vector)->items + (vector)->count; item++)

#define vector_sort(vector, compare)                                                                 \
    ((vector)->count > 1 ? qsort((vector)->items, (vector)->count, sizeof *(vector)->items, compare) \
                         : (void)0)

/* Removes the first `n` items. */
#define vector_drop_front(vector, n)                                                   \
    ((n) ? (void)__builtin_memmove((vector)->items, (vector)->items + (n),             \
                                   ((vector)->count -= (n)) * sizeof *(vector)->items) \
         : (void)0)

#define vector_free(vector) \
    (free((vector)->items), (vector)->items = NULL, (vector)->count = (vector)->capacity = 0)

/* Frees a vector when it leaves its scope. */
#define AUTO_VECTOR AUTO_FREE

/* Sets `result` to the number of leading items whose `member` is at most `key`. They are sorted by it. */
#define vector_count_up_to(result, vector, member, key)   \
    do {                                                  \
        size_t low_ = 0, high_ = (vector)->count;         \
        while (low_ < high_) {                            \
            size_t middle_ = low_ + (high_ - low_) / 2;   \
            if ((vector)->items[middle_].member <= (key)) \
                low_ = middle_ + 1;                       \
            else                                          \
                high_ = middle_;                          \
        }                                                 \
        (result) = low_;                                  \
    } while (0)

typedef VECTOR(int) int_vector;
typedef VECTOR(uint32_t) u32_vector;
typedef VECTOR(uint64_t) u64_vector;

/* Owns its strings. */
typedef VECTOR(char *) string_vector;
void string_vector_free(string_vector *strings);
void string_vector_sort(string_vector *strings);
bool string_vector_has(const string_vector *strings, const char *string);
bool int_vector_has(const int_vector *numbers, int number);

/* Puts it in its place in a sorted vector, unless it is there. */
void int_vector_add_sorted(int_vector *numbers, int number);
