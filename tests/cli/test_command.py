"""The user's command: it starts as it would have alone, survives our failures, and we say when it escapes us."""

import os
import re
import resource
import shutil
import signal
from pathlib import Path

import pytest
from tools import AS_USER, needs_paranoia_2, needs_root, program, record, ringside, run, samples

STARTERS = [
    "record",
    "record --wall",
    "record --last 1s",
    "record --pgo=software",
    "stat",
    "stat -r 2",
    "top --stdio",
    "flame",
    "flame --base base",
    "latency span",
    pytest.param("latency wakeup", marks=needs_root),
]


def odd_start():
    for number in signal.SIGCHLD, signal.SIGBUS, signal.SIGHUP, signal.SIGRTMIN:
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGUSR2})
    resource.setrlimit(resource.RLIMIT_NOFILE, (300, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    os.dup2(0, 7)
    os.close(0)


@pytest.mark.parametrize("prepare", [os.getpid, odd_start], ids=["plain", "odd"])
@pytest.mark.parametrize("how", STARTERS)
def test_it_starts_with_the_signals_limits_and_descriptors_that_it_would_have_had(how, prepare):
    if "--base" in how:
        record("-o", "base", "--", program("split.c"), 100)
    command = [program("inheritance.c"), "seen"]
    options = dict(preexec_fn=prepare, close_fds=False)
    run(*command, **options)
    alone = Path("seen").read_text()
    Path("seen").unlink()
    ringside(*how.split(), "--", *command, status=None, **options)
    assert Path("seen").read_text() == alone


FAILING = [
    "record -F 5000",
    "record -F 5000 --threads",
    "record -F 5000 --switch-output=1h",
    "stat -I 1 -o out",
]


def small_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (16384, 16384))


@pytest.mark.parametrize("how", FAILING)
def test_it_runs_on_when_the_output_can_take_no_more(start, how):
    script = f"{program('split.c')} 60000 & read line; kill $!; echo finished"
    recorder = start("ringside", *how.split(), "--", "sh", "-c", script, preexec_fn=small_files)
    said = recorder.stderr.readline()
    assert "File too large" in said
    while "runs on" not in said:
        said = recorder.stderr.readline()
        assert said
    assert recorder.poll() is None
    assert recorder.communicate("\n")[0] == "finished\n" and recorder.returncode == 1


def test_a_signal_still_reaches_it_after_the_recording_has_failed(start):
    recorder = start("ringside", "record", "-F", 5000, "--", program("split.c"), 60000, preexec_fn=small_files)
    pid = next(found[1] for line in recorder.stderr if (found := re.search(r"\(pid (\d+)\) runs on", line)))
    recorder.terminate()
    assert recorder.wait(30) == 1 and not Path("/proc", pid).exists() and samples() > 0


@pytest.mark.parametrize("how", ["record", "top --stdio", "flame", "latency span"])
def test_a_command_that_daemonises_gets_a_hint(how):
    done = ringside(*how.split(), "--", "sh", "-c", "setsid sleep 60 <&- >&- 2>&- & echo $! >pid", status=None)
    pid = int(Path("pid").read_text())
    os.kill(pid, signal.SIGKILL)
    assert re.search(rf"sh exited and left \w+ running.* -p {pid}\n", done.stderr)
    assert "left" not in ringside(*how.split(), "--", "sh", "-c", "sleep 0 & wait", status=None).stderr


def test_stat_gives_that_hint_too():
    done = ringside("stat", "--", "sh", "-c", "setsid sleep 60 <&- >&- 2>&- & echo $! >pid")
    os.kill(int(Path("pid").read_text()), signal.SIGKILL)
    assert "sh exited and left processes running" in done.stderr
    assert "left" not in ringside("stat", "--", "sh", "-c", "sleep 0 & wait").stderr


def test_samples_lost_at_the_very_end_are_blamed_on_the_ring():
    script = f"kill -STOP $PPID; {program('split.c')} 600; kill -CONT $PPID"
    said = record("-m", "256K", "--call-graph", "unwind,16384", "--", "sh", "-c", script).stderr
    assert "samples were lost (raise -m" in said and "timer" not in said


@needs_root
@needs_paranoia_2
@pytest.mark.parametrize("mode", [0o4755, 0o711], ids=["set-uid", "unreadable"])
def test_a_program_that_the_kernel_will_not_follow_is_named_as_the_cause(mode):
    if os.statvfs(".").f_flag & os.ST_NOSUID:
        pytest.skip("needs a temporary folder that honours set-uid")
    shutil.copy(program("waiter.c"), "guarded")
    os.chmod("guarded", mode)
    command = ["--", "sh", "-c", "./guarded kernel 300; true"]
    said = run(*AS_USER, "ringside", "record", *command).stderr
    assert re.search("guarded went unrecorded.* set-uid", said) and "kernel is not sampled" not in said
    assert re.search("counts cover only .* set-uid", run(*AS_USER, "ringside", "stat", *command).stderr)
    assert "set-uid" not in record(*command).stderr + ringside("stat", *command).stderr


def test_many_short_processes_are_not_taken_for_set_uid_ones():
    loop = ["--", "sh", "-c", "for i in $(seq 300); do /bin/true; done"]
    assert "set-uid" not in record(*loop).stderr + ringside("stat", *loop).stderr
