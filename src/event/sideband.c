#include "event/sideband.h"

#include <sys/mman.h>

/* Where an MMAP2 record holds either a device and inode, or a build ID. */
#define MMAP2_FILE_OFFSET 40
#define MMAP2_FILE_SIZE 24

#define ARGUMENTS_MAGIC "RINGARGS"
#define ARGUMENTS_CUT 1
#define ARGUMENTS_WITH_CGROUP 2

static void read_file_identity(struct cursor *in, bool has_build_id, struct sideband_mmap *out)
{
    if (has_build_id) {
        size_t size = cursor_u8(in);
        cursor_skip(in, 3);
        out->build_id = cursor_bytes(in, SIDEBAND_BUILD_ID_SIZE);
        out->build_id.size = MIN(out->build_id.size, size);
    } else {
        out->major = cursor_u32(in);
        out->minor = cursor_u32(in);
        out->inode = cursor_u64(in);
        out->generation = cursor_u64(in);
    }
}

bool sideband_decode_mmap(const struct record *record, struct sideband_mmap *out)
{
    struct cursor in = record_body(record);
    unsigned mode = record_cpu_mode(record);
    *out = (struct sideband_mmap){.kernel = mode == PERF_RECORD_MISC_KERNEL ||
                                            mode == PERF_RECORD_MISC_GUEST_KERNEL};
    out->pid = (int32_t)cursor_u32(&in);
    out->tid = (int32_t)cursor_u32(&in);
    out->start = cursor_u64(&in);
    out->size = cursor_u64(&in);
    out->offset = cursor_u64(&in);
    if (record->type == PERF_RECORD_MMAP2) {
        read_file_identity(&in, record->misc & ABI_MISC_MMAP_BUILD_ID, out);
        out->protection = cursor_u32(&in);
        out->flags = cursor_u32(&in);
    } else {
        out->protection = record->misc & PERF_RECORD_MISC_MMAP_DATA ? PROT_READ : PROT_READ | PROT_EXEC;
    }
    out->path = cursor_string(&in);
    return !cursor_overran(&in);
}

static struct sideband_arguments read_arguments(struct cursor in, size_t name_size)
{
    cursor_skip(&in, align_up(name_size, 8) - name_size);
    if (!bytes_start_with(cursor_bytes(&in, strlen(ARGUMENTS_MAGIC)), ARGUMENTS_MAGIC,
                          strlen(ARGUMENTS_MAGIC)))
        return (struct sideband_arguments){0};
    struct sideband_arguments arguments = {.parent_pid = (int32_t)cursor_u32(&in)};
    uint16_t flags = cursor_u16(&in);
    arguments.is_cut = flags & ARGUMENTS_CUT;
    arguments.words = cursor_bytes(&in, cursor_u16(&in));
    if (flags & ARGUMENTS_WITH_CGROUP) {
        cursor_skip(&in, align_up(arguments.words.size, 8) - arguments.words.size);
        arguments.cgroup = cursor_string(&in);
    }
    bool is_valid = !cursor_overran(&in) && arguments.words.size <= SIDEBAND_MAX_ARGUMENTS &&
                    (!arguments.cgroup || strlen(arguments.cgroup) <= SIDEBAND_MAX_CGROUP);
    return is_valid ? arguments : (struct sideband_arguments){0};
}

bool sideband_decode_comm(const struct record *record, struct sideband_comm *out)
{
    struct cursor in = record_body(record);
    out->pid = (int32_t)cursor_u32(&in);
    out->tid = (int32_t)cursor_u32(&in);
    out->name = cursor_string(&in);
    out->exec = record->misc & PERF_RECORD_MISC_COMM_EXEC;
    out->arguments = read_arguments(in, strlen(out->name) + 1);
    return !cursor_overran(&in);
}

bool sideband_decode_task(const struct record *record, struct sideband_task *out)
{
    struct cursor in = record_body(record);
    out->pid = (int32_t)cursor_u32(&in);
    out->parent_pid = (int32_t)cursor_u32(&in);
    out->tid = (int32_t)cursor_u32(&in);
    out->parent_tid = (int32_t)cursor_u32(&in);
    out->time = cursor_u64(&in);
    return !cursor_overran(&in);
}

