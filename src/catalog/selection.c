/*
 * perf's -e syntax:
 *
 *   list  = item {"," item}
 *   item  = event | "{" event {"," event} "}" [":" modifiers]
 *   event = name ["/" terms "/"] [[":"] modifiers] | probe
 *   name  = generic | "r" hex | pmu | system ":" tracepoint | vendor | breakpoint
 *   breakpoint = "mem:" address ["/" length] [":" access]
 */
#include "catalog/selection.h"

#include "base/text.h"
#include "catalog/generic.h"
#include "catalog/probe.h"
#include "catalog/tracefs.h"
#include "catalog/vendor.h"

#include <linux/hw_breakpoint.h>

#define MODIFIER_LETTERS "ukhIGHpPSDe"

/* One event's text, cut into its parts. Absent parts are empty. */
struct event_text {
    const char *whole;
    char *name;
    const char *terms, *modifiers;
    bool has_terms;
};

static void choice_free(struct choice *choice)
{
    free(choice->name);
    free(choice->tracepoint);
    free(choice->probe);
    free(choice->alias);
    free(choice->call_graph);
    free(choice->filter);
    free(choice->cgroup);
}

void selection_remove(selection *chosen, size_t index)
{
    choice_free(&chosen->items[index]);
    vector_remove(chosen, index);
    vector_each (choice, chosen)
        choice->leader -= choice->leader > index;
}

void selection_free(selection *chosen)
{
    vector_each (choice, chosen)
        choice_free(choice);
    vector_free(chosen);
}

static bool is_modifiers(const char *text)
{
    return *text && !text[strspn(text, MODIFIER_LETTERS)];
}

static bool apply_modifiers(struct choice *choice, const char *letters, struct error *err)
{
    struct perf_event_attr *attr = &choice->attr;
    const char *unknown = letters + strspn(letters, MODIFIER_LETTERS);
    if (*unknown)
        return error_set(err, "modifier '%c' is not supported; these are: " MODIFIER_LETTERS, *unknown);
    if (strpbrk(letters, "ukh")) {
        attr->exclude_user = !strchr(letters, 'u') && (!choice->chose_modes || attr->exclude_user);
        attr->exclude_kernel = !strchr(letters, 'k') && (!choice->chose_modes || attr->exclude_kernel);
        attr->exclude_hv = !strchr(letters, 'h') && (!choice->chose_modes || attr->exclude_hv);
        choice->chose_modes = true;
    }
    if (strpbrk(letters, "GH")) {
        attr->exclude_guest = !strchr(letters, 'G');
        attr->exclude_host = !strchr(letters, 'H');
    }
    for (const char *at = letters; (at = strchr(at, 'p')); at++) {
        if (attr->precise_ip == 3)
            return error_set(err, "'p' may be given three times at most");
        attr->precise_ip++;
    }
    attr->exclude_idle |= strchr(letters, 'I') != NULL;
    attr->pinned |= strchr(letters, 'D') != NULL;
    attr->exclusive |= strchr(letters, 'e') != NULL;
    choice->most_precise |= strchr(letters, 'P') != NULL;
    choice->reads_group |= strchr(letters, 'S') != NULL;
    return true;
}

static void replace_string(char **string, char *value)
{
    free(*string);
    *string = value;
}

static bool apply_term(struct choice *choice, const struct pmu *pmu, const char *name, const char *value,
                       struct error *err)
{
    bool frequency = text_equal(name, "freq");
    if (frequency || text_equal(name, "period")) {
        uint64_t number;
        if (!value || !text_to_unsigned(value, &number) || !number)
            return error_set(err, "term '%s' needs a number above 0", name);
        choice->attr.freq = frequency;
        choice->attr.sample_period = number;
    } else if (value && text_equal(name, "name")) {
        const char *bare = value + (*value == '\'');
        replace_string(&choice->name, memory_format("%.*s", (int)strcspn(bare, "'"), bare));
        choice->chose_name = true;
    } else if (value && text_equal(name, "call-graph")) {
        replace_string(&choice->call_graph, memory_string(value));
    } else if (pmu) {
        if (!value && pmu_has_event(pmu, name))
            replace_string(&choice->alias, memory_string(name));
        return pmu_apply_term(pmu, name, value, &choice->attr, err);
    } else {
        return error_set(
            err, "term '%s' is not supported here; these are: period=, freq=, name=, call-graph=", name);
    }
    return true;
}

