#include "input/text/script.h"

#define MAX_LINES_BEFORE_FIRST 256
#define PADDED_ADDRESS_END 17
#define TASK_FIELDS (PERF_SAMPLE_TIME | PERF_SAMPLE_TID)

/* What perf prints between samples, or under side-band: source code, instructions and their failures. */
static bool is_annotation(struct token line)
{
    static const char *const starts[] = {"... ",      "block ",     "brstack does ", "cannot ",
                                         "mismatch ", "Old bytes:", "New bytes:",    "entry "};
    if (line.start[0] == '|') {
        const char *after_number = line.start + 1 + strspn(line.start + 1, DIGITS);
        return after_number + strspn(after_number, " ") >= MIN(line.start + strlen("|12345678 "), line.end);
    }
    if (!is_blank(line.start[0]))
        return false;
    struct token text = token_trim(line);
    if (line.start[0] == '\t' && (token_find_last(text, '\t') || token_ends_with(text, ":")))
        return true;
    for (size_t i = 0; i < countof(starts); i++)
        if (token_starts_with(text, starts[i]))
            return !script_has_time(line);
    return !script_may_be_frame(line) &&
           (token_starts_with(line, "\t\t") || token_starts_with(text, "IPC: "));
}

/* Most lines are frames with perf's padding, which can be checked without a branch for each digit. */
static inline bool has_padded_address(struct token line)
{
    if (line.start[0] != '\t' || token_length(line) < PADDED_ADDRESS_END)
        return false;
    const uint8_t *text = (const uint8_t *)line.start;
    bool is_padded = text[PADDED_ADDRESS_END - 1] != ' ' && text[PADDED_ADDRESS_END] <= ' ';
    for (size_t i = 1; i < PADDED_ADDRESS_END; i++)
        is_padded &= (script_hex_values[text[i]] | (text[i] == ' ')) != 0;
    return is_padded;
}

/* An instruction of -F +brstackinsn starts like a frame, but has a tab after its address. */
static inline bool is_tabbed_frame(struct token line)
{
    if (has_padded_address(line))
        return line.start[PADDED_ADDRESS_END] != '\t';
    return line.start[0] == '\t' && script_may_be_frame(line);
}

static bool is_lone_address(struct token line)
{
    return script_may_be_frame(line) && token_last_word(token_trim(line)).start == token_trim(line).start;
}

static bool has_only_branches(struct token line)
{
    const char *start = line.start + strspn(line.start, BLANKS);
    return text_starts_with(start, "0x") && script_find_branches(line) == start;
}

bool script_recognizes(struct token line)
{
    return script_has_time(line) || is_tabbed_frame(line) || script_find_branches(line) ||
           token_find(line, SCRIPT_SIDEBAND_MARK);
}

/* A thread's name or a payload can start like a branch record, which has flags and comes after the time. */
static const char *find_branch_field(struct token line)
{
    const char *branches = script_find_branches(line);
    while (branches && branches - line.start <= SCRIPT_MAX_COMM &&
           script_has_time((struct token){branches, line.end}))
        branches = script_find_branches((struct token){branches + 2, line.end});
    return branches;
}

/* Like script_parse_header(), for a line that may end in a branch record. */
static bool parse_line(const struct text_layout *layout, struct token line, struct text_header *out,
                       const char **branches)
{
    *branches = find_branch_field(line);
    bool is_header = script_parse_header((struct token){line.start, *branches ? *branches : line.end},
                                         &layout->first, out);
    bool is_in_text = out->sideband.start || (out->trace.start && !out->frame.start);
    if (!*branches || !is_in_text ||
        (!out->sideband.start && token_find((struct token){*branches, line.end}, "/-/")))
        return is_header || *branches;
    *branches = NULL;
    return script_parse_header(line, &layout->first, out);
}

/* Whether the header has the fields by which `model` is known for one. */
static bool is_like(const struct text_header *header, const struct text_header *model)
{
    if (model->fields & TASK_FIELDS & ~header->fields)
        return false;
    return header->event.start || header->sideband.start || !model->event.start;
}

static bool is_distinctive(const struct text_header *header)
{
    return (header->fields & PERF_SAMPLE_TIME) || header->event.start;
}

