#include "base/warnings.h"

#include <stdarg.h>
#include <stdio.h>

void warnings_add(struct warnings *warnings, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    WITH_LOCK(&warnings->lock);
    table_intern_text(&warnings->texts, text, strlen(text));
}

void warnings_take(struct warnings *warnings, string_vector *out)
{
    WITH_LOCK(&warnings->lock);
    table_each (const char, entry, &warnings->texts)
        vector_push(out, memory_string(table_key(&warnings->texts, entry)));
    string_vector_sort(out);
    table_free(&warnings->texts);
}

void warnings_free(struct warnings *warnings)
{
    table_free(&warnings->texts);
}
