/* Works in short bursts of uneven length between sleeps, and prints the nanoseconds of CPU time that it used.
 */
#include "spin.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int longest = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 20000;
    unsigned seed = 1;
    for (int nap = 0; nap < 600; nap++) {
        for (volatile int left = rand_r(&seed) % longest; left > 0; left--)
            continue;
        usleep(100 + rand_r(&seed) % 1000);
    }
    printf("%.0f\n", cpu_milliseconds() * 1e6);
    return 0;
}
