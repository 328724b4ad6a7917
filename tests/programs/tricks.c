/* The native methods of Tricks.java. It declares what it needs of JNI, so that it builds without a JDK. */
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

/* Places in JNI's table of functions. */
enum {
    GET_STATIC_METHOD_ID = 113,
    CALL_STATIC_VOID_METHOD = 141
};

typedef void *const **jni_env;

struct vm_struct_entry {
    const char *type, *field, *field_type;
    int32_t is_static;
    uint64_t offset;
    int *address;
};

void Java_Tricks_throughC(jni_env env, void *class)
{
    void *(*find)(jni_env, void *, const char *, const char *) = (*env)[GET_STATIC_METHOD_ID];
    void (*call)(jni_env, void *, void *, ...) = (*env)[CALL_STATIC_VOID_METHOD];
    call(env, class, find(env, class, "spin", "()V"));
    for (volatile int i = 0; i < 50000; i++)
        continue;
}

void Java_Tricks_claimVersion(jni_env env, void *class, int version)
{
    (void)env;
    (void)class;
    struct vm_struct_entry **table = dlsym(RTLD_DEFAULT, "gHotSpotVMStructs");
    for (struct vm_struct_entry *entry = *table; entry->type; entry++)
        if (strcmp(entry->field, "_vm_major_version") == 0)
            *entry->address = version;
}
