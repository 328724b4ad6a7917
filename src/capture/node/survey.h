/*
 * What a command will do with Node, judged by its words and by the scripts that they name. It runs nothing.
 * For the main thread.
 */
#pragma once

#include "base/error.h"

struct node_survey {
    bool starts_node;
    bool has_own_map;      /* the user passes a flag that makes Node name its code */
    struct error obstacle; /* why V8's flags might harm it, or an empty message */
};

struct node_survey node_survey_command(char *const *argv, const char *node_options);

/* Whether a word is V8's flag with this name or, given "--name*", one that starts so. */
bool node_flag_is(const char *word, const char *name);
