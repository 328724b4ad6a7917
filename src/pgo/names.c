#include "pgo/names.h"

#include <md5.h>

void names_open(struct names *names)
{
    *names = (struct names){.names = TABLE_OF(struct name)};
}

void names_close(struct names *names)
{
    table_free(&names->names);
    table_free(&names->sites);
}

uint64_t names_guid(const char *text, size_t length)
{
    MD5_CTX state;
    uint8_t digest[MD5_DIGEST_LENGTH];
    MD5Init(&state);
    MD5Update(&state, (const uint8_t *)text, length);
    MD5Final(digest, &state);
    return load_u64(digest);
}

const struct name *names_intern(struct names *names, const char *text, size_t length)
{
    bool added;
    struct name *name = table_intern(&names->names, text, length, &added);
    if (added)
        *name = (struct name){table_key(&names->names, name), names_guid(text, length)};
    return name;
}

uint32_t names_site_number(struct names *names, struct pgo_site site)
{
    return table_index(table_intern(&names->sites, &site, sizeof site, NULL));
}

size_t names_canonical_length(const char *text)
{
    static const char *const endings[] = {".llvm.", ".part."};
    size_t length = strlen(text);
    for (size_t i = 0; i < countof(endings); i++) {
        const char *dot = memrchr(text, '.', length);
        size_t through_dot = dot ? (size_t)(dot + 1 - text) : 0, size = strlen(endings[i]);
        if (through_dot >= size && memcmp(text + through_dot - size, endings[i], size) == 0)
            length = through_dot - size;
    }
    return length;
}
