/* A program to profile: it makes up a long text, and finds its most frequent word by sorting. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORD_COUNT 2000000
#define WORD_SIZE 8

typedef char word[WORD_SIZE];

__attribute__((noinline)) static void make_up_words(word *words)
{
    unsigned state = 1;
    for (size_t i = 0; i < WORD_COUNT; i++) {
        state = state * 1664525 + 1013904223;
        snprintf(words[i], WORD_SIZE, "w%u", (state >> 12) % (unsigned)(1 + i % 50000));
    }
}

static int compare_words(const void *a, const void *b)
{
    return strcmp(a, b);
}

__attribute__((noinline)) static const char *find_most_frequent(word *words, size_t *most)
{
    qsort(words, WORD_COUNT, sizeof *words, compare_words);
    const char *found = words[0];
    for (size_t first = 0, end = 1; end <= WORD_COUNT; end++) {
        if (end < WORD_COUNT && strcmp(words[first], words[end]) == 0)
            continue;
        if (end - first > *most) {
            *most = end - first;
            found = words[first];
        }
        first = end;
    }
    return found;
}

int main(void)
{
    static word words[WORD_COUNT];
    size_t count = 0;
    make_up_words(words);
    const char *found = find_most_frequent(words, &count);
    printf("the most frequent of %d words is %s, %zu times\n", WORD_COUNT, found, count);
    return 0;
}