bool sideband_decode_ksymbol(const struct record *record, struct sideband_ksymbol *out)
{
    struct cursor in = record_body(record);
    out->start = cursor_u64(&in);
    out->size = cursor_u32(&in);
    cursor_u16(&in); /* what made it */
    out->removed = cursor_u16(&in) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
    out->name = cursor_string(&in);
    return !cursor_overran(&in);
}

bool sideband_decode_exit_or_exec(const struct record *record, struct sideband_task *out)
{
    struct sideband_comm comm;
    if (record->type != PERF_RECORD_COMM || !sideband_decode_comm(record, &comm))
        return record->type == PERF_RECORD_EXIT && sideband_decode_task(record, out);
    *out = (struct sideband_task){.pid = comm.pid, .tid = comm.tid};
    return comm.exec;
}

bool sideband_is_valid(const struct record *record)
{
    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        return sideband_decode_mmap(record, &(struct sideband_mmap){0});
    case PERF_RECORD_COMM:
        return sideband_decode_comm(record, &(struct sideband_comm){0});
    case PERF_RECORD_KSYMBOL:
        return sideband_decode_ksymbol(record, &(struct sideband_ksymbol){0});
    default:
        return sideband_decode_task(record, &(struct sideband_task){0});
    }
}

uint64_t sideband_lost_count(const struct record *record)
{
    struct cursor in = record_body(record);
    if (record->type == PERF_RECORD_LOST)
        cursor_u64(&in); /* the event's id */
    return cursor_u64(&in);
}

size_t sideband_begin(struct buffer *out, uint32_t type, uint16_t misc)
{
    struct perf_event_header header = {.type = type, .misc = misc};
    buffer_add(out, &header, sizeof header);
    return out->size - sizeof header;
}

bool sideband_end(struct buffer *out, size_t start)
{
    uint16_t size = (uint16_t)(out->size - start);
    memcpy(out->data + start + offsetof(struct perf_event_header, size), &size, sizeof size);
    return out->size - start <= UINT16_MAX;
}

static void add_name(struct buffer *out, const char *name)
{
    size_t length = strnlen(name, 8 * KIB);
    buffer_add(out, name, length);
    buffer_fill(out, 0, 8 - length % 8);
}

static void add_task(struct buffer *out, int32_t pid, int32_t tid)
{
    buffer_u32(out, (uint32_t)pid);
    buffer_u32(out, (uint32_t)tid);
}

static void end_stamped(struct buffer *out, size_t start, const struct sideband_stamp *stamp)
{
    uint64_t type = stamp->attr->sample_id_all ? stamp->attr->sample_type : 0;
    const struct sample_identity *identity = &stamp->identity;
    if (type & PERF_SAMPLE_TID)
        add_task(out, identity->pid, identity->tid);
    if (type & PERF_SAMPLE_TIME)
        buffer_u64(out, identity->time);
    if (type & PERF_SAMPLE_ID)
        buffer_u64(out, identity->id);
    if (type & PERF_SAMPLE_STREAM_ID)
        buffer_u64(out, identity->id);
    if (type & PERF_SAMPLE_CPU) {
        buffer_u32(out, (uint32_t)identity->cpu);
        buffer_u32(out, 0);
    }
    if (type & PERF_SAMPLE_IDENTIFIER)
        buffer_u64(out, identity->id);
    sideband_end(out, start);
}

void sideband_set_generation(uint8_t *record, uint64_t generation)
{
    store_u64(record + MMAP2_FILE_OFFSET + MMAP2_FILE_SIZE - sizeof generation, generation);
}

void sideband_set_build_id(uint8_t *record, struct bytes build_id)
{
    uint16_t misc = load_u16(record + offsetof(struct perf_event_header, misc)) | ABI_MISC_MMAP_BUILD_ID;
    memcpy(record + offsetof(struct perf_event_header, misc), &misc, sizeof misc);
    uint8_t *field = memset(record + MMAP2_FILE_OFFSET, 0, MMAP2_FILE_SIZE);
    field[0] = (uint8_t)MIN(build_id.size, SIDEBAND_BUILD_ID_SIZE);
    memcpy(field + 4, build_id.data, field[0]);
}

