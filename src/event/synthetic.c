#include "event/synthetic.h"

#define VERSION 1

/* A sample up to its CPU. */
struct opening {
    struct perf_event_header header;
    uint64_t id, ip;
    int32_t pid, tid;
    uint64_t time;
    int32_t cpu, unused;
};

/* The raw field up to the name. */
struct payload {
    uint32_t raw_size;
    uint8_t magic[2], version, kind;
    uint16_t depth, name_size;
    uint32_t data_size;
    int64_t value;
};

const char *synthetic_name(enum synthetic_kind kind)
{
    static const char *const names[SYNTHETIC_KINDS] = {
        [SYNTHETIC_BEGIN] = "ringside:begin", [SYNTHETIC_END] = "ringside:end",
        [SYNTHETIC_MARK] = "ringside:mark",   [SYNTHETIC_DATA] = "ringside:data",
        [SYNTHETIC_NOTE] = "ringside:note",   [SYNTHETIC_LOST] = "ringside:lost",
        [SYNTHETIC_WAIT] = "ringside:wait",
    };
    return names[kind];
}

size_t synthetic_begin(struct buffer *out, const struct sample_identity *identity, uint64_t ip, uint16_t misc)
{
    struct opening opening = {{PERF_RECORD_SAMPLE, misc},
                              identity->id,
                              ip,
                              identity->pid,
                              identity->tid,
                              identity->time,
                              identity->cpu};
    buffer_add(out, &opening, sizeof opening);
    return out->size - sizeof opening;
}

void synthetic_end(struct buffer *out, size_t start, const struct synthetic *synthetic)
{
    size_t size = align_up(sizeof(struct payload) + synthetic->name.size + synthetic->data.size, 8);
    size_t end = out->size + size;
    struct payload payload = {
        .raw_size = (uint32_t)(size - sizeof payload.raw_size),
        .magic = {'R', 'S'},
        .version = VERSION,
        .kind = (uint8_t)synthetic->kind,
        .depth = synthetic->depth,
        .name_size = (uint16_t)synthetic->name.size,
        .data_size = (uint32_t)synthetic->data.size,
        .value = synthetic->value,
    };
    store_u64(buffer_room(out, size) + size - sizeof(uint64_t), 0);
    buffer_add(out, &payload, sizeof payload);
    buffer_add_bytes(out, synthetic->name);
    buffer_add_bytes(out, synthetic->data);
    out->size = end;
    sideband_end(out, start);
}

void synthetic_encode(struct buffer *out, const struct synthetic *synthetic,
                      const struct sideband_stamp *stamp)
{
    size_t start = synthetic_begin(out, &stamp->identity, 0, PERF_RECORD_MISC_USER);
    synthetic_end(out, start, synthetic);
}

bool synthetic_decode(struct bytes raw, struct synthetic *out)
{
    struct cursor in = cursor_over(raw);
    bool ours = bytes_start_with(cursor_bytes(&in, 2), "RS", 2) && cursor_u8(&in) == VERSION;
    out->kind = cursor_u8(&in);
    out->depth = cursor_u16(&in);
    size_t name_size = cursor_u16(&in), data_size = cursor_u32(&in);
    out->value = (int64_t)cursor_u64(&in);
    out->name = cursor_bytes(&in, name_size);
    out->data = cursor_bytes(&in, data_size);
    return ours && !cursor_overran(&in) && out->kind && out->kind < SYNTHETIC_KINDS;
}
