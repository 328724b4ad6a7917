/* usage: calls COUNT. Makes that many lseek calls with the offsets 0, 1, 2..., then faults on a known array.
 */
#include "spin.h"

#include <stdlib.h>
#include <unistd.h>

static volatile char table[1 << 20] = {1};

KEPT static void seek(long count)
{
    for (long i = 0; i < count; i++)
        lseek(777, i, SEEK_SET);
}

KEPT int main(int argc, char **argv)
{
    seek(argc > 1 ? strtol(argv[1], NULL, 10) : 0);
    for (size_t i = 0; i < sizeof table; i += 4096)
        table[i] = 2;
    usleep(2000);
    return 0;
}
