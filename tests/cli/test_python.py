"""Python's frames, in one stack with native ones."""

import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from tools import (
    AS_USER,
    IS_ROOT,
    PROGRAMS,
    ROOT,
    counts,
    folded,
    need,
    needs_quick_wakeups,
    needs_root,
    own_copy,
    perf_samples,
)
from tools import program, record, ringside, run, samples, share, wait_until

DEBIAN = Path("/usr/bin/python3")
RUNTIMES = ROOT / "build" / "runtimes"
UNREAD = r"\[Python frames not read\]"
READ = f"^(?!.*{UNREAD})"
CUT = r"\[truncated\]"
FAST = ("-F", 999)
OWN_PIDS = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")


@pytest.fixture(autouse=True)
def snake(folder):
    own_copy(PROGRAMS / "snake.py")


@pytest.fixture(params=["debian", "3.11", "3.12", "3.13", "3.14"])
def python(request):
    path = DEBIAN if request.param == "debian" else RUNTIMES / f"python{request.param}" / "bin" / "python3"
    if not path.exists():
        pytest.skip(f"needs {path}")
    return path.resolve()


def record_as_user(*arguments):
    return run(*AS_USER, "ringside", "record", "-e", "cpu-clock", *arguments)


def python_stacks():
    """Without the frames of anything else."""
    stacks = Counter()
    for sample in ringside("script", "-F", "ip,sym,dso").stdout.split("\n\n"):
        stacks[";".join(reversed(re.findall(r"(?m)^\s*\w+ (.*) \(\[python\]\)$", sample)))] += 1
    return stacks


@pytest.mark.statistical
def test_every_kind_of_call_has_its_stack(python):
    record(*FAST, python, "snake.py", "everything", 0.15)
    spinning = {stack for stack in python_stacks() if stack.endswith(";spin")}
    expected = [
        "<module>;everything;Shape.__init__;Shape.größe",
        "<module>;everything;produce",
        "<module>;everything;callback;callback.<locals>.compare",
        "<module>;everything" + ";descend" * 151,
        "<module>;everything;run;Runner.run;.*;Handle._run;in_task",
        "<module>;everything;BaseProcess.start;.*;BaseProcess.run;in_child",
        "Thread._bootstrap;Thread._bootstrap_inner;Thread.run;in_thread",
    ]
    assert len(spinning) == len(expected)
    for pattern in expected:
        assert any(re.fullmatch(f"{pattern};spin", stack) for stack in spinning), pattern
    stacks = folded("--no-inline")
    through_c = r";callback;.*ffi_call.*qsort.*;callback.<locals>.compare;spin"
    assert share(stacks, f"{through_c}|{CUT}", "compare;spin") == 1 and share(stacks, through_c, "compare;spin") > 0.9
    # It stays as the leaf when C code has just called it, and it runs no frame yet.
    assert share(stacks, "EvalFrameDefault", "<module>") < 0.02
    assert perf_samples() == samples()


@pytest.mark.statistical
def test_lines_are_kept_in_the_recording(python):
    record(*FAST, python, "snake.py", "Shape", 0.2)
    source = Path("snake.py").read_text().splitlines()
    Path("snake.py").unlink()
    text = ringside("script", "-F", "ip,sym,srcline").stdout
    callers = set(re.findall(r"Shape.größe\n\s*\S*snake.py:(\d+)", text))
    assert [source[int(line) - 1].strip() for line in callers] == ["spin(seconds)  # the line of größe"]
    hottest = re.search(r"snake.py:(\d+)", ringside("report", "--no-children", "--sort", "srcline").stdout)
    assert source[int(hottest[1]) - 1].strip() in ("for _ in range(20000):", "pass")


@needs_quick_wakeups
@pytest.mark.unsanitized
def test_functions_that_alternate_have_their_shares_and_their_own_native_calls():
    expected = float(record("-F", 1999, DEBIAN, "snake.py", "alternate", 2).stdout)
    stacks = folded()
    # On a busy machine, only root's reader is sure to run at once.
    assert share(stacks, UNREAD) < (0.1 if IS_ROOT else 0.7)
    assert share(stacks, ";squeeze", ";alternate;") == pytest.approx(expected, abs=0.05)
    assert share(stacks, ";squeeze;", f"{READ}.*deflate") > 0.995


@pytest.mark.statistical
@pytest.mark.threaded
def test_a_threaded_server():
    record(*FAST, DEBIAN, "snake.py", "serve", 1)
    stacks = folded()
    assert share(stacks, "Thread.run;_worker;_WorkItem.run;squeeze;", f"{READ}.*deflate") > 0.98
    assert share(stacks, f"<module>;serve;.*;serve.<locals>.handle;count|{CUT}", ";count(;|$)") == 1


