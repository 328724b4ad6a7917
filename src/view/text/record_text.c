#include "view/text/record_text.h"

#include "base/text.h"
#include "binary/elf/build_id.h"
#include "perfdata/format.h"

#include <inttypes.h>
#include <sys/mman.h>

static void add_mmap(struct buffer *out, const struct record *record)
{
    struct sideband_mmap mmap;
    sideband_decode_mmap(record, &mmap);
    buffer_format(out, " %d/%d: [%#" PRIx64 "(%#" PRIx64 ") @ %#" PRIx64, mmap.pid, mmap.tid, mmap.start,
                  mmap.size, mmap.offset);
    if (record->type == PERF_RECORD_MMAP) {
        buffer_format(out, "]: %c ", mmap.protection & PROT_EXEC ? 'x' : 'r');
    } else {
        struct build_id id = build_id_from(mmap.build_id);
        if (record->misc & ABI_MISC_MMAP_BUILD_ID)
            buffer_format(out, " <%s>", build_id_text(&id).text);
        else
            buffer_format(out, " %02x:%02x %" PRIu64 " %" PRIu64, mmap.major, mmap.minor, mmap.inode,
                          mmap.generation);
        buffer_format(out, "]: %c%c%c%c ", mmap.protection & PROT_READ ? 'r' : '-',
                      mmap.protection & PROT_WRITE ? 'w' : '-', mmap.protection & PROT_EXEC ? 'x' : '-',
                      mmap.flags & MAP_SHARED ? 's' : 'p');
    }
    text_add_printable(out, mmap.path);
}

static void add_comm(struct buffer *out, const struct record *record)
{
    struct sideband_comm comm;
    sideband_decode_comm(record, &comm);
    buffer_text(out, comm.exec ? " exec: " : ": ");
    text_add_printable(out, comm.name);
    buffer_format(out, ":%d/%d", comm.pid, comm.tid);
}

static void add_task(struct buffer *out, const struct record *record)
{
    struct sideband_task task;
    sideband_decode_task(record, &task);
    buffer_format(out, "(%d:%d):(%d:%d)", task.pid, task.tid, task.parent_pid, task.parent_tid);
}

static void add_switch(struct buffer *out, const struct record *record)
{
    bool leaving = record->misc & PERF_RECORD_MISC_SWITCH_OUT;
    bool preempted = leaving && (record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
    buffer_text(out, leaving ? " OUT" : " IN ");
    buffer_text(out, preempted ? " preempt" : "        ");
    if (record->type == PERF_RECORD_SWITCH_CPU_WIDE) {
        struct cursor in = record_body(record);
        int32_t pid = (int32_t)cursor_u32(&in), tid = (int32_t)cursor_u32(&in);
        buffer_format(out, "  %s pid/tid: %5d/%-5d", leaving ? "next" : "prev", pid, tid);
    }
}

void record_text_add(struct buffer *out, const struct record *record)
{
    buffer_format(out, "PERF_RECORD_%s", format_record_name(record->type));
    if (record_is_in(record, RECORD_TEXT_MMAPS))
        add_mmap(out, record);
    else if (record->type == PERF_RECORD_COMM)
        add_comm(out, record);
    else if (record_is_in(record, RECORD_TEXT_TASKS))
        add_task(out, record);
    else if (record_is_in(record, RECORD_TEXT_SWITCHES))
        add_switch(out, record);
    else
        buffer_format(out, " lost %" PRIu64, sideband_lost_count(record));
}

void record_text_subject(const struct record *record, struct sample_identity *identity)
{
    struct sideband_task task;
    struct cursor in = record_body(record);
    int32_t pid = (int32_t)cursor_u32(&in), tid = (int32_t)cursor_u32(&in);
    if (record->type == PERF_RECORD_COMM || record_is_in(record, RECORD_TEXT_MMAPS))
        task = (struct sideband_task){.pid = pid, .tid = tid};
    else if (!record_is_in(record, RECORD_TEXT_TASKS) || !sideband_decode_task(record, &task))
        return;
    identity->pid = task.pid;
    identity->tid = task.tid;
}
