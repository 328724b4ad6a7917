/* The patterns of --focus, --ignore and --hide: POSIX extended ones, with the escapes of pprof's. */
#pragma once

#include "base/error.h"

#include <regex.h>

/* What pprof would take in another sense is refused. After success, the caller calls regfree(). */
bool pattern_compile(regex_t *compiled, const char *pattern, struct error *err);

bool pattern_check(const char *pattern, struct error *err);
