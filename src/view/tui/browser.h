/* The interactive view of a ledger: what it shows, and what each key does to that. One thread at a time. */
#pragma once

#include "view/text/ranking_text.h"

#define BROWSER_LONGEST_SEARCH 128

/* A list of subjects, or one function between its callers and callees. */
struct browser_page {
    uint32_t function; /* SUBJECT_NONE for the list */
    uint32_t selected; /* the subject that the cursor follows, if it has been moved */
    enum browser_part {
        BROWSER_LIST,
        BROWSER_CALLERS,
        BROWSER_FUNCTION,
        BROWSER_CALLEES,
    } selected_part;
    size_t cursor, first_shown;
};

struct browser_row {
    struct rank rank;
    enum browser_part part;
    const char *label; /* if not NULL, it is shown in place of a rank, and the cursor skips it */
};

struct browser {
    /* For the owner to set, and then to call browser_update(). */
    const struct ledger *ledger;
    const struct ranking_source *source;
    struct ranking_style style;

    bool paused, helping, searching;
    char search[BROWSER_LONGEST_SEARCH];
    const char *message; /* shown until the next key */
    size_t event;        /* among the source's */
    struct ranking_scope scope;
    struct browser_page page;
    VECTOR(struct browser_page) earlier_pages;
    size_t page_height, help_scroll;

    struct ranking ranking;
    VECTOR(struct browser_row) rows;
};

void browser_close(struct browser *browser);

/* Call this whenever the ledger has changed. */
void browser_update(struct browser *browser);

/* Returns false if the key means to quit. */
bool browser_take_key(struct browser *browser, int key);

/* Renumbers what it refers to, for a ledger that is about to take the place of its own. */
void browser_carry_over(struct browser *browser, struct ledger *successor);
