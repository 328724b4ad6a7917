/* The slow server of docs/walkthrough.md. It answers made-up requests until it is stopped. */
#include <stdio.h>
#include <unistd.h>

#define FIELDS 2000

static unsigned keys[FIELDS];

/* Returns how many distinct keys the request has. */
__attribute__((noinline)) static int parse(unsigned request)
{
    int count = 0;
    for (int field = 0; field < FIELDS; field++) {
        unsigned key = (request + (unsigned)field) * 2654435761U;
        int seen = 0;
        while (seen < count && keys[seen] != key)
            seen++;
        keys[seen] = key;
        count += seen == count;
    }
    return count;
}

__attribute__((noinline)) static size_t reply(int count)
{
    size_t size = 0;
    for (int i = 0; i < count; i++) {
        char line[16];
        size += (size_t)snprintf(line, sizeof line, "%u\n", keys[i]);
    }
    return size;
}

int main(void)
{
    for (unsigned request = 0; reply(parse(request)); request++)
        usleep(100);
    return 0;
}
