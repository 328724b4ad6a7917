/* The browser, laid out for the size of the terminal. */
#pragma once

#include "view/tui/browser.h"
#include "view/tui/terminal.h"

/* It also scrolls the page to keep the cursor in view. */
void browser_screen_draw(struct browser *browser, const struct terminal *terminal);
