#include "capture/target/relatives.h"

#include "base/file.h"
#include "base/text.h"
#include "capture/rights.h"
#include "capture/target/procfs.h"

#include <errno.h>
#include <pwd.h>
#include <unistd.h>

static bool is_foreign(const struct kernel *kernel, int pid)
{
    struct perf_event_attr dummy = {PERF_TYPE_SOFTWARE, sizeof dummy, PERF_COUNT_SW_DUMMY, .disabled = 1,
                                    .exclude_kernel = 1};
    AUTO_CLOSE int fd = kernel->open_event(&dummy, (struct kernel_place){pid, -1, -1});
    return fd == -EACCES || fd == -EPERM;
}

/* We, and the command that we start, may be among a shell's descendants. */
static void add_traceable(int_vector *pids, const struct kernel *kernel, const int_vector *found,
                          size_t *foreign)
{
    vector_each (pid, found) {
        if (int_vector_has(pids, *pid) || *pid == getpid() || procfs_parent_of(*pid) == getpid() ||
            procfs_has_ended(*pid, true))
            continue;
        if (is_foreign(kernel, *pid))
            ++*foreign;
        else
            vector_push(pids, *pid);
    }
}

static void add_found(struct target *target, const struct kernel *kernel, const int_vector *found,
                      size_t *foreign)
{
    target->is_searched = true;
    add_traceable(&target->pids, kernel, found, foreign);
}

void relatives_add_newcomers(int_vector *pids, const struct kernel *kernel)
{
    AUTO_VECTOR int_vector found = {0};
    vector_each (pid, pids)
        vector_push(&found, *pid);
    procfs_add_descendants(&found);
    add_traceable(pids, kernel, &found, &(size_t){0});
}

bool relatives_add_user(struct target *target, const struct kernel *kernel, const char *user, size_t *foreign,
                        struct error *err)
{
    const struct passwd *entry = getpwnam(user);
    uint64_t uid = entry ? entry->pw_uid : 0;
    if (!entry && !(text_to_unsigned(user, &uid) && uid < UINT32_MAX))
        return error_set(err, "-u: there is no user '%s'", user);
    if (!rights_check_any(kernel, "recording needs", err))
        return false;
    AUTO_VECTOR int_vector all = {0}, found = {0};
    procfs_processes(&all);
    vector_each (pid, &all)
        if (procfs_user_of(*pid) == (int64_t)uid)
            vector_push(&found, *pid);
    target->user = user;
    add_found(target, kernel, &found, foreign);
    if (target->pids.count)
        return true;
    if (!*foreign)
        return error_set(err, "-u: user %s has no process running", user);
    (void)error_set(err, "-u: the processes of user %s may not be traced by this user", user);
    return error_hint(err, "use sudo");
}

bool relatives_add_descendants(struct target *target, const struct kernel *kernel, size_t *foreign,
                               struct error *err)
{
    AUTO_VECTOR int_vector found = {0};
    if (!target_processes(&(struct target){target->pids}, &found, err))
        return false;
    size_t named = found.count;
    procfs_add_descendants(&found);
    vector_drop_front(&found, named);
    add_found(target, kernel, &found, foreign);
    return true;
}
