/* usage: inheritance FILE. Writes there the signal state, limits and descriptors that it was started with. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#define DESCRIPTORS 256

int main(int argc, char **argv)
{
    int flags[DESCRIPTORS];
    for (int fd = 0; fd < DESCRIPTORS; fd++)
        flags[fd] = fcntl(fd, F_GETFL);
    FILE *status = fopen("/proc/self/status", "r"), *out = argc > 1 ? fopen(argv[1], "w") : NULL;
    if (!status || !out)
        return 1;
    for (int fd = 0; fd < DESCRIPTORS; fd++)
        if (flags[fd] >= 0)
            fprintf(out, "descriptor %d: %o\n", fd, (unsigned)flags[fd]);
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strstr(line, "SigIgn") || strstr(line, "SigBlk") || strstr(line, "Umask"))
            fputs(line, out);
    struct rlimit limit;
    /* A sanitizer turns core files off before main() can look. */
    for (int kind = 0; getrlimit(kind, &limit) == 0; kind++)
        if (kind != RLIMIT_CORE)
            fprintf(out, "limit %d: %lu %lu\n", kind, (unsigned long)limit.rlim_cur,
                    (unsigned long)limit.rlim_max);
    return fclose(out) != 0;
}
