#include "view/text/synthetic_text.h"

#include "base/text.h"

static void add_name(struct buffer *out, struct bytes name)
{
    char text[KIB];
    size_t length = MIN(name.size, sizeof text - 1);
    memcpy(text, name.data, length);
    text[length] = 0;
    text_add_printable(out, text);
}

static void add_value(struct buffer *out, const char *label, int64_t value)
{
    buffer_text(out, label);
    buffer_decimal(out, value, 0, ' ');
}

void synthetic_text_add(struct buffer *out, const struct synthetic *synthetic)
{
    if (synthetic->kind == SYNTHETIC_LOST) {
        add_value(out, "events=", synthetic->value);
        return;
    }
    if (synthetic->kind == SYNTHETIC_END && synthetic->value < 0) {
        buffer_text(out, "[unknown]");
        return;
    }
    add_name(out, synthetic->name);
    if (synthetic->kind == SYNTHETIC_END)
        add_value(out, " ns=", synthetic->value);
    if (synthetic->kind == SYNTHETIC_MARK)
        add_value(out, " value=", synthetic->value);
    if (synthetic->kind == SYNTHETIC_DATA)
        buffer_text(out, " bytes=");
    buffer_hex_bytes(out, synthetic->data);
}
