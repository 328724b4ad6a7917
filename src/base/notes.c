#include "base/notes.h"

#include <stdarg.h>
#include <stdio.h>

void notes_add(struct notes *notes, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    WITH_LOCK(&notes->lock);
    table_intern_text(&notes->texts, text, strlen(text));
}

void notes_take(struct notes *notes, string_vector *out)
{
    WITH_LOCK(&notes->lock);
    for (size_t i = 0; i < table_count(&notes->texts); i++)
        vector_push(out, memory_string(table_key(&notes->texts, table_at(&notes->texts, i))));
    string_vector_sort(out);
    table_free(&notes->texts);
}

void notes_free(struct notes *notes)
{
    table_free(&notes->texts);
}
