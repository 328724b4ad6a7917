"""What `record` writes, and how it starts and ends."""

import os
import re
import signal
import time
from pathlib import Path

import pytest
from tools import (
    AS_USER,
    counts,
    folded,
    needs_paranoia_2,
    needs_root,
    perf,
    perf_samples,
    program,
    record,
    ringside,
    run,
    sample_count,
    samples,
    share,
    wait_for_samples,
)

LSEEK = "syscalls:sys_enter_lseek"


def said_samples(done):
    return int(re.search(r"(\d+) samples?, \d+ lost, \d+ throttled", done.stderr)[1])


@pytest.mark.statistical
@pytest.mark.threaded
def test_a_known_split_is_reported_with_whole_stacks():
    done = ringside("record", "--", program("split.c"), 800)
    stacks = folded()
    assert share(stacks, ";main;parse") == pytest.approx(0.75, abs=0.04)
    assert share(stacks, ";main;render") == pytest.approx(0.25, abs=0.04)
    assert share(stacks, "^split;_start;") > 0.98
    assert float(re.search(r"([\d.]+)% whole stacks", done.stderr)[1]) > 99
    assert os.stat("perf.data").st_size / samples() < 400


@pytest.mark.threaded
@pytest.mark.parametrize(
    "flags",
    ["", "-z", "--threads", "--threads -z3", "-o -", "-o - -z", "--call-graph fp", "--call-graph none"]
    + ["--call-graph dwarf", "--call-graph dwarf,16384 -z", "-d", "--switch-events", "--embed-lines", "-k raw"]
    + ["--call-graph dwarf,65528 -z"]  # a flood, whose batches get frames of their own
    + ["-e cpu-clock,task-clock,faults", "-e {cpu-clock,task-clock}:u", "-e {cpu-clock,faults}:S -i"],
)
def test_perf_reads_every_kind_of_file_with_the_same_count(flags):
    done = record(*flags.split(), "--", program("split.c"), 200)
    if "-o" in flags:
        Path("perf.data").write_bytes(done.raw)
        assert perf_samples("-", input=done.raw) == samples()
        assert share(folded("-i", "-", input=done.raw), "parse") > 0.5
    else:
        assert sample_count(perf("report", "--stats")) == samples()
        assert "parse" in perf("script", "-F", "ip,sym", "--no-inline").stdout
    assert said_samples(done) == samples() > 100
    assert share(folded(), "parse") > 0.5


@pytest.mark.statistical
@pytest.mark.parametrize(
    "flags, expected",
    [("", 400), ("-F 250", 100), ("-c 500000", 800), ("-F 250 -e cpu-clock/freq=2000/", 800), ("-m 16 -F 250", 100)],
)
def test_the_rate_is_as_asked(flags, expected):
    assert said_samples(record(*flags.split(), "--", program("split.c"), 400)) == pytest.approx(expected, rel=0.2)


def test_a_period_thins_out_software_events():
    every = said_samples(record("-e", "faults", "-c", 1, "--", program("calls.c")))
    assert said_samples(record("-e", "faults", "-c", 20, "--", program("calls.c"))) == pytest.approx(every / 20, abs=3)


def test_a_delay_skips_the_start():
    script = f"{program('awkward.c')} thread; sleep 1.2; {program('split.c')} 200"
    record("-e", "cpu-clock:u", "-D", 1000, "--", "sh", "-c", script)
    assert share(folded(), "^split;_start;") > 0.9


def test_the_clock_is_the_chosen_one():
    record("-k", "CLOCK_REALTIME", "--", program("split.c"), 100)
    assert float(ringside("script", "-F", "time").stdout.split(":")[0]) == pytest.approx(time.time(), abs=60)


def test_data_addresses_name_the_variable():
    record("-d", "-e", "faults:u", "-c", 1, "--", program("calls.c"))
    assert counts("symbol_daddr")["[.] table"] >= 250


def test_switches_are_recorded():
    record("--switch-events", "--", "sh", "-c", "sleep 0.02; :")
    assert re.search(r"SWITCH OUT +\n(.*\n)*.*SWITCH IN", ringside("script", "--show-switch-events").stdout)


