"""Flight recording: --last, --overwrite and --switch-output."""

import os
import re
import signal
import socket
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest
from library import traced_program
from tools import (
    AS_USER,
    FRAME_POINTERS,
    counts,
    folded,
    needs_paranoia_2,
    needs_root,
    own_copy,
    perf,
    perf_samples,
    record,
    ringside,
    run,
    samples,
    share,
    table,
    wait_until,
)

FAULTS = "-e faults:u -c 1 -d"
MODES = ["--last 60s --switch-output", "--overwrite", "--switch-output"]


def flier(*flags):
    return traced_program("flier.c", *FRAME_POINTERS, *flags)


def fly(flags, steps, **options):
    """In user code alone, since reading the kernel's names is most of what a small file costs."""
    event = [] if "-e " in flags else ["-e", "cpu-clock:u"]
    return record(*event, *flags.split(), "--", flier(), *steps.split(), **options)


def files():
    """The oldest first."""
    return sorted(Path().glob("perf.data." + "[0-9]" * 16)) + list(Path().glob("perf.data"))


def page_numbers(path, first, count):
    addresses = ringside("script", "-G", "-F", "addr", "-i", path).stdout.split()
    numbers = [(int(address, 16) - int(first, 16)) // 4096 for address in addresses]
    return [number for number in numbers if 0 <= number < count]


def by_perf(path, keys):
    return table(perf("report", "-i", path, "--stdio", "--no-children", "-g", "none", "-n", "--sort", keys).stdout)


@pytest.mark.parametrize(
    "flags",
    ["--switch-output=signal", pytest.param("--switch-output=200K --threads", marks=pytest.mark.threaded)]
    + ["--switch-output=100ms -z", pytest.param("--switch-output --last 60s -z", marks=pytest.mark.threaded)]
    + ["--switch-output=100K --overwrite --threads"],
)
def test_each_sample_is_in_exactly_one_file(flags):
    steps = "pages 10000 filed" if re.search(r"=\d", flags) else "pester 80 pages 10000 filed"
    done = fly(f"{FAULTS} --call-graph fp -m 4M {flags}", steps)
    assert len(files()) >= 2 and sorted(os.listdir()) == list(map(str, files())) and not Path("perf.data").exists()
    assert [number for path in files() for number in page_numbers(path, done.stdout, 10000)] == list(range(10000))
    said = re.findall(r"(\d+) samples?, 0 lost.* to (\S+)", done.stderr)
    assert [(int(count), Path(path)) for count, path in said] == [(samples(path), path) for path in files()]
    assert perf_samples(files()[1]) == samples(files()[1])


def test_a_ring_that_has_wrapped_gives_its_newest_records_whole_and_once():
    """On one CPU, since the faults of its start would stay in the ring of any other."""
    one_cpu = dict(preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]))
    done = fly(f"{FAULTS} --overwrite -m 4", "pages 1000 pester 100 pages 10000 crash", status=134, **one_cpu)
    first = done.stdout.split()[1]
    by_file = [page_numbers(path, first, 10000) for path in files()]
    numbers = sum(by_file, [])
    assert len(numbers) == len(set(numbers)) and max(numbers) == 9999 and max(map(len, by_file)) < 300
    assert re.search(r"the rings held [\d.]+ [mµu]s.*a larger -m", done.stderr)
    stacks = sum((folded("-i", path) for path in files() if samples(path)), Counter())
    assert share(stacks, "^flier;.*main;.*pages$") > 0.5 and perf_samples() == samples()


def test_overwrite_follows_frame_pointers_unless_told_to_unwind():
    assert "whole stacks" not in fly("--overwrite -g", "late 30").stderr
    assert "whole stacks" in fly("--overwrite --call-graph unwind", "late 30").stderr
    assert share(folded(), "^flier;_start;.*;main;.*late", ";late") == 1 and os.stat("perf.data").st_size < 100_000


@pytest.mark.statistical
def test_last_keeps_that_much_and_a_snapshot_takes_nothing_away():
    done = fly("--last 300ms", "early 100 ask late 350 crash", status=134)
    snapshot, last = files()
    assert share(folded("-i", snapshot), "^flier;_start;.*;main;.*early") > 0.8
    assert share(folded("-i", last), "^flier;_start;.*;main;.*late") > 0.9 and "[.] early" not in counts()
    times = [float(time.strip(":")) for time in ringside("script", "-G", "-F", "time").stdout.split()]
    assert 0.1 < times[-1] - times[0] <= 0.3 and "cap" not in done.stderr and "at most 256 MiB" in done.stderr
    fly("--last 60s -o again", "early 50 signal late 10")
    assert counts("symbol", "-i", "again")["[.] early"] > 30


