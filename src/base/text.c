#include "base/text.h"

#include <errno.h>
#include <limits.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <wchar.h>

/* Far above any count of CPUs, and low enough that a mistyped range fails at once. */
#define MAX_RANGE 16384

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && text_equal(text + length - suffix_length, suffix);
}

const char *text_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool take_decimal(const char **text, uint64_t *value)
{
    if (!text_is_digit(**text))
        return false;
    char *end;
    errno = 0;
    *value = strtoull(*text, &end, 10);
    *text = end;
    return errno == 0;
}

bool text_take_hex(const char **text, uint64_t *value)
{
    const char *first = *text;
    if (first[0] == '0' && (first[1] | 0x20) == 'x')
        first += 2;
    const char *at = first;
    uint64_t number = 0;
    for (int digit; (digit = text_hex_digit(*at)) >= 0; at++) {
        if (number >> 60)
            return false;
        number = number << 4 | (uint64_t)digit;
    }
    if (at == first)
        return false;
    *value = number;
    *text = at;
    return true;
}

bool text_to_unsigned(const char *text, uint64_t *value)
{
    bool hex = text[0] == '0' && (text[1] | 0x20) == 'x';
    return (hex ? text_take_hex(&text, value) : take_decimal(&text, value)) && !*text;
}

bool text_to_signed(const char *text, int64_t *value)
{
    bool negative = *text == '-';
    uint64_t magnitude;
    if (!text_to_unsigned(text + negative, &magnitude) || magnitude > INT64_MAX)
        return false;
    *value = negative ? -(int64_t)magnitude : (int64_t)magnitude;
    return true;
}

bool text_to_double(const char *text, double *value)
{
    char *end;
    *value = strtod(text, &end);
    return end != text && !*end && isfinite(*value);
}

bool text_to_size(const char *text, uint64_t *bytes, bool *has_unit)
{
    static const char units[] = "bkmg";
    if (!take_decimal(&text, bytes))
        return false;
    if (has_unit)
        *has_unit = *text;
    if (!*text)
        return true;
    const char *unit = strchr(units, *text | 0x20);
    return unit && !text[1] && !__builtin_mul_overflow(*bytes, UINT64_C(1) << (10 * (unit - units)), bytes);
}

bool text_to_nanoseconds(const char *text, size_t length, uint64_t *nanoseconds)
{
    const char *end = text + length;
    uint64_t seconds = 0, fraction = 0;
    if (!length || !text_is_digit(*text))
        return false;
    for (; text < end && text_is_digit(*text); text++) {
        seconds = seconds * 10 + (uint64_t)(*text - '0');
        if (seconds >= UINT64_MAX / NS_PER_SECOND)
            return false;
    }
    if (text < end && *text == '.') {
        text++;
        for (uint64_t unit = NS_PER_SECOND / 10; unit && text < end && text_is_digit(*text); unit /= 10)
            fraction += unit * (uint64_t)(*text++ - '0');
    }
    *nanoseconds = seconds * NS_PER_SECOND + fraction;
    return text == end;
}

bool text_to_duration(const char *text, uint64_t *nanoseconds)
{
    static const struct {
        const char *name;
        uint64_t per_second, seconds;
    } units[] = {{"ns", NS_PER_SECOND, 1}, {"us", 1000000, 1}, {"ms", 1000, 1}, {"s", 1, 1}, {"m", 1, 60},
                 {"h", 1, 3600},           {"d", 1, 86400}};
    size_t length = strspn(text, "0123456789.");
    uint64_t as_seconds;
    for (size_t i = 0; i < countof(units); i++)
        if (text_equal(text + length, units[i].name))
            return text_to_nanoseconds(text, length, &as_seconds) &&
                   !__builtin_mul_overflow(as_seconds / units[i].per_second, units[i].seconds, nanoseconds);
    return false;
}

