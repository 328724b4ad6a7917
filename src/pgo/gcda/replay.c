#include "pgo/gcda/replay.h"

#include "base/text.h"
#include "pgo/gcc.h"
#include "pgo/gcda/align.h"
#include "pgo/gcda/legs.h"

/* Line tables are not exact, so an instance may have some of its neighbours' lines. */
#define MIN_PERCENT_OF_LINES 40

/* Of one indirect call. Only a target with a majority is of use, and each takes a search. */
#define MAX_TARGETS 16

struct replayer {
    struct notes *notes;
    struct pgo_binary *binary;
    struct legs legs;
    struct block_search search;
    size_t unit; /* of the function in hand, into which the rest was inlined; or SIZE_MAX */
};

typedef VECTOR(struct gcov_function *) gcov_function_vector;

/* One instance, seen as a copy of one function of the notes. */
struct copy {
    const struct instance *root;
    struct gcov_function *function;
    struct table stops;
    stop_vector order; /* the entry and the exit come first */
};

struct stop_key {
    const struct instance *callee;
    uint64_t position;
};

static size_t count_shared_lines(const struct gcov_function *function, const struct instance *instance)
{
    size_t count = 0;
    vector_each (line, &instance->lines)
        count += line_set_has(&function->lines, *line);
    return count;
}

static bool has_lines_of(const struct gcov_function *function, const struct instance *instance)
{
    return 100 * count_shared_lines(function, instance) >= MIN_PERCENT_OF_LINES * instance->lines.count;
}

/*
 * In C++, debug information has no mangled name for an inlined function that is local to its unit, such as a
 * lambda. So all such instantiations of one template in a unit get the sum of their counts.
 */
static bool is_function_of(const struct replayer *replayer, const struct gcov_function *function,
                           const struct instance *instance)
{
    const char *name = instance->function->text;
    if (text_starts_with(name, "_Z"))
        return gcc_names_match(name, function->name);
    if (!text_starts_with(function->name, "_Z"))
        return text_equal(name, function->name) && count_shared_lines(function, instance);
    return function->unit == replayer->unit && has_lines_of(function, instance) &&
           !table_find(&replayer->binary->names.names, function->name, strlen(function->name));
}

/* There are several where units differ in what they inlined early. */
static gcov_function_vector find_functions(const struct replayer *replayer, const struct instance *instance)
{
    gcov_function_vector functions = {0};
    notes_each_on_line (function, replayer->notes, instance->first_line)
        if (is_function_of(replayer, function, instance))
            vector_push(&functions, function);
    return functions;
}

static bool has_notes(const struct replayer *replayer, const struct instance *instance)
{
    AUTO_VECTOR gcov_function_vector functions = find_functions(replayer, instance);
    return functions.count != 0;
}

/* A call that was inlined early is part of the function's graph. Returns whether this one was. */
static bool mark_late_calls(const struct replayer *replayer, const struct copy *copy,
                            struct instance *instance)
{
    bool is_recursive = instance->function == copy->root->function;
    bool is_early = !is_recursive && has_lines_of(copy->function, instance);
    instance->is_late = true;
    if (!is_early && (instance->has_stops || has_notes(replayer, instance)))
        return false;
    /* A mere wrapper may have no line left. */
    vector_each (callee, &instance->callees)
        is_early |= mark_late_calls(replayer, copy, *callee);
    instance->is_late = !is_early;
    return is_early;
}

/* Moves an origin out of any call that was inlined late, and returns that call. One outside is cleared. */
static const struct instance *leave_late_calls(const struct copy *copy, struct origin *origin)
{
    const struct instance *late = NULL, *at = origin->instance;
    for (; at && at != copy->root; at = at->caller)
        if (at->is_late)
            late = at;
    if (!at) {
        *origin = (struct origin){0};
        return NULL;
    }
    if (late)
        *origin = (struct origin){late->caller, late->call};
    return late;
}

static enum stop_kind stop_kind_of(enum instruction_kind kind)
{
    if (kind == INSTRUCTION_CALL)
        return STOP_CALL;
    return kind == INSTRUCTION_CONDITIONAL ? STOP_TEST : STOP_INDIRECT_JUMP;
}

