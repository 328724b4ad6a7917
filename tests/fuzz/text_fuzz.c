/* `perf script` text, folded stacks, bpftrace's maps, and profgen's other text inputs. */
#include "fuzzing.h"

#include "cli/commands/commands.h"

static const struct fuzz_command commands[] = {
    {script_main, "script -i @ --jobs 1"},
    {report_main, "report -i @ --jobs 2 --children -g callee"},
    {export_main, "export -i @ --jobs 1 --format pprof"},
    {flame_main, "flame -i @ --jobs 1 -o -"},
    {profgen_main, "profgen --perfscript @ --jobs 1 --binary probed -o -"},
    {profgen_main, "profgen --perfscript @ --jobs 1 --binary plain --format bolt -o -"},
    {profgen_main, "profgen --unsymbolized-profile @ --jobs 1 --binary plain -o -"},
    {profgen_main, "profgen --perfscript branches.txt --buildid-list @ --jobs 1 --binary plain -o -"},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_run(commands, countof(commands), bytes_of(data, size));
    return 0;
}
