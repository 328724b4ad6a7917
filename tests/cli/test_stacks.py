"""Unwinding while recording, and unwinding perf's stack copies."""

import re

import pytest
from tools import FRAME_POINTERS, folded, perf_record, program, record, run, share

MAIN = r"^awkward;_start;[^;]+;[^;]+;main;run;"
LEAF = ";leaf(;|$)"  # the kernel has functions such as split_huge_leaf
KINDS = {
    "signal": (LEAF, MAIN + r"await_signal;[^;]+;handler;leaf"),
    "vdso": ("call_vdso;[^;]*clock_gettime[^;]*;", MAIN + "call_vdso;"),
    "realigned": (LEAF, MAIN + "realigned;leaf"),
    "noreturn": (LEAF, MAIN + "ends_in_a_call;never_returns;leaf"),
    "norules": (LEAF, MAIN + "without_rules;leaf"),
    "thread": (LEAF, r"^awkward;[^[;]+;[^;]+;in_thread;leaf"),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "compiler, flags", [("gcc", ()), ("gcc", ("-O0",)), ("clang-19", ("-fuse-ld=lld",))], ids=["gcc", "O0", "lld"]
)
def test_stacks_are_whole_and_right(kind, compiler, flags):
    record("-F", 4000, "--", program("awkward.c", *flags, compiler=compiler), kind)
    among, expected = KINDS[kind]
    stacks = folded("--no-inline")
    assert share(stacks, expected, among) == 1
    assert share(stacks, r"\[truncated\]") < 0.02


@pytest.mark.parametrize("flags", ["", "-fuse-ld=gold", "-fcf-protection -Wl,-z,ibtplt", "-fuse-ld=lld"])
def test_plt_stubs_are_named_and_crossed(flags):
    """A timer seldom lands on a lone jump, so this samples with a breakpoint."""
    binary = program("calls.c", "-no-pie", *flags.split(), compiler="clang-19")
    stub = re.search(r"call +(\w+) <lseek@plt>", run("objdump", "-d", binary).stdout)[1]
    done = record("-e", f"mem:0x{stub}:x", "--", binary, 20, status=None)
    if "cannot sample it" in done.stderr:
        pytest.skip("this machine has no breakpoint events")
    assert share(folded(), "^calls;_start;.*;main;seek;lseek@plt$") == 1


def test_the_loader_is_crossed_and_is_an_entry_point():
    record("-e", "faults:u", "-c", 1, "--", program("calls.c", "-Wl,-z,lazy"), 1)
    assert share(folded(), r"\[truncated\]") < 0.02


@pytest.mark.parametrize("kind", ["signal", "realigned"])
def test_perfs_stack_copies_are_unwound(kind):
    perf_record("--call-graph", "dwarf,16384", "-F", 500, "--", program("awkward.c"), kind)
    among, expected = KINDS[kind]
    assert share(folded("--no-inline"), expected, among) == 1


def test_any_depth_that_was_copied_is_kept():
    record("--", program("awkward.c"), "deep", 2000)
    assert share(folded(), MAIN + "(recurse;){2001}leaf", LEAF) == 1


def test_a_stack_beyond_the_copy_is_marked():
    done = record("--call-graph", "unwind,1024", "--", program("awkward.c"), "deep", 2000)
    assert share(folded(), r"^awkward;\[truncated\];(recurse;){30,70}leaf", LEAF) == 1
    assert "100.0% whole" not in done.stderr and "many stacks end early" in done.stderr


@pytest.mark.parametrize(
    "flags, arguments, expected",
    [("unwind", ["array"], "untouched_array;"), ("unwind,512", ["deep", 90], "(recurse;){91}")],
)
def test_the_kernels_walk_carries_on_where_the_bytes_end(flags, arguments, expected):
    record("--call-graph", flags, "--", program("awkward.c", *FRAME_POINTERS), *arguments)
    assert share(folded("--no-inline"), f"^awkward;[^[]*;main;run;{expected}leaf", LEAF) == 1


def test_the_kernels_walk_is_not_used_for_code_without_frame_pointers():
    record("--call-graph", "unwind,65528", "--", program("awkward.c"), "array")
    assert share(folded("--no-inline"), r"^awkward;\[truncated\];untouched_array;leaf", LEAF) == 1


def test_frame_pointer_stacks_are_marked_at_the_kernels_limit():
    record("--call-graph", "fp,20", "--", program("awkward.c", *FRAME_POINTERS), "deep", 50)
    assert share(folded("--no-inline"), r"^awkward;\[truncated\];(recurse;){19}leaf$", ";leaf$") == 1


def test_code_without_rules_is_crossed_by_frame_pointers():
    record("--", program("split.c", "-g0", "-fno-asynchronous-unwind-tables", *FRAME_POINTERS))
    assert share(folded(), "^split;_start;.*;main;parse$", ";parse$") == 1


def test_a_32_bit_program_is_unwound(folder):
    source = folder / "bare.c"
    source.write_text(
        """__attribute__((noipa)) void leaf(void) { for (volatile int i = 0; i < 400000000; i++); }
        __attribute__((noipa)) int middle(void) { leaf(); return 1; }
        void _start(void) { __asm__ volatile("int $0x80" : : "a"(middle()), "b"(0)); }"""
    )
    if record("--", program(source, "-m32", "-nostdlib", "-static"), status=None).returncode == 126:
        pytest.skip("this kernel does not run 32-bit programs")
    assert share(folded(), "^bare;_start;middle;leaf$", ";leaf$") == 1
