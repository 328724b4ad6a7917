#include "view/text/evlist.h"

#include "base/text.h"

#include <inttypes.h>

/* These two are in the order of the bits. */
static const char *const sample_fields[] = {"IP",
                                            "TID",
                                            "TIME",
                                            "ADDR",
                                            "READ",
                                            "CALLCHAIN",
                                            "ID",
                                            "CPU",
                                            "PERIOD",
                                            "STREAM_ID",
                                            "RAW",
                                            "BRANCH_STACK",
                                            "REGS_USER",
                                            "STACK_USER",
                                            "WEIGHT",
                                            "DATA_SRC",
                                            "IDENTIFIER",
                                            "TRANSACTION",
                                            "REGS_INTR",
                                            "PHYS_ADDR",
                                            "AUX",
                                            "CGROUP",
                                            "DATA_PAGE_SIZE",
                                            "CODE_PAGE_SIZE",
                                            "WEIGHT_STRUCT"};
static const char *const read_fields[] = {"TOTAL_TIME_ENABLED", "TOTAL_TIME_RUNNING", "ID", "GROUP", "LOST"};

static void add_bits(struct buffer *out, uint64_t bits, const char *const *names, size_t count)
{
    size_t start = out->size;
    for (size_t i = 0; i < count; i++)
        if (bits >> i & 1)
            buffer_format(out, "%s%s", out->size > start ? "|" : "", names[i]);
}

void evlist_add_sample_type(struct buffer *out, uint64_t sample_type)
{
    add_bits(out, sample_type, sample_fields, countof(sample_fields));
}

static void add_field(struct buffer *out, const char *label, uint64_t value, bool in_hex)
{
    if (value)
        buffer_format(out, in_hex ? ", %s: %#" PRIx64 : ", %s: %" PRIu64, label, value);
}

#define ADD_NUMBER(field) add_field(out, #field, attr->field, false)
#define ADD_HEX(field) add_field(out, #field, attr->field, true)

static void add_attr(struct buffer *out, const struct perf_event_attr *attr)
{
    buffer_format(out, ": type: %u", attr->type);
    ADD_HEX(config);
    add_field(out, "{ sample_period, sample_freq }", attr->sample_period, false);
    buffer_text(out, attr->sample_type ? ", sample_type: " : "");
    evlist_add_sample_type(out, attr->sample_type);
    buffer_text(out, attr->read_format ? ", read_format: " : "");
    add_bits(out, attr->read_format, read_fields, countof(read_fields));
    ADD_NUMBER(disabled);
    ADD_NUMBER(inherit);
    ADD_NUMBER(pinned);
    ADD_NUMBER(exclusive);
    ADD_NUMBER(exclude_user);
    ADD_NUMBER(exclude_kernel);
    ADD_NUMBER(exclude_hv);
    ADD_NUMBER(exclude_idle);
    ADD_NUMBER(mmap);
    ADD_NUMBER(comm);
    ADD_NUMBER(freq);
    ADD_NUMBER(enable_on_exec);
    ADD_NUMBER(task);
    ADD_NUMBER(precise_ip);
    ADD_NUMBER(mmap_data);
    ADD_NUMBER(sample_id_all);
    ADD_NUMBER(exclude_host);
    ADD_NUMBER(exclude_guest);
    ADD_NUMBER(exclude_callchain_kernel);
    ADD_NUMBER(exclude_callchain_user);
    ADD_NUMBER(mmap2);
    ADD_NUMBER(comm_exec);
    ADD_NUMBER(use_clockid);
    ADD_NUMBER(context_switch);
    ADD_NUMBER(write_backward);
    ADD_NUMBER(ksymbol);
    ADD_NUMBER(bp_type);
    add_field(out, "{ bp_addr, config1 }", attr->config1, true);
    add_field(out, "{ bp_len, config2 }", attr->config2, true);
    ADD_HEX(branch_sample_type);
    ADD_HEX(sample_regs_user);
    ADD_NUMBER(sample_stack_user);
    add_field(out, "clockid", attr->use_clockid ? (uint32_t)attr->clockid : 0, false);
    ADD_NUMBER(sample_max_stack);
}

static void add_group(struct buffer *out, const struct events *events, uint32_t leader)
{
    AUTO_BUFFER struct buffer names = {0};
    size_t count = 0;
    vector_each (event, &events->all) {
        if ((*event)->leader != leader)
            continue;
        buffer_text(&names, count++ ? "," : "");
        text_add_printable(&names, (*event)->name);
    }
    if (count)
        buffer_format(out, count > 1 ? "{%s}\n" : "%s\n", buffer_terminate(&names));
}

void evlist_text(struct buffer *out, const struct events *events, enum evlist_style style)
{
    vector_each (event, &events->all) {
        const struct perf_event_attr *attr = &(*event)->attr;
        if (style == EVLIST_GROUPS) {
            add_group(out, events, (*event)->index);
            continue;
        }
        text_add_printable(out, (*event)->name);
        if (style == EVLIST_ATTRS)
            add_attr(out, attr);
        if (style == EVLIST_RATES)
            buffer_format(out, ": sample_%s=%" PRIu64, attr->freq ? "freq" : "period",
                          (uint64_t)attr->sample_period);
        buffer_char(out, '\n');
    }
}
