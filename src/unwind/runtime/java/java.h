/* Java on HotSpot 17, 21 and 25. Its frames are in the stack copy, and the JVM's memory says what they are.
 */
#pragma once

#include "unwind/runtime/runtime.h"

extern const struct runtime runtime_java;