static struct stop *intern_stop(struct copy *copy, struct stop_key key, enum stop_kind kind, file_line line)
{
    bool added;
    struct stop *stop = table_intern(&copy->stops, &key, sizeof key, &added);
    if (added) {
        *stop = (struct stop){kind, line};
        vector_push(&copy->order, stop);
    }
    return stop;
}

/* Returns `outside` for one that is not in the copy. */
static struct stop *stop_at(struct copy *copy, struct leg_end end, struct stop *outside)
{
    const struct instance *late = leave_late_calls(copy, &end.origin);
    if (!end.origin.instance || end.kind == INSTRUCTION_RETURN)
        return outside;
    if (late)
        return intern_stop(copy, (struct stop_key){late}, STOP_CALL, end.origin.line);
    return intern_stop(copy, (struct stop_key){NULL, end.position}, stop_kind_of(end.kind), end.origin.line);
}

static void add_move(const struct copy *copy, const struct leg *leg, struct move move)
{
    vector_each (each, &leg->origins) {
        struct origin origin = *each;
        leave_late_calls(copy, &origin);
        for (; origin.instance != copy->root->caller && origin.instance;
             origin = (struct origin){origin.instance->caller, origin.instance->call})
            if (line_set_has(&copy->function->lines, origin.line))
                line_set_add(&move.lines, origin.line);
    }
    vector_push(&move.from->moves, move);
}

static void add_moves(const struct replayer *replayer, struct copy *copy)
{
    struct stop *entry = intern_stop(copy, (struct stop_key){copy->root, 0}, STOP_ENTRY, 0);
    struct stop *exit = intern_stop(copy, (struct stop_key){copy->root, 1}, STOP_EXIT, 0);
    vector_each (number, &copy->root->legs) {
        stop_at(copy, replayer->legs.all.items[*number].from, entry);
        stop_at(copy, replayer->legs.all.items[*number].to, exit);
    }
    /* If it has stops, what runs between two of its caller's is only what gcc moved there. */
    bool is_straight = copy->order.count == 2;
    vector_each (number, &copy->root->legs) {
        const struct leg *leg = &replayer->legs.all.items[*number];
        struct stop *from = stop_at(copy, leg->from, entry), *to = stop_at(copy, leg->to, exit);
        bool is_within_call = from == to && from->kind == STOP_CALL;
        bool passes_by = from == entry && to == exit && !is_straight && copy->root->caller;
        if (!is_within_call && !passes_by)
            add_move(copy, leg, (struct move){from, to, leg->count});
    }
}

/* The block of an instruction, which need not have run; or NO_BLOCK if it is not of the copy's own code. */
static uint32_t block_of(const struct copy *copy, struct leg_end end)
{
    if (leave_late_calls(copy, &end.origin))
        return NO_BLOCK;
    const struct stop *stop =
        table_find(&copy->stops, &(struct stop_key){NULL, end.position}, sizeof(struct stop_key));
    if (stop && stop->block != NO_BLOCK)
        return stop->block;
    return stop_find_home(&(struct stop){stop_kind_of(end.kind), end.origin.line}, copy->function);
}

/* The copies of a call come from one place in the source. */
static struct gcov_indirect_call *intern_indirect_call(const struct copy *copy, struct origin origin)
{
    uint64_t place[] = {origin.line, origin.column, 0};
    for (const struct instance *at = origin.instance; at != copy->root; at = at->caller)
        place[2] = table_hash((uint64_t[]){at->call, at->call_column, place[2]}, sizeof place);
    uint64_t site = table_hash(place, sizeof place);
    vector_each (call, &copy->function->indirect_calls)
        if (call->site == site)
            return call;
    vector_push(&copy->function->indirect_calls, (struct gcov_indirect_call){site});
    return vector_last(&copy->function->indirect_calls);
}

static void add_target(const struct replayer *replayer, struct gcov_indirect_call *call,
                       const struct indirect_target *target)
{
    AUTO_VECTOR gcov_function_vector functions = find_functions(replayer, target->function);
    if (!functions.count)
        return;
    vector_each (known, &call->targets) {
        if (known->function == functions.items[0]) {
            known->count += target->count;
            return;
        }
    }
    vector_push(&call->targets, (struct gcov_target){functions.items[0], target->count});
}

