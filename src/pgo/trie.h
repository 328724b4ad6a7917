/*
 * A sample profile as LLVM's context trie: counts by function and location, with callees under call sites.
 *
 * In a profile with contexts, each node is a profile of its own, for the path that leads to it. In one
 * without, the root's children are the functions, and nodes below them were inlined.
 */
#pragma once

#include "pgo/names.h"

struct call_target {
    const struct name *function;
    uint64_t count;
};

struct line {
    location at;
    bool calls_indirectly; /* known only in a flat profile */
    uint64_t count;
    VECTOR(struct call_target) targets;
};

typedef VECTOR(struct line) line_vector;

/* LLVM's numbers. */
enum {
    ATTRIBUTE_WAS_INLINED = 1,
    ATTRIBUTE_SHOULD_INLINE = 2,
    ATTRIBUTE_DUPLICATED_INTO_BASE = 4, /* its function's own profile has its counts too */
};

typedef VECTOR(struct node *) node_vector;

struct node {
    const struct name *function;
    location call; /* in the parent */
    uint64_t key;  /* made of those two */
    struct node *parent;
    node_vector children; /* by key */

    bool present; /* it has counts, and is not just on the way to a node that has */
    uint32_t attributes;
    uint64_t total, head, checksum;
    line_vector lines; /* by location */

    struct node *moved_to; /* where its counts went, if they were moved whole */
};

/* All zeros is an empty trie. */
struct trie {
    struct node root;
    node_vector all; /* owns the nodes */
    bool has_contexts, has_probes, is_preinlined, is_flow_sensitive;
    unsigned further_discriminators; /* after its own, under which each line is written again */
};

void trie_free(struct trie *trie);

/* Adds the child if it is not there. It is not present until it is marked so. */
struct node *trie_child(struct trie *trie, struct node *parent, location call, const struct name *function);
struct node *trie_find_child(const struct node *parent, location call, const struct name *function);

/* The node for a context of sites, marked as present. */
struct node *trie_context(struct trie *trie, const struct names *names, const uint32_t *sites, size_t count);

/* Takes a node and all below it out of the trie. They last until the trie is freed. */
void trie_detach(struct node *node);

/* Puts a detached node under a parent, merging it with what is there. */
void trie_graft(struct node *parent, location call, struct node *node);

/* Every node under the root, a level at a time. The caller frees the vector. */
node_vector trie_list(const struct trie *trie);

/*
 * For a profile without contexts. Takes the count of each inlined call from its first line or call that ran,
 * and gives that to the line of the call too, unless that has one.
 */
void trie_count_inlined_calls(struct trie *trie);

struct line *node_line(struct node *node, location at);
struct line *node_find_line(const struct node *node, location at);
struct call_target *line_find_target(const struct line *line,
                                     const struct name *function); /* `line` may be NULL */
void line_add_target(struct line *line, const struct name *function, uint64_t count);

/* Adds a node's own counts to another's. */
void node_merge(struct node *into, const struct node *from);
void node_clear(struct node *node);

/* How often a context was entered: its head count if it has one, or else that of its first line. */
uint64_t node_entries(const struct node *node);

/* The same, or what its caller says if that is more. */
uint64_t node_calls(const struct node *node);
