/* The report as one JSON document. docs/exports.md lists the keys. */
#pragma once

#include "view/text/report/report.h"

bool report_json_print(const struct report *report, const struct output *output, struct error *err);

void report_json_add_counts(struct json *json, const char *key, struct counts counts, struct counts overall);
