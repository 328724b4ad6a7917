#include "input/command.h"

#include "base/text.h"

#define LONGEST_COMM 15

/* As perf and ringside spell them. Short options without a value can be run together, as in "-ga". */
static bool chooses_targets(const char *word)
{
    static const char *const names[] = {"all-cpus", "pid", "attach", "tid", "uid", "user", "cpu", "cgroup"};
    if (word[0] != '-')
        return false;
    if (word[1] != '-') {
        char letter = word[1 + strspn(word + 1, "bdgqsvT")];
        return letter && strchr("aptuCG", letter);
    }
    AUTO_FREE char *name = memory_format("%.*s", (int)strcspn(word + 2, "="), word + 2);
    for (size_t i = 0; i < countof(names); i++)
        if (text_equal(name, names[i]))
            return true;
    return false;
}

static bool names_a_thread(const struct recording *recording, const char *word)
{
    const char *name = text_base_name(word);
    return word[0] != '-' && table_find(&recording->model->comms, name, MIN(strlen(name), LONGEST_COMM));
}

char *recording_command(const struct recording *recording)
{
    struct cursor in = features_cursor(&recording->features, FEATURE_COMMAND_LINE);
    AUTO_VECTOR VECTOR(const char *) words = {0};
    for (uint32_t count = cursor_u32(&in); count && cursor_left(&in); count--)
        vector_push(&words, features_take_string(&in));

    /* Without "--", only a thread's name tells a command from the value of an option. */
    size_t first = 2;
    while (first < words.count && !text_equal(words.items[first - 1], "--") &&
           !names_a_thread(recording, words.items[first])) {
        if (chooses_targets(words.items[first]))
            return NULL;
        first++;
    }
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = first; i < words.count; i++)
        buffer_format(&text, "%s%s", i > first ? " " : "", words.items[i]);
    return text.size ? memory_string(buffer_terminate(&text)) : NULL;
}