/* The line, or with it those that follow if it is the start of a thread's name with newlines in it. */
static struct token join_name(const struct text_layout *layout, struct token line)
{
    if (token_length(line) > SCRIPT_MAX_COMM || !is_distinctive(&layout->first) || line.start[0] == '\t')
        return line;
    if (token_is_blank(line) || line_is_comment(line) || script_is_trailer(line) ||
        script_source_line(line).start)
        return line;
    struct token last = line;
    while (*last.end && last.end - line.start <= SCRIPT_MAX_COMM)
        last = line_after(last);
    struct token joined = {line.start, last.end};
    struct text_header header;
    script_parse_header(joined, &layout->first, &header);
    bool fits = header.comm.end >= last.start && header.comm.end - line.start <= SCRIPT_MAX_COMM + 1 &&
                token_length(header.comm) <= SCRIPT_MAX_COMM;
    return fits && is_like(&header, &layout->first) && !script_has_time(line) ? joined : line;
}

/* Parses the header that may start at `line`, unless that has just been done. */
static const struct parsed_header *parse_at(struct tokenizer *in, struct token line)
{
    struct parsed_header *parsed = &in->parsed;
    if (parsed->text.start != line.start) {
        parsed->text = join_name(in->layout, line);
        parsed->is_header = parse_line(in->layout, parsed->text, &parsed->header, &parsed->branches);
    }
    return parsed;
}

/* A payload goes on, whatever its lines look like, until a stack or the next header. */
static void read_payload(struct tokenizer *in)
{
    struct text_header *header = &in->sample.header;
    for (struct token line = in->line; *line.start; line = line_after(line)) {
        /* What looked like the sample's address is part of the payload if more of that follows. */
        if (header->frame.start && (token_ends_with(header->frame, ")") || script_source_line(line).start))
            break;
        if (token_is_blank(line))
            continue;
        bool may_be_frame = !in->layout->is_padded || has_padded_address(line);
        if ((may_be_frame && script_is_sure_frame(line)) || has_only_branches(line)) {
            in->line = line;
            break;
        }
        if (token_is(line, "# ========") || is_like(&parse_at(in, line)->header, header))
            break;
        if (header->trace.start)
            script_end_payload(header, line);
        in->line = line_after(line);
    }
}

/* Whether the line neither belongs to a stack nor ends it, as a message from perf does. */
static bool interrupts_stack(struct tokenizer *in)
{
    if (!in->sample.frames.count || !is_tabbed_frame(line_after(in->line)))
        return false;
    const struct text_header *header = &parse_at(in, in->line)->header;
    if (line_is_comment(in->line))
        return !(header->fields & PERF_SAMPLE_TIME);
    if (!(in->layout->first.fields & PERF_SAMPLE_TIME) || (header->fields & TASK_FIELDS))
        return false;
    tokenizer_note_oddity(in);
    return true;
}

static void take_branches(struct tokenizer *in, const char *start)
{
    if (start)
        in->sample.branches = (struct token){start, in->line.end};
}

/* Adds the line to the frame just above it, if it is a source line. */
static bool take_source_line(struct tokenizer *in)
{
    struct text_sample *sample = &in->sample;
    struct token *above = sample->frames.count ? vector_last(&sample->frames) : &sample->header.frame;
    if (!above->start || line_at(above->start).end + 1 != in->line.start)
        return false;
    struct token source = script_source_line(in->line);
    if (!source.start)
        return false;
    if (line_at(above->start).end - above->end <= 2)
        above->end = source.end;
    take_branches(in, script_find_branches(in->line));
    return true;
}

/* A frame that lost its tab can only be told from a header by where it stands. */
static bool is_untabbed_frame(const struct tokenizer *in)
{
    const struct text_sample *sample = &in->sample;
    struct token line = in->line;
    if (sample->header.frame.start || !script_may_be_frame(line) || script_has_time(line) ||
        script_find_branches(line))
        return false;
    struct text_header header;
    if (in->layout->first.event.start && script_parse_header(line, &in->layout->first, &header) &&
        header.event.start)
        return false;
    /* With -F tid or -F period, each line is a short number and a blank. */
    bool is_number = is_lone_address(line) && line.end[-1] == ' ' && token_length(line) <= SCRIPT_MAX_COMM;
    if (!sample->frames.count)
        return join_name(in->layout, line).end == line.end && (!is_number || sample->header.comm.start);
    return vector_last(&sample->frames)->start[0] != '\t' || !script_is_trailer(line);
}

