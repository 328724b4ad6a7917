"""Where the rings are too small for the largest stack copy, its size follows the program."""

import re

import pytest
from tools import needs_root, parse_folded, perf, perf_samples, program, ringside, samples, wait_until

# This is above the same-CPU reader's rates. With rings of 16 MiB, copies start at 32 KiB.
RATE = 4500


def whole_stacks():
    stacks = parse_folded(ringside("export", "--format", "folded", status=None).stdout)
    return sum(
        count for stack, count in stacks.items() if re.fullmatch("ballast;_start;.*;main;heavy;leaf;spin", stack)
    )


@pytest.mark.threaded
@needs_root
def test_copies_grow_until_a_childs_stacks_are_whole_and_stay_one_event(start):
    ballast = program("ballast.c", "-fomit-frame-pointer")
    recorder = start("ringside", "record", "-e", "cpu-clock", "-F", RATE, "-m", "16M", "--", ballast)
    wait_until(lambda: whole_stacks() >= 500, pause=0.1)
    said = recorder.communicate(timeout=60)[1]
    assert recorder.returncode == 0, said
    assert perf("evlist", "-f").stdout.split() == ["cpu-clock", "dummy:u"]
    assert perf_samples() == samples()

    # Two descriptors at once would give more CPU time than has passed.
    lines = ringside("script", "-G", "--ns", "-F", "time,period").stdout.splitlines()
    times, periods = zip(*(map(float, line.replace(":", " ").split()) for line in lines))
    assert sum(periods) / 1e9 < 1.2 * (max(times) - min(times))
