"""`ringside latency` on this kernel. The machine may be busy, so what is planted is looked for among the worst."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
import tools
from library import traced_program
from tools import AS_USER, PROGRAMS, WITH_TRACEFS, need, needs_root, own_copy, perf, program, ringside, run, wait_until
from traces import count, figure, is_open, left_out, length, microseconds, still_open, traces

NAP_US = 20000


@pytest.fixture(scope="module", autouse=True)
def tracepoints_in_use(shared_folder):
    """The last user of each tracepoint waits for the kernel to let go of it, which would add a second to every test."""
    if not tools.IS_ROOT:
        yield
        return
    command = ["ringside", "latency", "wakeup", "--worst", "0", "--last", "1ms", "--", "cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        yield


def measure(*arguments, **options):
    return ringside("latency", *arguments, **options).stdout


def uprobes():
    return run(*WITH_TRACEFS, "cat", "/sys/kernel/tracing/uprobe_events").stdout


def ends(trace):
    return re.findall(r", at ([\d.]+)", trace)


def check_planted(prefix, kind, binary):
    """Finds the slow iteration, and reads its window from the output once the program has gone."""
    binary = own_copy(binary)
    options = ["--over", "2.9ms", "--worst", 1000, "-o", "slow.data", "--call-graph", "unwind,2048"]
    text = run(*prefix, "ringside", "latency", *kind, *options, "--", binary, 1000).stdout
    assert count(text) + left_out(text, "spanned lost") == 1000 and figure(text, "p50") < 1000
    (trace,) = [trace for trace in traces(text) if re.search(r"samples:\n# +[\d.]+%  culprit\n", trace)]
    assert 3000 <= length(trace) <= int(re.search(r"planted (\d+)", text)[1]) / 1000 * 1.001
    binary.unlink()
    window = ",".join(ends(trace))
    first_row = re.search(r"^ +[\d.]+%.*", ringside("report", "-i", "slow.data", "--time", window).stdout, re.M)[0]
    assert first_row.endswith("culprit")
    (again,) = [
        other for other in traces(measure(*kind, "-i", "slow.data", "--worst", 1000)) if ends(other) == ends(trace)
    ]
    assert length(again) == length(trace)
    return trace


@pytest.mark.threaded
def test_an_ordinary_user_finds_the_slow_span():
    trace = check_planted(AS_USER, ["span", "--name", "iteration"], traced_program("laggard.c", "-DWITH_SPANS"))
    assert "mark: number value=700" in trace and re.search(r"cpu-clock\S*( x\d+)?: culprit <-", trace)
    assert "laggard" in perf("script", "-f", "-i", "slow.data", "-F", "comm").stdout


@needs_root
def test_the_slow_call_is_found_through_its_tail_call():
    trace = check_planted([], ["function", "iteration"], program("laggard.c"))
    assert re.search(r"started at: iteration \(laggard.c:\d+\), called from main", trace)
    assert "ended at:   culprit" in trace and "culprit <-main" in trace


@needs_root
def test_a_blocked_span_shows_where_it_blocked():
    binary = traced_program("laggard.c", "-DWITH_SPANS")
    (trace,) = traces(measure("span", "--worst", 1, "-e", "syscalls:sys_enter_*nanosleep", "--", binary, 10, "sleep"))
    assert microseconds(re.search(r"blocked for (.*)", trace)[1]) >= 590000
    assert re.search(r"us@: sched_switch: .*prev_state=S.* <-doze", trace) and "sys_enter_clock_nanosleep" in trace


def test_a_window_longer_than_the_history_keeps_its_latency_and_says_so():
    """It wakes part of the way through, so the events that are kept of a blocked thread do not reach its start."""
    (trace,) = traces(measure("span", "--worst", 1, "--last", "1ms", "--", stalling("span")[1], "recover"))
    start, end = map(float, re.findall(r"at: +serve, at ([\d.]+)", trace))
    assert length(trace) == pytest.approx((end - start) * 1e6, rel=0.001) and length(trace) >= 1200000
    assert "not whole: it began before the history did" in trace


STALLING = [pytest.param("span", id="span"), pytest.param("function", marks=needs_root, id="function")]


def stalling(kind):
    """The words that measure serve(), and the program."""
    if kind == "span":
        return ["span"], traced_program("stalled.cpp", "-DWITH_SPANS", compiler="g++")
    return ["function", "serve"], program("stalled.cpp", compiler="g++")


def check_stall(text, ending):
    trace = traces(text)[0]
    assert (count(text), still_open(text)) == (20, 1) and figure(text, "max") < length(trace)
    assert is_open(trace) and f"(still open when {ending})" in trace and "may have left" not in trace
    return trace


@pytest.mark.parametrize("how", ["block", "spin"])
@pytest.mark.parametrize("kind", STALLING)
def test_a_stall_that_outlasts_the_watch_is_the_worst_and_is_in_the_output(kind, how):
    words, binary = stalling(kind)
    text = measure(*words, "--duration", "1s", "--over", "0.1s", "-F", 500, "-o", "stall.data", "--", binary, how)
    trace = check_stall(text, "the watch ended")
    assert length(trace) <= 1e6 and " 1 over 100.0 ms" in text
    if how == "block":
        assert microseconds(re.search(r"blocked for (.*)", trace)[1]) > length(trace) / 2
    if how == "spin" or tools.IS_ROOT:
        assert "hang <-serve" in trace
    (again,) = [other for other in traces(measure(*words, "-i", "stall.data")) if is_open(other)]
    assert ends(again) == ends(trace)


@pytest.mark.parametrize(
    "how, ending",
    [("kill", "its thread exited"), ("exit", "its thread exited"), ("exec", "its process ran another program")],
)
@pytest.mark.parametrize("kind", STALLING)
def test_a_stall_lasts_until_its_thread_goes(kind, how, ending):
    words, binary = stalling(kind)
    text = measure(*words, "-F", 500, "--", binary, how, status=137 if how == "kill" else 0)
    assert length(check_stall(text, ending)) >= 200000


@pytest.mark.parametrize("kind", STALLING)
def test_a_stall_older_than_the_history_still_shows_where_it_blocked_at_ctrl_c(kind, start):
    words, binary = stalling(kind)
    watcher = start("ringside", "latency", *words, "--last", "1s", "-F", 500, "--", binary, "block")
    assert watcher.stdout.readline() == "stuck\n"
    time.sleep(2.5)
    watcher.send_signal(signal.SIGINT)
    trace = check_stall(watcher.stdout.read().replace("its thread exited", "the watch ended"), "the watch ended")
    assert length(trace) > 2e6 and "not whole" not in trace and "blocked for" in trace
    assert "hang <-serve" in trace or not tools.IS_ROOT


@needs_root
@pytest.mark.parametrize("how", ["jump", "throw"])
def test_a_call_that_was_left_is_no_stall(how):
    text = measure("function", "serve", "-F", 500, "--", program("stalled.cpp", compiler="g++"), how)
    assert (count(text), still_open(text), left_out(text, "never returned")) == (20, 0, 1)


def test_a_recording_that_ends_inside_a_blocked_span_says_how_long_it_went_on():
    _, binary = stalling("span")
    script = f"mkfifo said; {binary} block >said 2>&1 & echo $! >pid; read word <said; sleep 0.3"
    try:
        tools.record("--", "sh", "-c", script)
    finally:
        os.kill(int(Path("pid").read_text()), signal.SIGKILL)
    assert length(check_stall(measure("span", "-i", "perf.data"), "the watch ended")) >= 300000


def stall_under(start, kind, *command):
    """Returns the watcher of a program that has been blocked in serve() for a while, and two times within that."""
    watcher = start("ringside", *command, "--", stalling(kind)[1], "block")
    assert watcher.stdout.readline() == "stuck\n"
    stuck_at = time.monotonic()
    time.sleep(0.5)
    return watcher, stuck_at, time.monotonic()


def check_covers(text, stuck_at, asked_at):
    """Timestamps are on Python's monotonic clock, and are printed to the microsecond."""
    trace = traces(text)[0]
    began, ended = map(float, ends(trace))
    assert (
        still_open(text) == 1 and is_open(trace) and began <= stuck_at and asked_at - 1e-6 <= ended <= time.monotonic()
    )
    return began


