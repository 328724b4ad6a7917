#include "capture/node/naming.h"

#include "binary/symbols/v8_name.h"
#include "capture/capture.h"
#include "capture/node/files.h"
#include "capture/node/survey.h"
#include "capture/target/procfs.h"
#include "process/classify.h"

#include <sys/statvfs.h>
#include <unistd.h>

#define VARIABLE "NODE_OPTIONS"
#define LIKELY_PIDS 256
#define THREAD_MEMORY (10 * NS_PER_SECOND)
#define SWEEP_PERIOD (100 * NS_PER_MS)

/* How long a Node that outlives the recording gets to finish starting. */
#define LONGEST_START NS_PER_SECOND
#define START_CHECK_US 10000

struct node_namer {
    struct producer producer;
    char *caveat;

    pthread_mutex_t lock;
    struct map files; /* by pid */
    struct map seen_threads;
    uint64_t swept_at, forgotten_at;
};

static bool can_create_in(const char *folder)
{
    struct statvfs space;
    if (access(folder, W_OK | X_OK) != 0 || statvfs(folder, &space) != 0)
        return false;
    /* Root passes the first test in /proc and /sys, which have no blocks. */
    return space.f_bavail && (space.f_favail || !space.f_files);
}

static void check_folders(struct error *obstacle)
{
    for (int pid = getpid(), end = pid + LIKELY_PIDS; pid < end; pid++) {
        AUTO_FREE char *path = memory_format("/tmp/perf-%d.map", pid);
        struct stat status;
        if (lstat(path, &status) == 0 && status.st_uid != geteuid())
            error_format(obstacle, 0, "V8 might have to replace %s, which is another user's", path);
    }
    if (!can_create_in("."))
        error_format(obstacle, 0, "V8 could not write its log in this folder");
    if (!can_create_in("/tmp"))
        error_format(obstacle, 0, "V8 could not write its map in /tmp");
}

/* V8 maps code many times a second, but only a thread's first mapping can mean a new isolate. */
static bool note_thread(struct node_namer *namer, int32_t tid)
{
    uint64_t now = thread_now();
    if (now - namer->forgotten_at > THREAD_MEMORY) {
        map_free(&namer->seen_threads);
        namer->forgotten_at = now;
    }
    bool is_new = !map_get(&namer->seen_threads, (uint32_t)tid);
    map_put(&namer->seen_threads, (uint32_t)tid, namer);
    return is_new;
}

/* An isolate opens its files before it maps any code. */
static void see_mapping(struct producer *producer, const struct sideband_mmap *mmap)
{
    struct node_namer *namer = container_of(producer, struct node_namer, producer);
    bool is_node = v8_is_node_path(mmap->path), is_jit = classify_kind(mmap) == OBJECT_JIT;
    WITH_LOCK(&namer->lock);
    struct node_files *files = map_get(&namer->files, (uint32_t)mmap->pid);
    if (!files && !is_node && !is_jit)
        return;
    if (!files) {
        files = node_files_new(producer->capture->model->objects, mmap->pid, is_node);
        map_put(&namer->files, (uint32_t)mmap->pid, files);
    }
    bool may_be_isolate = is_jit ? note_thread(namer, mmap->tid) : false;
    if (may_be_isolate || node_files_are_due(files))
        node_files_take(files);
}

/* Returns whether a process that lives has yet to make its files. */
static bool sweep(struct node_namer *namer)
{
    bool any_due = false;
    CLEANUP(map_free) struct map before = map_copy(&namer->files);
    map_each (slot, &before) {
        bool has_ended = procfs_has_ended((int)slot->key, true);
        if (has_ended || node_files_are_due(slot->value))
            node_files_take(slot->value);
        if (!has_ended) {
            any_due |= node_files_are_due(slot->value);
            continue;
        }
        node_files_free(slot->value);
        map_remove(&namer->files, slot->key);
    }
    namer->swept_at = thread_now();
    return any_due;
}

static bool namer_drain(struct producer *producer, struct worker *worker, bool last, struct error *err)
{
    (void)worker;
    (void)last;
    (void)err;
    struct node_namer *namer = container_of(producer, struct node_namer, producer);
    WITH_LOCK(&namer->lock);
    if (thread_now() - namer->swept_at >= SWEEP_PERIOD)
        sweep(namer);
    return true;
}

static void namer_stop(struct producer *producer)
{
    struct node_namer *namer = container_of(producer, struct node_namer, producer);
    for (uint64_t end = thread_now() + LONGEST_START; thread_now() < end; usleep(START_CHECK_US)) {
        bool any_due = sweep(namer);
        if (!any_due)
            break;
    }
}

static bool namer_open(struct producer *producer, struct error *err)
{
    (void)err;
    producer->caveat = container_of(producer, struct node_namer, producer)->caveat;
    return true;
}

static void namer_close(struct producer *producer)
{
    struct node_namer *namer = container_of(producer, struct node_namer, producer);
    /* A command that ran on after the recording may have started more workers. */
    map_each (slot, &namer->files) {
        node_files_take(slot->value);
        node_files_free(slot->value);
    }
    map_free(&namer->files);
    map_free(&namer->seen_threads);
    free(namer->caveat);
    free(namer);
}

static void add_options(struct node_namer *namer, enum node_naming naming, char *const *command,
                        const struct target *target)
{
    const char *set = getenv(VARIABLE), *own = set ? set : "";
    struct node_survey survey = node_survey_command(command, own);
    if (survey.has_own_map || (naming == NODE_NAMING_IF_SAFE && !survey.starts_node))
        return;
    if (!*survey.obstacle.message)
        check_folders(&survey.obstacle);
    if (target->no_inherit)
        error_format(&survey.obstacle, 0, "--no-inherit would hide the files of workers and children");
    if (naming == NODE_NAMING_IF_SAFE && *survey.obstacle.message) {
        namer->caveat = memory_format("JavaScript will have no names, since %s; see docs/node.md",
                                      survey.obstacle.message);
        return;
    }
    /* Ours come first, so that the user's can undo them. */
    AUTO_FREE char *both = memory_format(NODE_OUR_FLAGS "%s%s", *own ? " " : "", own);
    setenv(VARIABLE, both, 1);
    namer->producer.see_mapping = see_mapping;
    namer->producer.drain = namer_drain;
    namer->producer.stop = namer_stop;
}

struct producer *node_naming_new(enum node_naming naming, char *const *command, const struct target *target)
{
    struct node_namer *namer = memory_new(struct node_namer);
    namer->producer = (struct producer){.open = namer_open, .close = namer_close};
    if (naming != NODE_NAMING_NEVER && !target_attaches(target) && !target->whole_cpus)
        add_options(namer, naming, command, target);
    return &namer->producer;
}
