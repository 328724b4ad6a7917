/*
 * The files that V8 makes in one process under our flags: a perf map, and a log for each isolate.
 *
 * They are unlinked as soon as they are seen, while V8 goes on writing to them. So little is left to clean
 * up, however the recording ends and however long the process lives. Nothing is touched unless the process
 * was seen to have our flags, and none of its own that ask for the file. One thread at a time.
 */
#pragma once

#include "binary/object.h"

#define NODE_FLAGS "--perf-basic-prof --interpreted-frames-native-stack"

/* The same, spelt as a program that sets them for its own children would not. */
#define NODE_OUR_FLAGS "--interpreted_frames_native_stack --perf_basic_prof"

/* For a descendant of our command that is Node, or that has JIT code and so may have Node built in. */
struct node_files *node_files_new(struct objects *objects, int32_t pid, bool is_node);
void node_files_free(struct node_files *files);

/* Removes those that there are now, even if the process has ended, and gives the map to its JIT object. */
void node_files_take(struct node_files *files);

/* Whether it is a Node that has yet to make its map. */
bool node_files_are_due(const struct node_files *files);
