/* Why the kernel refuses an event to this process, and what would make it agree. */
#pragma once

#include "capture/target/target.h"
#include "catalog/selection.h"

/* The highest kernel.perf_event_paranoid that allows each to everyone. */
enum paranoia {
    PARANOIA_TRACEPOINTS = -1,
    PARANOIA_WHOLE_CPUS,
    PARANOIA_KERNEL,
    PARANOIA_OWN_PROGRAMS,
};

struct right {
    const char *subject; /* with its verb, as in "tracepoints need" */
    enum paranoia paranoia;
};

/* The most that any of the events asks for, so that one step unlocks them all. */
struct right rights_needed(const struct target *target, const selection *chosen, bool only_counts);

/* Whether the setting is higher, and no capability of this process makes up for that. */
bool rights_are_lacking(const struct kernel *kernel, enum paranoia needed);

/* The step to take after a refusal. The caller frees it. */
char *rights_remedy(const struct kernel *kernel, enum paranoia needed);

/* Sets the error for EACCES or EPERM. Its code is EACCES if sudo would help. */
bool rights_explain_refusal(const struct kernel *kernel, struct right needed, struct error *err);

/* Fails in that way if the kernel refuses every event, which a trial would take for a lack of counters. */
bool rights_check_any(const struct kernel *kernel, const char *subject, struct error *err);
