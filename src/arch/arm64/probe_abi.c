/* arm64 for probes: AAPCS64, and operands such as "w1", "[sp, 12]" and "5". */
#include "arch/probe_abi.h"

#include "base/text.h"

static const char *const registers[] = {"%x0",  "%x1",  "%x2",  "%x3",  "%x4",  "%x5",  "%x6",  "%x7",
                                        "%x8",  "%x9",  "%x10", "%x11", "%x12", "%x13", "%x14", "%x15",
                                        "%x16", "%x17", "%x18", "%x19", "%x20", "%x21", "%x22", "%x23",
                                        "%x24", "%x25", "%x26", "%x27", "%x28", "%x29", "%x30", "%sp"};
static const char *const arguments[] = {"%x0", "%x1", "%x2", "%x3", "%x4", "%x5", "%x6", "%x7", NULL};
static const char *const go_arguments[] = {"%x0",  "%x1",  "%x2",  "%x3",  "%x4",  "%x5",
                                           "%x6",  "%x7",  "%x8",  "%x9",  "%x10", "%x11",
                                           "%x12", "%x13", "%x14", "%x15", NULL};

static const char *find_register(const char *text)
{
    if (text_equal(text, "sp"))
        return "%sp";
    uint64_t number;
    bool is_general = (*text == 'x' || *text == 'w') && text_to_unsigned(text + 1, &number);
    return is_general && number < countof(registers) - 1 ? registers[number] : NULL;
}

static bool parse_number(const char *text, int64_t *number)
{
    return text_to_signed(text + (*text == '#'), number);
}

static bool parse_operand(const char *text, struct sdt_operand *out)
{
    *out = (struct sdt_operand){find_register(text)};
    if (out->base || text_equal(text, "xzr") || text_equal(text, "wzr"))
        return true;
    if (*text != '[' || !text_ends_with(text, "]"))
        return parse_number(text, &out->offset);
    CLEANUP(string_vector_free) string_vector parts = {0};
    text_split(text, "[], ", &parts);
    if (parts.count < 1 || parts.count > 2)
        return false;
    *out = (struct sdt_operand){find_register(parts.items[0]), .in_memory = true};
    return out->base && (parts.count == 1 || parse_number(parts.items[1], &out->offset));
}

static const char system_calls[] =
    "io_setup io_destroy io_submit io_cancel io_getevents setxattr lsetxattr fsetxattr getxattr lgetxattr "
    "fgetxattr listxattr llistxattr flistxattr removexattr lremovexattr fremovexattr getcwd "
    "lookup_dcookie eventfd2 epoll_create1 epoll_ctl epoll_pwait dup dup3 fcntl inotify_init1 "
    "inotify_add_watch inotify_rm_watch ioctl ioprio_set ioprio_get flock mknodat mkdirat unlinkat "
    "symlinkat linkat renameat umount2 mount pivot_root nfsservctl statfs fstatfs truncate ftruncate "
    "fallocate faccessat chdir fchdir chroot fchmod fchmodat fchownat fchown openat close vhangup pipe2 "
    "quotactl getdents64 lseek read write readv writev pread64 pwrite64 preadv pwritev sendfile pselect6 "
    "ppoll signalfd4 vmsplice splice tee readlinkat newfstatat fstat sync fsync fdatasync sync_file_range "
    "timerfd_create timerfd_settime timerfd_gettime utimensat acct capget capset personality exit "
    "exit_group waitid set_tid_address unshare futex set_robust_list get_robust_list nanosleep getitimer "
    "setitimer kexec_load init_module delete_module timer_create timer_gettime timer_getoverrun "
    "timer_settime timer_delete clock_settime clock_gettime clock_getres clock_nanosleep syslog ptrace "
    "sched_setparam sched_setscheduler sched_getscheduler sched_getparam sched_setaffinity "
    "sched_getaffinity sched_yield sched_get_priority_max sched_get_priority_min sched_rr_get_interval "
    "restart_syscall kill tkill tgkill sigaltstack rt_sigsuspend rt_sigaction rt_sigprocmask "
    "rt_sigpending rt_sigtimedwait rt_sigqueueinfo rt_sigreturn setpriority getpriority reboot setregid "
    "setgid setreuid setuid setresuid getresuid setresgid getresgid setfsuid setfsgid times setpgid "
    "getpgid getsid setsid getgroups setgroups uname sethostname setdomainname getrlimit setrlimit "
    "getrusage umask prctl getcpu gettimeofday settimeofday adjtimex getpid getppid getuid geteuid getgid "
    "getegid gettid sysinfo mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr msgget "
    "msgctl msgrcv msgsnd semget semctl semtimedop semop shmget shmctl shmat shmdt socket socketpair bind "
    "listen accept connect getsockname getpeername sendto recvfrom setsockopt getsockopt shutdown sendmsg "
    "recvmsg readahead brk munmap mremap add_key request_key keyctl clone execve mmap fadvise64 swapon "
    "swapoff mprotect msync mlock munlock mlockall munlockall mincore madvise remap_file_pages mbind "
    "get_mempolicy set_mempolicy migrate_pages move_pages rt_tgsigqueueinfo perf_event_open accept4 "
    "recvmmsg 260:wait4 prlimit64 fanotify_init fanotify_mark name_to_handle_at open_by_handle_at "
    "clock_adjtime syncfs setns sendmmsg process_vm_readv process_vm_writev kcmp finit_module "
    "sched_setattr sched_getattr renameat2 seccomp getrandom memfd_create bpf execveat userfaultfd "
    "membarrier mlock2 copy_file_range preadv2 pwritev2 pkey_mprotect pkey_alloc pkey_free statx "
    "io_pgetevents rseq kexec_file_load 424:pidfd_send_signal io_uring_setup io_uring_enter "
    "io_uring_register open_tree move_mount fsopen fsconfig fsmount fspick pidfd_open clone3 close_range "
    "openat2 pidfd_getfd faccessat2 process_madvise epoll_pwait2 mount_setattr quotactl_fd "
    "landlock_create_ruleset landlock_add_rule landlock_restrict_self memfd_secret process_mrelease "
    "futex_waitv set_mempolicy_home_node cachestat fchmodat2 map_shadow_stack futex_wake futex_wait "
    "futex_requeue statmount listmount lsm_get_self_attr lsm_set_self_attr lsm_list_modules mseal "
    "setxattrat getxattrat listxattrat removexattrat open_tree_attr file_getattr file_setattr listns ";

const struct probe_abi probe_abi_arm64 = {
    .registers = registers,
    .register_count = countof(registers),
    .arguments = arguments,
    .go_arguments = go_arguments,
    .result = "%x0",
    .float_arguments = 8,
    .parse_operand = parse_operand,
    .system_calls = system_calls,
};