def test_the_memory_cap_shortens_the_history_from_its_old_end_and_says_so():
    done = fly(f"{FAULTS} --call-graph fp -m 4M --last 60s --max-memory 1M", "pages 12000")
    numbers = page_numbers("perf.data", done.stdout, 12000)
    assert numbers == list(range(numbers[0], 12000)) and 500_000 < os.stat("perf.data").st_size < 2**20
    assert "the memory cap of 1 MiB shortened it" in done.stderr


@pytest.mark.parametrize("flags", MODES)
def test_a_later_file_names_old_dead_deleted_and_generated_code_and_open_spans(flags):
    own_copy(flier("-DEARLY=doomed"), "gone")
    own_copy(flier(), "old")
    steps = """begin outer jit 1 remove old begin inner child exec ./gone remove gone ask early 40 wait
        late 40 end jit 40 child jit 40 wait"""
    done = record(*flags.split(), "--", "./old", *steps.split())
    os.unlink(done.stdout.strip())
    rows = counts("comm,symbol", "-i", files()[-1])
    assert rows["old [.] late"] > 25 and rows["gone [.] doomed"] > 25 and rows["old [.] generated"] > 55
    assert by_perf(files()[-1], "comm,dso")["gone gone"] > 25
    for span, symbol in ("outer", "generated"), ("inner", "late"):
        assert counts("symbol", "--span", span, "-i", files()[-1])[f"[.] {symbol}"] > 25
    assert "[.] generated" not in counts("symbol", "--span", "inner", "-i", files()[-1])


@needs_root
@pytest.mark.parametrize("flags", MODES[:2])
def test_two_processes_with_one_pid_keep_their_own_names(flags):
    other = own_copy(flier("-DEARLY=doomed"), "other")
    if fly(flags, f"child early 40 wait twin exec {other} early 40 wait", status=None).returncode == 77:
        pytest.skip("clone3 cannot choose a pid here")
    for rows in counts("pid,symbol", "-i", files()[-1]), by_perf(files()[-1], "pid,comm,symbol"):
        first, second = (row for row, count in rows.items() if count > 25)
        assert first.split(":")[0] == second.split(":")[0]
    assert {"flier [.] early", "other [.] doomed"} == {
        row for row, _ in by_perf(files()[-1], "comm,symbol").most_common(2)
    }
    assert {"flier [.] early", "other [.] doomed"} == {
        row for row, _ in counts("comm,symbol", "-i", files()[-1]).most_common(2)
    }


@pytest.mark.statistical
def test_a_span_that_was_open_at_a_crash_is_in_the_snapshot():
    fly("--last 100ms", "begin fatal late 200 crash", status=134)
    assert share(folded("--span", "fatal"), "late") > 0.8


@needs_root
@pytest.mark.parametrize("flags", MODES[1:])
def test_later_files_have_the_kernel_and_tracepoint_formats(flags):
    # -F would apply to the tracepoint too, and the kernel would then skip hits after a burst of them.
    fly(f"{flags} -m 8M --call-graph fp -e syscalls:sys_enter_madvise,cpu-clock/freq=20000/k", "ask pages 4000")
    assert "behavior: 0x0000000f" in perf("script", "-i", files()[-1]).stdout
    assert "behavior: 0x0000000f" in ringside("script", "-i", files()[-1]).stdout
    assert re.search(r"\[k\] \w*fault", "".join(counts("symbol", "-i", files()[-1])))


@needs_paranoia_2
def test_an_ordinary_user_attaches_and_takes_snapshots(start):
    target = start(*AS_USER, flier(), "late", 60000)
    wait_until(lambda: Path(f"/proc/{target.pid}/comm").read_text() == "flier\n")
    recorder = start(*AS_USER, "ringside", "record", "-e", "cpu-clock", "--overwrite", "-p", target.pid)
    assert "kernel is left out" in recorder.stderr.readline()
    wait_until(lambda: recorder.send_signal(signal.SIGUSR2) or any(samples(path) > 10 for path in files()))
    target.kill()
    assert recorder.wait(30) == 0
    assert share(sum((folded("-i", path) for path in files() if samples(path)), Counter()), "^flier;.*late") > 0.9


