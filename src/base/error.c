#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_cause(struct error *err, const char *cause)
{
    size_t used = strlen(err->message);
    if (snprintf(err->message + used, sizeof err->message - used, ": %s", cause) < 0)
        err->message[used] = '\0';
}

void error_format(struct error *err, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    err->hint[0] = '\0';
    err->code = code;
    if (code)
        append_cause(err, strerror(code));
}

void error_format_hint(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->hint, sizeof err->hint, format, arguments);
    va_end(arguments);
}

void error_format_prefix(struct error *err, const char *format, ...)
{
    char cause[sizeof err->message];
    memcpy(cause, err->message, sizeof cause);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    append_cause(err, cause);
}
