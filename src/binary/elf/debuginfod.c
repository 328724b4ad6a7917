#include "binary/elf/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <unistd.h>

typedef void *client_begin(void);
typedef int client_find(void *client, const unsigned char *id, int size, char **path);
typedef void client_end(void *client);

char *debuginfod_fetch(enum debuginfod_file file, const struct build_id *id, struct error *err)
{
    /* Loaded on request: it brings in curl and TLS, which would slow the start of every command. */
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_NODELETE);
    if (!library) {
        (void)error_set(err, "--debuginfod needs libdebuginfod.so.1 (Debian: libdebuginfod1)");
        return NULL;
    }
    client_begin *begin = (client_begin *)dlsym(library, "debuginfod_begin");
    client_end *end = (client_end *)dlsym(library, "debuginfod_end");
    client_find *find = (client_find *)dlsym(
        library, file == DEBUGINFOD_DEBUG ? "debuginfod_find_debuginfo" : "debuginfod_find_executable");
    void *client = begin && find && end ? begin() : NULL;
    char *path = NULL;
    int result = client ? find(client, id->bytes, id->size, &path) : -ENOSYS;
    if (client)
        end(client);
    dlclose(library);
    if (result < 0) {
        (void)error_system(err, -result, "debuginfod failed");
        return NULL;
    }
    close(result);
    return path;
}