/* Counts a generic or raw event on one kind of core. */
static void bind_to_core(struct choice *choice, const struct pmu *core)
{
    if (choice->attr.type == PERF_TYPE_RAW)
        choice->attr.type = core->type;
    else
        choice->attr.config |= (uint64_t)core->type << ABI_PMU_TYPE_SHIFT;
    choice->pmu = core;
}

static bool counts_on_cores(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE ||
           attr->type == PERF_TYPE_RAW;
}

/* Takes over the choice. `terms_pmu` is the PMU whose terms the text may use, or NULL. */
static bool add_choice(selection *chosen, const struct catalog *catalog, struct choice fresh,
                       const struct pmu *terms_pmu, const struct event_text *text, struct error *err)
{
    fresh.leader = chosen->count;
    fresh.attr.exclude_guest =
        fresh.attr.type != PERF_TYPE_SOFTWARE && fresh.attr.type != PERF_TYPE_TRACEPOINT;
    vector_push(chosen, fresh);
    struct choice *choice = vector_last(chosen);

    CLEANUP(string_vector_free) string_vector terms = {0};
    text_split(text->terms, ", ", &terms);
    vector_each (term, &terms) {
        char *value = *term;
        const char *name = strsep(&value, "=");
        struct perf_event_attr generic = choice->attr;
        if (terms_pmu && terms_pmu->core && !value && !pmu_has_event(terms_pmu, name) &&
            generic_lookup(name, &generic) && counts_on_cores(&generic)) {
            choice->attr = generic;
            if (catalog_is_hybrid(catalog))
                bind_to_core(choice, terms_pmu);
        } else if (!apply_term(choice, terms_pmu, name, value, err)) {
            return false;
        }
    }
    return apply_modifiers(choice, text->modifiers, err);
}

/* Adds an event that names no PMU: once, or once for each kind of core. */
static bool add_unbound(selection *chosen, const struct catalog *catalog, const struct perf_event_attr *attr,
                        const struct event_text *text, struct error *err)
{
    if (!counts_on_cores(attr) || !catalog_is_hybrid(catalog))
        return add_choice(chosen, catalog, (struct choice){*attr, .name = memory_string(text->whole)}, NULL,
                          text, err);
    vector_each (pmu, &catalog->pmus) {
        if (!pmu->core)
            continue;
        struct choice choice = {*attr,
                                .name = memory_format("%s/%s/%s", pmu->name, text->name, text->modifiers)};
        bind_to_core(&choice, pmu);
        if (!add_choice(chosen, catalog, choice, NULL, text, err))
            return false;
    }
    return true;
}

static bool add_on_pmu(selection *chosen, const struct catalog *catalog, const struct pmu *pmu,
                       bool by_event_name, struct choice choice, const struct event_text *text,
                       struct error *err)
{
    choice.attr.type = pmu->type;
    choice.pmu = pmu->cpus.count ? pmu : NULL;
    if (by_event_name && !pmu_apply_term(pmu, text->name, NULL, &choice.attr, err))
        return false;
    if (choice.sum || text_equal(pmu->name, text->name))
        choice.name = memory_string(text->whole);
    else
        choice.name =
            memory_format("%s/%s/%s", pmu->name, by_event_name ? text->name : text->terms, text->modifiers);
    choice.alias = by_event_name ? memory_string(text->name) : NULL;
    return add_choice(chosen, catalog, choice, pmu, text, err);
}

typedef VECTOR(const struct pmu *) pmu_list;

/* Finds the PMU of that name, or else those that it stands for, or else those with an event of that name. */
static pmu_list find_pmus(const struct catalog *catalog, const struct event_text *text, bool *by_event_name)
{
    pmu_list found = {0};
    vector_each (pmu, &catalog->pmus) {
        if (!text->has_terms || !pmu_is_one_of(pmu, text->name))
            continue;
        bool is_exact = text_equal(pmu->name, text->name);
        if (is_exact)
            found.count = 0;
        vector_push(&found, pmu);
        if (is_exact)
            break;
    }
    *by_event_name = !found.count;
    vector_each (pmu, &catalog->pmus)
        if (*by_event_name && pmu_has_event(pmu, text->name))
            vector_push(&found, pmu);
    return found;
}