@pytest.mark.parametrize("flags", ["--switch-output --threads", "--last 1s"])
def test_only_the_latest_files_are_kept(flags):
    Path("perf.data.2000010100000000").write_text("another recorder's")
    said = re.findall(r" to (perf.data.\d+)", fly(f"{flags} --switch-max-files 2", "ask ask ask").stderr)
    assert len(said) > 2 and sorted(map(str, Path().glob("perf.data.2*"))) == ["perf.data.2000010100000000", *said[-2:]]


@pytest.mark.parametrize("flags", ["=200K --switch-output=1h", "=100ms --switch-output=1G"])
def test_a_size_and_a_time_both_end_a_file(flags):
    fly(f"{FAULTS} --call-graph fp -m 4M --switch-output{flags}", "pages 5000 filed")
    assert len(files()) >= 2


def captured_on(path):
    header = ringside("report", "--header", "-i", path).stdout
    return datetime.strptime(re.search("captured on : (.*)", header)[1], "%Y-%m-%d %H:%M:%S %z").timestamp()


@pytest.mark.parametrize(
    "command", ["record --last 1h", "record --overwrite", "record --switch-output", "latency span"]
)
def test_a_file_is_dated_by_its_end_and_not_by_the_start_of_the_recorder(command):
    script = ["sh", "-c", 'sleep 1.1; date +%s > began; exec "$@"', "sh", flier(), "begin", "work", "late", 20, "end"]
    ringside(*command.split(), "-o", "perf.data", "--", *script)
    (path,) = files()
    assert int(Path("began").read_text()) <= captured_on(path) <= datetime.now().timestamp()
    reference = re.search(
        r"reference time: .* = (\d+)\.\d+ \(TOD\)", perf("report", "--header-only", "-i", path).stdout
    )
    assert int(reference[1]) == captured_on(path)


def test_a_plain_recording_ignores_the_signal_and_a_stream_holds_the_last_snapshot():
    fly("", "signal late 50")
    assert os.listdir() == ["perf.data"]
    done = fly("--last 10s -o -", "signal late 100", status=1)
    assert "no snapshot was taken" in done.stderr and share(folded("-i", "-", input=done.raw), "late") > 0.7


@pytest.mark.parametrize(
    "flags, status, words",
    [
        ("--last 10", 2, "such as 500ms"),
        ("--last 1s --max-memory 4K", 2, "at least 1M"),
        ("--max-memory 4M", 2, "needs --last"),
        ("--switch-output=10", 2, "'10'"),
        ("--switch-output=1ms", 2, "at least 100ms"),
        ("--switch-max-files 3", 2, "needs --switch-output"),
        ("--switch-max-files 0", 2, "needs --switch-output"),
        ("--last 1s --switch-max-files 3 -o -", 2, "--switch-max-files counts files"),
        ("--switch-output -o -", 2, "cannot write to -"),
        ("--overwrite --pgo=software", 2, "--overwrite"),
        ("--switch-output -i -e {cpu-clock,faults}:S", 2, ":S cannot be combined"),
        ("--last 1s -o folder/", 1, "Is a directory"),
        ("--last 1s -o nowhere/perf.data", 1, "nowhere/perf.data"),
    ],
)
def test_a_mistake_is_named_before_the_command_runs(flags, status, words):
    assert words in ringside("record", *flags.split(), "--", "touch", "ran", status=status).stderr
    assert not os.listdir()


def test_the_output_is_named_for_the_host_the_pid_and_the_rank():
    environment = {name: value for name, value in os.environ.items() if "RANK" not in name and "SLURM" not in name}
    for variables, rank in ({}, 0), ({"SLURM_PROCID": "7"}, 7), ({"SLURM_PROCID": "0", "PMI_RANK": "12"}, 12):
        pid = record("-o", "%h.%p.%r.%%p%x%", "--", "sh", "-c", "echo $$", env=environment | variables).stdout.strip()
        assert Path(f"{socket.gethostname()}.{pid}.{rank}.%p%x%").exists()
    hostile = environment | {"PMI_RANK": "../x"}
    assert "PMI_RANK" in run("ringside", "record", "-o", "%r", "true", env=hostile, status=1).stderr
