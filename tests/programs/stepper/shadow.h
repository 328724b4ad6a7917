/*
 * The true stack, from the calls that a tracee was seen to make. It uses no symbols and no CFI.
 *
 * Calls form a tree and are never freed, so a return, a longjmp and the resumption of a fiber are all one
 * thing: a jump to the address and stack pointer at which some call was due to return.
 *
 * Lines of the log, with numbers in hex:
 *   call ID PARENT ADDRESS    a stack: a return address on top of PARENT. Stack 0 is empty
 *   step PC ID                the next sample
 *   also COUNT ID             the last COUNT samples were inside a switch to this stack
 */
#pragma once

#include "tracee.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

/* A load that lowers the stack pointer by less is taken for alloca(), so fibers need larger stacks. */
#define MIN_FIBER_STACK 16384
/* How much is copied above a stack's outermost frame. */
#define HEADROOM 128
/* Stands for the return address of a call that ended in a switch, so that its sp alone finds it. */
#define ANYWHERE UINT64_MAX

struct call {
    uint64_t address, sp; /* once it has returned */
    uint64_t top;         /* of its stack */
    const struct call *parent;
    unsigned id;
    bool is_signal;
};

struct shadow {
    FILE *log;
    uint64_t entry; /* the program's */
    bool (*is_code)(uint64_t address);
    const struct call *current;
    void *latest; /* a tsearch() tree of calls, by address and sp */
    unsigned call_count;
    unsigned steps; /* since `current` changed */
    bool switching; /* the stack pointer has left `current`, and the jump is still to come */
};

static int compare_calls(const void *a, const void *b)
{
    return memcmp(a, b, 2 * sizeof(uint64_t));
}

static const struct call *find_call(const struct shadow *shadow, uint64_t address, uint64_t sp)
{
    struct call **found = tfind(&(struct call){address, sp}, &shadow->latest, compare_calls);
    return found ? *found : NULL;
}

static void remember(struct shadow *shadow, struct call *call)
{
    *(struct call **)tsearch(call, &shadow->latest, compare_calls) = call;
}

static struct call *new_call(struct call value)
{
    struct call *call = malloc(sizeof *call);
    if (!call)
        err(1, "malloc");
    *call = value;
    return call;
}

static const struct call *empty_stack(const struct tracee *tracee)
{
    return new_call((struct call){.sp = tracee->sp + HEADROOM, .top = tracee->sp + HEADROOM});
}

static struct call *add_call(struct shadow *shadow, const struct call *parent, uint64_t address, uint64_t sp)
{
    struct call *call = new_call((struct call){address, sp, parent->top, parent, ++shadow->call_count});
    fprintf(shadow->log, "call %x %x %" PRIx64 "\n", call->id, parent->id, address);
    return call;
}

static void move_to(struct shadow *shadow, const struct call *call)
{
    shadow->current = call;
    shadow->steps = 0;
    shadow->switching = false;
}

/* The tracee is at the first instruction of a function. */
static const struct call *add_entry(struct shadow *shadow, const struct call *parent,
                                    const struct tracee *tracee)
{
    struct call *call = add_call(shadow, parent, return_address(tracee), callers_sp(tracee));
    remember(shadow, call);
    return call;
}

static void switch_to(struct shadow *shadow, const struct call *call, const struct tracee *tracee)
{
    remember(shadow,
             new_call((struct call){ANYWHERE, shadow->current->sp, .parent = shadow->current->parent}));
    /* The jump that ends a switch can be read as a tail call, or as a return. */
    if (!find_call(shadow, tracee->pc, tracee->sp))
        fprintf(shadow->log, "also %x %x\n", shadow->steps, call->id);
    fprintf(shadow->log, "also %x %x\n", shadow->steps, add_call(shadow, call, tracee->pc, tracee->sp)->id);
    move_to(shadow, call);
}

/* A switch has ended at no return address: in a new fiber, or on top of a suspended one. */
static void enter_fiber(struct shadow *shadow, const struct tracee *tracee)
{
    const struct call *suspended = find_call(shadow, return_address(tracee), callers_sp(tracee));
    const struct call *left = find_call(shadow, ANYWHERE, tracee->sp);
    if (left && left->parent && return_address(tracee) == tracee->pc) {
        /* On arm64, swapcontext() calls setcontext(), and is resumed at a label of its own. */
        switch_to(shadow, left->parent, tracee);
    } else if (suspended) {
        switch_to(shadow, suspended, tracee);
    } else if (shadow->is_code(return_address(tracee))) {
        switch_to(shadow, add_entry(shadow, empty_stack(tracee), tracee), tracee);
    } else {
        /* Boost.Context goes through a trampoline, which plants the return address and jumps again. */
        switch_to(shadow, empty_stack(tracee), tracee);
        shadow->switching = true;
    }
}

/* An exception lands in a live frame, though not at its return address. */
static const struct call *find_catcher(const struct call *current, uint64_t sp)
{
    for (const struct call *call = current; call->parent; call = call->parent)
        if (call->sp == sp && sp != current->sp)
            return call->parent;
    return NULL;
}

static void follow_jump(struct shadow *shadow, const struct tracee *tracee)
{
    const struct call *current = shadow->current, *due = find_call(shadow, tracee->pc, tracee->sp);
    const struct call *catcher = find_catcher(current, tracee->sp);
    /* On i386, a callee may pop its arguments too. */
    bool returned = tracee->pc == current->address && tracee->sp - current->sp <= 64;
    if (returned)
        move_to(shadow, current->parent);
    else if (tracee->pc == shadow->entry)
        switch_to(shadow, empty_stack(tracee), tracee);
    else if (due && due->parent->sp != current->sp) /* A switch table may lead to a return address too. */
        switch_to(shadow, due->parent, tracee);
    else if (catcher)
        switch_to(shadow, catcher, tracee);
    else if (shadow->switching)
        enter_fiber(shadow, tracee);
}

/* The tracee has run `instruction`, and had `old_sp` before it. */
static void shadow_follow(struct shadow *shadow, const struct tracee *tracee, enum instruction instruction,
                          uint64_t old_sp)
{
    const struct call *current = shadow->current;
    if (instruction == CALL)
        move_to(shadow, add_entry(shadow, current, tracee));
    else if (instruction == INDIRECT)
        follow_jump(shadow, tracee);
    else if (instruction == LOAD_SP)
        shadow->switching = tracee->sp > current->sp || tracee->sp + MIN_FIBER_STACK < old_sp;
    else if (instruction == SYSTEM_CALL && current->is_signal)
        move_to(shadow, current->parent);
}

/* The tracee is at the first instruction of a handler, and was at `pc` and `sp` before. */
static void shadow_enter_handler(struct shadow *shadow, const struct tracee *tracee, uint64_t pc, uint64_t sp)
{
    struct call *interrupted = add_call(shadow, shadow->current, pc, sp);
    interrupted->is_signal = true;
    move_to(shadow, add_entry(shadow, interrupted, tracee));
}

static void shadow_add_step(struct shadow *shadow, const struct tracee *tracee)
{
    fprintf(shadow->log, "step %" PRIx64 " %x\n", tracee->pc, shadow->current->id);
    shadow->steps++;
}