@pytest.mark.parametrize("options", ["", "-z", "--threads", "--last 60s", "--overwrite", "--switch-output=signal"])
def test_a_silent_stall_lasts_until_the_recorder_is_stopped(options, start):
    Path("out").mkdir()
    recorder, *times = stall_under(start, "span", "record", "-e", "cpu-clock", "-o", "out/p", *options.split())
    recorder.terminate()
    recorder.wait()
    check_covers(measure("span", "-i", "out"), *times)


@pytest.mark.parametrize("options", ["--last 60s", "--last 50ms", "--overwrite", "--switch-output=signal"])
def test_each_snapshot_has_a_silent_stall_from_its_start_until_the_signal(options, start):
    recorder, stuck_at, _ = stall_under(start, "span", "record", "-e", "cpu-clock", *options.split())
    starts = set()
    for number in (1, 2):
        asked_at = time.monotonic()
        recorder.send_signal(signal.SIGUSR2)
        wait_until(lambda: len(list(Path().glob("perf.data.[0-9]*[0-9]"))) == number)
        text = measure("span", "-i", max(Path().glob("perf.data.[0-9]*[0-9]")), "-o", "worst.data")
        starts.add(check_covers(text, stuck_at, asked_at))
        starts.add(check_covers(measure("span", "-i", "worst.data"), stuck_at, asked_at))
    assert len(starts) == 1


