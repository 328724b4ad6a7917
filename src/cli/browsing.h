/* `report --tui`: the browser of `top`, on recordings. */
#pragma once

#include "cli/reading.h"
#include "view/ranking_text.h"

/* The reading is open. This reads it, and returns when the user quits. */
bool browsing_run(struct reading *reading, struct ranking_style style, struct error *err);
