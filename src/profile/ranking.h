/* A flat profile grouped for the browser: the hottest functions, libraries or tasks, or a function's calls.
 */
#pragma once

#include "profile/profile.h"

/* What stands for the name of a thread or a function that has none. */
#define RANKING_UNKNOWN "[unknown]"

/* What time can be charged to. */
enum subject_kind {
    SUBJECT_FUNCTION,
    SUBJECT_LIBRARY,
    SUBJECT_COMMAND,
    SUBJECT_PROCESS,
    SUBJECT_THREAD,
    SUBJECT_KINDS,
};

/* It holds no numbers of the profile's, but its strings are. All zeros is none. It has no padding. */
struct rank_subject {
    const char *name;
    const char *library; /* of a function */
    uint64_t number;     /* a pid, a tid, or an address that tells functions of one name apart */
    int32_t pid;         /* of a thread */
    uint16_t kind;
    bool in_kernel, inlined;
};

bool rank_subjects_equal(const struct rank_subject *a, const struct rank_subject *b);

/* Which samples count. No subject lets all through. */
struct ranking_scope {
    uint32_t event;
    struct rank_subject task;     /* a command, a process or a thread; shares are of its samples */
    struct rank_subject library;  /* other code is left out, and a task counts only its time in this one */
    struct rank_subject function; /* other code is left out, and a task counts only its time under this one */
};

struct rank {
    struct rank_subject subject;
    struct counts self, total;

    /* Of code: the command that ran it most. */
    const char *command;
    uint64_t command_period;
    bool several_commands;
};

enum ranking_order {
    RANKING_BY_SELF,
    RANKING_BY_TOTAL,
    RANKING_BY_NAME,
    RANKING_ORDERS,
};

/* All zeros is an empty ranking. */
struct ranking {
    VECTOR(struct rank) ranks;
    struct counts of_task, of_event;
};

/* A library's code that has no name counts as one function. This can rename in profile_flatten(). */
void ranking_rename(void *context, uint32_t id, struct function *function);

/* These replace what was there, and leave it unsorted. */
void ranking_of_kind(struct ranking *ranking, const struct profile *profile,
                     const struct ranking_scope *scope, enum subject_kind kind);

/* What called the scope's function, or what it called. Their totals are those of these calls alone. */
void ranking_of_neighbours(struct ranking *ranking, const struct profile *profile,
                           const struct ranking_scope *scope, bool callers);

void ranking_sort(struct ranking *ranking, enum ranking_order order);
void ranking_free(struct ranking *ranking);