@pytest.mark.parametrize("worst", [1, 30])
@pytest.mark.parametrize("last", ["1ms", "100ms"])
def test_a_stall_older_than_the_history_is_in_the_output_once(last, worst, start):
    watcher, *_ = stall_under(start, "span", "latency", "span", "--last", last, "--worst", worst, "-o", "worst.data")
    watcher.terminate()
    trace = traces(watcher.stdout.read())[0]
    again = measure("span", "-i", "worst.data")
    assert is_open(trace) and still_open(again) == 1 and ends(traces(again)[0]) == ends(trace)


def test_a_finished_span_older_than_the_history_is_in_the_output():
    options = ["--last", "100ms", "--worst", 1, "-o", "worst.data"]
    (trace,) = traces(measure("span", *options, "--", stalling("span")[1], "recover"))
    again = measure("span", "-i", "worst.data")
    assert not still_open(again) and ends(traces(again)[0]) == ends(trace)


@pytest.mark.parametrize("options", [["--switch-output=200ms"], ["--threads"]], ids=lambda options: options[0])
def test_a_span_is_followed_through_the_files_of_a_recording(options):
    _, binary = stalling("span")
    Path("runs").mkdir()
    tools.record(*options, "-o", "runs/first", "--", binary, "recover")
    tools.record(*options, "-o", "runs/second", "--", binary, "kill", status=137)
    text = measure("span", "-i", "runs", "--over", "0.1s")
    recovered, killed = sorted(traces(text), key=is_open)
    assert (count(text), still_open(text)) == (41, 1) and length(recovered) >= 1200000 and length(killed) >= 200000
    assert "runs/first" in recovered and "runs/second" in killed and "its thread exited" in killed


def test_a_command_that_cannot_run_leaves_the_output_as_it_was():
    Path("slow.data").write_text("precious")
    ringside("latency", "span", "-o", "slow.data", "--", "./missing", status=127)
    assert os.listdir() == ["slow.data"] and Path("slow.data").read_text() == "precious"


@needs_root
@pytest.mark.parametrize(
    "name, calls, abandoned, naps",
    [
        ("recursive", 6, 0, True),
        ("shared", 200, 0, False),
        ("fickle", 5, 5, False),
        ("split", 3, 0, True),
        ("to_library", 1, 0, True),
        ("to_pointer", 1, 0, True),
        ("looping", 1, 0, False),
        ("yielding", 2, 0, False),
        ("Cart::add", 3, 0, False),
        ("shop::Cart::add(char const*)", 2, 0, False),
        ("weigh", 2, 0, False),
        ("usleep", 207, 0, True),
    ],
)
def test_calls_are_paired_rightly(name, calls, abandoned, naps):
    text = measure("function", name, "--worst", 0, "-F", 100, "--", program("callee.cpp", compiler="g++"))
    assert text.startswith("done\n") and "timed only" not in text
    assert (count(text), left_out(text, "never returned"), still_open(text)) == (calls, abandoned, 0)
    assert not naps or figure(text, "max") >= NAP_US


@needs_root
def test_a_stripped_library_is_found_behind_a_script_and_a_wrapper():
    Path("nap.c").write_text("int usleep(unsigned); int nap(void) { return usleep(20000); }")
    Path("main.c").write_text("int nap(void); int main(void) { return nap() + nap(); }")
    need("gcc")
    run("gcc", "-O2", "-fPIC", "-fno-plt", "-shared", "-s", "nap.c", "-o", "lib nap.so")
    run("gcc", "-fno-plt", "main.c", "./lib nap.so", "-o", "main")
    Path("script").write_text("#!./main\n")
    Path("script").chmod(0o755)
    text = measure("function", "nap", "--", "env", "./script")
    assert count(text) == 2 and figure(text, "min") >= NAP_US


@needs_root
def test_go_calls_are_paired_while_their_stacks_move():
    need("go")
    run("go", "build", "-ldflags=-s", "-o", "sleepy", PROGRAMS / "sleepy.go")
    text = measure("function", "main.descend", "--worst", 0, "-F", 100, "--", "./sleepy")
    assert text.startswith("done\n") and count(text) == 8 * 201 and figure(text, "min") >= NAP_US


@needs_root
@pytest.mark.parametrize(
    "name, message",
    [("recursiv", "did you mean 'recursive'"), ("clear", "shop::Cart::clear"), ("strlen", "only chooses")],
)
def test_a_function_that_cannot_be_probed_is_refused_before_the_command_runs(name, message):
    done = ringside("latency", "function", name, "--", program("callee.cpp", compiler="g++"), status=1)
    assert message in done.stderr and not done.stdout


