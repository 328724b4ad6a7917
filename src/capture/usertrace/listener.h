/*
 * The producer for a program's own spans and marks: it finds the recorded programs that use libringside, and
 * delivers their events as synthetic samples.
 *
 * A program that has an invitation hands its trace memory over at a socket as it starts. Otherwise it is
 * found by the MMAP2 record of its beacon, which is an executable mapping of its trace memory.
 */
#pragma once

#include "capture/producer.h"

/*
 * `buffer_size` is for each thread of the programs, or 0 for the default. With `invites`, this puts an
 * invitation in the environment for a command to inherit, so call it before starting threads.
 */
struct producer *listener_new(size_t buffer_size, bool invites);