/* As in perf, the kinds of core stay apart, and other PMUs add up. */
static bool add_on_pmus(selection *chosen, struct catalog *catalog, const pmu_list *pmus, bool by_event_name,
                        const struct event_text *text, struct error *err)
{
    size_t uncore = 0;
    vector_each (pmu, pmus)
        uncore += !(*pmu)->core;
    unsigned sum = uncore > 1 ? ++catalog->sums : 0;
    vector_each (pmu, pmus)
        if (!add_on_pmu(chosen, catalog, *pmu, by_event_name, (struct choice){.sum = (*pmu)->core ? 0 : sum},
                        text, err))
            return false;
    return true;
}

static bool suggest(struct catalog *catalog, const char *typed, bool is_tracepoint, struct error *err)
{
    AUTO_FREE char *nearest = catalog_nearest(catalog, typed);
    if (nearest)
        return error_hint(err, "did you mean %s?", nearest);
    return error_hint(err, "try: ringside list%s", is_tracepoint ? " tracepoint" : "");
}

static bool add_tracepoints(selection *chosen, struct catalog *catalog, struct event_text *text,
                            struct error *err)
{
    int tracefs = catalog_tracefs(catalog, err);
    if (tracefs < 0)
        return false;
    char *glob = text->name;
    const char *system = strsep(&glob, ":");
    CLEANUP(string_vector_free) string_vector names = {0};
    tracefs_match(tracefs, system, glob, &names);
    vector_each (name, &names) {
        struct choice choice = {
            .attr = {.type = PERF_TYPE_TRACEPOINT, .config = (uint64_t)tracefs_id(tracefs, *name)},
            .name = memory_string(*name),
            .tracepoint = memory_string(*name)};
        if (!add_choice(chosen, catalog, choice, NULL, text, err))
            return false;
    }
    if (names.count)
        return true;
    (void)error_set(err, "this kernel has no such tracepoint");
    return suggest(catalog, text->whole, true, err);
}

static bool add_breakpoint(selection *chosen, const struct catalog *catalog, const char *whole,
                           struct error *err)
{
    AUTO_FREE char *copy = memory_string(whole + strlen("mem:"));
    char *rest = copy, *length = strsep(&rest, ":");
    const char *address = strsep(&length, "/"), *access = "rw";
    if (rest && strchr("rwx", *rest) && *rest)
        access = strsep(&rest, ":");
    uint64_t where, size = strchr(access, 'x') ? sizeof(long) : HW_BREAKPOINT_LEN_4;
    if (!text_to_unsigned(address, &where) || (length && !text_to_unsigned(length, &size)) ||
        access[strspn(access, "rwx")])
        return error_set(err, "a breakpoint is mem:ADDRESS[/LENGTH][:rwx]");
    struct choice choice = {.name = memory_string(whole)};
    choice.attr = (struct perf_event_attr){
        .type = PERF_TYPE_BREAKPOINT, .sample_period = 1, .bp_addr = where, .bp_len = size};
    choice.attr.bp_type = (strchr(access, 'r') ? HW_BREAKPOINT_R : 0) |
                          (strchr(access, 'w') ? HW_BREAKPOINT_W : 0) |
                          (strchr(access, 'x') ? HW_BREAKPOINT_X : 0);
    return add_choice(chosen, catalog, choice, NULL,
                      &(struct event_text){.terms = "", .modifiers = rest ? rest : ""}, err);
}

static bool refuse_cpu_pmu(const struct catalog *catalog, struct error *err)
{
    (void)error_set(err, "this machine has no PMU named cpu");
    vector_each (pmu, &catalog->pmus)
        if (pmu->core)
            return error_hint(err, "its hardware counters are on %s", pmu->name);
    return error_hint(err, "it has no hardware counters, as is usual in a virtual machine; try -e cpu-clock");
}

static bool add_named(selection *chosen, struct catalog *catalog, struct event_text *text, struct error *err)
{
    struct perf_event_attr attr = {0};
    if (generic_lookup(text->name, &attr) || generic_lookup_raw(text->name, &attr))
        return add_unbound(chosen, catalog, &attr, text, err);
    if (strchr(text->name, ':') && !strstr(text->name, "::"))
        return add_tracepoints(chosen, catalog, text, err);

    bool by_event_name;
    AUTO_VECTOR pmu_list pmus = find_pmus(catalog, text, &by_event_name);
    if (pmus.count)
        return add_on_pmus(chosen, catalog, &pmus, by_event_name, text, err);

    /* A vendor's code means something on one kind of core only: the one whose type libpfm gives. */
    struct vendor_code code;
    if (vendor_lookup(text->name, &code)) {
        attr = (struct perf_event_attr){
            .type = code.type, .config = code.config, .config1 = code.config1, .config2 = code.config2};
        struct choice choice = {attr, .name = memory_string(text->whole)};
        vector_each (pmu, &catalog->pmus)
            if (pmu->type == attr.type && pmu->cpus.count)
                choice.pmu = pmu;
        return add_choice(chosen, catalog, choice, NULL, text, err);
    }
    if (text->has_terms && text_equal(text->name, "cpu"))
        return refuse_cpu_pmu(catalog, err);
    (void)error_set(err, "this machine has no %s of that name", text->has_terms ? "event or PMU" : "event");
    return suggest(catalog, text->name, false, err);
}

