#include "binary/symbols/demangle.h"

#include "base/text.h"

#include <demangle.h>
#include <setjmp.h>

/* The C++ demangler takes about 100 bytes of stack for each byte of a name. */
#define LONGEST_CXX_NAME (32 * KIB)

/* Back references let a short name expand without bound. */
#define LONGEST_RESULT (1 * MIB)

#define OCAML_PREFIX "caml"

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

static bool is_ocaml(const char *name)
{
    return text_starts_with(name, OCAML_PREFIX) && name[strlen(OCAML_PREFIX)] >= 'A' &&
           name[strlen(OCAML_PREFIX)] <= 'Z';
}

/* The byte that a "$xx" at the start of the text stands for, or 0. */
static char ocaml_escape(const char *text)
{
    if (text[0] != '$' || text_hex_digit(text[1]) < 0 || text_hex_digit(text[2]) < 0)
        return 0;
    return (char)(text_hex_digit(text[1]) << 4 | text_hex_digit(text[2]));
}

/* Modules are joined by "__", or from OCaml 5.1 on by a dot. */
static const char *demangle_ocaml(const char *name, struct arena *arena)
{
    AUTO_BUFFER struct buffer text = {0};
    for (const char *at = name + strlen(OCAML_PREFIX); *at;) {
        if (text_starts_with(at, "__")) {
            buffer_char(&text, '.');
            at += strlen("__");
        } else if (ocaml_escape(at)) {
            buffer_char(&text, ocaml_escape(at));
            at += strlen("$xx");
        } else {
            buffer_char(&text, *at++);
        }
    }
    return arena_string(arena, buffer_terminate(&text));
}

const char *demangle(const char *name, struct arena *arena)
{
    if (is_ocaml(name))
        return demangle_ocaml(name, arena);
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
