/* From one binary's counts to the bytes of its profile. */
#pragma once

#include "base/buffer.h"
#include "pgo/counts.h"

/* Sets *functions to how many the profile describes. One that would describe none is an error. */
bool generate_profile(struct pgo_binary *binary, struct pgo_counts *counts, const struct pgo_options *options,
                      struct buffer *out, size_t *functions, struct error *err);
