/*
 * Lets one set of objects use the files that another has taken hold of, which may be gone from the disk.
 *
 * The borrower gets copies, so the two share no lock and no memory afterwards. The lender must outlive it,
 * and must not free stale objects while another thread is borrowing.
 */
#pragma once

#include "binary/object.h"

void borrow_from(struct objects *objects, struct objects *lender);

/* Whether its binary is gone from the disk, so that a borrower would hold all of it in memory. */
bool borrow_needs_copy(struct object *object);

/* The rest is for this folder. For a new object: its build ID, stored names, and where its JIT files are. */
void borrow_metadata(struct object *object);

/* For an object whose lock is held. Returns whether it has an image now. */
bool borrow_images(struct object *object);
