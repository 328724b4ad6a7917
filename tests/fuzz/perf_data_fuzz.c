/* perf.data, as a file or a stream, through every command that reads it. */
#include "fuzzing.h"

#include "cli/commands/commands.h"

static const struct fuzz_command commands[] = {
    {script_main, "script -i @ --jobs 1 --header --show-mmap-events --show-task-events --show-switch-events"},
    {script_main, "script -i @ --jobs 2 -F +srcline --show-lost-events"},
    {report_main, "report -i @ --jobs 1 --children -g caller"},
    {report_main, "report -i @ --jobs 2 --sort span,pid,srcline"},
    {report_main, "report -i @ --jobs 1 --stats --header"},
    {export_main, "export -i @ --jobs 1 --time 10%-90%"},
    {export_main, "export -i @ --jobs 1 --format pprof"},
    {export_main, "export -i @ --jobs 1 --format trace"},
    {export_main, "export -i @ -i @ --jobs 2 --format jsonl"},
    {flame_main, "flame -i @ --jobs 1 -o -"},
    {diff_main, "diff --jobs 1 @ plain.data"},
    {annotate_main, "annotate -i @ --jobs 1"},
    {latency_main, "latency span -i @"},
    {latency_main, "latency wakeup -i @"},
    {profgen_main, "profgen -i @ --jobs 1 --binary probed -o -"},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_run(commands, countof(commands), bytes_of(data, size));
    return 0;
}
