/* Undoing what the kernel does differently to a thread because it is traced. */
#include "arch/x86/evaluator.h"
#include "base/file.h"

#ifdef __x86_64__

#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <unistd.h>

/* The kernel's own: restart the call unless a handler runs, and then fail with EINTR. */
#define ERESTARTNOHAND 514

/* mov $SYS_execve, %eax; syscall; hlt */
#define CALL_EXECVE (UINT64_C(0xf4050f00000000b8) | SYS_execve << 8)

void x86_restart_interrupted_call(int tid)
{
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) != 0 || (int)r.orig_rax < 0 || (int64_t)r.rax != -EINTR ||
        (r.cs == X86_CODE_SEGMENT_64 && r.orig_rax == SYS_close))
        return;
    ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax), (long)-ERESTARTNOHAND);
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

void x86_repeat_privileged_exec(int tid)
{
    struct user_regs_struct r;
    /* Under a tracer that is root, it has lost nothing. */
    if (geteuid() == 0 || ptrace(PTRACE_GETREGS, tid, NULL, &r) != 0 || r.cs != X86_CODE_SEGMENT_64)
        return;
    CLEANUP(shadow_free) struct shadow memory = {0};
    shadow_reset(&memory, tid);
    r.rsi = r.rsp + 8;
    r.rdx = r.rsi + 8 * (word_at(&memory, r.rsp) + 1);
    r.rdi = auxiliary_value(&memory, r.rdx, AT_EXECFN);
    if (auxiliary_value(&memory, r.rdx, AT_SECURE) && names_running_program(&memory, r.rdi) &&
        ptrace(PTRACE_SETREGS, tid, NULL, &r) == 0)
        ptrace(PTRACE_POKETEXT, tid, r.rip, CALL_EXECVE);
}

#endif
