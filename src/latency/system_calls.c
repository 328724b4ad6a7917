#include "latency/system_calls.h"

#include "arch/probe_abi.h"
#include "base/spelling.h"
#include "base/text.h"

static void read_names(struct system_calls *calls, const struct arch *arch)
{
    if (calls->names.count || !arch || !arch->probe_abi)
        return;
    CLEANUP(string_vector_free) string_vector words = {0};
    text_split(arch->probe_abi->system_calls, " ", &words);
    vector_each (word, &words) {
        char *name;
        size_t number = strtoul(*word, &name, 10);
        while (calls->names.count < number)
            vector_push(&calls->names, NULL);
        vector_push(&calls->names, memory_string(name + (*name == ':')));
    }
}

const char *system_calls_name(struct system_calls *calls, const struct arch *arch, int64_t number)
{
    read_names(calls, arch);
    return (uint64_t)number < calls->names.count ? calls->names.items[number] : NULL;
}

void system_calls_free(struct system_calls *calls)
{
    string_vector_free(&calls->names);
}

bool system_calls_check_name(const struct arch *arch, const char *name, struct error *err)
{
    CLEANUP(system_calls_free) struct system_calls calls = {0};
    struct spelling spelling = {name};
    read_names(&calls, arch);
    vector_each (known, &calls.names) {
        if (*known && text_equal(*known, name))
            return true;
        if (*known)
            spelling_consider(&spelling, *known);
    }
    (void)error_set(err, "there is no system call '%s'", name);
    if (spelling.nearest)
        return error_hint(err, "did you mean %s? If it is a command, put -- before it", spelling.nearest);
    return error_hint(err, "if it is a command, put -- before it");
}