@pytest.mark.statistical
def test_a_function_is_not_mistaken_for_one_that_had_its_address(python):
    record(*FAST, python, "snake.py", "reuse", 0.3)
    calls = {call for stack in python_stacks() for call in re.findall(r"\.(even|odd);made_(\d+)", stack)}
    assert len(calls) > 10
    assert all(int(number) % 2 == (caller == "odd") for caller, number in calls)


@pytest.mark.statistical
def test_python_from_a_library(python):
    prefix = python.parents[1]
    libraries = [*prefix.glob("lib/libpython3.*.so.1.0"), *prefix.glob("lib/*-linux-gnu/libpython3.*.so.1.0")]
    if not libraries:
        pytest.skip("needs libpython")
    record(program("embedder.c"), libraries[0], "snake.py", "Shape", 0.2, env={**os.environ, "PYTHONHOME": str(prefix)})
    assert share(folded(), ";<module>;Shape.__init__;Shape.größe;spin")


@pytest.mark.statistical
def test_the_interpreters_frames_can_be_kept():
    record(*FAST, "--interpreter-frames", DEBIAN, "snake.py", "Shape", 0.2)
    assert share(folded(), ";<module>;_PyEval_EvalFrameDefault;.*;Shape.größe;spin;_PyEval_EvalFrameDefault")


def test_a_sample_that_cannot_be_read_says_so_once():
    record("-e", "page-faults", "-c", 10, DEBIAN, "-c", "import asyncio")
    stacks = python_stacks()
    assert set(stacks) - {""} == {"[Python frames not read]"}


def test_a_version_that_is_not_known_is_named():
    shutil.copy(program("embedder.c", "-DVERSION=0x036301f0", "-rdynamic"), "python3")
    assert re.search(r"Python 3\.99\.1 .* native stacks only", record("./python3").stderr)
    assert share(folded(), "main;PyEval_EvalCode")


def test_a_process_that_may_not_be_read_is_explained():
    undumpable = "import ctypes, snake; ctypes.CDLL(None).prctl(4, 0); snake.spin(0.5)"
    assert "the right to trace" in record_as_user(DEBIAN, "-c", undumpable).stderr


@pytest.mark.parametrize(
    "arguments, rate",
    [([DEBIAN, "-c", ""], 249), (["./script"], 249), (["-F", 500, DEBIAN, "-c", ""], 500), (["echo", "python3"], 999)],
)
def test_python_has_a_lower_default_rate(arguments, rate):
    need("perf")
    Path("script").write_text(f"#!/usr/bin/env {DEBIAN}\n")
    Path("script").chmod(0o755)
    record(*arguments)
    assert re.search(rf"sample_freq \}}: {rate},", run("perf", "evlist", "-f", "-v").stdout)


@pytest.mark.statistical
def test_a_child_of_a_shell():
    record_as_user("sh", "-c", f"{DEBIAN} snake.py Shape 0.2; true")
    assert share(folded(), "Shape.größe;spin")


@pytest.mark.statistical
@pytest.mark.parametrize("contained", [False, pytest.param(True, marks=needs_root)])
def test_attaching(start, contained):
    process = start(*(OWN_PIDS if contained else ()), DEBIAN, "snake.py", "announce", 60)
    process.stdout.readline()
    pid = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip() or process.pid
    record("-p", pid, "sleep", 0.5)
    assert share(folded(), "<module>;announce;spin")


@needs_root
@pytest.mark.statistical
@pytest.mark.parametrize("flags", [[], ["--read-memory"]])
def test_whole_cpus_take_a_flag(flags):
    command = ["sh", "-c", f"echo $$; exec {DEBIAN} snake.py Shape 0.2"]
    pid = int(run(*OWN_PIDS, "ringside", "record", "-e", "cpu-clock", "-a", *flags, *command).stdout)
    stacks = folded("--pid", pid)
    assert bool(share(stacks, "Shape.größe;spin")) == bool(flags)
    assert bool(share(stacks, "EvalFrameDefault")) != bool(flags)


@pytest.mark.statistical
@pytest.mark.parametrize("recorder", [record, record_as_user])
def test_a_blocked_thread_has_its_python_frames(recorder):
    recorder("--wall", DEBIAN, "snake.py", "wait", 0.8)
    stacks = folded()
    assert share(stacks, "Thread.run;nap;", "nanosleep") > 0.9
    assert share(stacks, "<module>;wait;spin")
    assert any("nap" in cells for cells in map(str, counts()))


@pytest.mark.statistical
def test_a_flight_recording():
    record("--last", "10s", DEBIAN, "snake.py", "Shape", 0.3)
    assert share(folded("-i", next(Path().glob("perf*.data*"))), "Shape.größe;spin")


def test_top(start):
    top = start("ringside", "top", "--stdio", "-d", 0.2, "-E", 3, "--", DEBIAN, "snake.py", "spin", 60)
    wait_until(lambda: top.stdout.readline().endswith("[.] spin\n"))
