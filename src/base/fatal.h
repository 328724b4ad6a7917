/* What must be undone when the process dies of a signal, or runs out of memory. */
#pragma once

/*
 * Adds a function, unless it is there already, and catches the fatal signals that have their default action.
 * The function must be async-signal-safe. For the main thread.
 */
void fatal_add_cleanup(void (*cleanup)(void));

void fatal_run_cleanups(void);
