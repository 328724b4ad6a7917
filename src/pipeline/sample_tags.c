#include "pipeline/sample_tags.h"

#include "base/tags.h"

const char *task_tags(struct worker *worker)
{
    const struct pipeline *pipeline = worker->pipeline;
    const struct cmdline *process = worker->locator.task->cmdline;
    if (!process || !process->arguments.cgroup)
        return pipeline->tags;
    const char *tags = map_get(&worker->tags, process->serial);
    if (tags)
        return tags;
    AUTO_BUFFER struct buffer set = {0};
    buffer_text(&set, pipeline->tags ? pipeline->tags : "");
    buffer_terminate(&set);
    tags_add_cgroup(&set, process->arguments.cgroup);
    tags = model_intern_comm(pipeline->model, (const char *)set.data, set.size);
    map_put(&worker->tags, process->serial, (void *)tags);
    return tags;
}

const char *sample_tags(struct worker *worker, const struct resolved_sample *resolved)
{
    return resolved->record ? task_tags(worker) : resolved->tags;
}
