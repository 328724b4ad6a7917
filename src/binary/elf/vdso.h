/* The running kernel's vDSOs, which are no files. Each function returns NULL if there is none. */
#pragma once

#include "binary/elf/image.h"

struct image *vdso_open(void);

/* The one that 32-bit programs get. This runs such a program. */
struct image *vdso_open_compat(void);
