/* Surviving a library that crashes on bad input. Any thread may call it. */
#pragma once

#include <stdbool.h>

/*
 * Calls work(context), and returns false if that ended in a bad address or a division by zero. The work must
 * hold no lock of its own, and what it had allocated by then is lost. Faults elsewhere end the program as
 * ever.
 */
bool fault_contain(void (*work)(void *context), void *context);
