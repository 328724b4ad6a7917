"""Short of memory, a command gives its whole answer or says what it could not do. It never crashes."""

import os
import re
import resource
from pathlib import Path

import debugdata
import pytest
import tracedata
from tools import program, ringside

pytestmark = pytest.mark.unsanitized

KIB, MIB = 1 << 10, 1 << 20
SCRIPT = " ".join(map(str, debugdata.SCRIPT))


def assert_any_failed_allocation_is_fatal(*command):
    env = {**os.environ, "LD_PRELOAD": str(program("failing_malloc.c", "-shared", "-fPIC"))}
    whole = ringside(*command, env=env)
    count, failures = int(re.search(r"(\d+) allocations", whole.stderr)[1]), 0
    for number in range(1, count + 1):
        done = ringside(*command, env={**env, "FAIL_AT": str(number)}, status=None)
        if done.returncode:
            assert done.returncode == 1 and "out of memory" in done.stderr, (number, done.returncode, done.stderr)
            failures += 1
        else:
            assert done.raw == whole.raw, number
    assert failures


@pytest.mark.parametrize(
    "kind, method, command",
    [
        ("own", "zstd", SCRIPT),
        ("dwo", "zlib", SCRIPT),
        ("dwz", "none", "export --format pprof -i perf.data --jobs 1"),
        ("separate", "zlib-gnu", "annotate parse -i perf.data --jobs 1"),
        ("mini", "none", "report -g -i perf.data --jobs 2"),
    ],
)
def test_each_allocation_fails_in_turn(kind, method, command):
    debugdata.build(kind, method)
    assert_any_failed_allocation_is_fatal(*command.split())


def test_each_allocation_for_a_tracepoint_fails_in_turn():
    hit = tracedata.hit("sched_switch", 1, prev_comm="before", next_comm="after")
    Path("trace").write_bytes(tracedata.stream([hit], systems=["sched"]))
    assert "next_comm=after" in ringside("script", "-i", "trace").stdout
    assert_any_failed_allocation_is_fatal("script", "-i", "trace", "--jobs", 1)


def with_address_space(size, *command):
    return ringside(*command, status=None, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (size, size)))


@pytest.mark.parametrize("kind", ["own", "separate", "dwo"])
@pytest.mark.parametrize(
    "command", [SCRIPT, "report -g -i perf.data --jobs 2", "export --format pprof -i perf.data -i perf.data --jobs 1"]
)
def test_every_limit_on_address_space_gives_the_whole_answer_or_says_so(kind, command):
    debugdata.build(kind, "zlib")
    whole = ringside(*command.split()).raw

    def is_enough(size):
        done = with_address_space(size, *command.split())
        assert done.returncode in (0, 1), (size, done.stderr)
        if done.returncode == 0 and done.raw == whole:
            return True
        assert re.search("out of memory|allocate memory|cannot start a thread", done.stderr), size
        return False

    # Debug information is read last, so the limits just under the least that is enough strike there.
    low = next(size for size in range(8 * MIB, 64 * MIB, MIB) if with_address_space(size, "--version").returncode == 0)
    high = 256 * MIB
    assert not is_enough(low) and is_enough(high)
    for size in range(low, 64 * MIB, 2 * MIB):
        is_enough(size)
    while high - low > 4 * KIB:
        middle = (low + high) // 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    for size in range(high - 512 * KIB, high, 8 * KIB):
        is_enough(size)
