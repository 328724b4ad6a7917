#include "view/text/report/tasks_text.h"

#include "base/json.h"
#include "base/text.h"
#include "view/describe.h"
#include "view/short_command.h"

#include <inttypes.h>

#define HEAVIEST 5
#define LINES_AROUND_TREE (HEAVIEST + 9)
#define MIN_TREE_LINES 8
#define FIGURES_WIDTH 45
#define MIN_COMMAND_WIDTH 16
#define MAX_INDENT 32

typedef VECTOR(const struct process *) process_list;

static uint64_t weight_of(const struct task_tree *tree, struct counts counts)
{
    return tree->lacks_cpu_time ? counts.samples : counts.period;
}

static struct counts sum_of(const struct task_tree *tree)
{
    struct counts sum = {0};
    vector_each (process, &tree->processes)
        counts_add(&sum, process->self);
    return sum;
}

/* A `width` of 0 is no limit. As in ps, a name in brackets stands in for arguments that are not known. */
static void add_command(struct buffer *out, const struct task_tree *tree, const struct process *process,
                        size_t width)
{
    CLEANUP(string_vector_free) string_vector words = {0};
    AUTO_BUFFER struct buffer raw = {0}, text = {0};
    cmdline_split(&process->arguments, &words);
    if (!words.count)
        vector_push(&words,
                    memory_format(tree->has_arguments ? "[%s]" : "%s", process->name ? process->name : "?"));
    cmdline_add_text(&raw, &words, process->arguments.is_cut);
    text_add_printable(&text, buffer_terminate(&raw));
    short_command_add(out, buffer_terminate(&text), width ? width : SIZE_MAX);
}

static void add_weight(struct buffer *out, const struct task_tree *tree, struct counts counts)
{
    AUTO_BUFFER struct buffer text = {0};
    if (tree->lacks_cpu_time)
        buffer_grouped(&text, counts.samples);
    else
        describe_duration(&text, counts.period);
    buffer_format(out, " %8s", counts.samples ? buffer_terminate(&text) : "-");
}

static uint64_t length_of(const struct process *process)
{
    return (uint64_t)MAX(process->end, process->start) - (uint64_t)process->start;
}

static void add_row(struct buffer *out, const struct task_tree *tree, const struct process *process,
                    size_t indent, unsigned columns)
{
    AUTO_BUFFER struct buffer start = {0}, length = {0};
    buffer_format(&start, "%s%.3fs", process->has_start ? "" : "<",
                  (double)MAX(process->start, 0) / NS_PER_SECOND);
    buffer_text(&length, process->has_start && process->has_end ? "" : ">");
    describe_duration(&length, length_of(process));
    buffer_format(out, "%9s %8s", buffer_terminate(&start), buffer_terminate(&length));
    add_weight(out, tree, process->self);
    add_weight(out, tree, process->total);
    buffer_format(out, " %7d  ", process->pid);
    size_t room = columns ? MAX(columns - MIN(columns, FIGURES_WIDTH + 1), MIN_COMMAND_WIDTH) : 0;
    indent = MIN(columns ? indent : 2 * indent, columns ? room / 3 : 2 * (size_t)MAX_INDENT);
    buffer_fill(out, ' ', indent);
    add_command(out, tree, process, room ? room - indent : 0);
    buffer_char(out, '\n');
}

static void add_headings(struct buffer *out, const struct task_tree *tree, const char *title)
{
    buffer_format(out, "\n%s\n%9s %8s %8s %8s %7s  Command\n", title, "Start", "Length",
                  tree->lacks_cpu_time ? "Samples" : "CPU", "Total", "PID");
}

static int by_self(const void *left, const void *right)
{
    const struct process *a = *(const struct process *const *)left,
                         *b = *(const struct process *const *)right;
    return a->self.period != b->self.period ? COMPARE(b->self.period, a->self.period) : COMPARE(a, b);
}

/* A process never goes before its parent. */
static int by_total(const void *left, const void *right)
{
    const struct process *a = *(const struct process *const *)left,
                         *b = *(const struct process *const *)right;
    return a->total.period != b->total.period ? COMPARE(b->total.period, a->total.period) : COMPARE(a, b);
}

static int by_place(const void *left, const void *right)
{
    return COMPARE(*(const struct process *const *)left, *(const struct process *const *)right);
}

