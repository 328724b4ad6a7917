/* Widens a target to the running processes of a user, or to those that its own have started. */
#pragma once

#include "capture/target/target.h"

/* `user` is a name or a number. These count in *foreign the processes that may not be traced, and skip them.
 */
bool relatives_add_user(struct target *target, const struct kernel *kernel, const char *user, size_t *foreign,
                        struct error *err);
bool relatives_add_descendants(struct target *target, const struct kernel *kernel, size_t *foreign,
                               struct error *err);

/* Appends the descendants that have been started since the search. */
void relatives_add_newcomers(int_vector *pids, const struct kernel *kernel);
