#include "base/spelling.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define MAX_WORD 127
#define MIN_PREFIX 3
#define MAX_EDITS 3

static bool is_same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The fewest insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`. */
static size_t count_edits(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t rows[3][MAX_WORD + 1] = {0};
    for (size_t i = 0; i <= a_length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            row[j] = row[j - 1] + 1;
            if (i)
                row[j] = MIN(row[j], MIN(above[j] + 1, above[j - 1] + !is_same_letter(a[i - 1], b[j - 1])));
            if (i > 1 && j > 1 && is_same_letter(a[i - 1], b[j - 2]) && is_same_letter(a[i - 2], b[j - 1]))
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void spelling_consider(struct spelling *spelling, const char *candidate)
{
    size_t typed = strlen(spelling->typed), length = strlen(candidate);
    if (typed > MAX_WORD || length > MAX_WORD)
        return;
    size_t distance = count_edits(spelling->typed, typed, candidate, length);
    bool is_prefix = typed >= MIN_PREFIX && strncasecmp(spelling->typed, candidate, typed) == 0;
    bool is_near = is_prefix || distance <= MIN((MAX(typed, length) + 1) / 3, MAX_EDITS);
    if (is_near && (!spelling->nearest || distance < spelling->distance))
        *spelling = (struct spelling){spelling->typed, candidate, distance};
}
