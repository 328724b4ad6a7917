#include "cli/options.h"

#include "base/output.h"
#include "base/spelling.h"
#include "base/text.h"
#include "cli/console.h"
#include "cli/refusals.h"

#include <inttypes.h>
#include <math.h>

#define HELP_COLUMN 32

struct parser {
    const struct usage *usage;
    int argc, next;
    char **argv;
    bool wants_help;
};

#define each_option(group, entry, usage)                                                                     \
    for (const struct option_group *group = (usage)->groups; group < (usage)->groups + (usage)->group_count; \
         group++)                                                                                            \
        for (const struct option *entry = group->table; entry->id; entry++)

struct match {
    const struct option *option;
    const struct option_group *group;
};

static void add_help_line(struct buffer *out, const struct option *option)
{
    size_t start = out->size;
    bool has_letter = option->id < OPTION_LONG_ONLY;
    buffer_format(out, "  %c%c%c ", has_letter ? '-' : ' ', has_letter ? option->id : ' ',
                  has_letter && option->name ? ',' : ' ');
    if (option->name)
        buffer_format(out, "--%s", option->name);
    if (option->argument != ARGUMENT_NONE)
        buffer_format(out, option->argument == ARGUMENT_REQUIRED ? " %s" : "[=%s]", option->placeholder);
    for (const char *line = option->help; *line;) {
        if (out->size - start >= HELP_COLUMN - 1) {
            buffer_char(out, '\n');
            start = out->size;
        }
        size_t length = strcspn(line, "\n");
        buffer_fill(out, ' ', HELP_COLUMN - (out->size - start));
        buffer_add(out, line, length);
        line += length + (line[length] != '\0');
    }
    buffer_char(out, '\n');
}

static int print_help(const struct usage *usage)
{
    AUTO_BUFFER struct buffer out = {0};
    buffer_format(&out, "usage: ringside %s [OPTIONS]%s\n\n%s\n\n", usage->command, usage->operands,
                  usage->purpose);
    each_option (group, option, usage)
        if (option->help)
            add_help_line(&out, option);
    buffer_format(&out, "\nexamples:\n%s", usage->examples);
    struct output output = output_standard();
    struct error err;
    return output_write(&output, &out, &err) ? EXIT_SUCCESS : console_fail(&err);
}

/* Names are never abbreviated, so that a new option cannot change what an old script means. */
static struct match find(const struct usage *usage, int letter, const char *name)
{
    each_option (group, option, usage)
        if (name ? text_compare(option->name, name) == 0 : option->id == letter)
            return (struct match){option, group};
    return (struct match){0};
}

static bool take(struct parser *parser, struct match match, const char *spelling, const char *value,
                 struct error *err)
{
    enum option_argument argument = match.option->argument;
    const char *following = parser->next < parser->argc ? parser->argv[parser->next] : NULL;
    if (!value && following &&
        (argument == ARGUMENT_REQUIRED || (argument == ARGUMENT_LOOSE && following[0] != '-')))
        value = parser->argv[parser->next++];
    if (argument == (value ? ARGUMENT_NONE : ARGUMENT_REQUIRED))
        return error_set(err, value ? "option %s takes no value" : "option %s needs a value", spelling);
    return match.group->take(match.group->settings, match.option->id, value, err);
}

static bool refuse(const struct usage *usage, const char *typed, struct error *err)
{
    const char *advice = refusals_advise_on_flag(usage->command, typed);
    (void)error_set(err, "option %s is not supported", typed);
    return advice && error_hint(err, "%s", advice);
}

static bool refuse_long(const struct usage *usage, const char *typed, struct error *err)
{
    struct spelling spelling = {typed + 2};
    each_option (group, option, usage)
        if (option->name && option->help)
            spelling_consider(&spelling, option->name);
    (void)refuse(usage, typed, err);
    return !err->hint[0] && spelling.nearest && error_hint(err, "did you mean --%s?", spelling.nearest);
}

