"""Steering record and stat from outside: --control, -D -1, --max-size, and what ends or follows a file."""

import os
import re
import select
import shlex
import signal
import time
from pathlib import Path

import pytest
from tools import AS_USER, ROOT, WITH_TRACEFS, need, needs_root, perf, program, record, ringside, run, wait_until

WRITES, READS = "syscalls:sys_enter_write", "syscalls:sys_exit_read"
ACK = b"ack\n\0"


class Steered:
    """A tool that runs cat, which makes exactly one read and one write for each echo()."""

    def __init__(self, start, tool, *arguments, form="fifo", prefix=()):
        need(tool)
        if form == "fifo":
            for name in "commands", "acks":
                os.mkfifo(f"{tool}.{name}")
                os.chmod(f"{tool}.{name}", 0o666)
            self.commands, self.acks = (os.open(f"{tool}.{name}", os.O_RDWR) for name in ("commands", "acks"))
            channel, theirs = f"fifo:{tool}.commands,{tool}.acks", ()
        else:
            (reader, self.commands), (self.acks, writer) = os.pipe(), os.pipe()
            channel, theirs = f"fd:{reader},{writer}", (reader, writer)
        if tool == "perf":
            prefix = WITH_TRACEFS
            arguments += ("--no-bpf-event", "-B", "-N") if "record" in arguments else ()
        self.process = start(*prefix, tool, *arguments, "--control", channel, "--", "cat", pass_fds=theirs)
        for fd in theirs:
            os.close(fd)

    def tell(self, command, end="\n"):
        os.write(self.commands, (command + end).encode())
        assert select.select([self.acks], [], [], 60)[0] and os.read(self.acks, len(ACK)) == ACK

    def echo(self, size):
        self.process.stdin.write("x" * size)
        self.process.stdin.flush()
        assert self.process.stdout.read(size) == "x" * size

    def await_read(self):
        """Until cat is blocked, waiting for the next echo()."""
        (cat,) = Path("/proc/{0}/task/{0}/children".format(self.process.pid)).read_text().split()
        wait_until(lambda: "pipe_read" in Path("/proc", cat, "wchan").read_text())

    def play(self, *steps):
        for step in steps:
            (self.tell if isinstance(step, str) else self.echo)(step)

    def finish(self, status=0):
        said = self.process.communicate(timeout=60)[1]
        os.close(self.commands)
        os.close(self.acks)
        assert self.process.returncode == status, said
        return said


def calls(path="perf.data"):
    """Such as "w3" for a write of three bytes. Larger and empty ones are the loader's and the locale's."""
    text = ringside("script", "-F", "event,trace", "-i", path).stdout
    found = re.findall(r"(?m)_(r)ead: +0x([1-9])$|_(w)rite: .*count(?:=|: 0x0*)([1-9])\b", text)
    return list(map("".join, found))


def stamped(name="perf.data"):
    return sorted(Path().glob(f"{name}." + "[0-9]" * 16))


STEPS = [1, "enable", 2, "ping", 3, f"disable {READS}", 4, "disable", 5, f"enable {READS}", 6, "enable no", "disable"]


@needs_root
def test_record_is_enabled_and_disabled_as_perf_is(start):
    said = {}
    for tool in "ringside", "perf":
        steered = Steered(start, tool, "record", "-D", -1, "-e", f"{WRITES},{READS}", "-o", tool)
        steered.play(*STEPS, "evlist", "evlist -F")
        said[tool] = re.findall(r"(?m)^(?:ringside: )?(Event.*|failed: .*?event|syscalls:.*)", steered.finish())
    assert calls("ringside") == calls("perf") == ["r2", "w2", "r3", "w3", "w4", "r6"]
    assert said["ringside"] == said["perf"] and len(said["perf"]) == 11


@needs_root
def test_stat_is_enabled_and_disabled_as_perf_is(start):
    for tool in "ringside", "perf":
        steered = Steered(start, tool, "stat", "-x,", "-D", -1, "-e", f"{WRITES},{READS}", form="fd")
        steered.play(*STEPS)
        assert re.findall(r"(?m)^(\d+),,(syscalls:\w+)", steered.finish()) == [("3", WRITES), ("3", READS)]


def test_stat_acks_a_stop_once_the_counts_are_written(start):
    steered = Steered(start, "ringside", "stat", "-r", 9, "-e", "{cs,faults}", "-o", "out", form="fd", prefix=AS_USER)
    steered.play(1, "evlist -g", "stop")
    assert re.search(r"\d +faults", Path("out").read_text())
    assert re.fullmatch(r"\{cs(:u)?,faults(:u)?\}\n", steered.finish())


