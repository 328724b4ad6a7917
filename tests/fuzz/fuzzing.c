#include "fuzzing.h"

#include "base/file.h"
#include "base/text.h"

#include <sys/mman.h>
#include <unistd.h>

int fuzz_file(struct bytes contents)
{
    int fd = memfd_create("input", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || !file_write_at(fd, contents, 0))
        abort();
    return fd;
}

void fuzz_run(const struct fuzz_command *commands, size_t count, struct bytes input)
{
    const struct fuzz_command *command = &commands[input.size % count];
    AUTO_CLOSE int fd = fuzz_file(input);
    AUTO_FREE char *path = memory_format("/proc/self/fd/%d", fd);
    CLEANUP(string_vector_free) string_vector words = {0};
    text_split(command->line, " ", &words);
    char *argv[32] = {0};
    for (size_t i = 0; i < words.count; i++)
        argv[i] = text_equal(words.items[i], "@") ? path : words.items[i];
    command->run((int)words.count, argv);
}

/* libtraceevent loses a few bytes when it gives up on a damaged format. */
const char *__lsan_default_suppressions(void); // NOLINT(bugprone-reserved-identifier)
const char *__lsan_default_suppressions(void)  // NOLINT(bugprone-reserved-identifier)
{
    return "leak:libtraceevent.so\n";
}
