/*
 * Pieces of a text that is never changed while it is read, so that a reader can look ahead. The text ends in
 * a NUL and has no other. Any thread may call these.
 */
#pragma once

#include "base/text.h"

#define BLANKS " \t"
#define DIGITS "0123456789"

/* All zeros stands for a field that is absent. */
struct token {
    const char *start, *end;
};

static inline size_t token_length(struct token token)
{
    return (size_t)(token.end - token.start);
}

/* The arguments of printf's "%.*s". */
#define TOKEN_ARGS(token) (int)token_length(token), (token).start

static inline struct token token_of(const char *string)
{
    return (struct token){string, string + strlen(string)};
}

static inline bool token_starts_with(struct token token, const char *prefix)
{
    return bytes_start_with(bytes_of(token.start, token_length(token)), prefix, strlen(prefix));
}

static inline bool token_ends_with(struct token token, const char *suffix)
{
    size_t length = strlen(suffix);
    return token_length(token) >= length && memcmp(token.end - length, suffix, length) == 0;
}

static inline bool token_is(struct token token, const char *string)
{
    return token_length(token) == strlen(string) && token_starts_with(token, string);
}

/* These two return the first occurrence and the last, or NULL. */
static inline const char *token_find(struct token token, const char *part)
{
    return memmem(token.start, token_length(token), part, strlen(part));
}

static inline const char *token_find_last(struct token token, char c)
{
    return memrchr(token.start, c, token_length(token));
}

static inline bool token_is_made_of(struct token token, const char *characters)
{
    return token.start < token.end && strspn(token.start, characters) >= token_length(token);
}

/* The same for DIGITS, and quicker. */
static inline bool token_is_decimal(struct token token)
{
    const char *at = token.start;
    while (at < token.end && text_is_digit(*at))
        at++;
    return at == token.end && at > token.start;
}

static inline bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static inline struct token token_trim(struct token token)
{
    while (token.start < token.end && is_blank(*token.start))
        token.start++;
    while (token.end > token.start && is_blank(token.end[-1]))
        token.end--;
    return token;
}

static inline bool token_is_blank(struct token token)
{
    return token_length(token_trim(token)) == 0;
}

/* What follows the last blank. */
static inline struct token token_last_word(struct token token)
{
    struct token word = {token.end, token.end};
    while (word.start > token.start && !is_blank(word.start[-1]))
        word.start--;
    return word;
}

/* A line has no newline. The one after the last is empty, and starts at the NUL. */
static inline struct token line_at(const char *start)
{
    return (struct token){start, strchrnul(start, '\n')};
}

static inline struct token line_after(struct token line)
{
    return line_at(line.end + (*line.end != '\0'));
}

/* The line of a text that stops at `end`. */
static inline struct token line_ending_at(const char *text, const char *end)
{
    const char *newline = token_find_last((struct token){text, end}, '\n');
    return (struct token){newline ? newline + 1 : text, end};
}

static inline bool line_is_comment(struct token line)
{
    return line.start[0] == '#' && strchr(BLANKS "=#\n", line.start[1]);
}