@needs_root
def test_one_group_can_be_the_first_to_be_enabled(start):
    steered = Steered(start, "ringside", "record", "-D", -1, "-e", f"{{dummy,{WRITES}}},{READS}")
    steered.play(1, f"enable {WRITES}", 2, "evlist -g")
    assert f"\n{{dummy,{WRITES}}}\n{READS}\n" in steered.finish()
    assert calls() == ["w2"]


@needs_root
@pytest.mark.parametrize("mode", ["--last=60s", "--overwrite", "--switch-output"])
def test_a_snapshot_and_a_stop_are_acked_once_their_files_are_whole(mode, start):
    steered = Steered(start, "ringside", "record", mode, "--timestamp-filename", "-e", WRITES)
    steered.play(1, "snapshot")
    assert list(map(calls, stamped())) == [["w1"]]
    steered.play(2, "stop")
    assert calls(stamped()[1]) == (["w1", "w2"] if "last" in mode else ["w2"]) and not Path("perf.data").exists()
    assert steered.process.wait(60) == 0
    steered.finish()


def test_commands_are_taken_as_people_send_them(start):
    steered = Steered(start, "ringside", "record", "-e", "cpu-clock", form="fd", prefix=AS_USER)
    for command, end in ("ping", ""), ("ping", "\0"), (" disable  cpu-clock ", "\r\n"), ("\nbogus\x1b\nsnapshot", "\n"):
        steered.tell(command, end)
    assert not select.select([steered.acks], [], [], 0)[0]
    # The end of the commands is not that of the recording.
    null = os.open("/dev/null", os.O_RDONLY)
    os.dup2(null, steered.commands)
    os.close(null)
    steered.echo(1)
    said = steered.finish()
    assert "Event cpu-clock disabled" in said and "not 'bogus\\x1b'" in said and "no snapshot was taken" in said


def test_waits_are_recorded_only_while_enabled(start):
    steered = Steered(start, "ringside", "record", "--off-cpu", "-k", "monotonic", "-e", "cpu-clock")
    steered.echo(1)
    steered.await_read()
    steered.play(1, "disable")
    disabled = time.monotonic()
    steered.play(2, 3, 4)
    enabled = time.monotonic()
    steered.play("enable", 5)
    steered.await_read()
    steered.echo(6)
    steered.finish()
    text = ringside("script", "-G", "--ns", "-F", "time,period,event").stdout
    waits = [
        (float(end) - int(ns) / 1e9, float(end)) for end, ns in re.findall(r"([\d.]+): +(\d+) +ringside:wait", text)
    ]
    assert any(end < disabled for _, end in waits) and any(begin > enabled for begin, _ in waits)
    assert all(end < disabled or begin > enabled for begin, end in waits)


@pytest.mark.parametrize(
    "arguments, words",
    [
        ("--control ctl", "takes fifo:PATH"),
        ("--control fifo:missing", "mkfifo"),
        ("--control fifo:fifo,notes", "'notes' is none"),
        ("--control fifo:fifo,fifo", "a second FIFO"),
        ("--control fd:99", "99 is not open for reading"),
        ("--control fd:1", "1 is not open for reading"),
        ("-D -2", "or -1"),
        ("--all-user --all-kernel", "cannot be combined"),
        ("--max-size big", "needs a size"),
        ("--max-size 1M --last 1s", "--max-memory"),
        ("--timestamp-filename -o -", "needs a file"),
        ("--on-output true -o -", "needs a file"),
        ("--switch-output-event nothing", "nothing"),
    ],
)
def test_mistakes_are_named(arguments, words):
    os.mkfifo("fifo")
    Path("notes").write_text("kept")
    assert words in record(*arguments.split(), "true", status=2).stderr
    assert Path("notes").read_text() == "kept" and not Path("perf.data").exists()


@needs_root
def test_flags_change_the_attrs_as_perfs_do():
    def attrs(tool, *flags):
        run(*WITH_TRACEFS, tool, "record", *flags, "-e", f"faults,cs:u,{WRITES}", "-c", 1000, "-o", "out", "true")
        lines = perf("evlist", "-v", "-i", "out").stdout.splitlines()[:3]
        return [set(re.findall(r"^\S+|exclude_user|exclude_kernel|WEIGHT\w*|PERIOD|IDENTIFIER", x)) for x in lines]

    for flags in ["--all-user", "-W", "-R"], ["--all-kernel", "--weight", "--raw-samples"]:
        flags += ["--period" if "-W" in flags else "-P", "--sample-identifier"]
        assert attrs("ringside", *flags) == attrs("perf", *flags, "--no-bpf-event", "-B", "-N")