/* Reads the lines under a header that starts at `start`. */
static bool read_stack(struct tokenizer *in, const char *start, struct error *err)
{
    for (bool has_ended = in->sample.branches.start; !has_ended; tokenizer_advance(in)) {
        struct token line = in->line;
        bool is_frame = is_tabbed_frame(line);
        if (!is_frame && token_is_blank(line))
            break;
        bool is_open = !in->sample.header.frame.start || in->sample.frames.count;
        if (is_frame || is_untabbed_frame(in)) {
            if (!tokenizer_add_frame(in, line, err))
                return false;
        } else if (is_open && (has_only_branches(line) || script_is_trailer(line))) {
            take_branches(in, script_find_branches(line));
            has_ended = true;
        } else if (take_source_line(in)) {
            has_ended = in->sample.branches.start;
        } else if (line.start[0] == '\t' || !interrupts_stack(in)) {
            break;
        }
        if ((size_t)(line.end - start) > TEXT_MAX_SAMPLE)
            return error_set(err, TEXT_OVER_LIMIT);
    }
    in->has_sample = true;
    return true;
}

/* In llvm-profgen's input, addresses on lines of their own are a stack if a branch record follows them. */
static bool starts_untabbed_stack(struct tokenizer *in)
{
    if (in->line.start >= in->addresses_end) {
        struct token line = in->line;
        while (is_lone_address(line))
            line = line_after(line);
        in->addresses_end = line.start;
    }
    return has_only_branches(line_at(in->addresses_end));
}

/* Other lines can have an event's shape, such as "Warning:". */
static bool is_sample(const struct tokenizer *in, const struct parsed_header *parsed)
{
    const struct text_header *header = &parsed->header;
    struct token line = parsed->text, next = line_after(line);
    bool has_stack = next.start[0] == '\t';
    if (line_is_comment(line) && (token_length(header->comm) > SCRIPT_MAX_COMM || token_length(line) < 2 ||
                                  !(has_stack || (header->fields & PERF_SAMPLE_TIME))))
        return false;
    if (has_stack || parsed->branches || header->sideband.start ||
        (header->fields & (PERF_SAMPLE_TIME | PERF_SAMPLE_IP)))
        return true;
    if (header->event.start && (token_find_last(header->event, ':') || (header->fields & PERF_SAMPLE_PERIOD)))
        return true;
    if (in->layout->first.fields & PERF_SAMPLE_TIME)
        return false;
    /* perf pads a name or a number on the left, and puts a blank after it. */
    bool is_padded = strchr(" [" DIGITS, line.start[0]) && line.end[-1] == ' ';
    return parsed->is_header || is_padded || script_may_be_frame(next);
}

static bool pass_over(struct tokenizer *in, struct error *err)
{
    if (!line_is_comment(in->line)) {
        if (!in->layout->is_recognized)
            return error_set(err, "this is not a line of `perf script` text or of folded stacks");
        tokenizer_note_oddity(in);
    }
    tokenizer_advance(in);
    return true;
}

static bool read_sample(struct tokenizer *in, struct error *err)
{
    struct token line = in->line;
    struct text_sample *sample = &in->sample;
    if (is_tabbed_frame(line))
        return read_stack(in, line.start, err);
    if (token_is_blank(line) || is_annotation(line)) {
        tokenizer_advance(in);
        return true;
    }
    if (line.start[0] == '\t' && !script_has_time(line) && !has_only_branches(line)) {
        line = token_trim(line);
        return error_set(err, "'%.*s' is not a frame, which is written ADDRESS SYMBOL (OBJECT)",
                         (int)MIN(token_length(line), 40), line.start);
    }
    if (in->layout->has_repeat_counts && is_lone_address(line) &&
        !(line.end[-1] == ' ' && line_after(line).start[0] == '\t')) {
        if (starts_untabbed_stack(in))
            return read_stack(in, line.start, err);
        sample->header.frame = line;
        in->has_sample = true;
        tokenizer_advance(in);
        return true;
    }
    const struct parsed_header *parsed = parse_at(in, line);
    if (!is_sample(in, parsed))
        return pass_over(in, err);
    sample->header = parsed->header;
    in->line = parsed->text;
    take_branches(in, parsed->branches);
    tokenizer_advance(in);
    bool has_payload =
        sample->header.trace.start || (sample->header.sideband.start && is_distinctive(&in->layout->first));
    if (has_payload && is_distinctive(&sample->header) && !sample->branches.start)
        read_payload(in);
    in->has_sample = sample->header.sideband.start;
    return in->has_sample || read_stack(in, line.start, err);
}

