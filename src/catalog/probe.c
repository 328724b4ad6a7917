#include "catalog/probe.h"

#include "base/text.h"

#define RETURN_SUFFIX "%return"
#define LONGEST_FIELD_NAME 32
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define NAME_CHARACTERS LETTERS "0123456789"

static const struct prefix {
    const char *text;
    enum probe_kind kind;
    bool is_return;
} prefixes[] = {
    {"uprobe:", PROBE_UPROBE}, {"uretprobe:", PROBE_UPROBE, true}, {"usdt:", PROBE_USDT},
    {"sdt_", PROBE_USDT},      {"kprobe:", PROBE_KPROBE},          {"kretprobe:", PROBE_KPROBE, true},
};

static const char *const types[] = {"s8",  "s16", "s32", "s64", "u8",  "u16",    "u32",
                                    "u64", "x8",  "x16", "x32", "x64", "string", "ustring"};

static const struct prefix *find_prefix(const char *text)
{
    for (size_t i = 0; i < countof(prefixes); i++)
        if (text_starts_with(text, prefixes[i].text))
            return &prefixes[i];
    return NULL;
}

bool probe_has_prefix(const char *text)
{
    return find_prefix(text);
}

/* A C++ name has commas between its brackets. */
size_t probe_place_length(const char *text)
{
    bool is_operator = false;
    size_t length = 0;
    for (int depth = 0; text[length] && (text[length] != ',' || depth > 0); length++) {
        is_operator |= text_starts_with(text + length, "operator");
        depth += strchr(is_operator ? "([" : "([<", text[length]) != NULL;
        depth -= strchr(is_operator ? ")]" : ")]>", text[length]) != NULL;
    }
    return length;
}

size_t probe_event_length(const char *text)
{
    return probe_has_prefix(text) ? probe_place_length(text) : strlen(text);
}

static const char *find_type(const char *text)
{
    for (size_t i = 0; i < countof(types); i++)
        if (text_equal(text, types[i]))
            return types[i];
    return NULL;
}

static bool is_name(const char *text)
{
    return strspn(text, LETTERS) && !text[strspn(text, NAME_CHARACTERS)];
}

/* The first colon that is not half of a "::", or NULL. */
static char *find_single_colon(char *text)
{
    char *colon = strchr(text, ':');
    while (colon && colon[1] == ':')
        colon = strchr(colon + 2, ':');
    return colon;
}

static bool parse_function(struct probe_spec *probe, char *text, struct error *err)
{
    bool is_kernel = probe->kind == PROBE_KPROBE;
    if (text_ends_with(text, RETURN_SUFFIX)) {
        text[strlen(text) - strlen(RETURN_SUFFIX)] = '\0';
        probe->is_return = true;
    }
    char *colon = is_kernel ? NULL : find_single_colon(text);
    if (colon)
        probe->binary = memory_format("%.*s", (int)(colon - text), text);
    probe->function = memory_string(colon ? colon + 1 : text);
    if (is_kernel && (!*text || text[strspn(text, NAME_CHARACTERS ".:+")]))
        return error_set(err, "a kprobe is kprobe:FUNCTION[%%return][,ARGUMENT]...");
    if (colon == text || !*probe->function)
        return error_set(err, "a uprobe is uprobe:[BINARY:]FUNCTION[%%return][,ARGUMENT]...");
    return true;
}

static bool parse_usdt(struct probe_spec *probe, char *text, struct error *err)
{
    char *name = strrchr(text, ':');
    if (!name || name == text || *text == ':' || !name[1])
        return error_set(err, "a USDT probe is usdt:[BINARY:]PROVIDER:NAME[,ARGUMENT]...");
    *name++ = '\0';
    char *colon = strrchr(text, ':');
    if (colon)
        probe->binary = memory_format("%.*s", (int)(colon - text), text);
    probe->provider = memory_string(colon ? colon + 1 : text);
    probe->function = memory_string(name);
    return true;
}

/* Takes off each OFFSET( and its bracket, and returns what they held; or NULL. */
static char *take_loads(struct probe_argument *argument, char *value)
{
    while (*value == '+' || *value == '-') {
        char *bracket;
        long long offset = strtoll(value, &bracket, 0);
        if (*bracket != '(' || !text_ends_with(bracket, ")") || offset != (int32_t)offset ||
            argument->load_count == PROBE_MAX_LOADS)
            return NULL;
        argument->loads[argument->load_count++] = (int32_t)offset;
        value = bracket + 1;
        value[strlen(value) - 1] = '\0';
    }
    return value;
}

