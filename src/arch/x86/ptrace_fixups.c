/* Undoing what the kernel does differently to a thread because it is traced. */
#include "arch/tracing.h"
#include "arch/x86/evaluator.h"

#ifdef __x86_64__

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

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

void x86_repeat_privileged_exec(int tid)
{
    struct user_regs_struct r;
    struct exec_arguments exec;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) != 0 || r.cs != X86_CODE_SEGMENT_64 ||
        !tracing_spoiled_exec(tid, r.rsp, &exec))
        return;
    r.rdi = exec.path;
    r.rsi = exec.argv;
    r.rdx = exec.envp;
    if (ptrace(PTRACE_SETREGS, tid, NULL, &r) == 0)
        ptrace(PTRACE_POKETEXT, tid, r.rip, CALL_EXECVE);
}

#endif
