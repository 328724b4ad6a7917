/*
 * What every format of text is read into: samples whose fields are tokens of the text.
 *
 * A format is a struct text_format. A worker has a tokenizer of its own for each block of whole samples.
 */
#pragma once

#include "base/error.h"
#include "base/warnings.h"
#include "event/sample.h"
#include "input/text/token.h"
#include "unwind/stack.h"

/* Of a line, or of all the lines of a sample, without the last one's ending. */
#define TEXT_MAX_SAMPLE (64 * MIB)
#define TEXT_OVER_LIMIT "a sample is over the limit of 64 MiB"

/* The fields of a sample that stand before its stack. */
struct text_header {
    struct token comm, event;
    struct token trace;    /* a tracepoint's payload */
    struct token frame;    /* where the sample fell, if the header says */
    struct token sideband; /* from "PERF_RECORD_" on, if this is no sample */
    struct sample_identity identity;
    uint64_t period;
    uint64_t fields; /* those that it has, as PERF_SAMPLE_* bits */
};

#define TEXT_EMPTY_HEADER ((struct text_header){.identity = {.pid = -1, .tid = -1, .cpu = -1}, .period = 1})

struct text_sample {
    struct text_header header;
    uint64_t count;              /* how many samples it stands for */
    VECTOR(struct token) frames; /* the innermost first; unparsed, since the same ones come again and again */
    struct token branches;       /* perf's brstack field, to the end of its line */
};

struct text_frame {
    uint64_t address, into_symbol;
    struct token symbol, object, file; /* each is absent if unknown */
    uint32_t line;
    bool inlined;
};

/* What the start of a text shows about the rest. */
struct text_layout {
    const char *head; /* that start */

    /* For `perf script`. */
    bool is_recognized; /* it has a line that can hardly be anything else */
    bool is_padded;     /* its columns are as perf printed them */
    struct text_header first;
    bool has_repeat_counts; /* as llvm-profgen's input may; set by the reader, since a TID looks the same */

    /* For folded stacks. */
    bool has_two_counts;
    uint64_t scale; /* what makes whole numbers of the counts */
};

struct tokenizer {
    const struct text_layout *layout;
    struct token line; /* the next one; after an error, the one at fault */
    struct text_sample sample;
    bool has_sample;

    /* Lines that could not be taken as they are, for the format's warning. */
    const char *first_oddity;
    uint64_t oddities;

    /* What looking ahead has found in `perf script` text, so that it is not done twice. */
    struct parsed_header {
        struct token text;
        struct text_header header;
        const char *branches;
        bool is_header;
    } parsed;
    const char *addresses_end; /* of a run of lines that each hold only an address */
};

struct text_format {
    /* Fills in the layout from its head. May be NULL. */
    void (*learn)(struct text_layout *layout, const char *name, struct warnings *warnings);

    /*
     * Where to end a block of these lines so that it holds only whole samples, or NULL. With `is_full` it
     * should not wait for a better place.
     */
    const char *(*find_boundary)(const struct text_layout *layout, struct token lines, bool is_full);

    /*
     * Removes from the last block what was cut short. `is_cut` says that the input is known to be. Returns
     * false if it cannot tell whether the rest is whole.
     */
    bool (*trim_tail)(const struct text_layout *layout, struct buffer *block, bool is_cut);

    /* Reads at least one line, and at most one sample. */
    bool (*read)(struct tokenizer *in, struct error *err);
    void (*parse_frame)(struct token text, struct text_frame *out);
    const char *oddity; /* completes "lines that ..." */
};

extern const struct text_format script_format, folded_format, bpftrace_format;

static inline bool tokenizer_read(struct tokenizer *in, const struct text_format *format, struct error *err)
{
    in->has_sample = false;
    in->sample.header = TEXT_EMPTY_HEADER;
    in->sample.count = 1;
    in->sample.frames.count = 0;
    in->sample.branches = (struct token){0};
    if (token_length(in->line) > TEXT_MAX_SAMPLE)
        return error_set(err, TEXT_OVER_LIMIT);
    return format->read(in, err);
}

static inline void tokenizer_advance(struct tokenizer *in)
{
    in->line = line_after(in->line);
}

static inline void tokenizer_note_oddity(struct tokenizer *in)
{
    if (!in->oddities++)
        in->first_oddity = in->line.start;
}

static inline bool tokenizer_add_frame(struct tokenizer *in, struct token frame, struct error *err)
{
    if (in->sample.frames.count == STACK_MAX_FRAMES)
        return error_set(err, "a stack is over the limit of %d frames", STACK_MAX_FRAMES);
    vector_push(&in->sample.frames, frame);
    return true;
}

static inline void tokenizer_free(struct tokenizer *in)
{
    vector_free(&in->sample.frames);
}
