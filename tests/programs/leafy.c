/* usage: leafy. Spends its time in main > outer > middle > leaf, where leaf needs no frame. It needs no libc.
 */
#define KEPT __attribute__((noinline))

static volatile unsigned sink;

KEPT unsigned leaf(unsigned seed);
KEPT unsigned middle(unsigned count);
KEPT unsigned outer(unsigned count);

unsigned leaf(unsigned seed)
{
    for (unsigned i = 0; i < seed % 8; i++)
        sink = sink % 3 ? sink + i : sink / 2;
    return sink;
}

unsigned middle(unsigned count)
{
    unsigned sum = 0;
    for (unsigned i = 0; i < count; i++)
        sum += i % 5 ? leaf(sum + i) : sink;
    return sum;
}

unsigned outer(unsigned count)
{
    unsigned sum = 0;
    for (unsigned i = 0; i < count; i++)
        sum += middle(sink % 2 + 2);
    return sum;
}

int main(void)
{
    sink = outer(4000000);
    return 0;
}