/* Whether the text starts with the name of a tracepoint that this kernel has. */
static bool names_tracepoint(struct catalog *catalog, const char *text)
{
    size_t length = strcspn(text, ":,");
    int tracefs = text[length] == ':' ? catalog_tracefs(catalog, &(struct error){0}) : -1;
    if (tracefs < 0)
        return false;
    AUTO_FREE char *system = memory_format("%.*s", (int)length, text);
    AUTO_FREE char *glob = memory_format("%.*s", (int)strcspn(text + length + 1, ",:/"), text + length + 1);
    CLEANUP(string_vector_free) string_vector names = {0};
    tracefs_match(tracefs, system, glob, &names);
    return names.count;
}

/* One that `perf probe` has added is a tracepoint already. */
static bool is_probe(struct catalog *catalog, const char *text)
{
    return probe_has_prefix(text) && !names_tracepoint(catalog, text);
}

static bool add_probe(selection *chosen, const char *text, struct error *err)
{
    CLEANUP(probe_free) struct probe_spec probe;
    if (!probe_parse(&probe, text, err))
        return false;
    vector_push(chosen, (struct choice){.attr.type = PERF_TYPE_TRACEPOINT,
                                        .name = memory_format("%.*s", (int)probe_place_length(text), text),
                                        .probe = memory_string(text),
                                        .leader = chosen->count});
    return true;
}

static bool add_event(selection *chosen, struct catalog *catalog, const char *whole, struct error *err)
{
    if (is_probe(catalog, whole))
        return add_probe(chosen, whole, err);
    if (text_starts_with(whole, "mem:"))
        return add_breakpoint(chosen, catalog, whole, err);
    AUTO_FREE char *copy = memory_string(whole);
    struct event_text text = {.whole = whole, .name = copy, .terms = "", .modifiers = ""};
    char *slash = strchr(copy, '/'), *colon = strrchr(copy, ':');
    if (slash) {
        char *closing = strchr(slash + 1, '/');
        if (!closing)
            return error_set(err, "its terms have no closing '/'");
        *slash = *closing = '\0';
        text.has_terms = true;
        text.terms = slash + 1;
        text.modifiers = closing + 1 + (closing[1] == ':');
    } else if (colon) {
        *colon = '\0';
        if (is_modifiers(colon + 1) || generic_lookup(copy, &(struct perf_event_attr){0}))
            text.modifiers = colon + 1;
        else
            *colon = ':';
    }
    return add_named(chosen, catalog, &text, err);
}

/* The length of the first item of a list: up to a comma that is outside braces and terms. */
static size_t item_length(const char *text)
{
    bool in_terms = false, in_group = false, breakpoint = text_starts_with(text, "mem:");
    size_t length = 0;
    for (char c; (c = text[length]) && (c != ',' || in_terms || in_group); length++) {
        in_terms ^= c == '/' && !breakpoint && !in_group;
        in_group = c == '{' || (in_group && c != '}');
    }
    return length;
}

/* Whether an item after a probe is the next event. A function's parameter may well be called "cycles". */
static bool ends_probe(struct catalog *catalog, const char *probe, const char *text)
{
    text += strspn(text, " ");
    AUTO_FREE char *name = memory_format("%.*s", (int)strcspn(text, ",:"), text);
    bool could_be_parameter =
        !strchr(name, '-') && !text_starts_with(probe, "usdt:") && !text_starts_with(probe, "sdt_");
    if (strpbrk(name, "{/") || (probe_has_prefix(text) && text[strlen(name)] == ':'))
        return true;
    return (!could_be_parameter && generic_lookup(name, &(struct perf_event_attr){0})) ||
           names_tracepoint(catalog, text);
}

/* The length of a probe with its arguments. */
static size_t probe_length(struct catalog *catalog, const char *text)
{
    size_t length = probe_place_length(text);
    while (text[length] && !ends_probe(catalog, text, text + length + 1))
        length += 1 + strcspn(text + length + 1, ",");
    return length;
}

