#include "cli/default_rate.h"

#include "base/file.h"
#include "base/text.h"
#include "capture/target/command.h"
#include "unwind/runtime/runtime.h"

#define PYTHON_FREQUENCY 249
#define MAX_SHEBANG 256

static bool names_python(const char *text)
{
    CLEANUP(string_vector_free) string_vector words = {0};
    text_split(text, " \t\n", &words);
    vector_each (word, &words)
        if (runtime_needs_reader(*word))
            return true;
    return false;
}

static bool is_python_script(const char *name)
{
    AUTO_FREE char *path = command_find(name);
    AUTO_CLOSE int fd = path ? file_open_regular(AT_FDCWD, path, 0, NULL) : -1;
    char line[MAX_SHEBANG] = "";
    if (fd < 0 || file_read_at(fd, line, sizeof line - 1, 0) <= 0 || !text_starts_with(line, "#!"))
        return false;
    line[strcspn(line, "\n")] = 0;
    return names_python(line + strlen("#!"));
}

static bool runs_python(const int_vector *pids)
{
    vector_each (pid, pids) {
        AUTO_FREE char *path = memory_format("/proc/%d/maps", *pid);
        AUTO_BUFFER struct buffer maps = {0};
        if (file_read(AT_FDCWD, path, &maps) && names_python(buffer_terminate(&maps)))
            return true;
    }
    return false;
}

static bool is_wrapper(const char *program)
{
    static const char *const wrappers[] = {"env", "nice", "nohup", "numactl", "taskset", "timeout", "uv"};
    for (size_t i = 0; i < countof(wrappers); i++)
        if (text_equal(text_base_name(program), wrappers[i]))
            return true;
    return false;
}

static bool starts_python(char **command)
{
    if (!is_wrapper(*command))
        return runtime_needs_reader(*command) || is_python_script(*command);
    for (char **word = command + 1; *word; word++)
        if (runtime_needs_reader(*word))
            return true;
    return false;
}

uint64_t default_rate_for(const struct target *target, char **command)
{
    if (target->whole_cpus)
        return 0;
    if (target_attaches(target))
        return runs_python(&target->pids) || runs_python(&target->tids) ? PYTHON_FREQUENCY : 0;
    return command && *command && starts_python(command) ? PYTHON_FREQUENCY : 0;
}
