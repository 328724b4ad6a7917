#include "binary/symbols/demangle.h"

#include "base/text.h"

#include <demangle.h>
#include <setjmp.h>

/* The C++ demangler takes about 100 bytes of stack for each byte of a name. */
#define LONGEST_CXX_NAME (32 * KIB)

/* Back references let a short name expand without bound. */
#define LONGEST_RESULT (1 * MIB)

struct demangled {
    struct buffer text;
    jmp_buf too_long;
};

static void collect(const char *piece, size_t length, void *context)
{
    struct demangled *out = context;
    if (out->text.size + length > LONGEST_RESULT)
        longjmp(out->too_long, 1);
    buffer_add(&out->text, piece, length);
}

static bool run_demanglers(const char *mangled, struct demangled *out)
{
    if (setjmp(out->too_long))
        return false;
    /* Rust's older names are also valid C++ ones, so it goes first. */
    if (rust_demangle_callback(mangled, DMGL_NO_OPTS, collect, out))
        return true;
    out->text.size = 0;
    return strlen(mangled) <= LONGEST_CXX_NAME &&
           cplus_demangle_v3_callback(mangled, DMGL_NO_RECURSE_LIMIT, collect, out);
}

const char *demangle(const char *name, struct arena *arena)
{
    if (!text_starts_with(name, "_Z") && !text_starts_with(name, "_R"))
        return arena_string(arena, name);
    const char *suffix = strchrnul(name, '@'); /* a version, or "@plt" */
    AUTO_FREE char *mangled = memory_format("%.*s", (int)(suffix - name), name);
    struct demangled out = {0};
    bool done = run_demanglers(mangled, &out);
    buffer_text(&out.text, suffix);
    const char *result = arena_string(arena, done ? buffer_terminate(&out.text) : name);
    buffer_free(&out.text);
    return result;
}
