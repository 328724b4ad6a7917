"""Stacks at every instruction, against a shadow stack that owes nothing to the unwinder. See judge.py.

A stack is wrong unless it is the true one, or the leaf's end of the true one and marked as cut. It is whole if it is
the true one and is not marked. These are true:

- A tail call replaces its caller.
- A handler is called by the signal trampoline, and that by the instruction that was interrupted.
- A fiber's stack ends with the return address that makecontext() or make_fcontext() planted.
- A routine that switches stacks, such as swapcontext() or longjmp(), belongs to both sides. From its last call or
  return until its final jump, it may be shown under the stack that it leaves or under the one that it enters. If it
  enters at the start of a function, that function may be shown as its caller, or not at all. No mixture is true.
"""

import platform
from pathlib import Path

import judge
import pytest
from tools import FRAME_POINTERS, PROGRAMS, own_copy, program, run

POINTERS = {"fp": FRAME_POINTERS, "nofp": ("-fomit-frame-pointer",)}
TABLES = {"cfi": (), "nocfi": ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")}
# Lazy binding would outweigh a small subject's own instructions.
PLAIN = "-g0", "-Wl,-z,now"
PROBES = "-fstack-clash-protection"
# Halfway through these, the return address is in a buffer or on the other stack, and a sample holds neither. So their
# own instructions must not be wrong, but need not be whole.
SWITCHES = "swapcontext|setcontext|jump_fcontext|longjmp|sigsetjmp"
KERNELS = PROGRAMS / "stepped/kernels.S"

each_pointer = pytest.mark.parametrize("pointers", POINTERS)
each_table = pytest.mark.parametrize("tables", TABLES)


def subject(source, *flags, compiler="gcc"):
    return own_copy(program(f"stepped/{source}", *PLAIN, *flags, compiler=compiler))


def step(*command, **options):
    """The loader takes thousands of steps to read an environment."""
    done = judge.step(*command, env={}, **options)
    if "ptrace is not allowed" in done.stderr:
        pytest.skip("needs ptrace")
    if done.returncode:
        raise RuntimeError(done.stderr)


def need_to_run(what, text, *flags, compiler="gcc"):
    built = run("sh", "-c", '"$@" -o probe && ./probe', "sh", compiler, *flags, "-", input=text.encode(), status=None)
    if built.returncode:
        pytest.skip(f"needs {what}")


def check(least_whole=0.99, **scores):
    report = "\n".join(f"{name}: {score.report()}" for name, score in scores.items())
    if any(score.counts["wrong"] or score.share("whole", SWITCHES) < least_whole for score in scores.values()):
        pytest.fail(report, pytrace=False)
    print(report)


def check_program(binary, **options):
    """Stripping moves no code, so one run serves for both."""
    step(binary, **options)
    named = judge.score()
    run("strip", binary, "-o", "stripped")
    binary.write_bytes(Path("stripped").read_bytes())
    # A binary that is newer than the recording would be refused.
    Path("perf.data").touch()
    check(named=named, stripped=judge.score())


def test_the_judge_tells_whole_from_cut_and_wrong():
    true = leaf, caller, root = ("a", 10), ("a", 20), ("b", 30)
    assert judge.verdict((leaf, ("a", 19), root), False, [true]) == "whole"
    assert judge.verdict((leaf, caller), True, [true]) == judge.verdict(true, True, [true]) == "cut"
    assert judge.verdict((leaf, caller), False, [true]) == "wrong"
    for got in (), (leaf, root), (*true, root), (("a", 9), caller, root), (leaf, ("b", 20), root):
        assert judge.verdict(got, False, [true]) == judge.verdict(got, True, [true]) == "wrong"


@each_table
@each_pointer
@pytest.mark.parametrize("level", ["O2", *(pytest.param(at, marks=pytest.mark.slow) for at in ("O0", "O3", "Os"))])
@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_compiled_code(compiler, level, pointers, tables):
    check_program(subject("compiled.c", f"-{level}", PROBES, *POINTERS[pointers], *TABLES[tables], compiler=compiler))


@each_pointer
@pytest.mark.parametrize("flags", [(), ("-DEMPTY_CFI",)], ids=["nocfi", "emptycfi"])
def test_assembly(flags, pointers):
    check_program(subject("kernels.c", KERNELS, *flags, *POINTERS[pointers]))


@pytest.mark.parametrize("flags", [("-static",), ("-Wl,-z,lazy",)], ids=["static", "dynamic"])
@pytest.mark.parametrize("compiler", ["gcc", pytest.param("musl-gcc", marks=pytest.mark.slow)], ids=["glibc", "musl"])
def test_a_c_library_from_exec_to_exit(compiler, flags):
    step(subject("libc_user.c", *flags, compiler=compiler), loader=True)
    check(named=judge.score())


def test_a_stripped_static_musl_program():
    step(subject("libc_user.c", "-static", "-s", compiler="musl-gcc"))
    check(stripped=judge.score())


def test_the_vdso():
    check_program(subject("system_calls.c"))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
@pytest.mark.parametrize("source", ["system_calls.c", "signals.c", "compiled.c"])
def test_a_32_bit_program(source):
    need_to_run("libc6-dev-i386, lib32gcc-12-dev and a kernel for i386", "int main() {}", "-m32", "-xc")
    check_program(subject(source, "-m32"))


@each_table
@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"], ids=["glibc", "musl"])
def test_signals(compiler, tables):
    check_program(subject("signals.c", *TABLES[tables], compiler=compiler))


def test_handlers_on_their_own_stack_are_never_wrong():
    """A sample holds only one stack, so these cannot be whole."""
    step(subject("signals.c"), "altstack")
    check(least_whole=0, named=judge.score())


@each_table
@each_pointer
def test_makecontext(pointers, tables):
    check_program(subject("fibers.c", *POINTERS[pointers], *TABLES[tables]))


def test_an_exception():
    check_program(subject("throws.cpp", compiler="g++"))


def test_boost_context():
    libraries = "-Wl,--no-as-needed", "-lboost_context"
    need_to_run("g++ and libboost-context-dev", "int main() {}", *libraries, "-xc++", compiler="g++")
    check_program(subject("boost_fibers.cpp", *libraries, compiler="g++"))
