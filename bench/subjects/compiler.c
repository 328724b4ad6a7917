/* usage: compiler FILE ROUNDS. Compiles C with TinyCC, and prints a checksum of the object file. */
#include <libtcc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static int compile(const char *source, const char *object)
{
    TCCState *compiler = tcc_new();
    tcc_set_options(compiler, "-w");
    tcc_set_output_type(compiler, TCC_OUTPUT_OBJ);
    int failed = tcc_add_file(compiler, source) || tcc_output_file(compiler, object);
    tcc_delete(compiler);
    return failed;
}

int main(int argc, char **argv)
{
    char object[64];
    snprintf(object, sizeof object, "/proc/self/fd/%d", memfd_create("object", 0));
    unsigned sum = 0;
    for (long rounds = argc == 3 ? strtol(argv[2], NULL, 10) : 0; rounds > 0; rounds--) {
        FILE *file = compile(argv[1], object) ? NULL : fopen(object, "r");
        if (!file)
            return 1;
        static unsigned words[1 << 20];
        for (size_t count = fread(words, sizeof *words, sizeof words / sizeof *words, file); count--;)
            sum += words[count];
        fclose(file);
    }
    printf("%u\n", sum);
    return 0;
}
