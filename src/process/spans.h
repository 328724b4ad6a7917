/* The part of the process model that knows which span each thread was in. */
#pragma once

#include "event/synthetic.h"
#include "process/model.h"

/*
 * A span's name within the spans around it. These last as long as the model, and equal ones are one pointer.
 */
struct span {
    const struct span *outer;
    const char *name; /* interned */
    size_t depth;     /* its outer span's need not be one less, where a begin was not seen */
};

/*
 * For the model's feeder. Each thread's events must come in order, and before the model advances past them.
 */
void spans_apply(struct model *model, int32_t tid, uint64_t time, const struct synthetic *event);

/* The innermost span of a task at a time, or NULL. Narrows [*from, *until) to the times when that holds. */
const struct span *spans_find(struct model *model, const struct task *task, uint64_t time, uint64_t *from,
                              uint64_t *until);
