#include "event/synthetic.h"

#define VERSION 1

/* A sample up to the payload's name. */
struct opening {
    struct perf_event_header header;
    uint64_t id, ip;
    int32_t pid, tid;
    uint64_t time;
    int32_t cpu, unused;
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
    };
    return names[kind];
}

void synthetic_encode(struct buffer *out, const struct synthetic *synthetic, const struct sideband_stamp *stamp)
{
    struct bytes name = synthetic->name, data = synthetic->data;
    size_t size = align_up(sizeof(struct opening) + name.size + data.size, 8), end = out->size + size;
    struct opening opening = {
        .header = {PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, (uint16_t)size},
        .id = stamp->identity.id,
        .pid = stamp->identity.pid,
        .tid = stamp->identity.tid,
        .time = stamp->identity.time,
        .cpu = stamp->identity.cpu,
        .raw_size = (uint32_t)(size - offsetof(struct opening, magic)),
        .magic = {'R', 'S'},
        .version = VERSION,
        .kind = (uint8_t)synthetic->kind,
        .depth = synthetic->depth,
        .name_size = (uint16_t)name.size,
        .data_size = (uint32_t)data.size,
        .value = synthetic->value,
    };
    store_u64(buffer_room(out, size) + size - sizeof(uint64_t), 0);
    buffer_add(out, &opening, sizeof opening);
    buffer_add_bytes(out, name);
    buffer_add_bytes(out, data);
    out->size = end;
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
