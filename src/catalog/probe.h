/*
 * The syntax of a probe in -e. Any thread may call these.
 *
 *   probe    = place {"," argument}
 *   place    = ("uprobe:" | "uretprobe:") [binary ":"] function ["%return"]
 *            | ("kprobe:" | "kretprobe:") function ["%return"]
 *            | "usdt:" [binary ":"] provider ":" name | "sdt_" provider ":" name
 *   argument = [name "="] value [":" type]
 *   value    = offset "(" value ")" | "%" register | root {("->" | ".") member}
 */
#pragma once

#include "base/error.h"
#include "base/memory.h"

#define PROBE_RETURN_VALUE "retval"
#define PROBE_MAX_LOADS 8

enum probe_kind {
    PROBE_UPROBE,
    PROBE_USDT,
    PROBE_KPROBE,
};

struct probe_argument {
    char *name;       /* of its field */
    char *value;      /* without the loads around it, and without a "$" before it */
    const char *type; /* as the kernel names it, or NULL for the value's own */
    unsigned number;  /* N if the value is "argN", or else 0 */
    unsigned load_count;
    int32_t loads[PROBE_MAX_LOADS]; /* their offsets, the outermost first */
};

typedef VECTOR(struct probe_argument) probe_argument_vector;

/* All zeros is empty. */
struct probe_spec {
    enum probe_kind kind;
    char *binary;   /* or NULL */
    char *provider; /* for USDT */
    char *function; /* or the name of a USDT probe */
    bool is_return;
    bool may_replace_return_address;
    probe_argument_vector arguments;
};

/* Whether an event's text starts as a probe's does. */
bool probe_has_prefix(const char *text);

/* The length of its place: the text up to its first argument. That is also the name of its event. */
size_t probe_place_length(const char *text);

/* The length of the name that an event gets from this text, whether it is a probe or not. */
size_t probe_event_length(const char *text);

/* Call probe_free() whether these fail or not. The second takes what follows a place. */
bool probe_parse(struct probe_spec *probe, const char *text, struct error *err);
bool probe_parse_arguments(struct probe_spec *probe, const char *text, struct error *err);
void probe_free(struct probe_spec *probe);

/* Whether an event of this name is the one that was typed, whatever its arguments and its spelling. */
bool probe_is_named(const char *typed, const char *name);
