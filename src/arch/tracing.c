#include "arch/tracing.h"

#include "arch/shadow.h"
#include "base/file.h"

#include <elf.h>
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

bool tracing_spares_call(uint32_t number, uint64_t third_argument)
{
    switch (number) {
    case SYS_execve:
    case SYS_execveat:
    case SYS_ptrace:
#ifdef SYS_vfork
    case SYS_vfork:
#endif
    case SYS_exit:
    case SYS_exit_group:
    case SYS_rt_sigreturn:
    case SYS_perf_event_open:
        return false;
    case SYS_write:
        /* A traced thread is woken even by a signal that it ignores, which could cut a long write short. */
        return third_argument <= PIPE_BUF;
    default:
        return true;
    }
}

static uint64_t word_at(struct shadow *memory, uint64_t address)
{
    uint64_t word = 0;
    shadow_read(memory, address, &word, sizeof word);
    return word;
}

/* From the auxiliary vector, which follows a new program's environment. */
static uint64_t auxiliary_value(struct shadow *memory, uint64_t environment, uint64_t wanted)
{
    uint64_t at = environment;
    while (word_at(memory, at))
        at += 8;
    for (at += 8; word_at(memory, at) != AT_NULL; at += 16)
        if (word_at(memory, at) == wanted)
            return word_at(memory, at + 8);
    return 0;
}

/* Not so for a script, or for a descriptor that the exec has closed. */
static bool names_running_program(struct shadow *memory, uint64_t address)
{
    char name[PATH_MAX] = {0};
    shadow_read(memory, address, name, sizeof name - 1);
    AUTO_FREE char *named = memory_format("/proc/%d/%s/%s", memory->tid, *name == '/' ? "root" : "cwd", name);
    AUTO_FREE char *running = memory_format("/proc/%d/exe", memory->tid);
    return file_is_same(named, running);
}

bool tracing_spoiled_exec(int tid, uint64_t stack_pointer, struct exec_arguments *out)
{
    /* Under a tracer that is root, it has lost nothing. */
    if (geteuid() == 0)
        return false;
    CLEANUP(shadow_free) struct shadow memory = {0};
    shadow_reset(&memory, tid);
    out->argv = stack_pointer + 8;
    out->envp = out->argv + 8 * (word_at(&memory, stack_pointer) + 1);
    out->path = auxiliary_value(&memory, out->envp, AT_EXECFN);
    return auxiliary_value(&memory, out->envp, AT_SECURE) && names_running_program(&memory, out->path);
}
