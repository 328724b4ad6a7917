#include "catalog/print_format.h"

#include "base/text.h"

#define MAX_WIDTH_DIGITS 3

/* An array starts at a 16-bit offset, and its elements have up to 8 bytes. */
#define MAX_ELEMENTS ((PRINT_FORMAT_BUFFER_SIZE - UINT16_MAX) / 8 - 1)

void print_format_translate(struct bytes format, struct buffer *out)
{
    static const char call[] = "__print_dynamic_array(", of_bytes[] = ", 1)";
    AUTO_BUFFER struct buffer copy = {0};
    buffer_add_bytes(&copy, format);
    const char *start = buffer_terminate(&copy), *rest = start;
    for (const char *at = start; (at = strstr(at, call)); at++) {
        const char *field = at + strlen(call);
        int length = (int)strcspn(field, ",()");
        if (!text_starts_with(field + length, of_bytes))
            continue;
        buffer_add(out, rest, (size_t)(at - rest));
        buffer_format(out, "__print_hex(__get_dynamic_array(%.*s), __get_dynamic_array_len(%.*s))", length,
                      field, length, field);
        rest = field + length + strlen(of_bytes);
    }
    buffer_add(out, rest, format.size - (size_t)(rest - start));
}

/* A star is a length in "%.*s" and "%*p". */
bool print_format_has_modest_widths(const struct tep_event *event)
{
    for (const char *at = event->print_fmt.format; at && (at = strchr(at, '%'));) {
        size_t length = strspn(++at, "-+ #.*0123456789");
        bool is_length = at[length] == 'p' || text_starts_with(at, ".*s");
        for (size_t digits = 0; length; length--, at++) {
            digits = text_is_digit(*at) ? digits + 1 : 0;
            if (digits > MAX_WIDTH_DIGITS || (*at == '*' && !is_length))
                return false;
        }
        at += *at == '%';
    }
    return true;
}

struct printing {
    struct tep_event *event;
    struct bytes raw;
};

static int64_t field_value(const struct printing *printing, const struct tep_format_field *field)
{
    unsigned long long value;
    if (!field || !range_within((uint64_t)field->offset, (uint64_t)field->size, printing->raw.size) ||
        tep_read_number_field((struct tep_format_field *)field, printing->raw.data, &value) != 0)
        return -1;
    return value <= INT32_MAX ? (int64_t)value : -1;
}

/* A number from 0 to INT32_MAX, or -1 for anything else and for what kernels do not use in such places. */
static int64_t value_of(const struct printing *printing, const struct tep_print_arg *arg)
{
    int64_t value = -1;
    if (arg && arg->type == TEP_PRINT_ATOM) {
        value = strtoll(arg->atom.atom, NULL, 0);
    } else if (arg && arg->type == TEP_PRINT_FIELD) {
        value = field_value(printing, tep_find_any_field(printing->event, arg->field.name));
    } else if (arg && arg->type == TEP_PRINT_DYNAMIC_ARRAY_LEN) {
        int64_t place = field_value(printing, arg->dynarray.field);
        value = place < 0 ? -1 : place >> 16;
    } else if (arg && arg->type == TEP_PRINT_OP) {
        int64_t left = value_of(printing, arg->op.left), right = value_of(printing, arg->op.right);
        if (left >= 0 && right > 0 && text_equal(arg->op.op, "/"))
            value = left / right;
        else if (left >= 0 && right >= 0 && text_equal(arg->op.op, "*"))
            value = left * right;
    }
    return value >= 0 && value <= INT32_MAX ? value : -1;
}

static bool is_safe(const struct printing *printing, const struct tep_print_arg *arg);

static bool is_count(const struct printing *printing, const struct tep_print_arg *arg)
{
    return (uint64_t)value_of(printing, arg) <= MAX_ELEMENTS;
}

static bool is_safe_operation(const struct printing *printing, const struct tep_print_arg_op *operation)
{
    if (!is_safe(printing, operation->left) || !is_safe(printing, operation->right))
        return false;
    if (*operation->op == '/' || *operation->op == '%')
        return value_of(printing, operation->right) > 0;
    if (*operation->op == '?')
        return operation->right->type == TEP_PRINT_OP;
    return *operation->op != '[' || is_count(printing, operation->right);
}

static bool is_safe(const struct printing *printing, const struct tep_print_arg *arg)
{
    if (!arg)
        return false;
    switch (arg->type) {
    case TEP_PRINT_FIELD: {
        /* One with no size runs to the end of the sample. */
        const struct tep_format_field *field = tep_find_any_field(printing->event, arg->field.name);
        return !field || field->size || (size_t)field->offset <= printing->raw.size;
    }
    case TEP_PRINT_FLAGS:
        return is_safe(printing, arg->flags.field);
    case TEP_PRINT_SYMBOL:
        return is_safe(printing, arg->symbol.field);
    case TEP_PRINT_TYPE:
        return is_safe(printing, arg->typecast.item);
    case TEP_PRINT_HEX:
    case TEP_PRINT_HEX_STR:
        return is_safe(printing, arg->hex.field) && is_count(printing, arg->hex.size);
    case TEP_PRINT_INT_ARRAY:
        return is_safe(printing, arg->int_array.field) && is_count(printing, arg->int_array.count) &&
               (uint64_t)value_of(printing, arg->int_array.el_size) <= sizeof(uint64_t);
    case TEP_PRINT_OP:
        return is_safe_operation(printing, &arg->op);
    default:
        return true;
    }
}

bool print_format_is_safe(const struct tep_event *event, struct bytes raw)
{
    if (event->flags & (int)TEP_EVENT_FL_FAILED)
        return true;
    /* This one takes its format from the sample. */
    if (event->flags & TEP_EVENT_FL_ISBPRINT)
        return false;
    const struct printing printing = {(struct tep_event *)event, raw};
    for (const struct tep_print_arg *arg = event->print_fmt.args; arg; arg = arg->next)
        if (!is_safe(&printing, arg))
            return false;
    return true;
}