bool text_to_numbers(const char *text, int_vector *numbers)
{
    for (;; text++) {
        uint64_t first, last;
        if (!take_decimal(&text, &first))
            return false;
        last = first;
        if (*text == '-') {
            text++;
            if (!take_decimal(&text, &last))
                return false;
        }
        if (last < first || last > INT_MAX || last - first > MAX_RANGE)
            return false;
        for (uint64_t number = first; number <= last; number++)
            if (!int_vector_has(numbers, (int)number))
                vector_push(numbers, (int)number);
        if (*text != ',')
            return !*text;
    }
}

char *text_take_line(char **text)
{
    char *line = *text;
    if (!*line)
        return NULL;
    char *end = strchrnul(line, '\n');
    *text = *end ? end + 1 : end;
    while (end > line && end[-1] == '\r')
        end--;
    *end = '\0';
    return line;
}

void text_split(const char *text, const char *separators, string_vector *pieces)
{
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        vector_push(pieces, memory_format("%.*s", (int)length, text));
        text += length;
    }
}

size_t text_decode_wide(const uint8_t *at, size_t size, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = (size_t)__builtin_clz(~((uint32_t)*at << 24));
    if (length < 2 || length > MIN(4, size))
        return 0;
    *code = *at & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (at[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code >= smallest[length] && *code <= 0x10ffff && !surrogate ? length : 0;
}

/* The length of the printable character at `at` in a string, or 0. */
static size_t printable_length(const uint8_t *at)
{
    uint32_t code;
    size_t length = text_decode(at, SIZE_MAX, &code);
    return length && !text_is_control(code) ? length : 0;
}

/* How many leading bytes are printable ASCII, as nearly all are. This looks at eight at a time. */
static size_t count_plain(const char *text, size_t size)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    size_t count = 0;
    for (; count + 8 <= size; count += 8) {
        uint64_t word = load_u64(text + count);
        if (((word - ones * ' ') | (word + ones) | word) & ones * 0x80)
            break;
    }
    while (text[count] >= ' ' && text[count] <= '~')
        count++;
    return count;
}

void text_add_printable(struct buffer *out, const char *text)
{
    size_t plain = count_plain(text, strlen(text));
    buffer_add(out, text, plain);
    for (const uint8_t *at = (const uint8_t *)text + plain; *at;) {
        const uint8_t *run = at;
        for (size_t length; (length = printable_length(at));)
            at += length;
        buffer_add(out, run, (size_t)(at - run));
        if (*at)
            buffer_format(out, "\\x%02x", *at++);
    }
}

static locale_t utf8_locale;

static void open_utf8_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* Names are UTF-8 whatever the user's locale is. One that libc does not know takes a column. */
static size_t character_width(uint32_t code)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_utf8_locale);
    locale_t before = uselocale(utf8_locale);
    int width = wcwidth((wchar_t)code);
    uselocale(before);
    return width < 0 ? 1 : (size_t)width;
}

size_t text_fit(const char *text, size_t *columns)
{
    size_t size = 0;
    while (text[size]) {
        uint32_t code;
        size_t length = text_decode((const uint8_t *)text + size, SIZE_MAX, &code);
        size_t width = length > 1 ? character_width(code) : 1;
        if (width > *columns)
            break;
        *columns -= width;
        size += MAX(length, 1);
    }
    return size;
}

size_t text_width(const char *text)
{
    size_t plain = count_plain(text, strlen(text)), left = SIZE_MAX;
    text_fit(text + plain, &left);
    return plain + (SIZE_MAX - left);
}

void text_replace_separator(struct buffer *out, size_t start, const char *separator, char other)
{
    uint32_t code;
    size_t length = MAX(text_decode((const uint8_t *)separator, strlen(separator), &code), 1), kept = start;
    for (size_t at = start; at < out->size;) {
        bool is_match = out->size - at >= length && memcmp(out->data + at, separator, length) == 0;
        out->data[kept++] = is_match ? (uint8_t)other : out->data[at];
        at += is_match ? length : 1;
    }
    out->size = kept;
}
