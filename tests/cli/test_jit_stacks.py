"""Stacks through JIT code, by the process's memory, by a jitdump file, and with neither."""

import platform

import pytest
from tools import FRAME_POINTERS, folded, perf, perf_record, program, record, share

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the test's JIT makes x86-64 code")

JITTED = r"jitted|\[JIT|perf-\d+\.map"
WHOLE = r"^jitter;_start;.*;main;outer;caller;[^;]+(;|$)"
CUT = r"^jitter;\[truncated\];[^;]*(jitted|\[JIT)"
STACK_COPIES = "-e", "cpu-clock:u", "-k", "mono", "--call-graph", "dwarf,4096"


@pytest.fixture(params=[(), FRAME_POINTERS], ids=["nofp", "fp"])
def jitter(request):
    return program("jitter.c", *request.param)


@pytest.mark.parametrize("kind", ["bare", "pushing"])
def test_a_running_jits_instructions_are_followed(jitter, kind):
    record("--", jitter, kind)
    stacks = folded("--no-inline")
    assert share(stacks, f"{WHOLE}|{CUT}", JITTED) == 1
    # The last samples may be read after the process has gone, at an address that is new.
    assert share(stacks, WHOLE, JITTED) > 0.95


@pytest.mark.parametrize("kind", ["bare", "pushing", "opaque"])
def test_without_its_code_a_leaf_is_cut_and_skips_no_caller(jitter, kind):
    perf_record(*STACK_COPIES, "--", jitter, kind)
    assert share(folded("--no-inline"), CUT, JITTED) == 1


def test_a_frame_that_its_instructions_do_not_show_is_cut(jitter):
    done = record("--", jitter, "opaque")
    assert share(folded("--no-inline"), CUT, JITTED) > 0.99
    assert "where neither CFI nor the instructions prove a caller" in done.stderr


@pytest.mark.parametrize("kind", ["pushing", "opaque"])
@pytest.mark.parametrize("recorder, flags", [(record, ()), (perf_record, STACK_COPIES)], ids=["ringside", "perf"])
def test_a_jitdump_file_gives_code_and_unwind_records(jitter, recorder, flags, kind):
    recorder(*flags, "--", jitter, kind, "dump")
    assert share(folded("--no-inline"), WHOLE, "jitted") == 1


@pytest.mark.parametrize("kind", ["pushing", "opaque"])
def test_the_objects_of_perf_inject_are_unwound(jitter, kind):
    perf_record(*STACK_COPIES, "-o", "raw.data", "--", jitter, kind, "dump")
    perf("inject", "--jit", "-i", "raw.data", "-o", "perf.data")
    assert share(folded("--no-inline"), WHOLE, "jitted") == 1
