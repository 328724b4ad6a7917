/*
 * usage: stepper exec|entry MAX_STEPS PROGRAM [ARGUMENT]...
 *
 * Single-steps a program from its exec, or from its entry point, which leaves out the loader's start-up.
 * It writes a sample of each instruction to perf.data, and the true stacks to truth.log. That has the lines
 * of shadow.h, and "map START END OFFSET PATH".
 *
 * Only the first thread is followed. On arm64, a loop of exclusive loads and stores never ends when stepped.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "recording.h"
#include "shadow.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

#define MAX_MAPPINGS 1024

static struct mapping mappings[MAX_MAPPINGS];
static size_t mapping_count;

static int open_proc(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    int fd = open(path, O_RDONLY);
    if (fd < 0)
        err(1, "%s", path);
    return fd;
}

static const struct mapping *find_mapping(uint64_t address)
{
    for (size_t i = mapping_count; i--;)
        if (address >= mappings[i].start && address < mappings[i].end)
            return &mappings[i];
    return NULL;
}

static bool is_code(uint64_t address)
{
    const struct mapping *mapping = find_mapping(address);
    return mapping && (mapping->protection & PROT_EXEC);
}

static void add_new_mappings(pid_t pid, struct recording *recording, FILE *log)
{
    FILE *maps = fdopen(open_proc(pid, "maps"), "r");
    for (char line[1024], rights[5]; fgets(line, sizeof line, maps);) {
        struct mapping found = {.path = "//anon"};
        sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %511[^\n]", &found.start,
               &found.end, rights, &found.offset, &found.major, &found.minor, &found.inode, found.path);
        found.protection = PROT_READ | (rights[2] == 'x' ? PROT_EXEC : 0);
        const struct mapping *old = find_mapping(found.start);
        /* perf finds CFI through a file's other mappings. */
        bool is_wanted = rights[2] == 'x' || found.inode;
        if (!is_wanted || (old && !memcmp(old, &found, sizeof found)))
            continue;
        if (mapping_count == MAX_MAPPINGS)
            errx(1, "too many mappings");
        mappings[mapping_count++] = found;
        recording_add_mapping(recording, &found);
        fprintf(log, "map %" PRIx64 " %" PRIx64 " %" PRIx64 " %s\n", found.start, found.end, found.offset,
                found.path);
    }
    fclose(maps);
}

static uint64_t entry_point(const struct tracee *tracee)
{
    int auxv = open_proc(tracee->pid, "auxv");
    uint64_t type = 0, value = 0;
    while (type != AT_ENTRY)
        if (read(auxv, &type, tracee->word_size) <= 0 || read(auxv, &value, tracee->word_size) <= 0)
            errx(1, "no entry point");
    close(auxv);
    return value;
}

/* Returns the signal that stopped the tracee, or 0 if it has succeeded. */
static int wait_for_stop(pid_t pid)
{
    int status;
    if (waitpid(pid, &status, 0) < 0)
        err(1, "waitpid");
    if (status >> 16 == PTRACE_EVENT_EXEC)
        errx(1, "the program ran another; give that one instead");
    if (WIFSTOPPED(status))
        return WSTOPSIG(status);
    if (status)
        errx(1, "the program failed, with wait status %#x", status);
    return 0;
}

static struct tracee start(char **command)
{
    /* The two take turns, and waking another CPU costs more than a step. */
    cpu_set_t cpus = {0};
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    struct tracee tracee = {.pid = fork()};
    if (!tracee.pid) {
        if (ptrace(PTRACE_TRACEME, 0, 0, 0))
            err(1, "ptrace is not allowed");
        execvp(command[0], command);
        err(1, "%s", command[0]);
    }
    wait_for_stop(tracee.pid);
    ptrace(PTRACE_SETOPTIONS, tracee.pid, 0, PTRACE_O_EXITKILL | PTRACE_O_TRACEEXEC);
    tracee.memory = open_proc(tracee.pid, "mem");
    read_registers(&tracee);
    return tracee;
}

static void run_to(struct tracee *tracee, uint64_t address)
{
    long code = ptrace(PTRACE_PEEKTEXT, tracee->pid, address, 0);
    ptrace(PTRACE_POKETEXT, tracee->pid, address, (long)BREAKPOINT);
    ptrace(PTRACE_CONT, tracee->pid, 0, 0);
    if (wait_for_stop(tracee->pid) != SIGTRAP)
        errx(1, "the program did not reach its entry point");
    ptrace(PTRACE_POKETEXT, tracee->pid, address, code);
    return_to_breakpoint(tracee, address);
    read_registers(tracee);
}

/* A signal without a handler is followed by an ordinary step, whose trap has another code. */
static bool has_entered_handler(pid_t pid)
{
    siginfo_t trap;
    return !ptrace(PTRACE_GETSIGINFO, pid, 0, &trap) && trap.si_code == SIGTRAP;
}

/* Returns false if the program has ended. */
static bool step(struct tracee *tracee, struct shadow *shadow, struct recording *recording)
{
    enum instruction instruction = next_instruction(tracee);
    uint64_t pc = tracee->pc, sp = tracee->sp;
    long delivered = 0;
    for (;;) {
        ptrace(PTRACE_SINGLESTEP, tracee->pid, 0, delivered);
        int stop = wait_for_stop(tracee->pid);
        if (!stop)
            return false;
        if (stop == SIGTRAP)
            break;
        delivered = stop;
    }
    read_registers(tracee);
    if (delivered && has_entered_handler(tracee->pid))
        shadow_enter_handler(shadow, tracee, pc, sp);
    else
        shadow_follow(shadow, tracee, instruction, sp);
    if (instruction == SYSTEM_CALL)
        add_new_mappings(tracee->pid, recording, shadow->log);
    return true;
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "usage: stepper exec|entry MAX_STEPS PROGRAM [ARGUMENT]...");
    struct tracee tracee = start(argv + 3);
    struct shadow shadow = {fopen("truth.log", "w"), entry_point(&tracee), is_code, empty_stack(&tracee)};
    if (!shadow.log)
        err(1, "truth.log");
    if (!strcmp(argv[1], "entry"))
        run_to(&tracee, shadow.entry);
    struct recording recording = recording_open("perf.data", tracee.pid);
    recording_add_comm(&recording, basename(argv[3]));
    add_new_mappings(tracee.pid, &recording, shadow.log);
    uint64_t last_pc = 0;
    for (long left = atol(argv[2]); left > 0; left--) {
        /* A string instruction traps at each repetition. */
        if (tracee.pc != last_pc) {
            recording_add_sample(&recording, &tracee, shadow.current->top);
            shadow_add_step(&shadow, &tracee);
        }
        last_pc = tracee.pc;
        if (!step(&tracee, &shadow, &recording))
            break;
    }
    recording_close(&recording);
    if (fclose(shadow.log))
        err(1, "truth.log");
}
