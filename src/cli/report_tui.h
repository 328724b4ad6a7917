/* `report --tui`: the browser of `top`, on recordings. */
#pragma once

#include "cli/inputs.h"
#include "view/text/ranking_text.h"

/* The inputs are open. This reads them, and returns when the user quits. */
bool report_tui_run(struct inputs *inputs, struct ranking_style style, struct error *err);
