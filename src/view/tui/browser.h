/* The interactive view of a flat profile: what it shows, and what each key does to that. One thread at a
 * time. */
#pragma once

#include "view/text/ranking_text.h"

#define BROWSER_LONGEST_SEARCH 128

/* A list of subjects, or one function between its callers and callees. */
struct browser_page {
    struct rank_subject function; /* none for the list */
    struct rank_subject selected; /* what the cursor follows, if it has been moved */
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
    struct profile *profile;
    const struct ranking_source *source;
    struct ranking_style style;

    bool paused, helping, searching;
    char search[BROWSER_LONGEST_SEARCH];
    const char *message;             /* shown until the next key */
    struct rank_subject to_annotate; /* for the owner to show, and then to clear */
    size_t event;                    /* among the source's */
    struct ranking_scope scope;
    struct browser_page page;
    VECTOR(struct browser_page) earlier_pages;
    size_t page_height, help_scroll;

    struct ranking ranking;
    VECTOR(struct browser_row) rows;
};

void browser_close(struct browser *browser);

/* Call this whenever the profile has changed. */
void browser_update(struct browser *browser);

/* Returns false if the key means to quit. */
bool browser_take_key(struct browser *browser, int key);

/* Call this when the profile has been made anew, before the old one's strings are freed. */
void browser_carry_over(struct browser *browser);
