#include "capture/target/procfs.h"

#include "base/file.h"
#include "base/text.h"
#include "binary/object.h"
#include "binary/symbols/kallsyms.h"
#include "capture/sideband/text_copies.h"

#include <sys/mman.h>
#include <unistd.h>

static void list_numbers(const char *folder, int_vector *numbers)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    file_list(AT_FDCWD, folder, &names);
    vector_each (name, &names) {
        int64_t number;
        if (text_to_signed(*name, &number))
            vector_push(numbers, (int)number);
    }
}

bool procfs_has_our_pids(void)
{
    char self[16] = "";
    int64_t pid;
    return readlink("/proc/self", self, sizeof self - 1) > 0 && text_to_signed(self, &pid) && pid == getpid();
}

void procfs_processes(int_vector *pids)
{
    list_numbers("/proc", pids);
}

void procfs_threads(int pid, int_vector *tids)
{
    AUTO_FREE char *folder = memory_format("/proc/%d/task", pid);
    list_numbers(folder, tids);
}

static int64_t status_number(int tid, const char *label)
{
    AUTO_FREE char *status = file_read_line(AT_FDCWD, "/proc/%d/status", tid);
    const char *line = status ? strstr(status, label) : NULL;
    return line ? strtoll(line + strlen(label), NULL, 10) : -1;
}

int procfs_process_of(int tid)
{
    return (int)status_number(tid, "\nTgid:");
}

int procfs_parent_of(int pid)
{
    return (int)status_number(pid, "\nPPid:");
}

int64_t procfs_user_of(int pid)
{
    return status_number(pid, "\nUid:");
}

char *procfs_cgroup_of(int pid)
{
    AUTO_FREE char *path = memory_format("/proc/%d/cgroup", pid);
    AUTO_BUFFER struct buffer text = {0};
    if (!file_read(AT_FDCWD, path, &text))
        return NULL;
    /* A line is "ID:CONTROLLERS:PATH". Version 2 has the ID 0, and comes last. */
    for (char *rest = buffer_terminate(&text), *line; (line = text_take_line(&rest));) {
        char *cgroup = strstr(line, ":/");
        if (!cgroup)
            continue;
        *cgroup++ = '\0';
        if (text_equal(line, "0:") || strstr(line, "perf_event"))
            return strlen(cgroup) <= SIDEBAND_MAX_CGROUP ? memory_string(cgroup) : NULL;
    }
    return NULL;
}

bool procfs_has_ended(int tid, bool whole)
{
    AUTO_FREE char *status = file_read_line(AT_FDCWD, "/proc/%d/status", tid);
    return !status || (strstr(status, "\nState:\tZ") && (!whole || strstr(status, "\nThreads:\t1\n")));
}

void procfs_add_descendants(int_vector *pids)
{
    AUTO_VECTOR int_vector all = {0};
    procfs_processes(&all);
    AUTO_FREE int *parents = memory_zeroed(all.count, sizeof *parents);
    for (size_t i = 0; i < all.count; i++)
        parents[i] = procfs_parent_of(all.items[i]);
    for (size_t found = 0; found < pids->count; found++)
        for (size_t i = 0; i < all.count; i++)
            if (parents[i] == pids->items[found] && !int_vector_has(pids, all.items[i]))
                vector_push(pids, all.items[i]);
}

static bool take_hex_then(const char **at, char separator, uint64_t *value)
{
    return text_take_hex(at, value) && *(*at)++ == separator;
}

/* "start-end rwxp offset major:minor inode   path" */
static bool parse_mapping(const char *at, struct sideband_mmap *out)
{
    uint64_t end, major, minor;
    if (!take_hex_then(&at, '-', &out->start) || !take_hex_then(&at, ' ', &end) || strnlen(at, 5) < 5)
        return false;
    out->size = end - out->start;
    out->protection =
        (at[0] == 'r' ? PROT_READ : 0) | (at[1] == 'w' ? PROT_WRITE : 0) | (at[2] == 'x' ? PROT_EXEC : 0);
    out->flags = at[3] == 's' ? MAP_SHARED : MAP_PRIVATE;
    at += 5;
    if (!take_hex_then(&at, ' ', &out->offset) || !take_hex_then(&at, ':', &major) ||
        !take_hex_then(&at, ' ', &minor))
        return false;
    char *path;
    out->major = (uint32_t)major;
    out->minor = (uint32_t)minor;
    out->inode = strtoull(at, &path, 10);
    path += strspn(path, " ");
    out->path = *path ? path : "//anon";
    return true;
}

