/* Reading a stopped thread's registers, and undoing what the kernel does differently because it is traced. */
#include "arch/arm64/evaluator.h"
#include "arch/tracing.h"

#ifdef __aarch64__

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

/* The kernel's names, which older headers lack. */
#ifndef NT_ARM_SSVE
#define NT_ARM_SSVE 0x40b
#endif
#define ERESTARTSYS 512
#define ERESTART_RESTARTBLOCK 516

#define PSTATE_NZCV 0xf0000000
#define MOV_X0_X3 0xaa0303e0

/* NT_ARM_SVE and NT_ARM_SSVE. Without SVE_IS_LIVE, the thread has only the registers of NT_PRFPREG. */
#define SVE_IS_LIVE 1
struct sve_regset {
    uint32_t size, max_size;
    uint16_t vector_size, max_vector_size, flags, reserved;
    uint8_t registers[34 * ARM64_MAX_VECTOR];
};

/* Returns how many bytes it read. */
static size_t read_regset(int tid, long type, void *out, size_t size)
{
    struct iovec vector = {out, size};
    return ptrace(PTRACE_GETREGSET, tid, type, &vector) == 0 ? vector.iov_len : 0;
}

/* Returns false for a 32-bit thread. */
static bool read_general(int tid, struct user_regs_struct *out)
{
    return read_regset(tid, NT_PRSTATUS, out, sizeof *out) == sizeof *out;
}

static bool write_general(int tid, struct user_regs_struct *registers)
{
    return ptrace(PTRACE_SETREGSET, tid, (long)NT_PRSTATUS, &(struct iovec){registers, sizeof *registers}) ==
           0;
}

/* This also gives the calling thread vectors of the same size. */
static bool read_vectors(struct arm64_cpu *cpu, int tid)
{
    struct sve_regset sve;
    struct user_fpsimd_struct fpsimd;
    bool is_streaming = read_regset(tid, NT_ARM_SSVE, &sve, sizeof sve) && (sve.flags & SVE_IS_LIVE);
    if (is_streaming || !read_regset(tid, NT_PRFPREG, &fpsimd, sizeof fpsimd))
        return false;
    size_t size = read_regset(tid, NT_ARM_SVE, &sve, sizeof sve) ? sve.vector_size : 0;
    if (size > ARM64_MAX_VECTOR || (size && (prctl(PR_SVE_SET_VL, size) & PR_SVE_VL_LEN_MASK) != (int)size))
        return false;
    cpu->sve_size = (unsigned)size;
    cpu->vectors.fpsr = fpsimd.fpsr;
    cpu->vectors.fpcr = fpsimd.fpcr;
    if (size && (sve.flags & SVE_IS_LIVE)) {
        memcpy(cpu->vectors.bytes, sve.registers, 34 * size);
        return true;
    }
    memset(cpu->vectors.bytes, 0, 34 * size);
    for (size_t i = 0; i < countof(fpsimd.vregs); i++)
        memcpy(cpu->vectors.bytes + i * MAX(size, 16), &fpsimd.vregs[i], 16);
    return true;
}

static bool is_at_system_call_stop(int tid)
{
    siginfo_t info;
    return ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) == 0 && info.si_signo == SIGTRAP &&
           info.si_code == (SIGTRAP | 0x80);
}

bool arm64_read_thread(struct arm64_cpu *cpu, int tid)
{
    struct user_regs_struct r;
    if (!read_general(tid, &r))
        return false;
    if (is_at_system_call_stop(tid)) {
        uint64_t error = -r.regs[0];
        bool will_restart = error >= ERESTARTSYS && error <= ERESTART_RESTARTBLOCK;
        if (will_restart || r.pc != cpu->registers[ARM64_PC] + ARM64_INSTRUCTION_SIZE)
            return false;
        r.regs[7] = cpu->registers[7]; /* the kernel shows the kind of stop in its place */
    }
    r.pstate &= PSTATE_NZCV;
    memcpy(cpu->registers, &r, sizeof r);
    return read_regset(tid, NT_ARM_TLS, &cpu->tpidr, sizeof cpu->tpidr) && read_vectors(cpu, tid);
}

/* This works only at the call's exit. By the stop for a signal, the kernel has forgotten the call. */
void arm64_restart_interrupted_call(int tid)
{
    struct user_regs_struct r;
    int number;
    if (!read_general(tid, &r) || (int64_t)r.regs[0] != -EINTR ||
        !read_regset(tid, NT_ARM_SYSTEM_CALL, &number, sizeof number) || number < 0 || number == SYS_close)
        return;
    r.regs[0] = (uint64_t)-ERESTARTNOHAND;
    write_general(tid, &r);
}

void arm64_repeat_privileged_exec(int tid)
{
    struct user_regs_struct r;
    struct exec_arguments exec;
    if (!read_general(tid, &r) || !tracing_spoiled_exec(tid, r.sp, &exec))
        return;
    r.regs[1] = exec.argv;
    r.regs[2] = exec.envp;
    r.regs[3] = exec.path; /* x0 has yet to get the result of the first exec */
    r.regs[8] = SYS_execve;
    if (!write_general(tid, &r))
        return;
    ptrace(PTRACE_POKETEXT, tid, r.pc + 8, 0L); /* udf */
    ptrace(PTRACE_POKETEXT, tid, r.pc, (uint64_t)ARM64_SVC_0 << 32 | MOV_X0_X3);
}

#endif
