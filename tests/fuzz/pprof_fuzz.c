/* pprof profiles, alone and merged. */
#include "fuzzing.h"

#include "cli/commands/commands.h"

static const struct fuzz_command commands[] = {
    {report_main, "report -i @ --jobs 2 --children -g callee --sort host,comm,dso,symbol,srcline"},
    {export_main, "export -i @ -i @ --jobs 1 --format pprof"},
    {export_main, "export -i @ --jobs 1 --format jsonl"},
    {flame_main, "flame -i @ --jobs 1 -o -"},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_run(commands, countof(commands), bytes_of(data, size));
    return 0;
}