def test_verbose_lists_the_attrs_as_perf_evlist_does():
    said = record("-v", "-e", "faults:u", "-c", 7, "--call-graph", "fp", "-W", "true").stderr
    ours, theirs = (set(text.splitlines()[0].split(", ")) for text in (said, perf("evlist", "-v").stdout))
    assert {field.split(":")[0] for field in ours ^ theirs} == {"size", "read_format"}


@pytest.mark.parametrize("output", ["perf.data", "-"])
def test_recording_stops_at_the_size_limit(output):
    done = record("-e", "cpu-clock:u", "--max-size", "100K", "-F", 10000, "-o", output, program("phases.c"))
    written = done.raw if output == "-" else Path(output).read_bytes()
    assert "size limit reached" in done.stderr and len(written) >= 100 * 1024
    assert "early" in ringside("report", "-i", "-" if output == "-" else output, input=written).stdout


def test_the_file_is_named_by_its_time_as_perfs_is():
    said = record("--timestamp-filename", "-o", "ours", "--on-output", "echo got", "true").stderr
    perf("record", "--timestamp-filename", "-o", "theirs", "-e", "cpu-clock", "--no-bpf-event", "-B", "-N", "true")
    (ours,), (theirs,) = stamped("ours"), stamped("theirs")
    assert sorted(Path().glob("[ot]*")) == [ours, theirs]
    assert f" to {ours}\n" in said and f"got {ours}\n" in said


@needs_root
@pytest.mark.parametrize("mode", [[], ["--last=60s"]])
def test_an_event_switches_the_output_and_is_not_recorded(mode, start):
    trigger = ["--switch-output-event", WRITES, "--filter", "count == 3"]
    steered = Steered(start, "ringside", "record", *mode, "-e", READS, *trigger)
    for count, sizes in enumerate([[1, 2, 3], [4, 3]], 1):
        steered.play(*sizes)
        wait_until(lambda: len(stamped()) == count)
    steered.play(5, "stop")
    steered.finish()
    assert list(map(calls, stamped())) == [["r1", "r2", "r3"], ["r4", "r3"], ["r5"]]


def test_a_slow_or_failing_hook_loses_no_file(start):
    os.mkfifo("verdicts")
    hook = 'read status <verdicts; echo "$1 $status $RINGSIDE_RECORDER" >>log; exit $status'
    verdicts = os.open("verdicts", os.O_RDWR)
    arguments = ["--switch-output", "--switch-max-files", 1, "--on-output", hook, "-o", "a b"]
    steered = Steered(start, "ringside", "record", "-e", "cpu-clock:u", *arguments)
    steered.play("snapshot", "snapshot", "snapshot", "stop")
    files = stamped("a b")
    assert len(files) == 4 and not Path("log").exists()
    os.write(verdicts, b"0\n3\n0\n0\n")
    said = steered.finish(1)
    os.close(verdicts)
    assert Path("log").read_text().splitlines() == [f"{file} {status} " for file, status in zip(files, "0300")]
    assert re.findall("--on-output failed.*", said) == [
        f"--on-output failed on {files[1]}, which is kept: the command exited with 3"
    ]
    assert stamped("a b") == [files[1], files[3]]


def test_a_signal_gives_up_on_a_hook_that_hangs(start):
    recorder = start("ringside", "record", "-q", "-e", "cpu-clock:u", "--on-output", "sleep 100 #", "true")
    wait_until(Path("perf.data").exists)
    wait_until(lambda: recorder.send_signal(signal.SIGTERM) or recorder.poll() is not None, pause=0.05)
    assert recorder.returncode == 1 and "perf.data, which is kept: ringside was interrupted" in recorder.stderr.read()


@needs_root
def test_the_systemd_units_command_records_and_uploads(start, folder):
    unit = (ROOT / "examples" / "ringside.service").read_text().replace("\\\n", "")
    values = {"${UPLOAD}": 'cp "$1" uploaded', "${STATE_DIRECTORY}": str(folder), "%H": "host"}
    options = re.search(r"# +OPTIONS=(.*)", unit)[1]
    words = shlex.split(re.search(r"(?m)^ExecStart=(.*)", unit)[1].replace("$OPTIONS", options))
    for name, value in values.items():
        words = [word.replace(name, value) for word in words]
    # One process of the test's own stands in for the machine.
    words.remove("--all-cpus")
    steered = Steered(start, *words)
    steered.echo(1)
    steered.process.send_signal(signal.SIGTERM)
    steered.process.wait(60)
    steered.finish(128 + signal.SIGTERM)
    (file,) = stamped("host.data")
    assert Path("uploaded").read_bytes() == file.read_bytes()
    assert "--switch-output" in ringside("report", "--header-only", "-i", "uploaded").stdout
