#include "capture/usertrace/traced.h"

#include "base/file.h"
#include "capture/usertrace/lane_reader.h"

#include <errno.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

/* Touching any other kind of file could raise SIGBUS, or block. */
static bool is_safe_to_map(int file)
{
    struct statfs system;
    int seals = fcntl(file, F_GET_SEALS);
    return seals >= 0 && (seals & F_SEAL_SHRINK) && fstatfs(file, &system) == 0 &&
           system.f_type == TMPFS_MAGIC;
}

static bool map_header(struct traced *traced, int file, struct error *err)
{
    if (!is_safe_to_map(file))
        return error_set(err, "it is not a sealed memory file");
    /* Locks belong to an open file, so we need one of our own. */
    AUTO_FREE char *path = memory_format("/proc/self/fd/%d", file);
    struct stat status;
    traced->fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    if (traced->fd < 0 || fstat(traced->fd, &status) != 0)
        return error_system(err, errno, "cannot open it");
    traced->inode = status.st_ino;
    traced->size = (uint64_t)status.st_size;
    if (traced->size < LAYOUT_FIRST_LANE_OFFSET)
        return error_set(err, "it is too small");
    struct layout_header *header = mmap(NULL, LAYOUT_UNIT, PROT_READ | PROT_WRITE, MAP_SHARED, traced->fd, 0);
    if (header == MAP_FAILED)
        return error_system(err, errno, "cannot map it");
    traced->header = header;
    traced->clock = load_relaxed(&header->clock);
    traced->inner_pid = (int32_t)load_relaxed(&header->pid);
    if (memcmp(header->magic, LAYOUT_MAGIC, sizeof header->magic) != 0)
        return error_set(err, "its header is damaged");
    if (load_relaxed(&header->version) != LAYOUT_VERSION || traced->clock >= LAYOUT_CLOCKS ||
        (traced->clock == LAYOUT_CLOCK_COUNTER && !ARCH_HAS_COUNTER))
        return error_set(err, "its layout is of a later version than this ringside knows");
    return true;
}

static void map_new_lanes(struct traced *traced, bool from_now)
{
    uint32_t count = load_acquire(&traced->header->lane_count);
    while (traced->lanes.count < MIN(count, LAYOUT_MAX_LANES))
        vector_push(&traced->lanes, NULL);
    for (size_t i = 0; i < traced->lanes.count; i++) {
        uint64_t entry = traced->lanes.items[i] ? 0 : load_acquire(&traced->header->lanes[i]);
        if (entry)
            traced->lanes.items[i] = lane_reader_open(traced, entry, from_now);
    }
}

/* A recorder that was leaving as we came may have closed it. */
static void open_gate(const struct traced *traced)
{
    if (!(load_relaxed(&traced->header->gate) & LAYOUT_GATE_RECORDER))
        __atomic_fetch_or(&traced->header->gate, LAYOUT_GATE_RECORDER, __ATOMIC_RELEASE);
}

static void release(struct traced *traced)
{
    vector_each (lane, &traced->lanes)
        if (*lane)
            lane_reader_close(*lane);
    vector_free(&traced->lanes);
    if (traced->header)
        munmap(traced->header, LAYOUT_UNIT);
    file_close(&traced->fd);
    free(traced);
}

struct traced *traced_open(int file, int pid, const struct layout_invitation *invitation, bool invited,
                           struct warnings *warnings)
{
    struct traced *traced = memory_new(struct traced);
    *traced = (struct traced){.pid = pid, .fd = -1, .warnings = warnings};
    struct error why;
    if (!map_header(traced, file, &why)) {
        warnings_add(warnings, "process %d: its trace is left out: %s", pid, why.message);
        release(traced);
        return NULL;
    }
    layout_lock(traced->fd, LAYOUT_LOCK_RECORDER);
    if (!invited) {
        map_new_lanes(traced, true);
        traced->laneless = load_relaxed(&traced->header->laneless);
        /* Children go to one recorder. Any other finds them a moment later, by their mappings. */
        if (!layout_is_locked_elsewhere(traced->fd, LAYOUT_LOCK_RECORDER))
            traced->header->invitation = *invitation;
    }
    open_gate(traced);
    return traced;
}

void traced_close(struct traced *traced)
{
    if (!layout_is_locked_elsewhere(traced->fd, LAYOUT_LOCK_RECORDER))
        __atomic_fetch_and(&traced->header->gate, ~LAYOUT_GATE_RECORDER, __ATOMIC_RELAXED);
    release(traced);
}

bool traced_is_alive(const struct traced *traced)
{
    return layout_is_locked_elsewhere(traced->fd, LAYOUT_LOCK_PROGRAM);
}

static void emit_laneless(struct traced *traced, const struct trace_pass *pass)
{
    uint64_t laneless = load_relaxed(&traced->header->laneless);
    if (laneless <= traced->laneless)
        return;
    struct sideband_stamp stamp = pass->stamp;
    stamp.identity.tid = traced->pid;
    stamp.identity.time = pass->scale->latest.time;
    struct synthetic loss = {SYNTHETIC_LOST, SYNTHETIC_DEEPEST,
                             (int64_t)MIN(laneless - traced->laneless, INT64_MAX)};
    traced->laneless = laneless;
    if (pass->since <= stamp.identity.time)
        synthetic_encode(pass->out, &loss, &stamp);
}

bool traced_read(struct traced *traced, struct trace_pass pass, bool (*flush)(void *context), void *context)
{
    pass.stamp.identity.pid = traced->pid;
    open_gate(traced);
    map_new_lanes(traced, false);
    vector_each (lane, &traced->lanes)
        if (*lane && !lane_reader_read(*lane, &pass, flush, context))
            return false;
    emit_laneless(traced, &pass);
    if (load_relaxed(&traced->header->corrupt))
        warnings_add(traced->warnings, "process %d: it found its trace corrupt, and stopped writing it",
                     traced->pid);
    return true;
}
