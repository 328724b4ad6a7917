/* Reads one file of a fleet's, on this thread, and adds its rows. */
#pragma once

#include "binary/object.h"
#include "fleet/rows.h"

/*
 * It always gets a row of `recordings`. That has an `error` if it is damaged or not complete, and no `id` if
 * it is no recording at all; then it gets no other rows. `library` keeps the binaries that recordings share.
 */
void fleet_ingest(struct fleet_rows *rows, const char *path, uint64_t source, struct objects *library);
