/* usage: host keep|close MILLISECONDS LIBRARY... Runs each library's enter() in turn, and prints its address.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    for (int i = 3; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        void (*enter)(double) = library ? (void (*)(double))dlsym(library, "enter") : NULL;
        if (!enter)
            return 1;
        printf("%p\n", (void *)enter);
        enter(strtod(argv[2], NULL));
        if (argv[1][0] == 'c')
            dlclose(library);
    }
    return 0;
}