struct procfs_maps procfs_read_maps(int pid, bool data)
{
    struct procfs_maps maps = {.text = file_read_line(AT_FDCWD, "/proc/%d/maps", pid)};
    /* A thread that has exited shows no mappings, and the first one may have. */
    AUTO_VECTOR int_vector tids = {0};
    if (!maps.text || !*maps.text)
        procfs_threads(pid, &tids);
    for (size_t i = 0; i < tids.count && !(maps.text && *maps.text); i++) {
        free(maps.text);
        maps.text = file_read_line(AT_FDCWD, "/proc/%d/task/%d/maps", pid, tids.items[i]);
    }
    for (char *rest = maps.text, *line; maps.text && (line = text_take_line(&rest));) {
        struct sideband_mmap mmap = {.pid = pid, .tid = pid};
        if (parse_mapping(line, &mmap) && (data || (mmap.protection & PROT_EXEC)))
            vector_push(&maps.all, mmap);
    }
    return maps;
}

void procfs_maps_free(struct procfs_maps *maps)
{
    vector_free(&maps->all);
    free(maps->text);
}

void procfs_synthesize_process(int pid, bool may_read, struct sideband_stamp stamp, struct buffer *out)
{
    AUTO_VECTOR int_vector tids = {0};
    procfs_threads(pid, &tids);
    stamp.identity.pid = pid;
    vector_each (tid, &tids) {
        AUTO_FREE char *name = file_read_line(AT_FDCWD, "/proc/%d/task/%d/comm", pid, *tid);
        stamp.identity.tid = *tid;
        if (name)
            sideband_encode_comm(out, &(struct sideband_comm){pid, *tid, name, false}, &stamp);
    }
    stamp.identity.tid = pid;
    CLEANUP(procfs_maps_free) struct procfs_maps maps = procfs_read_maps(pid, true);
    vector_each (mmap, &maps.all)
        if (stamp.attr->mmap_data || (mmap->protection & PROT_EXEC))
            sideband_encode_mmap(out, mmap, &stamp);
    text_copies_synthesize(&maps, pid, may_read, &stamp, out);
}

static void add_kernel_mapping(const char *path, const char *module, struct sideband_mmap mmap,
                               const struct sideband_stamp *stamp, struct buffer *out)
{
    struct build_id id = build_id_of_kernel(module);
    mmap.pid = -1;
    mmap.build_id = build_id_bytes(&id);
    mmap.protection = PROT_READ | PROT_EXEC;
    mmap.path = path;
    mmap.kernel = true;
    sideband_encode_mmap(out, &mmap, stamp);
}

void procfs_synthesize_kernel(struct sideband_stamp stamp, struct buffer *out)
{
    AUTO_VECTOR module_vector modules = {0};
    kallsyms_modules(&modules);
    /* Finding the end of the kernel's code takes all of kallsyms, so it runs up to the first module. */
    struct kallsyms_text text = kallsyms_text();
    uint64_t start = text.address ? text.address : UINT64_C(1) << 63, end = UINT64_MAX;
    vector_each (module, &modules)
        if (module->start > start)
            end = MIN(end, module->start);
    AUTO_FREE char *kernel = memory_format(OBJECT_KERNEL_PATH "%s", text.name);
    add_kernel_mapping(kernel, NULL,
                       (struct sideband_mmap){.start = start, .size = end - start, .offset = text.address},
                       &stamp, out);
    vector_each (module, &modules) {
        /* A module's size includes data that lies elsewhere, so it may seem to reach into the next. */
        uint64_t size = module->size;
        vector_each (other, &modules)
            if (other->start > module->start)
                size = MIN(size, other->start - module->start);
        AUTO_FREE char *path = memory_format("[%s]", module->name);
        add_kernel_mapping(path, module->name, (struct sideband_mmap){.start = module->start, .size = size},
                           &stamp, out);
    }
}