static bool read_repeated_sample(struct tokenizer *in, struct error *err)
{
    if (!in->layout->has_repeat_counts || !token_is_decimal(in->line))
        return read_sample(in, err);
    AUTO_FREE char *digits = memory_format("%.*s", TOKEN_ARGS(in->line));
    if (!text_to_unsigned(digits, &in->sample.count) || !in->sample.count)
        return error_set(err, "a sample cannot be repeated %.40s times", digits);
    do
        tokenizer_advance(in);
    while (*in->line.start && (token_is_blank(in->line) || line_is_comment(in->line)));
    return read_sample(in, err);
}

/* perf pads a thread's name to its full width, or else the addresses of the stack under it. */
static bool keeps_padding(struct token line, const struct text_header *header)
{
    if (header->comm.start && line.start[0] == ' ' && header->comm.end == line.start + SCRIPT_MAX_COMM + 1)
        return true;
    for (size_t count = 0; *line.start && count < MAX_LINES_BEFORE_FIRST; count++, line = line_after(line))
        if (has_padded_address(line) && line.start[1] == ' ')
            return true;
    return false;
}

static void learn(struct text_layout *layout, const char *name, struct warnings *warnings)
{
    (void)name;
    (void)warnings;
    struct token line = line_at(layout->head);
    for (size_t count = 0; *line.start && count < MAX_LINES_BEFORE_FIRST; line = line_after(line)) {
        struct text_header header;
        const char *branches;
        if (line_is_comment(line) || token_is_blank(line))
            continue;
        count++;
        layout->is_recognized |= script_recognizes(line);
        if (line.start[0] == '\t' || !parse_line(layout, line, &header, &branches) || header.sideband.start)
            continue;
        bool is_message = header.event.start && !header.fields && !token_find_last(header.event, ':');
        if (is_message || (!is_distinctive(&header) && !header.frame.start && !branches))
            continue;
        layout->first = header;
        layout->is_padded = keeps_padding(line, &header);
        layout->is_recognized = true;
        return;
    }
}

/* Whether a sample starts at `line`, in a text whose headers have no time or event to be known by. */
static bool starts_plain_sample(struct token before, struct token line, bool may_be_flat)
{
    if (token_is_decimal(before) || is_annotation(line))
        return false;
    if (token_is_blank(before) || script_find_branches(before))
        return true;
    if (line.start[0] == '\t' || script_source_line(line).start)
        return false;
    return is_tabbed_frame(line_after(line)) || (may_be_flat && !script_find_branches(line));
}

static const char *find_last_header(const struct text_layout *layout, struct token lines)
{
    for (struct token line = {lines.end}; line.start > lines.start;) {
        line = line_ending_at(lines.start, line.start - 1);
        struct text_header header;
        const char *branches;
        if (line.start[0] == '\t' || !parse_line(layout, line, &header, &branches) ||
            !is_like(&header, &layout->first))
            continue;
        /* The start of the thread's name, or a repeat count, stays with it. */
        const char *start = line.start;
        for (struct token before = line; before.start > lines.start;) {
            before = line_ending_at(lines.start, before.start - 1);
            if (line.start - before.start > 2 * SCRIPT_MAX_COMM)
                break;
            if (join_name(layout, before).end == line.end ||
                (before.end + 1 == line.start && token_is_decimal(before)))
                start = before.start;
        }
        return start > lines.start ? start : NULL;
    }
    return NULL;
}

static const char *find_last_plain_sample(struct token lines, bool may_be_flat)
{
    for (struct token line = line_ending_at(lines.start, lines.end - 1), before; line.start > lines.start;
         line = before) {
        before = line_ending_at(lines.start, line.start - 1);
        if (starts_plain_sample(before, line, may_be_flat))
            return line.start;
    }
    return NULL;
}

static const char *find_boundary(const struct text_layout *layout, struct token lines, bool is_full)
{
    bool has_headers = is_distinctive(&layout->first);
    const char *found = has_headers ? find_last_header(layout, lines) : NULL;
    if (!found && (is_full || !has_headers))
        found = find_last_plain_sample(lines, false);
    /* A full block with no blank lines, headers or stacks has a sample on each line. */
    if (!found && is_full && !token_find(lines, "\n\t"))
        found = find_last_plain_sample(lines, true);
    return found;
}

const struct text_format script_format = {learn,
                                          find_boundary,
                                          script_trim_tail,
                                          read_repeated_sample,
                                          script_parse_frame,
                                          "were passed over, since they are not samples"};