static process_list list_heavy(const struct task_tree *tree, double min_share)
{
    process_list list = {0};
    double min_weight = min_share * (double)weight_of(tree, sum_of(tree));
    vector_each (process, &tree->processes)
        if ((double)weight_of(tree, process->total) >= min_weight)
            vector_push(&list, process);
    return list;
}

static void add_title(struct buffer *out, const struct task_tree *tree)
{
    struct counts sum = sum_of(tree);
    buffer_grouped(out, tree->processes.count);
    buffer_text(out, tree->processes.count == 1 ? " process, " : " processes, ");
    buffer_grouped(out, sum.samples);
    buffer_text(out, sum.samples == 1 ? " sample" : " samples");
    if (!tree->lacks_cpu_time) {
        buffer_text(out, ", ");
        describe_duration(out, sum.period);
        buffer_text(out, " of CPU time");
    }
    buffer_char(out, '\n');
}

bool tasks_text_print(const struct task_tree *tree, struct tasks_style style, const struct output *output,
                      struct error *err)
{
    AUTO_BUFFER struct buffer out = {0};
    AUTO_VECTOR process_list list = list_heavy(tree, style.min_share);
    if (!list.count)
        return true;
    unsigned columns = style.fits_terminal ? output->columns : 0;
    add_title(&out, tree);
    vector_sort(&list, by_self);
    if (list.count > HEAVIEST && list.items[0]->self.samples) {
        add_headings(&out, tree, tree->lacks_cpu_time ? "Most samples" : "Most CPU time");
        for (size_t i = 0; i < HEAVIEST && list.items[i]->self.samples; i++)
            add_row(&out, tree, list.items[i], 0, columns);
    }
    vector_sort(&list, by_total);
    if (columns && output->lines)
        list.count =
            MIN(list.count, MAX(output->lines, LINES_AROUND_TREE + MIN_TREE_LINES) - LINES_AROUND_TREE);
    vector_sort(&list, by_place);
    add_headings(&out, tree, "Process tree");
    vector_each (process, &list) {
        add_row(&out, tree, *process, (*process)->depth, columns);
        if (!output_write_some(output, &out, err))
            return false;
    }
    if (list.count < tree->processes.count) {
        buffer_text(&out, "and ");
        buffer_grouped(&out, tree->processes.count - list.count);
        buffer_text(&out, style.min_share > 0 ? " smaller\n"
                                              : " smaller; --stdio shows all, with whole command lines\n");
    }
    return output_write(output, &out, err);
}

static void add_json_counts(struct json *json, const struct task_tree *tree, const char *key,
                            struct counts counts)
{
    json_open(json, key, '{');
    json_unsigned(json, "samples", counts.samples);
    if (tree->lacks_cpu_time)
        json_string(json, "cpu_time", NULL);
    else
        json_unsigned(json, "cpu_time", counts.period);
    json_close(json, '}');
}

static void add_json_process(struct json *json, const struct task_tree *tree, const struct process *process)
{
    json_open(json, NULL, '{');
    json_signed(json, "pid", process->pid);
    json_signed(json, "ppid", process->parent_pid);
    json_unsigned(json, "depth", process->depth);
    json_string(json, "comm", process->name);
    CLEANUP(string_vector_free) string_vector words = {0};
    cmdline_split(&process->arguments, &words);
    json_open(json, "argv", '[');
    vector_each (word, &words)
        json_string(json, NULL, *word);
    json_close(json, ']');
    json_bool(json, "argv_cut", process->arguments.is_cut);
    json_signed(json, "start", process->start);
    json_unsigned(json, "length", length_of(process));
    json_bool(json, "start_seen", process->has_start);
    json_bool(json, "end_seen", process->has_end);
    add_json_counts(json, tree, "self", process->self);
    add_json_counts(json, tree, "total", process->total);
    json_close(json, '}');
}

bool tasks_json_print(const struct task_tree *tree, struct tasks_style style, const struct output *output,
                      struct error *err)
{
    AUTO_VECTOR process_list list = list_heavy(tree, style.min_share);
    AUTO_JSON struct json json = {0};
    json_open(&json, NULL, '{');
    json_open(&json, "processes", '[');
    vector_each (process, &list) {
        add_json_process(&json, tree, *process);
        if (!output_write_some(output, &json.text, err))
            return false;
    }
    json_close(&json, ']');
    json_close(&json, '}');
    json_end_line(&json);
    return output_write(output, &json.text, err);
}
