"""Some subjects of tests/cli/test_judge.py, stepped and unwound on arm64."""

import judge
import pytest
from guests import ARM64
from test_judge import KERNELS, PLAIN, POINTERS, PROBES, TABLES, check

BARE = *POINTERS["nofp"], *TABLES["nocfi"], "-s"
SUBJECTS = {
    "compiled-cfi": ("compiled.c", PROBES),
    "compiled-bare": ("compiled.c", PROBES, *BARE),
    "assembly": ("kernels.c", KERNELS),
    "assembly-emptycfi": ("kernels.c", KERNELS, "-DEMPTY_CFI"),
    "signals": ("signals.c",),
    "fibers": ("fibers.c",),
}


@pytest.mark.parametrize("name", SUBJECTS)
def test_stacks_are_true_at_every_instruction(boot, name):
    guest = boot(ARM64)
    source, *flags = SUBJECTS[name]
    guest.program(judge.STEPPER)
    guest.program(f"stepped/{source}", *PLAIN, *flags, name="subject")
    # The guest's clock may lag, and a binary that is newer than the recording would be refused.
    guest.run(f"touch subject; ./stepper entry {judge.MAX_STEPS} ./subject\n{judge.UNWIND}\nrm perf.data")
    check(arm64=judge.Score("aarch64"))
