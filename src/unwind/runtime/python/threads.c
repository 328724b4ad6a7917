#include "unwind/runtime/python/threads.h"

#define MAX_FRAMES (STACK_MAX_FRAMES / 2)
#define MAX_READS 65536 /* for one sample */
#define MAX_KNOWN_THREADS 8192
#define WINDOW_SIZE (2 * KIB)
#define SMALLEST_PAGE (4 * KIB)

#define OWNED_BY_GENERATOR 1
#define OWNED_BY_EVALUATOR 3 /* or more */
#define REFERENCE_TAGS UINT64_C(3)

struct frame_window {
    uint64_t start;
    size_t size;
    uint8_t bytes[WINDOW_SIZE];
};

struct walk {
    struct python_threads *threads;
    const struct python_layout *layout;
    int32_t tid;
    uint64_t stack_pointer;
    struct stack_copy stack; /* the given copy, or a later part of the stack */
    unsigned reads;
    struct frame_window windows[2]; /* a chain goes back and forth between the data stack and other places */
    unsigned last_window;
};

struct state {
    uint64_t address, next, tid;
    uint64_t frame, cframe;
};

static bool read_all(struct walk *walk, uint64_t address, void *to, size_t size)
{
    const struct process_memory *memory = &walk->threads->codes.process->memory;
    return ++walk->reads <= MAX_READS && memory->read(memory, address, to, size) == size;
}

/* Anchors are met in order up the stack, so where the copy ends, another is made. Returns NULL for the heap.
 */
static const uint8_t *view_stack(struct walk *walk, uint64_t address, size_t size)
{
    struct stack_copy *stack = &walk->stack;
    const struct process_memory *memory = &walk->threads->codes.process->memory;
    uint8_t *room = walk->threads->stack_part;
    if (++walk->reads > MAX_READS || address - stack->start > stack->bytes.size + PYTHON_STACK_PART)
        return NULL;
    if (!range_within(address - stack->start, size, stack->bytes.size))
        *stack = (struct stack_copy){address,
                                     bytes_of(room, memory->read(memory, address, room, PYTHON_STACK_PART))};
    return range_within(address - stack->start, size, stack->bytes.size)
               ? stack->bytes.data + (address - stack->start)
               : NULL;
}

static uint64_t read_pointer(struct walk *walk, uint64_t address)
{
    const uint8_t *on_stack = view_stack(walk, address, sizeof(uint64_t));
    if (on_stack)
        return load_u64(on_stack);
    uint64_t value;
    return read_all(walk, address, &value, sizeof value) ? value : 0;
}

/* A frame's callers mostly lie just below it, so they are read with it. */
static const uint8_t *view_frame(struct walk *walk, uint64_t address)
{
    const uint8_t *on_stack = view_stack(walk, address, PYTHON_FRAME_SIZE);
    if (on_stack)
        return on_stack;
    for (unsigned i = 0; i < countof(walk->windows); i++) {
        const struct frame_window *window = &walk->windows[i];
        if (range_within(address - window->start, PYTHON_FRAME_SIZE, window->size)) {
            walk->last_window = i;
            return walk->reads <= MAX_READS ? window->bytes + (address - window->start) : NULL;
        }
    }
    walk->last_window ^= 1;
    struct frame_window *window = &walk->windows[walk->last_window];
    size_t below = MIN(address % SMALLEST_PAGE, WINDOW_SIZE - PYTHON_FRAME_SIZE);
    bool is_read = read_all(walk, address - below, window->bytes, below + PYTHON_FRAME_SIZE);
    window->start = address - below;
    window->size = is_read ? below + PYTHON_FRAME_SIZE : 0;
    return is_read ? window->bytes + below : NULL;
}

static bool read_state(struct walk *walk, uint64_t address, struct state *state)
{
    const struct python_layout *layout = walk->layout;
    uint8_t bytes[PYTHON_THREAD_SIZE];
    if (!read_all(walk, address, bytes, sizeof bytes))
        return false;
    *state =
        (struct state){address, load_u64(bytes + PYTHON_THREAD_NEXT), load_u64(bytes + layout->thread.tid)};
    if (layout->thread.cframe)
        state->cframe = load_u64(bytes + layout->thread.cframe);
    else
        state->frame = load_u64(bytes + layout->thread.frame);
    return true;
}

