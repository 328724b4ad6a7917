/* The BPF programs that are loaded now. The kernel's side-band tells only of later ones. */
#pragma once

#include "event/sideband.h"

/* A KSYMBOL for each function of each program. Without CAP_SYS_ADMIN the kernel lists none. */
void bpf_programs_synthesize(const struct sideband_stamp *stamp, struct buffer *out);
