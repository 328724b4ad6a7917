// Spends 300 ms in work(int), and 100 ms in work(double).
#include "spin.h"

KEPT static void work(int milliseconds)
{
    spin(milliseconds);
}

KEPT static void work(double milliseconds)
{
    spin(milliseconds);
}

int main()
{
    work(300);
    work(100.0);
}