@needs_root
def test_a_running_process_is_probed_and_a_kill_leaves_nothing_behind(start):
    target = start(own_copy(program("laggard.c")), 10**9)
    wait_until(lambda: "libc" in Path(f"/proc/{target.pid}/maps").read_text())
    assert count(measure("function", "routine", "-p", target.pid, "--duration", "100ms", "--worst", 0)) > 0

    watcher = start("ringside", "latency", "function", "routine", "-p", target.pid)
    assert any("Ctrl-C" in line for line in watcher.stderr) and f"ringside_{watcher.pid}_" in uprobes()
    os.killpg(watcher.pid, signal.SIGKILL)
    wait_until(lambda: f"ringside_{watcher.pid}_" not in uprobes())
    assert target.poll() is None


def check_hog(output, text):
    if "delayed" not in output:
        pytest.skip("needs real-time priorities")
    (trace,) = traces(text)
    assert length(trace) == pytest.approx(int(re.search(r"delayed (\d+)", output)[1]) / 1000, rel=0.1)
    assert re.search(r"task: +victim-\d+ \(rt_prio 10\)", trace) and re.search(r"woken by: +greedy-", trace)
    assert re.search(r"CPU held by: (\w+)", trace)[1] == "greedy"


@needs_root
@pytest.mark.threaded
def test_a_wakeup_behind_a_real_time_hog_is_measured_and_the_hog_named():
    text = measure("wakeup", "--rt", "--worst", 1, "--", program("hog.c"), 50, status=None)
    check_hog(text, text)
    assert set(re.findall(r"s  (\w+)$", text, re.M)) <= {"victim", "greedy"}


@needs_root
def test_a_task_that_never_got_its_cpu_is_shown_with_the_hog():
    """The hog holds up other tests too, so it only just outlasts the watch."""
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs a second CPU")
    text = measure(
        "wakeup", "--name", "victim", "--duration", "0.2", "--worst", 1, "--", program("hog.c"), 220, status=None
    )
    if not count(text) + still_open(text):
        pytest.skip("needs real-time priorities")
    (trace,) = traces(text)
    assert is_open(trace) and re.search(r"CPU held by: (\w+)", trace)[1] == "greedy"


@needs_root
def test_perf_sched_record_gives_the_same():
    need("perf")
    recorder = "perf sched record -q -o perf.data --no-bpf-event --".split()
    output = run(*WITH_TRACEFS, *recorder, program("hog.c"), 50, status=None)
    if perf("evlist", status=None).returncode:
        pytest.skip("this perf cannot read its own `perf sched record`")
    text = measure("wakeup", "-i", "perf.data", "--name", "victim", "--worst", 1, "-o", "worst.data")
    check_hog(output.stdout, text)
    assert "victim" in perf("script", "-i", "worst.data").stdout


@needs_root
def test_interrupts_are_timed_until_an_interrupt_signal(start):
    watcher = start("ringside", "latency", "irq", "-F", 1000)
    assert any("Ctrl-C" in line for line in watcher.stderr)
    run(program("laggard.c"), 2000)
    watcher.send_signal(signal.SIGINT)
    text = watcher.stdout.read()
    finished = [length(trace) for trace in traces(text) if not is_open(trace)]
    assert watcher.wait() == 0 and count(text) > 10 and finished[0] == figure(text, "max")
    assert re.search(r" 0us.: \w+_entry", traces(text)[0])


@needs_root
@pytest.mark.parametrize(
    "kind, option", [("irqsoff", "CONFIG_IRQSOFF_TRACER"), ("preemptoff", "CONFIG_PREEMPT_TRACER")]
)
def test_a_kernel_without_the_tracepoints_is_told_which_option_it_lacks(kind, option):
    if "preemptirq:" in ringside("list", "tracepoint").stdout:
        pytest.skip("this kernel has the preemptirq tracepoints")
    assert option in ringside("latency", kind, "--", "true", status=1).stderr


@needs_root
def test_an_ordinary_user_is_pointed_to_sudo():
    done = run(*AS_USER, "ringside", "latency", "wakeup", "--rt", "--", "true", status=1)
    assert "try: sudo ringside latency wakeup --rt -- true" in done.stderr


def test_it_exits_as_the_command_does_and_says_why_nothing_was_measured():
    done = ringside("latency", "span", "--", "sh", "-c", "exit 3", status=3)
    assert count(done.stdout) == 0 and "wrote no spans" in done.stderr


def test_a_closed_pipe_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(["ringside", "latency", "span", "--", "true"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.returncode == 141 and b"Broken" not in done.stderr
