/* `perf script` text as a source of branch samples. It streams, on several threads. */
#pragma once

#include "input/input.h"
#include "pipeline/branches.h"

/* `pids` lists the processes to take, or is empty. */
bool text_branches_run(struct recording *recording, struct branch_consumer *consumer, const int_vector *pids,
                       unsigned jobs, struct error *err);
