#include "base/tags.h"

#include "base/text.h"

#define KEY_STARTS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define CONTAINER_ID_LENGTH 64

bool tags_next(const char **set, struct tag *tag)
{
    const char *key = *set;
    if (!key || !*key)
        return false;
    const char *value = strchr(key, '\t') + 1, *end = strchr(value, '\n');
    *tag = (struct tag){bytes_of(key, (size_t)(value - 1 - key)), bytes_of(value, (size_t)(end - value))};
    *set = end + 1;
    return true;
}

struct bytes tags_find(const char *set, const char *key)
{
    size_t length = strlen(key);
    for (struct tag tag; tags_next(&set, &tag);)
        if (tag.key.size == length && memcmp(tag.key.data, key, length) == 0)
            return tag.value;
    return bytes_of("", 0);
}

void tags_add(struct buffer *set, const char *key, const char *value)
{
    if (!*key || !*value)
        return;
    AUTO_BUFFER struct buffer line = {0};
    text_add_printable(&line, key);
    buffer_char(&line, '\t');
    size_t key_size = line.size;
    text_add_printable(&line, value);
    buffer_char(&line, '\n');

    /* A tab sorts before all that is printable, so the lines are in the order of their keys. */
    size_t at = 0;
    for (const char *text = tags_in(set); at < set->size; at += strcspn(text + at, "\n") + 1) {
        int order = strncmp(text + at, (const char *)line.data, key_size);
        if (order == 0)
            return;
        if (order > 0)
            break;
    }
    size_t after = set->size - at;
    buffer_fill(set, 0, line.size);
    memmove(set->data + at + line.size, set->data + at, after);
    memcpy(set->data + at, line.data, line.size);
    buffer_terminate(set);
}

/* Docker, containerd, CRI-O and Podman put the ID in a folder's name. The last two do for its monitor too. */
static char *find_container(const char *path)
{
    const char *id = NULL;
    for (const char *at = path; *at;) {
        size_t digits = strspn(at, "0123456789abcdef");
        if (digits == CONTAINER_ID_LENGTH)
            id = at;
        at += MAX(digits, 1);
    }
    return id && !strstr(path, "-conmon-") ? memory_format("%.*s", CONTAINER_ID_LENGTH, id) : NULL;
}

void tags_add_cgroup(struct buffer *set, const char *path)
{
    AUTO_FREE char *container = find_container(path);
    tags_add(set, TAG_CGROUP, path);
    if (container)
        tags_add(set, TAG_CONTAINER, container);
}

bool tags_is_key(const char *text)
{
    return strspn(text, KEY_STARTS) && !text[strspn(text, KEY_STARTS "0123456789.-/")];
}

bool tags_parse(const char *text, char **key, const char **value, struct error *err)
{
    const char *equals = strchr(text, '=');
    if (!equals)
        return error_set(err, "--label takes KEY=VALUE, not '%s'", text);
    *key = memory_format("%.*s", (int)(equals - text), text);
    *value = equals + 1;
    return tags_is_key(*key) ||
           error_set(err, "--label '%s': a key is letters, digits and _ . - /, and starts with a letter or _",
                     text);
}

void tags_add_json(struct json *json, const char *key, const char *set)
{
    json_open(json, key, '{');
    for (struct tag tag; tags_next(&set, &tag);) {
        /* A key from pprof can be any text, so it is written as a value is. */
        json_bytes(json, NULL, tag.key);
        buffer_char(&json->text, ':');
        json->after_value = false;
        json_bytes(json, NULL, tag.value);
    }
    json_close(json, '}');
}
