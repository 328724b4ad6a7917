/*
 * Has the Node processes of a command that we start name their JavaScript, through NODE_OPTIONS.
 *
 * V8 aborts if it cannot write its map, and prints its log on standard output if it cannot write that. So the
 * variable is left alone unless the command is seen to start Node, and both files can be made.
 */
#pragma once

#include "capture/producer.h"
#include "capture/target/target.h"

enum node_naming {
    NODE_NAMING_NEVER,
    NODE_NAMING_IF_SAFE,
    NODE_NAMING_ALWAYS
};

/* It changes the environment for the command to inherit, so call it before starting threads. */
struct producer *node_naming_new(enum node_naming naming, char *const *command, const struct target *target);
