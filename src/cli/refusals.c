#include "cli/refusals.h"

#include "base/text.h"

/* The first row that fits is taken. `word` is one that follows the command, or NULL for any. */
static const struct {
    const char *command, *word, *advice;
} commands[] = {
    {"sched", "latency", "for the worst waits for a CPU, use `ringside latency wakeup`"},
    {"sched", "record",
     "use `ringside record --wall`; or `ringside latency wakeup`, which needs no recording"},
    {"sched", "timehist",
     "use `ringside record --wall`, then `ringside script` for each wait, or `ringside report --sort waker`"},
    {"sched", "script", "use `ringside script`"},
    {"sched", NULL,
     "use `ringside latency wakeup` for waits for a CPU; or `ringside record --wall`, then `ringside export "
     "--format trace` for a timeline"},
    {"probe", NULL,
     "a probe is an event here, and is gone afterwards: `ringside record -e uprobe:BINARY:FUNCTION,ARG`, -e "
     "usdt:PROVIDER:NAME or -e kprobe:FUNCTION; `ringside list` shows what can be probed"},
    {"trace", NULL,
     "use `ringside latency syscall` for a table of system calls; or `ringside record -e "
     "'syscalls:sys_enter_*'`, then `ringside script` for each one"},
    {"ftrace", "latency", "use `ringside latency function NAME`"},
    {"ftrace", NULL,
     "use `ringside latency function NAME` to time a function, or `ringside record -g -e kprobe:FUNCTION` "
     "for its callers"},
    {"lock", NULL,
     "use `ringside record --wall` for where threads block; for the kernel's locks, `ringside latency "
     "between lock:contention_begin lock:contention_end`"},
    {"mem", "report", "use `ringside report --sort mem,symbol,symbol_daddr`"},
    {"mem", NULL,
     "use `ringside record -d -W -e cpu/mem-loads,ldlat=30/P`, then `ringside report --sort "
     "mem,symbol,symbol_daddr`"},
    {"c2c", NULL,
     "nothing here groups by cache line; `ringside record -d -W -e cpu/mem-loads,ldlat=30/P`, then `ringside "
     "report --sort mem,symbol_daddr` shows the data that misses"},
    {"kmem", NULL,
     "use `ringside record -a -g -e kmem:kmalloc`, then `ringside report --weight field:bytes_alloc`"},
    {"kwork", NULL,
     "use `ringside latency irq` for interrupt handlers, or `ringside latency between "
     "workqueue:workqueue_execute_start workqueue:workqueue_execute_end`"},
    {"kvm", "stat",
     "use `ringside record -a -e kvm:kvm_exit`, then `ringside report --sort field:exit_reason`"},
    {"kvm", NULL, "a guest's code gets no names here, so run `ringside record` inside the guest"},
    {"timechart", NULL,
     "use `ringside record --wall`, then `ringside flame`, or `ringside export --format trace` for Perfetto"},
    {"evlist", NULL, "use `ringside report --header-only`; `ringside record -v` lists every attribute"},
    {"buildid-list", NULL,
     "`ringside export --format pprof` has each binary's build ID, and perf can list those of any recording"},
    {"buildid-cache", NULL,
     "a recording holds its own names; `ringside report --buildid-dir DIR` reads perf's cache, and `ringside "
     "report --debuginfod` a server"},
    {"archive", NULL,
     "a recording holds its own names, so copy it as it is; `ringside record --embed-lines` adds source "
     "lines"},
    {"inject", NULL,
     "that step is not needed: `ringside report` reads jitdump files and build IDs by itself, and `ringside "
     "record --wall` records waits"},
    {"data", NULL, "use `ringside export --format jsonl`; the other formats are pprof, trace and folded"},
    {"daemon", NULL,
     "run `ringside record --switch-output --control fifo:PATH` as a service, as the example "
     "ringside.service does"},
    {"iostat", NULL,
     "use `ringside stat -a -e EVENTS`, with the uncore events that `ringside list pmu` shows"},
    {"kallsyms", NULL, "ringside has no such lookup; try: grep -w NAME /proc/kallsyms"},
    {"config", NULL, "ringside reads no configuration, not even ~/.perfconfig; give flags instead"},
    {"test", NULL, "`ringside doctor` checks what works on this machine"},
    {"check", NULL, "`ringside doctor` checks what works on this machine"},
    {"bench", NULL,
     "ringside has no workloads of its own; to time yours, use `ringside stat -r 10 -- COMMAND`"},
    {"--no-pager", NULL, "ringside starts no pager, so leave that out"},
    {"--buildid-dir", NULL, "give it after the command: `ringside report --buildid-dir DIR`"},
};

