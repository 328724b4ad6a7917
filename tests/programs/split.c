/* usage: split [MILLISECONDS [STATUS]]. Spends 75% of that time in parse() and 25% in render(). */
#include "spin.h"

#include <stdlib.h>

#ifndef PARSE
#define PARSE parse
#endif

KEPT static void PARSE(double milliseconds)
{
    spin(milliseconds);
}

KEPT static void render(double milliseconds)
{
    spin(milliseconds);
}

KEPT int main(int argc, char **argv)
{
    for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 200; left > 0; left -= 100) {
        PARSE(75);
        render(25);
    }
    return argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
}