@needs_root
@pytest.mark.threaded
def test_tracepoints_need_no_mount_and_every_hit_is_kept():
    unmounted = 'umount /sys/kernel/tracing /sys/kernel/debug 2>/dev/null; "$@" && ! grep tracefs /proc/mounts'
    command = ["ringside", "record", "-e", "syscalls:sys_e*_lseek", "--", program("calls.c"), 20000]
    run("unshare", "--mount", "sh", "-c", unmounted, "sh", *command)
    assert samples() == perf_samples() == 40000
    assert "CALLCHAIN" not in ringside("report", "--header-only").stdout


@needs_root
def test_a_filter_keeps_matching_hits_and_g_gives_them_stacks():
    record("-e", LSEEK, "--filter", "offset >= 10 && offset < 17", "-g", "--", program("calls.c"), 100)
    assert samples() == 7
    assert share(folded(), "_start;.*;main;seek;.*lseek") == 1


@needs_root
def test_every_lost_sample_is_counted():
    done = record("-e", LSEEK, "-m", 1, "--", program("calls.c"), 200000)
    lost = int(re.search(r"(\d+) lost", done.stderr)[1])
    assert lost > 0 and lost + samples() == 200000
    assert f"{lost} records were lost" in ringside("report").stderr
    assert "PERF_RECORD_LOST lost" in ringside("script", "--show-lost-events").stdout


@pytest.mark.statistical
@needs_paranoia_2
@pytest.mark.alone  # all of a user's recorders share one allowance, and the smallest rings fill in 15 ms
@pytest.mark.parametrize("locked_kb", [8192, 0])
def test_an_ordinary_user_gets_whole_stacks_and_one_line_on_what_is_missing(locked_kb):
    command = [*AS_USER, "ringside", "record", "--", program("split.c"), 300]
    lines = run("prlimit", f"--memlock={locked_kb * 1024}", *command).stderr.splitlines()
    assert len(lines) == 2 and "kernel is left out" in lines[0]
    assert locked_kb or "ulimit -l" in lines[0]
    assert share(folded(), "^split;_start;.*;main;") > 0.98


@needs_paranoia_2
@pytest.mark.parametrize("flags", ["-a", "-e sched:sched_switch", "-e cpu-clock:k"])
def test_an_ordinary_user_is_told_what_needs_root(flags):
    done = run(*AS_USER, "ringside", "record", *flags.split(), "--", "true", status=None)
    assert done.returncode and "need root" in done.stderr and "try: sudo ringside record" in done.stderr
    assert not os.listdir()


def test_the_commands_status_and_streams_are_its_own():
    done = record("-q", "--", "sh", "-c", "cat; ls /proc/self/fd; exit 7", status=7, input=b"hello\n")
    assert (done.stdout.split(), done.stderr) == (["hello", "0", "1", "2", "3"], "")
    assert "killed by signal 11" in record("--", "sh", "-c", "kill -SEGV $$", status=139).stderr
    assert "SigBlk:\t0000000000000000" in record("--", "cat", "/proc/self/status").stdout
    assert "hello" in record("-o", "-", "--", "echo", "hello").stderr


@pytest.mark.parametrize("flags", [[], ["--threads"]])
def test_files_are_private_and_the_last_one_is_kept(flags):
    for milliseconds in 0, 100, 0:
        record("-e", "cpu-clock:u", *flags, "--", program("split.c"), milliseconds)
    assert samples("perf.data.old") > 50 > samples()
    for path in Path("perf.data").iterdir() if flags else [Path("perf.data")]:
        assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        ("-- no-such-program", 127, "no-such-program"),
        ("-- /proc/version", 126, "Permission denied"),
        ("--intel-pt true", 2, "--intel-pt is not supported"),
        ("-s true", 2, "-s is not supported"),
        ("-e nonsense true", 2, "nonsense"),
        ("-F 0 true", 2, "-F"),
        ("-F 9 -c 9 true", 2, "-F and -c"),
        ("--call-graph dwarf,70000 true", 2, "70000"),
        ("--filter x true", 2, "--filter"),
        ("--threads=numa true", 2, "numa"),
        ("-e cpu-clock -b true", 1, "branch record"),
        ("-p 4194300", 1, "does not exist"),
        ("-C 9999 true", 1, "CPU 9999"),
        ("-o . true", 1, "more than a recording"),
        ("", 2, "nothing to record"),
    ],
)
def test_a_mistake_is_named_and_loses_nothing(arguments, status, words):
    Path("perf.data").write_text("precious")
    assert words in ringside("record", *arguments.split(), status=status).stderr
    assert os.listdir() == ["perf.data"] and Path("perf.data").read_text() == "precious"


