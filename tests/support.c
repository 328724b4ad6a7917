#include "support.h"

#include "base/memory.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define DEVICES "sys/bus/event_source/devices/"

uint64_t random_below(uint64_t *seed, uint64_t limit)
{
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return (*seed >> 33) % limit;
}

static char root[] = "/tmp/ringside-test-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

static void remove_root(void)
{
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void hybrid_root_put(const char *name, const char *line)
{
    AUTO_FREE char *path = memory_format("%s/%s", root, name);
    for (char *slash = path + sizeof root; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "%s\n", line);
    fclose(file);
}

const char *hybrid_root(void)
{
    if (!strstr(root, "XXXXXX"))
        return root;
    assert_non_null(mkdtemp(root));
    atexit(remove_root);
    hybrid_root_put("sys/devices/system/cpu/online", "0-1");
    hybrid_root_put(DEVICES "cpu_core/type", "4");
    hybrid_root_put(DEVICES "cpu_core/cpus", "0");
    hybrid_root_put(DEVICES "cpu_core/format/event", "config:0-7,32-35");
    hybrid_root_put(DEVICES "cpu_core/format/umask", "config:8-15");
    hybrid_root_put(DEVICES "cpu_core/format/inv", "config:23");
    hybrid_root_put(DEVICES "cpu_core/format/ldlat", "config1:0-15");
    hybrid_root_put(DEVICES "cpu_core/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3");
    hybrid_root_put(DEVICES "cpu_atom/type", "10");
    hybrid_root_put(DEVICES "cpu_atom/cpus", "1");
    hybrid_root_put(DEVICES "cpu_atom/format/event", "config:0-7");
    hybrid_root_put(DEVICES "uncore_imc/type", "20");
    hybrid_root_put(DEVICES "uncore_imc/cpumask", "0");
    hybrid_root_put(DEVICES "uncore_imc/format/event", "config:0-7");
    hybrid_root_put(DEVICES "uncore_imc/events/reads", "event=0x01");
    hybrid_root_put(DEVICES "uncore_imc/events/reads.unit", "MiB");
    return root;
}
