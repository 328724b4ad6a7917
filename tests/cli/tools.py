"""Running ringside and its oracles, and reading what they print."""

import contextlib
import fcntl
import functools
import os
import re
import shutil
import signal
import struct
import subprocess
import termios
import time
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests" / "programs"
SHARED = None  # set by conftest.py

IS_ROOT = os.geteuid() == 0
AS_USER = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if IS_ROOT else []
# All of a user's recorders share one allowance of locked memory, and no other test runs as this one.
LONE_UID = 2_000_000 + os.getpid()
AS_LONE_USER = ["setpriv", f"--reuid={LONE_UID}", f"--regid={LONE_UID}", "--clear-groups"] if IS_ROOT else []
PARANOIA = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
ON_ONE_CPU = ["taskset", "-c", min(os.sched_getaffinity(0))]
SANITIZER_STATUS = 99
FAULTS = {signal.SIGILL, signal.SIGTRAP, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV}
FRAME_POINTERS = ("-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer")

# perf needs tracefs mounted, so it gets a mount namespace of its own.
MOUNT_TRACEFS = 'mountpoint -q /sys/kernel/tracing || mount -t tracefs nodev /sys/kernel/tracing; exec "$@"'
WITH_TRACEFS = ["unshare", "--mount", "sh", "-c", MOUNT_TRACEFS, "sh"] if IS_ROOT else []

needs_root = pytest.mark.skipif(not IS_ROOT, reason="needs root")
needs_paranoia_2 = pytest.mark.skipif(PARANOIA != 2, reason="needs perf_event_paranoid=2")


# A same-CPU read counts only if its reader gets the CPU at once, which other work on the machine can prevent for
# seconds on end. So a test of how many count waits before it tries again.
needs_quick_wakeups = pytest.mark.statistical(reruns=5, reruns_delay=4)


def need(*programs):
    for name in programs:
        if not shutil.which(name):
            pytest.skip(f"needs {name}")


def need_idle_cpus():
    """For a test that runs alone: nothing outside the tests may be using the machine."""

    def busy_ticks():
        user, nice, system = Path("/proc/stat").read_text().split()[1:4]
        return int(user) + int(nice) + int(system)

    for _ in range(10):
        before = busy_ticks()
        time.sleep(0.1)
        if busy_ticks() - before < 0.05 * os.sysconf("SC_CLK_TCK"):
            return
    pytest.skip("needs idle CPUs, and other programs are using them")


def has_crashed(status):
    """Whether it died of a signal, or a shell or a sanitizer says that its child crashed."""
    return status < 0 or status == SANITIZER_STATUS or status - 128 in FAULTS


def run(*command, status=0, **options):
    """With status=None, any status will do but that of a crash."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(list(map(str, command)), capture_output=True, timeout=120, **options)
    done.raw = done.stdout
    done.stdout, done.stderr = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    if done.returncode != status and (status is not None or has_crashed(done.returncode)):
        # Not an assertion, so that it gets no second try even in a statistical test.
        raise RuntimeError(f"{command} gave {done.returncode}:\n{done.stderr}")
    return done


def ringside(*arguments, **options):
    return run("ringside", *arguments, **options)


def on_terminal(*arguments, columns=100, lines=30):
    """What ringside prints when its standard output is a terminal."""
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))
    with subprocess.Popen(["ringside", *map(str, arguments)], stdin=subprocess.DEVNULL, stdout=theirs) as process:
        os.close(theirs)
        text = b""
        with open(ours, "rb", 0) as screen, contextlib.suppress(OSError):
            while more := screen.read(65536):
                text += more
    assert process.returncode == 0
    return text.decode().replace("\r\n", "\n")


def record(*arguments, **options):
    """Samples by the clock, so that counts mean the same on a machine with hardware counters."""
    event = [] if "-e" in arguments else ["-e", "cpu-clock"]
    return ringside("record", *event, *arguments, **options)


def perf(*arguments, **options):
    need("perf")
    return run("perf", *arguments, **options)


def perf_record(*arguments, **options):
    need("perf")
    event = [] if "-e" in arguments else ["-e", "cpu-clock"]
    output = [] if "-o" in arguments else ["-o", "perf.data"]
    command = ["perf", "record", "-q", "--no-bpf-event", *output, *event, *arguments]
    done = run(*WITH_TRACEFS, *command, status=None, **options)
    if done.returncode and not IS_ROOT:
        pytest.skip("perf cannot record this as an ordinary user")
    assert done.returncode == 0, done.stderr
    return done


@functools.lru_cache(maxsize=None)
def program(source, *flags, compiler="gcc"):
    """Builds one of tests/programs, once for each set of flags. It keeps the source's name."""
    need(compiler)
    folder = SHARED / f"built-{len(os.listdir(SHARED))}-{abs(hash((source, flags, compiler)))}"
    folder.mkdir()
    output = folder / Path(source).stem
    run(compiler, "-O2", "-g", "-pthread", *flags, PROGRAMS / source, "-o", output, cwd=folder)
    return output


def own_copy(path, name=None):
    return Path(shutil.copy(path, name or path.name)).resolve()


def sample_count(stats):
    found = re.search(r"SAMPLE events: +(\d+)", stats.stdout)
    return int(found[1]) if found else 0


def samples(path="perf.data"):
    return sample_count(ringside("report", "--stats", "-i", path))


def perf_samples(path="perf.data", **options):
    """By `perf script`, because `perf report --stats` ignores the record that announces compression."""
    return len(perf("script", "-f", "-G", "-F", "tid", "-i", path, **options).stdout.splitlines())


def table(text):
    """The rows of `report -n --no-children`, as {cells: samples}."""
    rows = Counter()
    for count, cells in re.findall(r"^ +[\d.]+% +(\d+) +(.*?)[ -]*$", text, re.M):
        rows[re.sub(" +", " ", cells)] += int(count)
    return rows


def counts(keys="symbol", *arguments):
    return table(ringside("report", "--no-children", "-n", "--sort", keys, *arguments).stdout)


def parse_folded(text):
    return Counter({stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in text.splitlines())})


def folded(*arguments, **options):
    return parse_folded(ringside("export", "--format", "folded", *arguments, **options).stdout)


def share(stacks, pattern, among=""):
    """The part of the weight whose key matches a regular expression, among those that match another."""
    chosen = {stack: count for stack, count in stacks.items() if re.search(among, stack)}
    assert sum(chosen.values()) >= 5, stacks
    return sum(count for stack, count in chosen.items() if re.search(pattern, stack)) / sum(chosen.values())


def squeezed(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def wait_until(condition, pause=0.01):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)


def user_ticks(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().split()[13])


def wait_for_recording(path="perf.data"):
    """Until the side-band has been written, which comes after sampling starts or just before."""
    stats = ["report", "--stats", "-i", path]
    wait_until(lambda: re.search(r"FINISHED_ROUND events: +([2-9]|\d\d)", ringside(*stats, status=None).stdout))


def wait_for_samples(count, path="perf.data"):
    wait_until(lambda: sample_count(ringside("report", "--stats", "-i", path, status=None)) >= count)


def record_while_it_runs(start, command):
    """However late the recorder comes to look at the process, that is still there."""
    recorder = start("ringside", "record", "-e", "cpu-clock:u", "--", *command)
    wait_for_samples(100)
    os.killpg(recorder.pid, signal.SIGINT)
    recorder.communicate(timeout=30)
