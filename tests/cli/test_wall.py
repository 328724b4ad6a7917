"""`record --wall`: where threads wait, for how long, and who woke them."""

import re
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from library import traced_program
from tools import AS_USER, counts, folded, need, needs_paranoia_2, needs_root, perf, program, ringside, run, share
from tools import wait_for_recording, wait_until

ROOT = pytest.param([], id="root", marks=needs_root)
ORDINARY = pytest.param(AS_USER, id="ordinary", marks=needs_paranoia_2)
PLACES = "wait_on_lock", "wait_on_pipe", "wait_in_sleeps"


def record_wall(user, *arguments, **options):
    return run(*user, "ringside", "record", "--wall", *arguments, **options)


def total(stacks, pattern):
    return sum(weight for stack, weight in stacks.items() if re.search(pattern, stack))


def waits(*arguments):
    """(comm, start, end, text) for each wait, in nanoseconds."""
    text = ringside("script", "-G", "--ns", *arguments).stdout
    found = re.findall(r"(\S+) +\d+ \[\d+\] +(\d+)\.(\d+): +(\d+) ringside:wait: (.*)", text)
    return [(comm, int(a + b) - int(length), int(a + b), rest) for comm, a, b, length, rest in found]


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    path = tmp_path_factory.mktemp("exact") / "perf.data"
    took = record_wall([], "-o", path, "--", program("waiter.c"), "split", 1000).stdout
    return path, list(map(int, took.split()))


def assert_split(stacks, took, points):
    """Against the program's own clock, since a loaded machine stretches its waits."""
    assert total(stacks, "|".join(PLACES)) == pytest.approx(sum(took), rel=points / 100)
    for place, microseconds in zip(PLACES, took):
        expected = microseconds / sum(took)
        assert share(stacks, f";main;split;{place}(;|$)", "|".join(PLACES)) == pytest.approx(expected, abs=points / 100)


@needs_root
def test_root_gets_each_wait_in_microseconds_with_its_kernel_stack(exact):
    stacks = folded("-i", exact[0])
    assert_split(stacks, exact[1], 3)
    assert total(stacks, r"wait_on_pipe;.*pipe_read;.*;\[blocked\]$") > 0.95 * 250000


@pytest.mark.statistical
@needs_paranoia_2
@pytest.mark.parametrize("flags", [(), ("-O0",)], ids=["optimised", "frame-pointers"])
def test_an_ordinary_user_gets_estimated_stacks_and_is_told_so(flags):
    done = record_wall(AS_USER, "--", program("waiter.c", *flags), "split", 1000)
    assert_split(folded(), list(map(int, done.stdout.split())), 10)
    assert "estimated" in done.stderr
    assert "estimated" in ringside("report").stdout and "estimated" in ringside("report", "--stdio").stdout


@needs_root
def test_the_report_splits_wall_time_and_names_the_programs_own_functions(exact):
    text = ringside("report", "-i", exact[0], "--comms", "waiter").stdout
    running, waiting = map(float, re.match(r"wall time: .* ([\d.]+)% running, ([\d.]+)% waiting", text).groups())
    assert waiting > 85 and running + waiting == pytest.approx(100, abs=0.2)
    assert re.search(r"^woken by: holder \(\d+\) ", text, re.M) and "estimated" not in text
    first = re.search(r"([\d.]+)%.* blocked .*\] (\w+)", text)
    assert first[2] == "wait_on_lock"
    # The program's clock also counts the wait for a CPU after each wake-up, which is a row of its own.
    on_lock = sum(map(float, re.findall(r"(?m)^ *([\d.]+)%.* (?:blocked|preempted) .*\] wait_on_lock$", text)))
    # It leaves out the thread's start and end, which a busy machine stretches too.
    whole = total(folded("-i", exact[0]), "^waiter;")
    assert on_lock == pytest.approx(100 * exact[1][0] / whole, abs=5), "of this thread's time alone"
    assert set(PLACES) <= set(re.findall(r" blocked .*\] (\w+)", text))


@needs_root
def test_root_is_told_each_waker(exact):
    rows = Counter({re.sub(r" \(\d+\)", "", row): n for row, n in counts("waker,symbol", "-i", exact[0]).items()})
    assert rows["holder [.] wait_on_lock"] >= 5 and rows["feeder [.] wait_on_pipe"] == 5
    assert rows["[interrupt] [.] wait_in_sleeps"] >= 5 and not rows["feeder [.] wait_on_lock"]
    assert sum(text.startswith("blocked waker=feeder:") for *_, text in waits("-i", exact[0])) >= 5


