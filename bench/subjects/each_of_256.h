/* Applies a macro to each of the names 00 to ff, to make many functions and a table of them. */
#pragma once

/* clang-format off */
#define EACH_OF_16(each, high) \
    each(high##0) each(high##1) each(high##2) each(high##3) each(high##4) each(high##5) each(high##6) each(high##7) \
    each(high##8) each(high##9) each(high##a) each(high##b) each(high##c) each(high##d) each(high##e) each(high##f)
#define EACH_OF_256(each) \
    EACH_OF_16(each, 0) EACH_OF_16(each, 1) EACH_OF_16(each, 2) EACH_OF_16(each, 3) \
    EACH_OF_16(each, 4) EACH_OF_16(each, 5) EACH_OF_16(each, 6) EACH_OF_16(each, 7) \
    EACH_OF_16(each, 8) EACH_OF_16(each, 9) EACH_OF_16(each, a) EACH_OF_16(each, b) \
    EACH_OF_16(each, c) EACH_OF_16(each, d) EACH_OF_16(each, e) EACH_OF_16(each, f)
/* clang-format on */