static bool splits_group(const struct choice *member)
{
    return member->pmu && (member->pmu->core || member->sum);
}

/* Appends a group's members: all of them, or those that go with one PMU. */
static void add_members(selection *chosen, const selection *members, const struct pmu *pmu)
{
    size_t leader = chosen->count;
    vector_each (member, members) {
        if (pmu && splits_group(member) && member->pmu != pmu)
            continue;
        struct choice copy = *member;
        copy.name = memory_string(member->name);
        copy.tracepoint = member->tracepoint ? memory_string(member->tracepoint) : NULL;
        copy.probe = member->probe ? memory_string(member->probe) : NULL;
        copy.alias = member->alias ? memory_string(member->alias) : NULL;
        copy.call_graph = member->call_graph ? memory_string(member->call_graph) : NULL;
        copy.leader = leader;
        copy.in_group = true;
        if (pmu)
            copy.pmu = pmu;
        /* The kernel takes these on a leader only. */
        if (chosen->count != leader)
            copy.attr.pinned = copy.attr.exclusive = 0;
        vector_push(chosen, copy);
    }
}

static bool parse_list(selection *chosen, struct catalog *catalog, const char *text, bool in_group,
                       struct error *err);

static bool add_group(selection *chosen, struct catalog *catalog, char *text, struct error *err)
{
    char *closing = strchr(text, '}');
    if (!closing || (closing[1] && closing[1] != ':'))
        return error_set(err, "a group is {EVENT,EVENT,...}[:MODIFIERS]");
    *closing = '\0';
    CLEANUP(selection_free) selection members = {0};
    if (!parse_list(&members, catalog, text + 1, true, err))
        return false;
    vector_each (member, &members)
        if (!apply_modifiers(member, closing[1] ? closing + 2 : "", err))
            return false;

    /* A group cannot span PMUs, so each kind of core, and each PMU of a sum, gets its own. */
    size_t before = chosen->count;
    vector_each (pmu, &catalog->pmus) {
        bool mentioned = false;
        vector_each (member, &members)
            mentioned |= splits_group(member) && member->pmu == pmu;
        if (mentioned)
            add_members(chosen, &members, pmu);
    }
    if (chosen->count == before)
        add_members(chosen, &members, NULL);
    return true;
}

static bool parse_list(selection *chosen, struct catalog *catalog, const char *text, bool in_group,
                       struct error *err)
{
    for (;; text++) {
        text += strspn(text, " ");
        size_t length = is_probe(catalog, text) ? probe_length(catalog, text) : item_length(text);
        AUTO_FREE char *item = memory_format("%.*s", (int)length, text);
        if (!length)
            return error_set(err, "an event's name is missing");
        if (*item == '{' && !in_group) {
            if (!add_group(chosen, catalog, item, err))
                return false;
        } else if (!add_event(chosen, catalog, item, err)) {
            return error_prefix(err, "cannot use %s", item);
        }
        text += length;
        if (!*text)
            return true;
    }
}

bool selection_parse(selection *chosen, struct catalog *catalog, const char *text, struct error *err)
{
    return parse_list(chosen, catalog, text, false, err);
}

static bool can_sample_cycles(const struct catalog *catalog)
{
    /* Some virtual PMUs count but cannot interrupt, so ask for sampling. */
    struct perf_event_attr cycles = {
        .type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_CPU_CYCLES, .sample_period = 1000000};
    return catalog_can_count(catalog, &cycles);
}

bool selection_add_default(selection *chosen, struct catalog *catalog, struct error *err)
{
    return selection_parse(chosen, catalog, can_sample_cycles(catalog) ? "cycles" : "cpu-clock", err);
}

bool selection_fall_back_to_clock(selection *chosen, const struct catalog *catalog)
{
    bool any = false;
    vector_each (choice, chosen) {
        struct perf_event_attr *attr = &choice->attr;
        if (attr->type != PERF_TYPE_HARDWARE || attr->config != PERF_COUNT_HW_CPU_CYCLES ||
            can_sample_cycles(catalog))
            continue;
        attr->type = PERF_TYPE_SOFTWARE;
        attr->config = PERF_COUNT_SW_CPU_CLOCK;
        attr->precise_ip = 0;
        choice->most_precise = false;
        if (!choice->chose_name)
            replace_string(&choice->name, generic_describe(attr));
        any = true;
    }
    return any;
}
