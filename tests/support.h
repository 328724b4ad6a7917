/* What every unit test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define WITH_SET_UP(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
#define EXIT_SKIPPED 77
#define skip_because(reason) (print_message("%s\n", reason), skip())

#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
#define SANITIZED true
#else
#define SANITIZED false
#endif

#define assert_contains(text, part)                          \
    do {                                                     \
        if (!strstr(text, part))                             \
            fail_msg("'%s' does not hold '%s'", text, part); \
    } while (0)

/* Seeded, so that a failure repeats. */
uint64_t random_below(uint64_t *seed, uint64_t limit);

/*
 * A folder that plays the root of a machine with two kinds of core: cpu_core (type 4) on CPU 0 and
 * cpu_atom (type 10) on CPU 1, and a memory controller. It is removed at exit.
 */
const char *hybrid_root(void);

/* Writes a one-line file below that root, which must have been asked for. */
void hybrid_root_put(const char *name, const char *line);
