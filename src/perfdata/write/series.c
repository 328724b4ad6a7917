#include "perfdata/write/series.h"

#include "base/path.h"
#include "base/text.h"
#include "perfdata/write/occupant.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

void series_open(struct series *series, const char *path, size_t most)
{
    *series = (struct series){memory_string(path), .most = most};
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
        series->path[--length] = '\0';
    const char *name = text_base_name(series->path);
    series->draft = memory_format("%.*s.%s.%d.new", (int)(name - series->path), series->path, name, getpid());
}

void series_close(struct series *series)
{
    free(series->path);
    free(series->draft);
    free(series->latest);
    string_vector_free(&series->kept);
}

static char *next_name(struct series *series)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    series->stamp =
        MAX(series->stamp + 1, (uint64_t)now.tv_sec * 100 + (uint64_t)now.tv_nsec / (10 * NS_PER_MS));
    time_t seconds = (time_t)(series->stamp / 100);
    struct tm local;
    char date[32] = "";
    if (localtime_r(&seconds, &local))
        strftime(date, sizeof date, "%Y%m%d%H%M%S", &local);
    return memory_format("%s.%s%02u", series->path, date, (unsigned)(series->stamp % 100));
}

static bool rename_recording(const char *from, const char *to, struct error *err)
{
    AUTO_PATH struct path old = {0};
    AUTO_PATH struct path new = {0};
    return path_open(&old, from, err) && path_open(&new, to, err) &&
           (renameat(old.folder, old.name, new.folder, new.name) == 0 ||
            error_system(err, errno, "cannot rename %s to %s", from, to));
}

/* Someone may have put a file of their own in its place. */
static void remove_recording(const char *given)
{
    AUTO_PATH struct path path = {0};
    if (!path_open(&path, given, &(struct error){0}))
        return;
    enum occupant occupant = occupant_of(path.folder, path.name);
    if (occupant == OCCUPANT_RECORDING || occupant == OCCUPANT_LINK)
        occupant_remove(path.folder, path.name);
}

const char *series_publish(struct series *series, const char *from, struct error *err)
{
    char *name = next_name(series);
    for (struct stat taken; lstat(name, &taken) == 0; name = next_name(series))
        free(name);
    if (!rename_recording(from, name, err)) {
        free(name);
        return NULL;
    }
    free(series->latest);
    series->latest = name;
    return name;
}

void series_retain(struct series *series, const char *name)
{
    if (!series->most)
        return;
    vector_push(&series->kept, memory_string(name));
    if (series->kept.count > series->most) {
        AUTO_FREE char *oldest = series->kept.items[0];
        vector_drop_front(&series->kept, 1);
        remove_recording(oldest);
    }
}