static bool parse_long(struct parser *parser, const char *word, struct error *err)
{
    size_t length = strcspn(word, "=");
    AUTO_FREE char *spelling = memory_format("%.*s", (int)length, word);
    struct match match = find(parser->usage, 0, spelling + 2);
    parser->wants_help = text_equal(word, "--help");
    if (!match.option)
        return parser->wants_help || refuse_long(parser->usage, spelling, err);
    return take(parser, match, spelling, word[length] ? word + length + 1 : NULL, err);
}

static bool parse_letters(struct parser *parser, const char *letters, struct error *err)
{
    for (; *letters; letters++) {
        const char spelling[] = {'-', *letters, '\0'};
        struct match match = find(parser->usage, (unsigned char)*letters, NULL);
        parser->wants_help = *letters == 'h';
        if (!match.option)
            return parser->wants_help || refuse(parser->usage, spelling, err);
        if (match.option->argument != ARGUMENT_NONE)
            return take(parser, match, spelling, letters[1] ? letters + 1 : NULL, err);
        if (!take(parser, match, spelling, NULL, err))
            return false;
    }
    return true;
}

int options_refuse(const struct usage *usage, struct error *err)
{
    if (!err->hint[0])
        (void)error_hint(err, "see: ringside %s --help", usage->command);
    console_fail(err);
    return EXIT_USAGE;
}

static bool parse_words(struct parser *parser, struct error *err)
{
    while (parser->next < parser->argc) {
        const char *word = parser->argv[parser->next];
        if (word[0] != '-' || !word[1])
            break;
        parser->next++;
        if (text_equal(word, "--"))
            break;
        bool parsed = word[1] == '-' ? parse_long(parser, word, err) : parse_letters(parser, word + 1, err);
        if (!parsed || parser->wants_help)
            return parsed;
    }
    if (parser->next == parser->argc || parser->usage->operands[0])
        return true;
    const char *word = parser->argv[parser->next],
               *advice = refusals_advise_on_flag(parser->usage->command, word);
    (void)error_set(err, "unexpected argument '%s'%s", word,
                    !advice && find(parser->usage, 'i', NULL).option ? "; give an input with -i" : "");
    return advice && error_hint(err, "%s", advice);
}

int options_parse(const struct usage *usage, int argc, char **argv, int *status)
{
    struct parser parser = {usage, argc, 1, argv, false};
    struct error err;
    if (!parse_words(&parser, &err)) {
        console_suggest_sudo(argc, argv, &err);
        *status = options_refuse(usage, &err);
        return -1;
    }
    if (parser.wants_help)
        *status = print_help(usage);
    return parser.wants_help ? -1 : parser.next;
}

bool options_parse_all(const struct usage *usage, int argc, char **argv, int id, int *status)
{
    struct error err;
    for (int next; (next = options_parse(usage, argc, argv, status)) >= 0; argc -= next, argv += next) {
        if (next == argc)
            return true;
        if (!usage->groups->take(usage->groups->settings, id, argv[next], &err)) {
            *status = options_refuse(usage, &err);
            break;
        }
    }
    return false;
}

bool options_percent(const char *name, const char *value, double max, double *share, struct error *err)
{
    AUTO_FREE char *number = memory_format("%.*s", (int)strlen(value) - text_ends_with(value, "%"), value);
    if (!text_to_double(number, share) || !(*share >= 0 && *share <= max))
        return error_set(err, "%s needs a percentage %s, not '%s'", name,
                         isinf(max) ? "of 0 or more" : "from 0 to 100", value);
    *share /= 100;
    return true;
}

const char *options_name(const struct option *table, int id)
{
    while (table->id != id)
        table++;
    return table->name;
}

bool options_forward(struct option_group group, const char *name, const char *value, struct error *err)
{
    const struct option *option = group.table;
    while (text_compare(option->name, name) != 0)
        option++;
    return group.take(group.settings, option->id, value, err);
}

bool options_number(const char *name, const char *value, uint64_t min, uint64_t max, uint64_t *out,
                    struct error *err)
{
    return (text_to_unsigned(value, out) && *out >= min && *out <= max) ||
           error_set(err, "%s needs a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", name, min, max,
                     value);
}
