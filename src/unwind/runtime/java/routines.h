/* The named pieces of a JVM's larger blobs: the interpreter's codelets, and stubs such as "jbyte_arraycopy".
 */
#pragma once

#include "unwind/runtime/java/hotspot.h"

struct java_routine {
    uint64_t start, end;
    char name[HOTSPOT_NAME_SIZE];
};

/* All zeros is ready for use. */
struct java_routines {
    VECTOR(struct java_routine) sorted;
    bool has_codelets;
    uint64_t newest_stub, checked;
};

/* These return NULL if there is none. The result is valid until the next call. */
const struct java_routine *java_routines_codelet(struct java_routines *routines, const struct hotspot_vm *vm,
                                                 uint64_t address);
const struct java_routine *java_routines_stub(struct java_routines *routines, const struct hotspot_vm *vm,
                                              uint64_t address);

void java_routines_free(struct java_routines *routines);
