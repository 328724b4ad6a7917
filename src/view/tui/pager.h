/* A screen of text to scroll through, such as an annotated function. */
#pragma once

#include "view/tui/terminal.h"

/* Lines that start with a percentage are hot, and it opens at the hottest. Returns false if the terminal has
 * gone. */
bool pager_run(struct terminal *terminal, const char *title, char *text);
