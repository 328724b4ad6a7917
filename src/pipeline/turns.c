#include "pipeline/turns.h"

bool worker_await_turn(struct worker *worker, const struct batch *batch)
{
    struct pipeline *pipeline = worker->pipeline;
    WITH_LOCK(&pipeline->lock);
    while (pipeline->turn != batch->sequence && !pipeline->failed)
        pthread_cond_wait(&pipeline->turn_changed, &pipeline->lock);
    return !pipeline->failed;
}

void worker_pass_turn(struct worker *worker)
{
    struct pipeline *pipeline = worker->pipeline;
    WITH_LOCK(&pipeline->lock);
    pipeline->turn++;
    pthread_cond_broadcast(&pipeline->turn_changed);
}

/* Leaves the text, or returns true if its turn has come. A worker has room to leave one. */
static bool take_turn_or_leave(struct worker *worker, uint64_t sequence, struct buffer *text)
{
    struct pipeline *pipeline = worker->pipeline;
    struct left_text *own = &pipeline->left[worker->index];
    WITH_BUSY_LOCK(&pipeline->lock);
    while (own->is_waiting && !pipeline->failed)
        pthread_cond_wait(&pipeline->turn_changed, &pipeline->lock);
    if (pipeline->failed)
        return false;
    if (pipeline->turn == sequence)
        return true;
    struct buffer empty = own->text;
    *own = (struct left_text){*text, sequence, true};
    *text = empty;
    return false;
}

/* Passes the turn on. Returns a text that was left for it, and is now the caller's to write; or NULL. */
static struct left_text *pass_turn_to_left(struct pipeline *pipeline, struct left_text *written)
{
    WITH_BUSY_LOCK(&pipeline->lock);
    pipeline->turn++;
    if (written) {
        written->is_waiting = false;
        pthread_cond_broadcast(&pipeline->turn_changed);
    }
    for (struct left_text *left = pipeline->left; left < pipeline->left + pipeline->jobs; left++)
        if (left->is_waiting && left->sequence == pipeline->turn)
            return left;
    return NULL;
}

bool worker_write_in_turn(struct worker *worker, const struct batch *batch, const struct output *output,
                          struct buffer *text, struct error *err)
{
    if (!take_turn_or_leave(worker, batch->sequence, text))
        return true;
    struct left_text *left = NULL;
    while (output_write(output, left ? &left->text : text, err)) {
        left = pass_turn_to_left(worker->pipeline, left);
        if (!left)
            return true;
    }
    return false;
}