/* gcc knows an indirect call only by how many come before it, so those that never ran matter too. */
static void add_indirect_calls(const struct replayer *replayer, const struct copy *copy)
{
    vector_each (each, &copy->root->indirect_branches) {
        const struct indirect_branch *branch = &replayer->legs.indirect_branches.items[*each];
        uint32_t number = block_of(copy, branch->at);
        const struct gcov_block *block = number == NO_BLOCK ? NULL : block_at(copy->function, number);
        /* The other jumps are switches and computed gotos. */
        if (!block || (branch->at.kind != INSTRUCTION_CALL && !(block->ends_in_call && block->lines.count)))
            continue;
        struct gcov_indirect_call *call = intern_indirect_call(copy, branch->at.origin);
        call->count += branch->count;
        if (branch->count >= call->hottest) {
            call->hottest = branch->count;
            call->block = number;
        }
        vector_each (target, &branch->targets)
            if (target->count >= branch->count / MAX_TARGETS)
                add_target(replayer, call, target);
    }
}

static void replay_copy(struct replayer *replayer, const struct instance *root,
                        struct gcov_function *function)
{
    struct copy copy = {root, function, TABLE_OF(struct stop)};
    vector_each (callee, &root->callees)
        mark_late_calls(replayer, &copy, *callee);
    add_moves(replayer, &copy);
    function->is_linked = true;
    align_stops(function, &copy.order, &replayer->search);
    add_indirect_calls(replayer, &copy);
    vector_each (stop, &copy.order) {
        vector_each (move, &(*stop)->moves)
            vector_free(&move->lines);
        vector_free(&(*stop)->sources);
        vector_free(&(*stop)->moves);
    }
    vector_free(&copy.order);
    table_free(&copy.stops);
}

/* Replays the calls that were inlined late, at any depth. */
static void replay_callees(struct replayer *replayer, const struct instance *instance);

static void replay_instance(struct replayer *replayer, const struct instance *instance,
                            const gcov_function_vector *functions)
{
    vector_each (callee, &instance->callees)
        (*callee)->is_late = true;
    vector_each (function, functions)
        replay_copy(replayer, instance, *function);
    replay_callees(replayer, instance);
}

static void replay_callees(struct replayer *replayer, const struct instance *instance)
{
    vector_each (callee, &instance->callees) {
        if (!(*callee)->is_late) {
            replay_callees(replayer, *callee);
            continue;
        }
        AUTO_VECTOR gcov_function_vector functions = find_functions(replayer, *callee);
        replay_instance(replayer, *callee, &functions);
    }
}

/* This finds those that did not run. */
static void mark_linked(struct notes *notes, struct pgo_binary *binary)
{
    vector_each (symbol, &binary->symbols) {
        debug_info_frames(binary->debug_info, symbol->address, &binary->frames);
        if (!binary->frames.count)
            continue;
        const struct source_frame *frame = vector_last(&binary->frames);
        size_t length = strcspn(symbol->name, ".");
        notes_each_on_line (function, notes, frame->first_line)
            function->is_linked |= function->start == file_line_of(frame->file, frame->first_line) &&
                                   strncmp(function->name, symbol->name, length) == 0 &&
                                   !function->name[length];
    }
}

struct replay_stats replay_counts(struct notes *notes, struct pgo_binary *binary, struct pgo_counts *counts)
{
    struct replayer replayer = {notes, binary};
    struct replay_stats stats = {0};
    uint64_t hottest = 0;
    counts_coalesce(counts);
    counts_mark_sampled(counts, binary);
    mark_linked(notes, binary);
    legs_find(&replayer.legs, binary, counts_context(counts, NULL, 0));
    table_each (struct instance, instance, &replayer.legs.instances) {
        if (instance->caller)
            continue;
        replayer.unit = SIZE_MAX;
        AUTO_VECTOR gcov_function_vector functions = find_functions(&replayer, instance);
        if (functions.count)
            replayer.unit = functions.items[0]->unit;
        replay_instance(&replayer, instance, &functions);
        uint64_t count = 0;
        vector_each (number, &instance->legs)
            count += replayer.legs.all.items[*number].count;
        stats.total += count;
        if (functions.count)
            continue;
        stats.without_notes += count;
        if (count > hottest)
            stats.hottest_without_notes = instance->function;
        hottest = MAX(hottest, count);
    }
    legs_free(&replayer.legs);
    search_free(&replayer.search);
    return stats;
}
