/* Where each version of CPython keeps what its frames are read from. Any thread may call this. */
#pragma once

#include "base/cursor.h"

/* These are the same in every version, in 64-bit builds that have the GIL. */
#define PYTHON_OBJECT_TYPE 8
#define PYTHON_OBJECT_LENGTH 16
#define PYTHON_BYTES_DATA 32
#define PYTHON_STRING_STATE 32
#define PYTHON_THREAD_NEXT 8
#define PYTHON_FRAME_INSTRUCTION 56
#define PYTHON_CODE_FILE 112
#define PYTHON_CODE_NAME 128
#define PYTHON_CODE_LINES 136

/* No field of these structs that is read lies further in. */
#define PYTHON_THREAD_SIZE 168
#define PYTHON_FRAME_SIZE 80
#define PYTHON_CODE_SIZE 200

/* Offsets of fields. One that a version lacks is 0. */
struct python_layout {
    uint32_t first_interpreter, next_interpreter, first_thread;
    struct {
        uint8_t tid, cframe, frame;
    } thread;
    struct {
        uint8_t frame, previous;
    } cframe;
    struct {
        uint8_t code, previous, owner, is_entry;
    } frame;
    struct {
        uint8_t first_line, version, first_traceable, instructions;
    } code;
    uint8_t ascii_data, wide_data;
};

/* What a binary says of itself. */
struct python_build {
    uint64_t version;     /* Py_Version */
    struct bytes runtime; /* the initial contents of _PyRuntime */
    struct bytes code_type;
};

bool python_build_is_free_threaded(const struct python_build *build);

/* Returns false if the version is not known, or the build's structs are not the usual ones. */
bool python_layout_find(const struct python_build *build, struct python_layout *layout);
