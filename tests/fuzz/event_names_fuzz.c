/* The syntax of -e, on a made-up machine. */
#include "fuzzing.h"
#include "support.h"

#include "catalog/selection.h"

#include <errno.h>
#include <fcntl.h>

static int open_nothing(const struct perf_event_attr *attr, struct kernel_place place)
{
    (void)attr;
    (void)place;
    return -ENOENT;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct kernel kernel = {open_nothing};
    static struct catalog catalog;
    if (!catalog.kernel) {
        kernel.root = hybrid_root();
        catalog_open(&catalog, &kernel);
        catalog.tracefs = open("tracing", O_PATH | O_DIRECTORY);
    }
    AUTO_FREE char *text = memory_format("%.*s", (int)size, (const char *)data);
    selection chosen = {0};
    struct error err;
    (void)selection_parse(&chosen, &catalog, text, &err);
    selection_free(&chosen);
    return 0;
}
