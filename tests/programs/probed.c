/* Calls functions and passes USDT probes with known values. With an argument, it first waits for a line. */
#define _SDT_HAS_SEMAPHORES 1 /* NOLINT(bugprone-reserved-identifier): the header asks for this name */
#include <stdio.h>
#include <sys/sdt.h>

#ifdef __clang__
#define OPAQUE __attribute__((noinline))
#else
#define OPAQUE __attribute__((noipa))
#endif
#define USE(value) __asm__ volatile("" : : "g"(value) : "memory")

struct header {
    short kind;
    char tag[6];
};

struct request {
    long id;
    struct header header;
    const char *path;
    unsigned len;
    struct request *next;
    unsigned urgent : 1;
};

struct slice {
    const char *text;
    long length;
};

struct triple {
    long a, b, c;
};

__attribute__((section(".probes"))) volatile unsigned short shop_order_semaphore, shop_stock_semaphore;
int stock = -7;

OPAQUE int serve(struct request *req, const char *user, int delta)
{
    USE(req);
    USE(user);
    USE(&delta);
    return delta - (int)req->len;
}

OPAQUE long many(char a, double scale, short b, int c, long d, unsigned e, long f, long g, int h, long i)
{
    USE(&scale);
    return a + b + c + d + e + f + g + h + i;
}

OPAQUE struct triple spread(long first, long second)
{
    return (struct triple){first, second, first + second};
}

OPAQUE long cut(struct slice whole, int keep)
{
    USE(whole.text);
    return whole.length - keep;
}

OPAQUE int forward(struct request *req)
{
    return serve(req, "eve", 0);
}

static inline __attribute__((always_inline)) void order(int id, const char *item)
{
    if (shop_order_semaphore)
        DTRACE_PROBE2(shop, order, id, item);
}

int main(int argc, char **argv)
{
    char line[16];
    if (argc > 1 && (puts(argv[1]) < 0 || fflush(stdout) != 0 || !fgets(line, sizeof line, stdin)))
        return 1;
    struct request second = {2, {-3, "put"}, "/b", 20}, first = {1, {4, "get"}, "/a b", 10, &second};
    second.next = &first;
    USE(serve(&first, "ann", -5));
    USE(serve(&second, "\033[2Jbob", 50));
    USE(many(1, 0.5, 2, 3, 4, 5, 6, 7, -8, 9));
    USE(spread(11, 12).c);
    USE(cut((struct slice){"loaf", 4}, 3));
    USE(forward(&first));
    order(-1, "tea");
    order(stock + 9, "jam");
    DTRACE_PROBE1(shop, stock, stock);
    return 0;
}
