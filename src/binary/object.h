/*
 * Code objects: a binary, the kernel, a module, the vDSO or a process's JIT code.
 *
 * An object costs nothing until it is asked for a name or a rule. Any thread may call these functions;
 * each object has its own lock.
 */
#pragma once

#include "base/map.h"
#include "base/warnings.h"
#include "binary/dwarf/cfi.h"
#include "binary/dwarf/debug_info.h"
#include "binary/dwarf/unwind_ranges.h"
#include "binary/runtime_functions.h"

#include <stdatomic.h>

#define OBJECT_KERNEL_PATH "[kernel.kallsyms]"
#define OBJECT_UNKNOWN_PATH "[unknown]"
#define OBJECT_ANY_JIT_PATH "[JIT]" /* in a sum of recordings, that of every process */
#define OBJECT_DELETED_SUFFIX " (deleted)"

/* These numbers are stored in recordings. */
enum object_kind {
    OBJECT_FILE,   /* offsets are into the file */
    OBJECT_VDSO,   /* likewise */
    OBJECT_KERNEL, /* from here on, offsets are addresses */
    OBJECT_MODULE,
    OBJECT_JIT,
    OBJECT_PLAIN, /* memory that nothing on disk describes */
    OBJECT_KINDS,
};

/* What a recording says about an object. Equal identities are one object. */
struct object_identity {
    enum object_kind kind;
    const char *path;
    struct build_id build_id;
    uint64_t device, inode; /* of a file that came without a build ID, or 0 */

    /*
     * A file's inode generation, 1 for a 32-bit vDSO, the kernel's reference address, a module's start, or
     * the pid of JIT code.
     */
    uint64_t base;
};

/* Where to look for binaries and their names. Strings may be NULL. */
struct object_search {
    const char *symfs, *kallsyms, *vmlinux;
    const char *build_id_cache;
    bool debuginfod;
    bool keeps_mangled; /* names are shown as the linker has them */
};

/* What is known of the machine that a recording came from. */
struct object_origin {
    bool live;                  /* it is being made now */
    bool may_read_memory;       /* and only of processes that the user named */
    bool same_host, other_host; /* neither, if the recording does not say */
    bool same_release;          /* of the kernel */
    bool monotonic_clock;
    bool is_amended;         /* its recorder adds records for moved text, and for libraries in archives */
    bool names_wait;         /* nothing is named until every sample has been seen */
    struct timespec written; /* when its file last changed, or 0 */

    uint64_t writing_began, writing_ended; /* see binary/same_boot.h; or 0 */
};

/* Where a process keeps the files that name its JIT code. */
struct jit_files {
    char *dump_path;
    bool captured;
    int root, mounts;  /* of a process in another mount namespace, or -1 */
    int node_map;      /* one that we had Node write, and have unlinked; or -1 */
    int32_t inner_pid; /* its pid as it sees it, or 0 */
    uid_t owner;       /* its user, who may own the files */
    time_t not_before; /* an older map was left by an earlier process with this pid */
};

struct object {
    struct object_identity identity;
    const char *name; /* short: "libc.so.6", "[ext4]" */
    struct objects *set;
    uint32_t index;
    atomic_bool changes_over_time; /* a name depends on when the sample was taken */
    atomic_bool has_runtime;       /* JIT code that a runtime names, so it needs no files */

    _Atomic(struct object *) forked_from; /* JIT code that this process began with */

    size_t mappings;              /* that refer to it; the process model counts them, under its own lock */
    uint64_t last_used;           /* the set's epoch, under the set's lock */
    _Atomic uint64_t last_mapped; /* the epoch in which it was last interned, or seen in a process */
    bool was_sampled;             /* for the thread that collects the set's garbage */
    _Atomic uint32_t leaves; /* for frames_find_around(): how many it has been asked for, up to a limit */
    struct map memberless;   /* for member_find(): the offsets at which it has found no library */

    _Atomic(struct running_mapping *) announced; /* see running_announce(); or NULL */

    /* The rest belongs to this folder, under the lock. */
    pthread_mutex_t lock;
    struct arena arena;
    bool image_sought, debug_sought, symbols_read, debug_info_read, captured;
    int32_t mapped_by; /* a process that had it mapped */
    struct image *image, *debug, *shared_debug, *package;
    struct object *reader; /* itself, or its twin in the library; NULL until its files are first needed */
    uint64_t shift;        /* for the kernel and modules: an address less the image's own */
    u64_vector wanted;     /* see object_limit_lookups() */
    struct map expected;   /* see object_expect_lookup() */
    size_t copied_bytes;   /* its part of the set's */
    symbol_table symbols, stored_symbols;
    struct unwind_ranges ranges;
    struct map stored_sources; /* from the recording, by offset */
    struct map found_sources;  /* from DWARF, by offset; or of JavaScript, by symbol */
    struct table named_symbols;
    struct table lasting_symbols; /* by the address of their names */
    struct cfi cfi;
    struct arena rule_arena;
    struct table plain_rules;
    struct debug_info *debug_info;
    struct jit_files jit;
    _Atomic(struct jit_code *) jit_code; /* has a lock of its own */
};

/* The objects of one recording. */
struct objects {
    struct object_search search;
    struct object_origin origin;
    struct warnings *warnings;
    struct objects *library; /* may be NULL; where several recordings read each binary once for all */
    struct object *unknown;  /* stands for addresses that nothing maps */
    struct runtime_functions *runtime_functions;
    struct objects *lender; /* see binary/borrow.h; or NULL */

