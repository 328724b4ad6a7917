/* Spends its time in the C library. */
#include "subject.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT 10

static int compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

int main(void)
{
    char *texts[COUNT];
    for (unsigned i = 0; i < COUNT; i++) {
        texts[i] = malloc(20 + 30 * i);
        snprintf(texts[i], 20, "%u", i * 2654435761U >> 24);
    }
    qsort(texts, COUNT, sizeof *texts, compare);
    printf("%s %8.3f %lx\n", texts[0], strtod(texts[1], NULL) / 7, leaf(3));
    for (unsigned i = 0; i < COUNT; i++)
        free(texts[i]);
}