/* The first two are lists, with spaces between. A flag that a command has never gets here. */
static const struct {
    const char *commands, *flags, *advice;
} flags[] = {
    {"record", "-s --stat -n --no-samples",
     "to count for each thread, use `ringside stat --per-thread -p PID`"},
    {"record", "--per-thread",
     "rings are always for each CPU; `ringside record --no-inherit` leaves out new threads"},
    {"record", "-S --snapshot --aux-sample",
     "hardware traces are not recorded; for snapshots of samples, use `ringside record --last 10s`"},
    {"record", "-I --intr-regs --user-regs",
     "for a function's arguments, use `ringside record -e uprobe:BINARY:FUNCTION,ARG`"},
    {"record", "--user-callchains --kernel-callchains",
     "stacks have both parts; `ringside report --hide REGEX` leaves frames out"},
    {"record", "--buildid-all",
     "build IDs come with each mapping, and cost nothing at the end, so leave it out"},
    {"record", "--kcore --vmlinux --debuginfod",
     "names are stored in the recording; for lines and code, use `ringside report --vmlinux FILE` or "
     "--debuginfod"},
    {"record", "--exclude-perf", "use `ringside record --filter 'comm != \"ringside\"'`"},
    {"record", "--clang-path --clang-opt",
     "no BPF program is loaded; `ringside record --filter TEST` tests an event's fields"},
    {"record", "--dry-run", "`ringside record -v -- true` shows what would be opened"},
    {"record", "--strict-freq",
     "`ringside record -F max` takes the highest rate, and a rate that is lowered gets a warning"},
    {"record", "--no-buffering --mmap-flush", "records reach the file within 100 ms, so leave it out"},
    {"record", "--aio --affinity",
     "the rings are read by several threads already; `ringside record --threads` gives each ring a file"},
    {"record", "--phys-data --data-page-size --code-page-size",
     "only virtual addresses are recorded, by `ringside record -d`"},
    {"record top", "--all-cgroups", "to sample one cgroup, give -G NAME"},
    {"record top", "-r --realtime",
     "for root, the threads that read the rings run at a high priority already; against lost samples, raise "
     "-m"},
    {"record top", "--synth --tail-synthesize --num-thread-synthesize --proc-map-timeout",
     "ringside needs no such setting, so leave it out"},
    {"record stat top", "--group", "put the group in braces: -e '{cycles,instructions}'"},
    {"stat", "-g", "put the group in braces: -e '{cycles,instructions}'"},
    {"stat", "-M --metrics --metric-only --topdown --td-level -T --transaction --smi-cost --iostat",
     "ratios such as instructions per cycle are always shown; `ringside stat -d` adds cache misses, and -e "
     "takes any event of `ringside list`"},
    {"stat", "--for-each-cgroup", "repeat the event for each: `ringside stat -a -e cycles,cycles -G a,b`"},
    {"stat", "record report", "to keep counts for later, use `ringside stat --json -o FILE`"},
    {"stat", "--log-fd", "use `ringside stat -o /dev/fd/N`"},
    {"stat", "--quiet", "use `ringside stat -o /dev/null`"},
    {"stat", "--cputype --no-merge", "name the PMU in the event, as in `ringside stat -e cpu_core/cycles/`"},
    {"stat", "--summary --no-csv-summary", "for the totals, leave out -I"},
    {"stat", "--interval-clear", "for a screen that refreshes, use `ringside top`"},
    {"stat", "-v --verbose",
     "`ringside stat -x,` gives each event's running time, and `ringside doctor` says why one is missing"},
    {"stat", "--no-scale", "`ringside stat -x,` gives the share of the time that a count was scaled up from"},
    {"top", "-f --count-filter", "use `ringside top --percent-limit PERCENT`"},
    {"top", "--sym-annotate -M --disassembler-style --source --asm-raw",
     "use `ringside record`, then `ringside annotate SYMBOL`"},
    {"top", "-b --branch-any -j --branch-filter", "use `ringside record -b`, then `ringside report -b`"},
    {"top", "-k --vmlinux --kallsyms --fields --show-total-period --hierarchy --percentage",
     "use `ringside record`, then `ringside report`, which has this flag"},
    {"top", "--force --no-bpf-event --overwrite --ignore-vmlinux",
     "ringside needs no such setting, so leave it out"},
    {"top report", "--ignore-callees",
     "give --hide REGEX to charge frames to their callers, or --focus REGEX to keep only their stacks"},
    {"report", "-p --parent -x --exclude-other",
     "use `ringside report --focus REGEX`, or --callers FUNCTION"},
    {"report", "--symbol-filter", "use `ringside report --symbols LIST`, or --focus REGEX"},
    {"report", "-T --threads", "use `ringside report --sort pid`"},
    {"report", "--mem-mode", "use `ringside report --sort mem,symbol,symbol_daddr`"},
    {"report", "--branch-history --total-cycles",
     "use `ringside report -b`, or `ringside script -F +brstack`"},
    {"report", "--mmaps", "use `ringside script --show-mmap-events`"},
    {"report", "--samples --ns", "`ringside script --ns` prints each sample"},
    {"report", "--socket-filter", "give that socket's CPUs to `ringside report --cpu LIST`"},
    {"report", "--show-cpu-utilization", "use `ringside report --sort dso`"},
    {"report", "--full-source-path", "use `ringside report --sort srcfile`, or `ringside annotate`"},
    {"report", "--source --asm-raw -M --disassembler-style", "use `ringside annotate SYMBOL`"},
    {"report", "--raw-trace", "use `ringside report --sort field:NAME`"},
    {"report", "--pretty -w --column-widths", "for a program to read, use `ringside report --json`"},
    {"report script", "-I --show-info", "use `ringside report --header-only`"},
    {"report script", "--switch-on --switch-off --show-on-off-events",
     "choose by --time RANGES; or time one event to another with `ringside latency between START END`"},
    {"report script annotate diff", "-D --dump-raw-trace --dump-unsorted-raw-trace",
     "`ringside report --stats` counts the records, and `ringside script --show-mmap-events "
     "--show-task-events` prints them"},
    {"report script annotate", "--itrace --call-trace --call-ret-trace --insn-trace --xed --graph-function",
     "hardware traces are not decoded; `ringside latency function NAME` shows what happened in the slowest "
     "calls"},
    {"report script annotate top", "--demangle-kernel --stdio-color --skip-empty --skip-missing",
     "ringside needs no such setting, so leave it out"},
    {"report annotate diff", "-m --modules", "the kernel's modules are always named, so leave it out"},
    {"report annotate top", "--objdump", "ringside disassembles by itself, so leave it out"},
    {"report annotate top", "--prefix --prefix-strip", "use `ringside annotate --source-dir DIR`"},
    {"script", "-s --script -g --gen-script -l --list --dlfilter --dlarg --list-dlfilters",
     "pipe `ringside export --format jsonl --rows samples` into your script; for a flame graph, use "
     "`ringside flame`"},
    {"script", "record report flamegraph gecko stackcollapse",
     "perf's scripts are not run; use `ringside flame`, or `ringside export --format folded`, trace or "
     "jsonl"},
    {"report", "--gtk", "use `ringside flame` for a page to explore, or `ringside report --tui`"},
    {"script", "-a --all-cpus", "use `ringside record -a`, then `ringside script`"},
    {"script", "--per-event-dump", "use `ringside export --format jsonl --rows samples --event NAME`"},
    {"script", "--stop-bt", "use `ringside script --hide REGEX`"},
    {"script", "--full-source-path", "use `ringside script -F +srcline`"},
    {"annotate", "--stdio2 -l --print-line -P --full-paths",
     "source lines are shown already, so leave it out"},
    {"annotate", "--tui", "use `ringside report --tui`, and press a on a function"},
    {"annotate", "--show-total-period --percent-type", "`ringside annotate -n` adds sample counts"},
    {"annotate", "--group", "choose one event with `ringside annotate --event NAME`"},
    {"diff", "--compute -F --formula -p --period -t --field-separator -o --order",
     "`ringside diff --json` has both sides' figures for each function"},
    {"diff", "-s --sort", "rows are functions; narrow them with `ringside diff --dsos LIST` or --comms"},
    {"list", "-d --desc --no-desc -v --long-desc --details --deprecated --unit --cputype",
     "give a kind or a pattern instead: `ringside list pmu`"},
};

static bool has_argument(char *const *argv, const char *word)
{
    for (; *argv && !text_equal(*argv, "--"); argv++)
        if (text_equal(*argv, word))
            return true;
    return false;
}

const char *refusals_advise_on_command(char *const *argv)
{
    for (size_t i = 0; i < countof(commands); i++)
        if (text_equal(argv[0], commands[i].command) &&
            (!commands[i].word || has_argument(argv + 1, commands[i].word)))
            return commands[i].advice;
    return NULL;
}

static bool lists(const char *list, const char *word)
{
    CLEANUP(string_vector_free) string_vector words = {0};
    text_split(list, " ", &words);
    return string_vector_has(&words, word);
}

const char *refusals_advise_on_flag(const char *command, const char *flag)
{
    for (size_t i = 0; i < countof(flags); i++)
        if (lists(flags[i].commands, command) && lists(flags[i].flags, flag))
            return flags[i].advice;
    return NULL;
}
