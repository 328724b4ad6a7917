/* usage: workload PARSE RENDER. Spends those milliseconds in two functions. */
#include "spin.h"

#include <stdlib.h>

KEPT static void parse(double milliseconds)
{
    spin(milliseconds);
}

KEPT static void render(double milliseconds)
{
    spin(milliseconds);
}

KEPT int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    parse(strtod(argv[1], NULL));
    render(strtod(argv[2], NULL));
    return 0;
}
