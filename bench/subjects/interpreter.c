/* usage: interpreter SCRIPT ROUNDS. Runs a script's round() in Duktape, and prints a checksum. */
#include <duktape.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    static char source[1 << 16];
    FILE *script = argc == 3 ? fopen(argv[1], "r") : NULL;
    if (!script)
        return 2;
    size_t size = fread(source, 1, sizeof source, script);
    fclose(script);

    duk_context *context = duk_create_heap_default();
    duk_eval_lstring_noresult(context, source, size);
    unsigned sum = 0;
    for (int i = 0, rounds = atoi(argv[2]); i < rounds; i++) {
        duk_get_global_string(context, "round");
        duk_push_int(context, i);
        duk_call(context, 1);
        sum = sum * 31 + duk_to_uint32(context, -1);
        duk_pop(context);
    }
    duk_destroy_heap(context);
    printf("%u\n", sum);
    return 0;
}
