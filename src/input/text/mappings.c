#include "input/text/mappings.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>

/* A map holds no NULL, and no pid is this low. */
#define AS_VALUE(pid) ((void *)((intptr_t)(pid) + INT64_C(0x100000000)))

static bool take_literal(const char **text, const char *literal)
{
    bool found = text_starts_with(*text, literal);
    *text += found ? strlen(literal) : 0;
    return found;
}

static bool take_id(const char **text, int32_t *id)
{
    char *end;
    *id = (int32_t)strtol(*text, &end, 10);
    bool found = end != *text;
    *text = end;
    return found;
}

static bool take_ids(const char **text, const char *between, int32_t *pid, int32_t *tid)
{
    return take_id(text, pid) && take_literal(text, between) && take_id(text, tid);
}

int32_t text_mappings_pid(const struct text_mappings *mappings, int32_t tid)
{
    void *pid = map_get(&mappings->threads, (uint32_t)tid);
    return pid ? (int32_t)(intptr_t)pid : tid;
}

const struct space *text_mappings_space(const struct text_mappings *mappings, int32_t pid)
{
    return map_get(&mappings->processes, (uint32_t)pid);
}

/* Takes over the reference. */
static void set_space(struct text_mappings *mappings, int32_t pid, struct space *space)
{
    space_release(map_get(&mappings->processes, (uint32_t)pid));
    if (space)
        map_put(&mappings->processes, (uint32_t)pid, space);
    else
        map_remove(&mappings->processes, (uint32_t)pid);
}

static void set_thread(struct text_mappings *mappings, int32_t pid, int32_t tid)
{
    if (pid != tid && pid > 0)
        map_put(&mappings->threads, (uint32_t)tid, AS_VALUE(pid));
    else
        map_remove(&mappings->threads, (uint32_t)tid);
}

static void set_shared(struct text_mappings *mappings, struct space *space)
{
    space_release(mappings->shared);
    mappings->shared = space;
}

/* Another process's code does not push ours out, since its samples would only be dropped. */
static void share(struct text_mappings *mappings, int32_t pid, const struct mapping *mapping)
{
    const struct mapping *old = space_first_in(mappings->shared, mapping->start, mapping->end);
    const struct mapping *own =
        space_first_in(text_mappings_space(mappings, pid), mapping->start, mapping->end);
    bool replaces_own = old && own && own->object == old->object;
    if (old && !replaces_own && old->object != mapping->object)
        mappings->contested = old->object;
    if (!mappings->consumer->wants(mappings->consumer, mapping->object)) {
        if (replaces_own)
            set_shared(mappings, space_without(mappings->shared, mapping->start, mapping->end));
        return;
    }
    void *first = map_get(&mappings->first_mappers, (uintptr_t)mapping->object);
    bool moved = !old || old->start - old->offset != mapping->start - mapping->offset;
    if (!first)
        map_put(&mappings->first_mappers, (uintptr_t)mapping->object, AS_VALUE(pid));
    else if (first != AS_VALUE(pid) && moved)
        mappings->contested = mapping->object;
    set_shared(mappings, space_with(mappings->shared, mapping));
}

/* " PID/TID: [START(SIZE) @ OFFSET IDENTITY]: PERMISSIONS PATH" */
static bool take_mmap(struct text_mappings *mappings, const char *text)
{
    int32_t pid, tid;
    uint64_t size;
    struct mapping mapping = {.executable = true};
    struct object_identity identity = {OBJECT_FILE};
    if (!take_ids(&text, "/", &pid, &tid) || !take_literal(&text, ": [") ||
        !text_take_hex(&text, &mapping.start) || !take_literal(&text, "(") || !text_take_hex(&text, &size) ||
        !take_literal(&text, ") @ ") || !text_take_hex(&text, &mapping.offset))
        return false;
    if (take_literal(&text, " <"))
        identity.build_id = build_id_parse(&text);
    const char *permissions = strstr(text, "]: "), *blank = permissions ? strchr(permissions + 3, ' ') : NULL;
    if (!blank)
        return false;
    if (pid < 0 || !size || !memchr(permissions, 'x', (size_t)(blank - permissions)))
        return true;
    identity.path = blank + 1;
    mapping.end = saturating_add(mapping.start, size);
    mapping.object = objects_intern(mappings->objects, &identity, 0);
    mappings->any = true;
    share(mappings, pid, &mapping);
    set_thread(mappings, pid, tid);
    set_space(mappings, pid, space_with(map_get(&mappings->processes, (uint32_t)pid), &mapping));
    return true;
}

/* "PID:TID):(PARENT:THREAD)" */
static bool take_fork(struct text_mappings *mappings, const char *text)
{
    int32_t pid, tid, parent, thread;
    if (!take_ids(&text, ":", &pid, &tid) || !take_literal(&text, "):(") ||
        !take_ids(&text, ":", &parent, &thread))
        return false;
    set_thread(mappings, pid, tid);
    if (pid == tid && pid != parent)
        set_space(mappings, pid, space_retain(map_get(&mappings->processes, (uint32_t)parent)));
    return true;
}

bool text_mappings_take(struct text_mappings *mappings, struct token sideband, struct error *err)
{
    AUTO_FREE char *line = memory_format("%.*s", TOKEN_ARGS(sideband));
    const char *text = line + strlen("PERF_RECORD_");
    bool understood = true;
    if (take_literal(&text, "MMAP2 ") || take_literal(&text, "MMAP "))
        understood = take_mmap(mappings, text);
    else if (take_literal(&text, "FORK("))
        understood = take_fork(mappings, text);
    return understood || error_set(err, "this %.*s line is cut or damaged", (int)strcspn(line, " ("), line);
}

void text_mappings_free(struct text_mappings *mappings)
{
    map_each (slot, &mappings->processes)
        space_release(slot->value);
    space_release(mappings->shared);
    map_free(&mappings->processes);
    map_free(&mappings->threads);
    map_free(&mappings->first_mappers);
}

bool text_mappings_read_build_ids(struct objects *objects, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer contents = {0};
    if (!file_read(AT_FDCWD, path, &contents))
        return error_system(err, errno, "cannot read %s", path);
    char *rest = buffer_terminate(&contents);
    take_literal((const char **)&rest, TEXT_BYTE_ORDER_MARK);
    size_t number = 1;
    for (const char *line; (line = text_take_line(&rest)); number++) {
        struct build_id id = build_id_parse(&line);
        size_t blanks = strspn(line, " \t");
        if (*line && (!blanks || (id.size && !line[blanks])))
            return error_set(err, "%s: line %zu is not a build ID and a path, as `perf buildid-list` prints",
                             path, number);
        if (id.size && *line)
            objects_add_build_id(objects, line + blanks, &id);
    }
    return true;
}
