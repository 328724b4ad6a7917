#include "capture/target/target.h"

#include "base/file.h"
#include "base/text.h"
#include "capture/target/procfs.h"

#include <errno.h>
#include <mntent.h>
#include <sched.h>

void target_free(struct target *target)
{
    vector_free(&target->pids);
    vector_free(&target->tids);
    vector_free(&target->cpus);
}

bool target_has_process(const struct target *target, int pid)
{
    if (target_takes_newcomers(target) || int_vector_has(&target->pids, pid))
        return true;
    vector_each (named, &target->pids)
        if (procfs_process_of(*named) == pid)
            return true;
    return false;
}

bool target_check_cpus(const struct target *target, const struct kernel *kernel, const char *verb,
                       int_vector *online, struct error *err)
{
    if (!kernel_online_cpus(kernel, online, err))
        return false;
    vector_each (cpu, &target->cpus)
        if (!int_vector_has(online, *cpu))
            return error_set(err, "cannot %s CPU %d: it is offline, or does not exist", verb, *cpu);
    return true;
}

bool target_explain_foreign_thread(int tid, struct error *err)
{
    (void)error_set(err, "thread %d belongs to another user, or may not be traced", tid);
    err->code = EACCES;
    return false;
}

static bool add_processes_of(const int_vector *ids, const char *what, bool may_be_gone, int_vector *pids,
                             struct error *err)
{
    vector_each (id, ids) {
        int pid = procfs_process_of(*id);
        if (pid <= 0 && may_be_gone)
            continue;
        if (pid <= 0)
            return error_set(err, "cannot record %s %d: it does not exist", what, *id);
        if (!int_vector_has(pids, pid))
            vector_push(pids, pid);
    }
    return true;
}

bool target_processes(const struct target *target, int_vector *pids, struct error *err)
{
    return add_processes_of(&target->pids, "process", target->is_searched, pids, err) &&
           add_processes_of(&target->tids, "thread", false, pids, err);
}

bool target_has_ended(const struct target *target)
{
    vector_each (pid, &target->pids)
        if (!procfs_has_ended(*pid, true))
            return false;
    vector_each (tid, &target->tids)
        if (!procfs_has_ended(*tid, false))
            return false;
    return true;
}

static void add_ids(struct buffer *out, const int_vector *ids, const char *one, const char *several)
{
    if (ids->count)
        buffer_format(out, "%s%s", out->size ? ", " : "", ids->count == 1 ? one : several);
    vector_each (id, ids)
        buffer_format(out, "%c%d", id == ids->items ? ' ' : ',', *id);
}

void target_describe(struct buffer *out, const struct target *target, const char *cgroups)
{
    if (cgroups)
        buffer_format(out, "cgroup %s", cgroups);
    if (target_is_command(target))
        buffer_text(out, target->command_name);
    if (target->user)
        buffer_format(out, "user %s", target->user);
    else
        add_ids(out, &target->pids, "process", "processes");
    add_ids(out, &target->tids, "thread", "threads");
    add_ids(out, &target->cpus, "CPU", "CPUs");
    if (!out->size)
        buffer_text(out, "the whole machine");
}

/* The older hierarchy has the perf controller if it is mounted with it. Otherwise the unified one has. */
static char *find_hierarchy(void)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    char *found = NULL;
    for (const struct mntent *mount; mounts && (mount = getmntent(mounts));) {
        if ((text_equal(mount->mnt_type, "cgroup") && hasmntopt(mount, "perf_event")) ||
            (!found && text_equal(mount->mnt_type, "cgroup2"))) {
            free(found);
            found = memory_string(mount->mnt_dir);
        }
    }
    if (mounts)
        endmntent(mounts);
    return found;
}

/* The kernel refuses such a folder as it does an event that it lacks, so ask with one that it always has. */
static bool lacks_perf_controller(int cgroup)
{
    struct perf_event_attr dummy = {PERF_TYPE_SOFTWARE, sizeof dummy, PERF_COUNT_SW_DUMMY, .disabled = 1,
                                    .exclude_kernel = 1};
    AUTO_CLOSE int fd =
        kernel_real.open_event(&dummy, (struct kernel_place){cgroup, sched_getcpu(), -1, true});
    return fd == -ENOENT || fd == -EBADF || fd == -EINVAL;
}

int target_open_cgroup(const char *name, struct error *err)
{
    AUTO_FREE char *hierarchy = find_hierarchy();
    if (!hierarchy) {
        (void)error_set(err, "cannot record cgroup %s: no cgroup file system with perf events is mounted",
                        name);
        return -1;
    }
    AUTO_FREE char *path =
        text_starts_with(name, hierarchy) ? memory_string(name) : memory_format("%s/%s", hierarchy, name);
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        (void)error_system(err, errno, "cannot record cgroup %s: %s", name, path);
    } else if (lacks_perf_controller(fd)) {
        (void)error_set(err, "cannot record cgroup %s: %s is not a cgroup with the perf_event controller",
                        name, path);
        (void)error_hint(err,
                         "give a folder under %s. The kernel needs CONFIG_CGROUP_PERF, and may attach the "
                         "controller only once another is on: echo +pids >%s/cgroup.subtree_control",
                         hierarchy, hierarchy);
        file_close(&fd);
    }
    return fd;
}