/* How far the innermost anchor is above the stack pointer, or UINT64_MAX. */
static uint64_t distance_to(struct walk *walk, const struct state *state)
{
    uint64_t anchor = state->cframe;
    for (uint64_t frame = state->frame, count = 0; frame && !anchor && count < MAX_FRAMES; count++) {
        const uint8_t *bytes = view_frame(walk, frame);
        if (!bytes)
            break;
        anchor = bytes[walk->layout->frame.owner] >= OWNED_BY_EVALUATOR ? frame : 0;
        frame = load_u64(bytes + walk->layout->frame.previous);
    }
    /* Outside the evaluator, a state points to a cframe within itself. */
    bool is_idle = anchor - state->address < KIB;
    return anchor >= walk->stack_pointer && !is_idle ? anchor - walk->stack_pointer : UINT64_MAX;
}

static bool is_certain(const struct walk *walk, const struct state *state, uint64_t distance)
{
    return distance < PYTHON_NEAR_ANCHOR || (distance != UINT64_MAX && state->tid == (uint64_t)walk->tid);
}

static struct state search_states(struct walk *walk)
{
    const struct python_layout *layout = walk->layout;
    struct state best = {0}, state;
    uint64_t least = UINT64_MAX;
    for (uint64_t interpreter = read_pointer(walk, walk->threads->runtime + layout->first_interpreter);
         interpreter; interpreter = read_pointer(walk, interpreter + layout->next_interpreter)) {
        for (uint64_t at = read_pointer(walk, interpreter + layout->first_thread);
             at && read_state(walk, at, &state); at = state.next) {
            uint64_t distance = distance_to(walk, &state);
            if (is_certain(walk, &state, distance))
                return state;
            if (distance < least)
                best = state;
            least = MIN(least, distance);
        }
    }
    return best;
}

static struct state find_state(struct walk *walk)
{
    struct map *states = &walk->threads->states;
    if (states->count > MAX_KNOWN_THREADS)
        map_delete_all(states);
    uint64_t *known = map_intern(states, (uint32_t)walk->tid, sizeof *known);
    struct state state;
    if (*known && read_state(walk, *known, &state) && is_certain(walk, &state, distance_to(walk, &state)))
        return state;
    state = search_states(walk);
    *known = state.address;
    return state;
}

/* In 3.11 the anchors are a chain of their own, each of which points to the first frame of its run. */
static bool leave_cframe(struct walk *walk, uint64_t *cframe, uint64_t next_frame)
{
    *cframe = read_pointer(walk, *cframe + walk->layout->cframe.previous);
    return read_pointer(walk, *cframe + walk->layout->cframe.frame) == next_frame;
}

/* A thread may be caught while it links a frame. Then the chain does not end with an entry. */
static bool follow_frames(struct walk *walk, struct state state)
{
    const struct python_layout *layout = walk->layout;
    struct python_threads *threads = walk->threads;
    size_t anchored = 0;
    uint64_t at = state.cframe ? read_pointer(walk, state.cframe + layout->cframe.frame) : state.frame;
    while (at) {
        const uint8_t *bytes = view_frame(walk, at);
        if (!bytes || threads->frames.count == MAX_FRAMES)
            return false;
        uint8_t owner = bytes[layout->frame.owner];
        struct python_frame frame = {load_u64(bytes + layout->frame.code) & ~REFERENCE_TAGS,
                                     load_u64(bytes + PYTHON_FRAME_INSTRUCTION),
                                     .is_generator = owner == OWNED_BY_GENERATOR};
        uint64_t anchor = owner >= OWNED_BY_EVALUATOR ? at : 0;
        if (!anchor && !frame.code)
            return false;
        vector_push(&threads->frames, anchor ? (struct python_frame){0} : frame);
        at = load_u64(bytes + layout->frame.previous);
        if (layout->frame.is_entry && bytes[layout->frame.is_entry]) {
            anchor = state.cframe;
            if (at && !leave_cframe(walk, &state.cframe, at))
                return false;
        }
        while (anchor && anchored < threads->frames.count)
            threads->frames.items[anchored++].anchor = anchor;
    }
    return anchored == threads->frames.count;
}

bool python_threads_read(struct python_threads *threads, int32_t tid, const struct stack_copy *stack,
                         heap_frames *out)
{
    struct walk walk = {threads, threads->codes.layout, tid, stack->start, *stack};
    threads->frames.count = 0;
    return follow_frames(&walk, find_state(&walk)) &&
           python_codes_name(&threads->codes, threads->frames.items, threads->frames.count, out);
}

void python_threads_free(struct python_threads *threads)
{
    python_codes_free(&threads->codes);
    map_delete_all(&threads->states);
    vector_free(&threads->frames);
}
