/* Reads what comes before perf.data's records: a file's header, or the records that open a pipe. */
#pragma once

#include "perfdata/read/recording.h"

/* Leaves the input at the first record, and every event with a name. */
bool header_read(struct recording *recording, struct error *err);

/* Takes one of perf's own records from among the data. Those that mean nothing here are passed over. */
bool header_take_late_record(struct recording *recording, const struct record *record, struct error *err);
