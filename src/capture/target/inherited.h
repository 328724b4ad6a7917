/*
 * What this process inherited and a command must inherit in turn: signal dispositions, the signal mask, the
 * limit on descriptors, and the descriptors themselves. ringside and its libraries change all of them.
 */
#pragma once

/* Call this first in main(). */
void inherited_save(void);

/* For a child, between fork() and exec(). It cannot fail, and does nothing unless the state was saved. */
void inherited_restore(void);
