#include "capture/probes/field.h"

#include "base/text.h"

static bool is_string(const char *type)
{
    return text_ends_with(type, "string");
}

const char *field_result_members(const struct probe_argument *argument)
{
    if (!text_starts_with(argument->value, PROBE_RETURN_VALUE))
        return NULL;
    const char *members = argument->value + strlen(PROBE_RETURN_VALUE);
    return !*members || *members == '-' || *members == '.' ? members : NULL;
}

bool field_complete(struct fetch *fetch, const struct probe_argument *argument, struct error *err)
{
    for (unsigned i = argument->load_count; i--;) {
        if (!fetch_load(fetch, argument->loads[i], err))
            return false;
        fetch->type = "x64";
        fetch->is_array = true;
    }
    if (argument->type)
        fetch->type = argument->type;
    if (!fetch->type) {
        (void)error_set(err, "it is no integer, pointer or string");
        return error_hint(err, "name a member of it, or put a type after it, such as :x64");
    }
    return !is_string(fetch->type) || fetch->is_array || fetch_load(fetch, 0, err);
}

void field_add(struct buffer *fields, const char *name, const struct fetch *fetch)
{
    AUTO_FREE char *start = memory_format(" %s=", name);
    bool is_taken = strstr(buffer_terminate(fields), start);
    const char *nothing = is_string(fetch->type) ? "\\\"-\"" : "\\0";
    buffer_format(fields, " %s%s=%s:%s", name, is_taken ? "_" : "", *fetch->place ? fetch->place : nothing,
                  fetch->type);
}
