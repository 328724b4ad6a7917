#include "catalog/choice_filter.h"

#include "base/file.h"
#include "catalog/tracefs.h"
#include "catalog/tracepoints.h"

#include <errno.h>
#include <sys/ioctl.h>

static void list_fields(const struct choice *choice, struct buffer *list)
{
    struct error ignored;
    AUTO_CLOSE int tracefs = tracefs_open(&kernel_real, &ignored);
    CLEANUP(string_vector_free) string_vector tracepoints = {0}, fields = {0};
    vector_push(&tracepoints, memory_string(choice->tracepoint));
    AUTO_BUFFER struct buffer data = {0};
    if (tracefs < 0 || !tracefs_describe(tracefs, &tracepoints, &data, &ignored))
        return;
    struct tracepoints *formats = tracepoints_parse(buffer_bytes(&data), NULL, NULL, &ignored);
    if (formats)
        tracepoints_field_names(formats, choice->attr.config, &fields);
    tracepoints_free(formats);
    vector_each (field, &fields)
        buffer_format(list, "%s%s", list->size ? ", " : ". Its fields are: ", *field);
}

bool choice_apply_filter(const struct choice *choice, int fd, struct error *err)
{
    if (!choice->filter || ioctl(fd, PERF_EVENT_IOC_SET_FILTER, choice->filter) == 0)
        return true;
    int code = errno;
    (void)error_system(err, code, "cannot filter %s by '%s'", choice->name, choice->filter);
    if (code != EINVAL || !choice->tracepoint)
        return false;
    AUTO_BUFFER struct buffer fields = {0};
    list_fields(choice, &fields);
    return error_hint(err,
                      "a filter is like 'size > 4096 && path ~ \"/etc/*\"', with its strings in quotes%s",
                      buffer_terminate(&fields));
}
