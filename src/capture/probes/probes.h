/* Turns the probes among the chosen events into tracepoints, which last as long as the catalog. */
#pragma once

#include "base/warnings.h"
#include "capture/target/target.h"
#include "catalog/selection.h"

/* Call this before any thread, event or other child exists. `command` is empty if there is none. */
bool probes_define(selection *chosen, struct catalog *catalog, const struct target *target,
                   char *const *command, struct warnings *warnings, struct error *err);
