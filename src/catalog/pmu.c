#include "catalog/pmu.h"

#include "base/file.h"
#include "base/text.h"
#include "catalog/generic.h"

#include <fnmatch.h>

static bool read_cpus(struct pmu *pmu, const char *file)
{
    AUTO_FREE char *list = file_read_line(AT_FDCWD, "%s/%s", pmu->path, file);
    return list && text_to_numbers(list, &pmu->cpus);
}

void pmu_read_all(const struct kernel *kernel, pmu_vector *pmus)
{
    AUTO_FREE char *folder = memory_format("%s/sys/bus/event_source/devices", kernel->root);
    CLEANUP(string_vector_free) string_vector names = {0};
    file_list(AT_FDCWD, folder, &names);
    vector_each (name, &names) {
        AUTO_FREE char *type_path = memory_format("%s/%s/type", folder, *name);
        int64_t type = file_read_number(AT_FDCWD, type_path, -1);
        if (type < 0)
            continue;
        struct pmu pmu = {memory_string(*name), memory_format("%s/%s", folder, *name),
                          .type = (uint32_t)type};
        pmu.core = read_cpus(&pmu, "cpus") || text_equal(*name, "cpu");
        if (!pmu.core)
            read_cpus(&pmu, "cpumask");
        vector_push(pmus, pmu);
    }
}

void pmu_free_all(pmu_vector *pmus)
{
    vector_each (pmu, pmus) {
        free(pmu->name);
        free(pmu->path);
        vector_free(&pmu->cpus);
    }
    vector_free(pmus);
}

/* An instance's number is decimal, or else the address of its registers. */
static bool is_instance(const char *suffix)
{
    suffix += *suffix == '_';
    bool is_decimal = !suffix[strspn(suffix, "0123456789")];
    return is_decimal || (strlen(suffix) > 2 && !suffix[strspn(suffix, "0123456789abcdef")]);
}

static bool name_matches(const char *own, const char *name)
{
    if (strpbrk(name, "*?["))
        return fnmatch(name, own, 0) == 0;
    size_t length = strlen(name);
    if (!length || !text_starts_with(own, name))
        return false;
    /* "uncore_cha_1" is not "uncore_cha_10". */
    return !(text_is_digit(name[length - 1]) && text_is_digit(own[length])) && is_instance(own + length);
}

bool pmu_is_one_of(const struct pmu *pmu, const char *name)
{
    return name_matches(pmu->name, name) ||
           (text_starts_with(pmu->name, "uncore_") && name_matches(pmu->name + strlen("uncore_"), name));
}

void pmu_list_events(const struct pmu *pmu, string_vector *names)
{
    AUTO_FREE char *folder = memory_format("%s/events", pmu->path);
    CLEANUP(string_vector_free) string_vector files = {0};
    file_list(AT_FDCWD, folder, &files);
    /* Files such as NAME.unit and NAME.scale describe an event; they are not one. */
    vector_each (file, &files)
        if (!strchr(*file, '.'))
            vector_push(names, memory_string(*file));
}

static char *read_event(const struct pmu *pmu, const char *name)
{
    return strchr(name, '.') ? NULL : file_read_line(AT_FDCWD, "%s/events/%s", pmu->path, name);
}

bool pmu_has_event(const struct pmu *pmu, const char *name)
{
    AUTO_FREE char *terms = read_event(pmu, name);
    return terms != NULL;
}

static __u64 *config_word(struct perf_event_attr *attr, const char *name)
{
    if (text_equal(name, "config"))
        return &attr->config;
    if (text_equal(name, "config1"))
        return &attr->config1;
    return text_equal(name, "config2") ? &attr->config2 : NULL;
}

/* A format reads "config:0-7,32-35": the value's bits go to those places, the lowest first. */
static bool place_bits(char *format, const char *name, uint64_t value, struct perf_event_attr *attr,
                       struct error *err)
{
    char *ranges = format;
    __u64 *word = config_word(attr, strsep(&ranges, ":"));
    AUTO_VECTOR int_vector bits = {0};
    if (!word || !ranges || !text_to_numbers(ranges, &bits))
        return error_set(err, "term '%s' sets %s, which is not supported", name, format);
    for (size_t i = 0; i < bits.count; i++, value >>= 1) {
        unsigned bit = (unsigned)bits.items[i] & 63;
        *word = (*word & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
    }
    return value == 0 || error_set(err, "the value of '%s' does not fit in its %zu bits", name, bits.count);
}

static bool refuse_term(const struct pmu *pmu, const char *name, struct error *err)
{
    AUTO_FREE char *folder = memory_format("%s/format", pmu->path);
    CLEANUP(string_vector_free) string_vector terms = {0};
    AUTO_BUFFER struct buffer list = {0};
    file_list(AT_FDCWD, folder, &terms);
    vector_each (term, &terms)
        buffer_format(&list, "%s, ", *term);
    (void)error_set(err, "PMU %s has no term or event '%s'", pmu->name, name);
    return error_hint(err, "its terms: %sconfig, period, freq, name, call-graph", buffer_terminate(&list));
}

static bool apply_field(const struct pmu *pmu, const char *name, const char *text,
                        struct perf_event_attr *attr, struct error *err)
{
    uint64_t value = 1;
    __u64 *word = config_word(attr, name);
    AUTO_FREE char *format = word ? NULL : file_read_line(AT_FDCWD, "%s/format/%s", pmu->path, name);
    if (!word && !format)
        return refuse_term(pmu, name, err);
    if (text && !text_to_unsigned(text, &value))
        return error_set(err, "term '%s' needs a number, not '%s'", name, text);
    if (!word)
        return place_bits(format, name, value, attr, err);
    *word = value;
    return true;
}

bool pmu_apply_term(const struct pmu *pmu, const char *name, const char *value, struct perf_event_attr *attr,
                    struct error *err)
{
    AUTO_FREE char *terms = value ? NULL : read_event(pmu, name);
    struct perf_event_attr raw;
    if (!terms && !value && generic_lookup_raw(name, &raw)) {
        attr->config = raw.config;
        return true;
    }
    if (!terms)
        return apply_field(pmu, name, value, attr, err);
    for (char *rest = terms, *term; (term = strsep(&rest, ","));) {
        const char *field = strsep(&term, "=");
        /* "?" marks a field that the user's own terms fill in. */
        if (!(term && text_equal(term, "?")) && !apply_field(pmu, field, term, attr, err))
            return false;
    }
    return true;
}

char *pmu_find_event(const struct pmu *pmu, const struct perf_event_attr *attr)
{
    CLEANUP(string_vector_free) string_vector names = {0};
    pmu_list_events(pmu, &names);
    vector_each (name, &names) {
        struct perf_event_attr named = {0};
        if (pmu_apply_term(pmu, *name, NULL, &named, &(struct error){0}) && named.config == attr->config &&
            named.config1 == attr->config1 && named.config2 == attr->config2)
            return memory_string(*name);
    }
    return NULL;
}