@pytest.mark.threaded
@pytest.mark.parametrize("send, number", [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_a_signal_ends_the_command_and_completes_the_file(start, send, number):
    recorder = start("ringside", "record", "--", program("split.c"), 60000)
    wait_for_samples(50)
    send(recorder.pid, number)
    assert recorder.wait(30) in (128 + number, 128 + signal.SIGTERM)
    assert ringside("report").stderr == "" and samples() == perf_samples()


@pytest.mark.parametrize("flags", ["", "-z", "--threads", "--call-graph dwarf"])
def test_a_killed_recorder_leaves_what_it_flushed(start, flags):
    recorder = start("ringside", "record", *flags.split(), "--", program("split.c"), 60000)
    wait_for_samples(100)
    assert "still being recorded" in ringside("repair", status=1).stderr
    os.killpg(recorder.pid, signal.SIGKILL)
    recorder.wait()
    flushed = samples()
    assert perf_samples() == flushed and "unfinished" in ringside("report").stderr
    assert share(folded(), "main;parse") > 0.5
    assert "is now complete" in ringside("repair", "perf.data").stderr
    assert ringside("report").stderr == "" and samples() == perf_samples() == flushed
    assert "complete already" in ringside("repair").stderr


@needs_root
def test_repair_gives_perf_the_formats_of_a_killed_recording(start):
    recorder = start("ringside", "record", "-e", LSEEK, "--", "sh", "-c", f"{program('calls.c')} 500; sleep 60")
    wait_for_samples(500)
    os.killpg(recorder.pid, signal.SIGKILL)
    recorder.wait()
    assert ringside("script").stdout.count("fd: 0x00000309") == 500
    ringside("repair")
    assert perf("script").stdout.count("fd: 0x00000309") == 500


@needs_root
@pytest.mark.parametrize("flags", ["", "--threads"])
def test_a_full_disk_is_reported_and_what_fitted_opens(flags):
    os.mkdir("small")
    script = f"""mount -t tmpfs -o size=128k none small
        ringside record {flags} -F 4000 -o small/perf.data -- {program('split.c')} 1000; status=$?
        cp -r small/perf.data .; exit $status"""
    assert "No space left" in run("unshare", "--mount", "sh", "-c", script, status=1).stderr
    assert samples() == perf_samples() > 100


def test_a_closed_pipe_stops_the_recording():
    script = f"set -o pipefail; ringside record -o - -- {program('split.c')} 500 | head -c 100 >/dev/null"
    assert "Broken pipe" in run("bash", "-c", script, status=1).stderr


@pytest.mark.statistical
def test_missed_cpu_time_is_explained():
    loop = ["sh", "-c", "for i in $(seq 600); do /bin/true; done"]
    assert re.search("cover only .* fresh period", record("-F", 250, "--", *loop).stderr)
    zeros = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=20000"]
    assert re.search("cover only .* kernel is not sampled", record("-e", "cpu-clock:u", "--", *zeros).stderr)
    assert "cover only" not in record("--", program("split.c"), 300).stderr


def test_listed_events_can_be_recorded():
    names = [line.split()[0] for line in ringside("list", "sw").stdout.splitlines()]
    assert "cpu-clock" in names and "page-faults" in names
    record("-e", ",".join(names), "--", "true")


@needs_root
def test_tracepoints_are_listed_by_glob():
    assert ringside("list", "sched:sched_sw?tch").stdout.split() == ["sched:sched_switch", "[Tracepoint", "event]"]
