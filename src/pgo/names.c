#include "pgo/names.h"

#include <md5.h>

void names_free(struct names *names)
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
