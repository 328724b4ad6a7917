/* Formats, sorts and frees strings with the C library, for three seconds of CPU time. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define COUNT 5000

static int compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

int main(void)
{
    static char *texts[COUNT];
    while (clock() < 3 * CLOCKS_PER_SEC) {
        for (unsigned i = 0; i < COUNT; i++) {
            texts[i] = malloc(32 + i % 200);
            snprintf(texts[i], 32, "%x %.3f", i * 2654435761U, i / 7.0);
        }
        qsort(texts, COUNT, sizeof *texts, compare);
        for (unsigned i = 0; i < COUNT; i++)
            free(texts[i]);
    }
}