void sideband_encode_mmap(struct buffer *out, const struct sideband_mmap *mmap,
                          const struct sideband_stamp *stamp)
{
    uint16_t misc = mmap->kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    if (!(mmap->protection & PROT_EXEC))
        misc |= PERF_RECORD_MISC_MMAP_DATA;
    size_t start = sideband_begin(out, PERF_RECORD_MMAP2, misc);
    add_task(out, mmap->pid, mmap->tid);
    buffer_u64(out, mmap->start);
    buffer_u64(out, mmap->size);
    buffer_u64(out, mmap->offset);
    buffer_u32(out, mmap->major);
    buffer_u32(out, mmap->minor);
    buffer_u64(out, mmap->inode);
    buffer_u64(out, mmap->generation);
    buffer_u32(out, mmap->protection);
    buffer_u32(out, mmap->flags);
    add_name(out, mmap->path);
    end_stamped(out, start, stamp);
    if (mmap->build_id.size)
        sideband_set_build_id(out->data + start, mmap->build_id);
}

static void add_arguments(struct buffer *out, const struct sideband_arguments *arguments)
{
    unsigned flags =
        (arguments->is_cut ? ARGUMENTS_CUT : 0) | (arguments->cgroup ? ARGUMENTS_WITH_CGROUP : 0);
    const uint16_t flags_and_size[] = {(uint16_t)flags, (uint16_t)arguments->words.size};
    buffer_text(out, ARGUMENTS_MAGIC);
    buffer_u32(out, (uint32_t)arguments->parent_pid);
    buffer_add(out, flags_and_size, sizeof flags_and_size);
    buffer_add_bytes(out, arguments->words);
    buffer_fill(out, 0, align_up(arguments->words.size, 8) - arguments->words.size);
    if (arguments->cgroup)
        add_name(out, arguments->cgroup);
}

void sideband_encode_comm(struct buffer *out, const struct sideband_comm *comm,
                          const struct sideband_stamp *stamp)
{
    size_t start = sideband_begin(out, PERF_RECORD_COMM, comm->exec ? PERF_RECORD_MISC_COMM_EXEC : 0);
    add_task(out, comm->pid, comm->tid);
    add_name(out, comm->name);
    if (sideband_has_arguments(&comm->arguments))
        add_arguments(out, &comm->arguments);
    end_stamped(out, start, stamp);
}

void sideband_encode_task(struct buffer *out, uint32_t type, uint16_t misc, const struct sideband_task *task,
                          const struct sideband_stamp *stamp)
{
    size_t start = sideband_begin(out, type, misc);
    add_task(out, task->pid, task->parent_pid);
    add_task(out, task->tid, task->parent_tid);
    buffer_u64(out, task->time);
    end_stamped(out, start, stamp);
}

void sideband_encode_ksymbol(struct buffer *out, const struct sideband_ksymbol *ksymbol,
                             const struct sideband_stamp *stamp)
{
    const uint16_t type_and_flags[] = {PERF_RECORD_KSYMBOL_TYPE_BPF,
                                       ksymbol->removed ? PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER : 0};
    size_t start = sideband_begin(out, PERF_RECORD_KSYMBOL, 0);
    buffer_u64(out, ksymbol->start);
    buffer_u32(out, ksymbol->size);
    buffer_add(out, type_and_flags, sizeof type_and_flags);
    add_name(out, ksymbol->name);
    end_stamped(out, start, stamp);
}

void sideband_encode_lost(struct buffer *out, uint64_t count, const struct sideband_stamp *stamp)
{
    size_t start = sideband_begin(out, PERF_RECORD_LOST, 0);
    buffer_u64(out, stamp->identity.id);
    buffer_u64(out, count);
    end_stamped(out, start, stamp);
}

void sideband_encode_lost_samples(struct buffer *out, uint64_t count, const struct sideband_stamp *stamp)
{
    size_t start = sideband_begin(out, PERF_RECORD_LOST_SAMPLES, 0);
    buffer_u64(out, count);
    end_stamped(out, start, stamp);
}
