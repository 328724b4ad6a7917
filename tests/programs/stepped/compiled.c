/* The frames and jumps that compilers make. Build it with -fstack-clash-protection for stack probes. */
#include "subject.h"

#include <alloca.h>
#include <stdarg.h>
#include <unistd.h>

APART void fill(volatile char *bytes, long size)
{
    bytes[0] = bytes[size - 1] = (char)leaf(1);
}

APART long recurse(long n)
{
    if (n < 2)
        return leaf(n);
    long first = recurse(n - 1);
    sink = recurse(n - 2);
    return first ^ sink;
}

long odd(long n);

APART long even(long n)
{
    return n ? odd(n - 1) : leaf(2);
}

APART long odd(long n)
{
    sink = leaf(1);
    return n ? even(n - 1) : 0;
}

APART long choose(long n)
{
    switch (n) {
    case 0:
        return leaf(1) + 1;
    case 1:
        sink = recurse(2);
        /* fall through */
    case 2:
        return even(2);
    case 3:
        return sink * n;
    case 4:
        return odd(1) * leaf(2);
    case 5:
        sink ^= 5;
        break;
    case 6:
        sink -= leaf(3);
        break;
    default:
        return -1;
    }
    return leaf(n) - n;
}

static long (*volatile const functions[])(long) = {leaf, recurse, even, choose};

APART long call_pointer(long n)
{
    return functions[n % 4](2) + n;
}

APART long jump_to_pointer(long n)
{
    sink = leaf(1);
    return functions[n % 4](n % 3);
}

APART long with_alloca(long n)
{
    for (long i = 1; i < 3; i++)
        fill(alloca(n * i + 1), n * i + 1);
    return sink;
}

APART long with_vla(long n)
{
    for (long i = 1; i < 3; i++) {
        volatile char bytes[n * i + 1];
        fill(bytes, n * i + 1);
    }
    return sink;
}

APART long aligned(long n)
{
    _Alignas(128) volatile char bytes[128];
    fill(bytes, sizeof bytes);
    return bytes[0] + n;
}

/* With arguments on the stack too, gcc keeps the way back in a third register. */
APART long aligned_with_vla(long n, long b, long c, long d, long e, long f, long g, long h, long i)
{
    _Alignas(64) volatile char fixed[64];
    volatile char bytes[n + 1];
    fill(fixed, sizeof fixed);
    fill(bytes, n + 1);
    return b + c + d + e + f + g + h + i;
}

APART long sum(int count, ...)
{
    va_list arguments;
    va_start(arguments, count);
    long total = 0;
    while (count--)
        total += va_arg(arguments, long);
    total += (long)va_arg(arguments, double);
    va_end(arguments);
    return total + leaf(1);
}

APART long large_frame(void)
{
    volatile char bytes[40000];
    fill(bytes, sizeof bytes);
    return bytes[0];
}

APART long large_leaf(long n)
{
    volatile char bytes[9000];
    bytes[n] = 1;
    return bytes[n];
}

/* The early return can come before the prologue. */
APART long many_registers(long n)
{
    if (n & 1)
        return n;
    long a = leaf(0), b = leaf(1), c = leaf(0), d = leaf(1), e = leaf(0), f = leaf(1);
    return (a ^ n) + b * c + d * e + f * leaf(0);
}

APART __attribute__((cold)) void rare(void)
{
    sink = leaf(2);
}

APART long with_cold_part(long n)
{
    long first = leaf(1);
    if (n == 3) {
        rare();
        first += leaf(2);
    }
    return first + leaf(1);
}

APART void exit_at(long n)
{
    if (n == 10)
        _exit(0);
}

APART _Noreturn void endless(void)
{
    for (long n = 0;; n++) {
        exit_at(n);
        sink = leaf(2);
    }
}

APART _Noreturn void ends_in_a_call(void)
{
    sink = leaf(2);
    endless();
}

int main(void)
{
    sink = recurse(5) + even(5) + large_frame() + large_leaf(7);
    for (long n = 0; n < 8; n++)
        sink = choose(n);
    for (long n = 0; n < 4; n++)
        sink = call_pointer(n) + jump_to_pointer(n) + many_registers(n) + with_cold_part(n);
    for (long n = 10; n < 6000; n += 5000)
        sink = with_alloca(n) + with_vla(n) + aligned(n) + aligned_with_vla(n, 1, 2, 3, 4, 5, 6, 7, 8);
    sink = sum(9, 1L, 2L, 3L, 4L, 5L, 6L, 7L, 8L, 9L, 0.5);
    ends_in_a_call();
}
