/* Never run: built recordings put their samples in it. */
volatile int sink;

static inline __attribute__((always_inline)) void inner(void)
{
    for (int i = 0; i < 100; i++)
        sink ^= i;
}

#define FUNCTION(name)                        \
    __attribute__((noinline)) void name(void) \
    {                                         \
        sink += __LINE__;                     \
    }

FUNCTION(parse)
FUNCTION(render)
FUNCTION(allocate)
FUNCTION(copy2)

__attribute__((noinline)) void outer(void)
{
    sink++;
    inner();
    sink++;
}

int main(void)
{
    return sink;
}
