/* Runs Python from a library, or with -DVERSION passes for an interpreter of that version. */
#include <dlfcn.h>
#include <time.h>

#ifdef VERSION
const unsigned long Py_Version = VERSION;

__attribute__((noinline)) void PyEval_EvalCode(void)
{
    while (clock() < CLOCKS_PER_SEC / 5)
        for (volatile int i = 0; i < 100000; i++)
            continue;
}

int main(void)
{
    PyEval_EvalCode();
}
#else
int main(int argc, char **argv)
{
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    int (*run)(int, char **) = library ? (int (*)(int, char **))dlsym(library, "Py_BytesMain") : 0;
    return run ? run(argc - 1, argv + 1) : 1;
}
#endif
