/* Starts and stops the workers. */
#include "pipeline/pipeline.h"

static void fail(struct pipeline *pipeline, const struct error *err)
{
    WITH_LOCK(&pipeline->lock);
    if (pipeline->failed)
        return;
    pipeline->error = *err;
    pipeline->failed = true;
    pthread_cond_broadcast(&pipeline->turn_changed);
    if (pipeline->source->interrupt)
        pipeline->source->interrupt(pipeline->source);
}

struct job {
    struct pipeline *pipeline;
    unsigned index;
    pthread_t thread;
};

static void *run_worker(void *argument)
{
    const struct job *job = argument;
    struct pipeline *pipeline = job->pipeline;
    struct worker *worker = memory_new(struct worker);
    worker->pipeline = pipeline;
    worker->index = job->index;
    worker->wants_spans = pipeline_wants_spans(pipeline);
    locator_open(&worker->locator, pipeline->model);
    worker->locator.granularity = pipeline->granularity;
    struct error err;
    if (!pipeline->source->feed(pipeline->source, worker, &err))
        fail(pipeline, &err);
    if (pipeline->consumer->worker_done)
        pipeline->consumer->worker_done(pipeline->consumer, worker);
    if (worker->any_taken)
        pipeline->any_taken = true;
    locator_close(&worker->locator);
    buffer_free(&worker->verdicts);
    map_free(&worker->tags);
    free(worker);
    return NULL;
}

bool pipeline_run(struct pipeline *pipeline, struct error *err)
{
    if (pipeline->filter && filter_is_empty(pipeline->filter))
        pipeline->filter = NULL;
    if (pipeline->granularity)
        frames_allow_extents(pipeline->model->frames);
    AUTO_FREE struct job *jobs = memory_zeroed(pipeline->jobs, sizeof *jobs);
    AUTO_FREE struct left_text *left = pipeline->left = memory_zeroed(pipeline->jobs, sizeof *left);
    unsigned started = 1;
    for (; started < pipeline->jobs; started++) {
        jobs[started] = (struct job){pipeline, started};
        int code = thread_start(&jobs[started].thread, run_worker, &jobs[started]);
        if (code) {
            thread_explain_failure(code, err);
            fail(pipeline, err);
            break;
        }
    }
    jobs[0].pipeline = pipeline;
    run_worker(&jobs[0]);
    while (--started)
        pthread_join(jobs[started].thread, NULL);
    for (unsigned i = 0; i < pipeline->jobs; i++)
        buffer_free(&left[i].text);
    *err = pipeline->error;
    return !pipeline->failed;
}
