/* An exception that passes some frames, one of which has something to destroy. */
static volatile long sink;

struct Guard {
    ~Guard()
    {
        sink = sink + 1;
    }
};

__attribute__((noinline)) static void dive(int depth)
{
    if (!depth)
        throw 1;
    dive(depth - 1);
    sink = depth;
}

__attribute__((noinline)) static void guarded()
{
    const Guard guard;
    dive(2);
}

int main()
{
    try {
        guarded();
    } catch (int) {
        return 0;
    }
    return 1;
}
