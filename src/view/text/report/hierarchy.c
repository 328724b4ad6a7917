#include "view/text/report/hierarchy.h"

/* A line with the sums of some of the table's. */
struct branch {
    struct report_line line;
    const struct report_line *leaves;
    size_t count;
};

struct hierarchy {
    struct report_table *table;
    const u32_vector *levels;
    report_line_vector lines;
};

u32_vector hierarchy_levels(const struct columns *columns)
{
    u32_vector levels = {0};
    for (uint32_t key = 0; key < columns->list.count; key++)
        if (!key || key >= 64 || !(columns->joined >> key & 1))
            vector_push(&levels, key);
    vector_push(&levels, (uint32_t)columns->list.count);
    return levels;
}

static void add_up(struct report_table *table, struct branch *branch)
{
    size_t members = table->group->events.count;
    struct row *sums = arena_allocate(&table->arena, members * sizeof *sums);
    branch->line.rows = (const struct row **)arena_allocate(&table->arena, members * sizeof(struct row *));
    for (size_t member = 0; member < members; member++) {
        sums[member] = (struct row){0};
        for (size_t i = 0; i < branch->count; i++)
            counts_add(&sums[member].self, branch->leaves[i].rows[member]->self);
        branch->line.rows[member] = &sums[member];
    }
    branch->line.first_weight = branch->line.second_weight = sums->self.period;
}

/* The first of some leaves, with those that have the same cells as far as a level. */
static struct branch take_branch(struct hierarchy *hierarchy, const struct report_line *leaves, size_t count,
                                 uint32_t level)
{
    struct branch branch = {*leaves, leaves, 1};
    branch.line.level = level;
    if (level + 2 == hierarchy->levels->count)
        return branch;
    size_t size = (size_t)(report_table_cell(leaves, hierarchy->levels->items[level + 1]) - leaves->cells);
    while (branch.count < count && leaves[branch.count].cells_size > size &&
           memcmp(leaves[branch.count].cells, leaves->cells, size) == 0)
        branch.count++;
    add_up(hierarchy->table, &branch);
    return branch;
}

static int compare_branches(const void *left, const void *right, void *context)
{
    struct hierarchy *hierarchy = context;
    const struct branch *a = left, *b = right;
    const struct report *report = hierarchy->table->report;
    int order = 0;
    if (report->columns->time_before_overhead && !a->line.level)
        order = COMPARE(report_row_labels(report->rows, a->line.row)->time,
                        report_row_labels(report->rows, b->line.row)->time);
    return order ? order : report_table_compare_lines(&a->line, &b->line, hierarchy->table);
}

static void add_level(struct hierarchy *hierarchy, const struct report_line *leaves, size_t count,
                      uint32_t level)
{
    const struct report_table *table = hierarchy->table;
    AUTO_VECTOR VECTOR(struct branch) branches = {0};
    for (size_t done = 0; done < count; done += vector_last(&branches)->count)
        vector_push(&branches, take_branch(hierarchy, leaves + done, count - done, level));
    if (branches.count)
        qsort_r(branches.items, branches.count, sizeof *branches.items, compare_branches, hierarchy);
    vector_each (branch, &branches) {
        if (report_table_share(table, branch->line.rows[0]->self) < table->report->style.min_share)
            continue;
        vector_push(&hierarchy->lines, branch->line);
        if (level + 2 == hierarchy->levels->count)
            continue;
        size_t before = hierarchy->lines.count;
        add_level(hierarchy, branch->leaves, branch->count, level + 1);
        hierarchy->lines.items[before - 1].is_dead_end = hierarchy->lines.count == before;
    }
}

static int compare_cells(const void *left, const void *right)
{
    const struct report_line *a = left, *b = right;
    return memcmp(a->cells, b->cells, MIN(a->cells_size, b->cells_size));
}

void hierarchy_arrange(struct report_table *table, const u32_vector *levels)
{
    struct hierarchy hierarchy = {table, levels};
    vector_sort(&table->lines, compare_cells);
    add_level(&hierarchy, table->lines.items, table->lines.count, 0);
    vector_free(&table->lines);
    table->lines = hierarchy.lines;
    table->visible = table->lines.count;
}