@needs_root
def test_a_waker_is_named_though_it_is_not_recorded_and_has_exited(start):
    recorder = start("ringside", "record", "--wall", "--", program("waiter.c"), "input")
    recorder.stdout.readline()
    wait_for_recording()
    subprocess.run(["printf", r"\n"], stdout=recorder.stdin, check=True)
    recorder.stdout.readline()
    recorder.communicate()
    assert [text for *_, text in waits() if "waker=printf:" in text and "wait_for_input" in text]


@needs_root
@pytest.mark.parametrize("target", [[], ["-a"]], ids=["command", "all-cpus"])
def test_wakers_are_named_in_a_pid_namespace(target):
    need("unshare")
    record_wall(["unshare", "--pid", "--fork", "--mount-proc"], *target, "--", program("waiter.c"), "split", 50)
    assert [text for *_, text in waits() if "waker=holder:" in text and "wait_on_lock" in text]
    assert total(folded(), r"^feeder;.*\[blocked\]$") < 1000000


@needs_root
def test_perf_reads_the_waits_apart_from_the_samples(exact):
    lines = perf("script", "-G", "-F", "event,period", "-i", exact[0]).stdout.splitlines()
    periods = [int(line.split()[0]) for line in lines if "ringside:wait" in line]
    assert sorted(periods) == sorted(end - start for _, start, end, _ in waits("-i", exact[0]))
    assert "wait_on_lock" in perf("report", "--stdio", "--no-children", "-g", "none", "-i", exact[0]).stdout


@needs_root
def test_a_range_of_time_takes_its_part_of_each_wait(exact):
    _, start, end, _ = max(waits("-i", exact[0], "--comms", "waiter"), key=lambda wait: wait[2] - wait[1])
    first = (start + end) // 2
    stacks = folded("-i", exact[0], "--comms", "waiter", "--time", f"{first / 1e9:.9f},{first / 1e9 + 0.01:.9f}")
    assert sum(stacks.values()) == pytest.approx(10000, abs=2)


@pytest.mark.statistical
@pytest.mark.parametrize("user", [ROOT, ORDINARY])
def test_preempted_is_told_from_blocked(user):
    record_wall(user, "--", program("waiter.c"), "crowd", 100)
    stacks = folded()
    assert total(stacks, r"compete.*\[preempted\]$") > 100000
    assert total(stacks, r"compete.*\[blocked\]$") < 20000
    assert total(stacks, r"compete(?!.*\[preempted\]$)") == pytest.approx(200000, rel=0.2)


@pytest.mark.statistical
@needs_paranoia_2
def test_time_in_the_kernel_counts_as_running_though_it_may_not_be_sampled():
    record_wall(AS_USER, "--", program("waiter.c"), "kernel", 150)
    assert total(folded(), r"\[in the kernel\]$") == pytest.approx(150000, rel=0.25)


@pytest.mark.threaded
@pytest.mark.parametrize("user", [ROOT, ORDINARY])
def test_threads_that_are_blocked_at_the_start_and_at_the_end_count_throughout(start, user):
    subject = start(*user, program("waiter.c"), "input")
    subject.stdout.readline()
    wait_until(lambda: all(") S " in path.read_text() for path in Path(f"/proc/{subject.pid}/task").glob("*/stat")))
    began = time.monotonic_ns()
    recorder = start(*user, "ringside", "record", "--wall", "-p", subject.pid)
    wait_for_recording()
    woken = time.monotonic_ns()
    print(file=subject.stdin, flush=True)
    subject.stdout.readline()
    wait_for_recording()
    stopped = time.monotonic_ns()
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait() == 0
    ((first, last),) = [(start, end) for _, start, end, text in waits() if "wait_for_ever" in text]
    assert began < first < woken and stopped < last < time.monotonic_ns()
    assert [start for _, start, _, text in waits() if "wait_for_input" in text][0] == first
    assert total(folded(), "") == pytest.approx(2 * (last - first) / 1000, rel=0.05)


def test_waits_belong_to_their_spans_and_survive_a_pipe():
    """The timer of the 30 ms sleep starts before the thread leaves its CPU."""
    stream = record_wall([], "-o", "-", "--", traced_program("traced.c"), "nap").raw
    assert total(folded("-i", "-", "--span", "nap", input=stream), r"\[blocked\]$") > 25000


@pytest.mark.parametrize(
    "options, named",
    [
        (["-e", "page-faults"], "page-faults"),
        (["-C", "0"], "-C"),
        (["--pgo"], "--pgo"),
        (["--call-graph", "none"], "none"),
    ],
)
def test_what_cannot_measure_wall_time_is_refused_by_name(options, named):
    assert named in record_wall([], *options, "--", "true", status=2).stderr


def test_a_recording_without_waits_is_not_sorted_by_waker():
    ringside("record", "--", "true")
    assert "--wall" in ringside("report", "--sort", "waker", status=1).stderr