    pthread_mutex_t lock;
    struct table by_identity; /* of pointers to objects */
    struct table build_ids;   /* by path */
    char kernel_reference[64];
    uint64_t kernel_base, kernel_end;
    bool kernel_compared, kernel_is_in_place; /* with the running one's extent */
    _Atomic uint64_t first_sample_time;
    struct object *shared_kernel; /* of a library */
    atomic_size_t copied_bytes;   /* of binaries that running_capture() keeps in memory */
    size_t max_copied_bytes;
    uint64_t first_time, last_time; /* no name is wanted for a time outside these */
    _Atomic uint32_t next_index;
    uint64_t epoch;
};

typedef VECTOR(struct object *) object_vector;

struct objects *objects_new(const struct object_search *search, struct warnings *warnings);
void objects_free(struct objects *objects);

/* `mapped_by` is a process that has it mapped, or 0. */
struct object *objects_intern(struct objects *objects, const struct object_identity *identity,
                              int32_t mapped_by);

/* The object with this identity, or NULL. */
struct object *objects_find(struct objects *objects, const struct object_identity *identity);

/* Every object that there is now. The caller frees the vector. */
object_vector objects_list(struct objects *objects);

/*
 * Begins a new epoch. An object is stale once it has been neither interned nor `in_use` during the last two.
 * Returns whether any is.
 */
bool objects_age(struct objects *objects, bool (*in_use)(void *context, const struct object *object),
                 void *context);
bool object_is_stale(const struct object *object);

/* Frees the stale objects. No frame of one may be left. */
void objects_free_stale(struct objects *objects);

/* The functions of one language. See binary/runtime_functions.h. */
struct object *objects_language(struct objects *objects, enum language language);
enum language object_language(const struct object *object);

/* The JIT code of one process. */
struct object *objects_jit(struct objects *objects, int32_t pid);

/* The same, for a process that inherited the memory of `parent`. Its own files come first. */
struct object *objects_forked_jit(struct object *parent, int32_t pid);

/* The library's object for the same code, or NULL. The caller has the lock, and has sought the binary. */
struct object *object_twin(struct object *object);

/* Takes a build ID from a recording's table, for mappings of that path that came without one. */
void objects_add_build_id(struct objects *objects, const char *path, const struct build_id *id);

/* Says where the recording saw the kernel symbol `reference`, and the end of the kernel. */
void objects_place_kernel(struct objects *objects, const char *reference, uint64_t address, uint64_t end);

/* The build ID that the recording gives the object, if any. */
struct build_id object_build_id(struct object *object);

/* The same, or else that of the file found for it. perf lists only objects that samples fell in. */
struct build_id object_known_build_id(struct object *object);

bool object_is_kernel(const struct object *object);

/* The function or variable around an offset, and how far into it the offset lies. Its name is readable. */
const struct symbol *object_symbol(struct object *object, uint64_t offset, uint64_t *into);

/*
 * Narrows an extent to offsets that have the same symbol and, at that granularity, the same inlined calls.
 * Returns false if its offset must stand alone, as one without a name does.
 */
bool object_find_extent(struct object *object, enum granularity granularity, struct lookup_extent *extent);

/* For an object that changes over time: the code that was at an address then. */
const struct symbol *object_symbol_at_time(struct object *object, uint64_t address, uint64_t time);

/* Calls `visit` for all the JIT code that was ever at an address. */
void object_each_symbol(struct object *object, uint64_t address,
                        void (*visit)(void *context, const struct symbol *symbol), void *context);

/* Whether it is the JIT code of a running Node whose map we hold. */
bool object_has_javascript(struct object *object);

/* Returns NULL if there is none. Asking for a source again takes no more memory. */
const struct source_chain *object_source(struct object *object, uint64_t offset);

/* For an object that one thread alone uses: its debug information, or NULL. */
struct debug_info *object_debug_info(struct object *object);

/* The object that holds this one's image, symbols and debug information, once they are read. */
struct object *object_with_files(struct object *object);

/* For such an object, whose lock is held: what its files say of an offset. The first is false without a
 * binary. */
bool object_file_address(struct object *object, uint64_t offset, uint64_t *address);
const struct symbol *object_file_symbol(struct object *object, uint64_t offset, uint64_t *into);

/* A symbol's name as it is shown, in the arena of an object whose lock is held. */
const char *object_readable_name(struct object *object, const char *name);

/* Does the slow part of naming now, for a caller with time to spare. */
void object_prepare(struct object *object, bool sources);

/* Takes over the only offsets that will be named, which saves reading all the kernel's names. */
void object_limit_lookups(struct object *object, u64_vector offsets);

/*
 * Says that an offset will be named. A long JIT file is next read for such offsets alone, and an evicted
 * binary leaves their names behind.
 */
void object_expect_lookup(struct object *object, uint64_t offset);

/* Closes its files as if they had never been sought. Rules and stored names stay. The caller has the lock. */
void object_close_files(struct object *object);

/* Tells a process's JIT object where its jitdump file is. */
void object_set_jit_dump(struct object *object, const char *path);

/* For text input: the object's one symbol with this name. It has no extent. */
const struct symbol *object_name_symbol(struct object *object, const char *name);

/* Gives an object the names that a recording stored for it, by offset. Everything is copied. */
void object_store_symbols(struct object *object, const symbol_table *symbols, bool timed);
void object_add_symbols(struct object *object, const symbol_table *symbols); /* even if it has some */
void object_store_source(struct object *object, uint64_t offset, const struct source_place *places,
                         uint32_t count);
