/*
 * Reads each process's arguments and cgroup from /proc, at the start and after each exec, and writes them in
 * a COMM record that repeats its name. A process that ends before they can be read has none.
 */
#pragma once

#include "capture/producer.h"

/* Unless it `keeps_arguments`, only the cgroup is written. */
struct producer *cmdlines_new(bool keeps_arguments);