/* Returns the last name in a register or a path, or NULL if it is neither. */
static const char *last_name(const char *value)
{
    if (*value == '%')
        return is_name(value + 1) ? value + 1 : NULL;
    while (strspn(value, LETTERS)) {
        const char *end = value + strspn(value, NAME_CHARACTERS);
        if (!*end)
            return value;
        if (*end != '.' && !text_starts_with(end, "->"))
            return NULL;
        value = end + (*end == '.' ? 1 : 2);
    }
    return NULL;
}

static unsigned argument_number(const char *value)
{
    uint64_t number;
    bool is_numbered = text_starts_with(value, "arg") && text_to_unsigned(value + strlen("arg"), &number);
    return is_numbered && number <= UINT8_MAX ? (unsigned)number : 0;
}

static bool check_field_name(const struct probe_spec *probe, const char *name, struct error *err)
{
    if (!is_name(name) || strlen(name) > LONGEST_FIELD_NAME || text_starts_with(name, "common_"))
        return error_set(err, "'%s' cannot name a field; put another name first, as in NAME=VALUE", name);
    vector_each (known, &probe->arguments)
        if (text_equal(known->name, name))
            return error_set(err, "two fields are called '%s'; name one, as in NAME=VALUE", name);
    return true;
}

static bool parse_argument(struct probe_spec *probe, char *text, struct error *err)
{
    struct probe_argument argument = {0};
    const char *name = strchr(text, '=') ? strsep(&text, "=") : NULL;
    char *value = strsep(&text, ":");
    argument.type = text ? find_type(text) : NULL;
    if (text && !argument.type)
        return error_set(
            err, "'%s' is no type; these are: string, ustring, and s, u or x with 8, 16, 32 or 64", text);
    value = take_loads(&argument, value);
    if (value && *value == '$')
        value++;
    const char *last = value ? last_name(value) : NULL;
    if (!last)
        return error_set(err, "a value is a parameter, a member such as req->len, arg1, retval, "
                              "%%REGISTER or +OFFSET(VALUE)");
    if (!check_field_name(probe, name ? name : last, err))
        return false;
    argument.name = memory_string(name ? name : last);
    argument.value = memory_string(value);
    argument.number = argument_number(value);
    vector_push(&probe->arguments, argument);
    return true;
}

bool probe_parse_arguments(struct probe_spec *probe, const char *text, struct error *err)
{
    CLEANUP(string_vector_free) string_vector items = {0};
    text_split(text, ", \t\r\n", &items);
    vector_each (item, &items) {
        AUTO_FREE char *copy = memory_string(*item);
        if (!parse_argument(probe, copy, err))
            return error_prefix(err, "argument %s", *item);
    }
    return true;
}

bool probe_parse(struct probe_spec *probe, const char *text, struct error *err)
{
    const struct prefix *prefix = find_prefix(text);
    *probe = (struct probe_spec){0};
    if (!prefix)
        return error_set(err, "it is no probe");
    probe->kind = prefix->kind;
    probe->is_return = probe->may_replace_return_address = prefix->is_return;
    text += strlen(prefix->text);
    size_t length = probe_place_length(text);
    AUTO_FREE char *place = memory_format("%.*s", (int)length, text);
    bool has_place =
        probe->kind == PROBE_USDT ? parse_usdt(probe, place, err) : parse_function(probe, place, err);
    return has_place && probe_parse_arguments(probe, text + length, err);
}

void probe_free(struct probe_spec *probe)
{
    vector_each (argument, &probe->arguments) {
        free(argument->name);
        free(argument->value);
    }
    vector_free(&probe->arguments);
    free(probe->binary);
    free(probe->provider);
    free(probe->function);
}

bool probe_is_named(const char *typed, const char *name)
{
    CLEANUP(probe_free) struct probe_spec one = {0}, other = {0};
    struct error ignored;
    if (!probe_parse(&one, typed, &ignored) || !probe_parse(&other, name, &ignored))
        return false;
    return one.kind == other.kind && one.is_return == other.is_return &&
           text_equal(one.function, other.function) && text_compare(one.provider, other.provider) == 0 &&
           (!one.binary || !other.binary || text_equal(one.binary, other.binary));
}
