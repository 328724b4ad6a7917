#include "view/describe.h"

#include "base/text.h"

#include <inttypes.h>

void describe_function(struct buffer *out, const struct function *function)
{
    if (function->name)
        text_add_printable(out, function->name);
    else
        buffer_format(out, "0x%016" PRIx64, function->address);
    if (function->inlined)
        buffer_text(out, " (inlined)");
}

/* Adds the name of each set bit, with "or" between them. Returns whether there was any. */
static bool add_alternatives(struct buffer *out, uint64_t bits, const char *const *names, size_t count)
{
    bool any = false;
    for (size_t bit = 0; bit < count; bit++) {
        if ((bits >> bit & 1) && names[bit]) {
            buffer_format(out, "%s%s", any ? " or " : "", names[bit]);
            any = true;
        }
    }
    return any;
}

static void add_outcome(struct buffer *out, bool named, bool hit, bool miss)
{
    buffer_format(out, "%s%s%s", named ? "" : "N/A", hit ? " hit" : "", miss ? " miss" : "");
}

void describe_memory_level(struct buffer *out, uint64_t data_source)
{
    static const char *const by_bit[] = {"N/A",
                                         NULL,
                                         NULL,
                                         "L1",
                                         "LFB/MAB",
                                         "L2",
                                         "L3",
                                         "Local RAM",
                                         "Remote RAM (1 hop)",
                                         "Remote RAM (2 hops)",
                                         "Remote Cache (1 hop)",
                                         "Remote Cache (2 hops)",
                                         "I/O",
                                         "Uncached"};
    static const char *const by_number[16] = {[9] = "CXL", "I/O",  "Any cache", "LFB/MAB",
                                              "RAM",       "PMEM", "N/A"};
    union perf_mem_data_src source = {.val = data_source};
    if (source.mem_remote)
        buffer_text(out, "Remote ");
    bool named = add_alternatives(out, source.mem_lvl, by_bit, countof(by_bit));
    if (source.mem_lvl_num) {
        buffer_text(out, named ? " or " : "");
        if (by_number[source.mem_lvl_num])
            buffer_text(out, by_number[source.mem_lvl_num]);
        else
            buffer_format(out, "L%u", (unsigned)source.mem_lvl_num);
    }
    add_outcome(out, named || source.mem_lvl_num, source.mem_lvl & PERF_MEM_LVL_HIT,
                source.mem_lvl & PERF_MEM_LVL_MISS);
}

void describe_data_source(struct buffer *out, uint64_t data_source)
{
    static const char *const operations[] = {"N/A", "LOAD", "STORE", "PFETCH", "EXEC"};
    static const char *const snoops[] = {"N/A", "None", "Hit", "Miss", "HitM", "Fwd", "Peer"};
    static const char *const tlbs[] = {"N/A", NULL, NULL, "L1", "L2", "Walker", "Fault"};
    union perf_mem_data_src source = {.val = data_source};
    buffer_format(out, "|OP %s|LVL ", source.mem_op ? operations[__builtin_ctz(source.mem_op)] : "No");
    describe_memory_level(out, data_source);
    buffer_text(out, "|SNP ");
    add_outcome(out,
                add_alternatives(out, (uint64_t)source.mem_snoop | (uint64_t)source.mem_snoopx << 5, snoops,
                                 countof(snoops)),
                false, false);
    buffer_text(out, "|TLB ");
    add_outcome(out, add_alternatives(out, source.mem_dtlb, tlbs, countof(tlbs)),
                source.mem_dtlb & PERF_MEM_TLB_HIT, source.mem_dtlb & PERF_MEM_TLB_MISS);
    const char *locked = source.mem_lock ? "Yes" : "No";
    buffer_format(out, "|LCK %s|BLK ", source.mem_lock & PERF_MEM_LOCK_NA ? "N/A" : locked);
    uint64_t blocked =
        data_source >> ABI_MEM_BLK_SHIFT & (ABI_MEM_BLK_NA | ABI_MEM_BLK_DATA | ABI_MEM_BLK_ADDR);
    if (!blocked || (blocked & ABI_MEM_BLK_NA))
        buffer_text(out, " N/A");
    else
        buffer_format(out, "%s%s", blocked & ABI_MEM_BLK_DATA ? " Data" : "",
                      blocked & ABI_MEM_BLK_ADDR ? " Addr" : "");
}

void describe_duration(struct buffer *out, uint64_t nanoseconds)
{
    double value = (double)nanoseconds;
    if (value >= 0.9995e9)
        buffer_format(out, value >= 100e9 ? "%.0f s" : "%.2f s", value / 1e9);
    else
        buffer_format(out, value >= 10e6 || !nanoseconds ? "%.0f ms" : "%.1f ms", value / 1e6);
}

void describe_size(struct buffer *out, uint64_t bytes)
{
    double value = (double)bytes;
    if (value >= 1e9)
        buffer_format(out, "%.2f GB", value / 1e9);
    else
        buffer_format(out, value >= 1e6 ? "%.1f MB" : "%.1f kB", value / (value >= 1e6 ? 1e6 : 1e3));
}
