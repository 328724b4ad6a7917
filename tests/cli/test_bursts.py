"""`record --pgo` in software: the records are true, and the program cannot tell."""

import os
import platform
import random
import re
import signal
import time
from collections import Counter
from pathlib import Path

import pytest
from tools import (
    AS_USER,
    folded,
    need,
    needs_root,
    own_copy,
    perf,
    program,
    ringside,
    run,
    share,
    wait_for_samples,
    wait_until,
)

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")

RECORD = ["ringside", "record", "--pgo=software"]
OFTEN = [*RECORD, "--burst-share", "80", "-F", "4000"]
UNDISTURBED = 7
ODDS = {"in_30": 0.30, "float_in_10": 0.10, "slow_in_5": 0.05, "table_in_25": 0.25, "table_in_75": 0.75}


def touchy():
    return program("touchy.c", "-D_GNU_SOURCE")


def odds_program(*flags):
    return program("odds.c", "-no-pie", "-fno-pie", "-fno-ipa-icf", "-fno-optimize-sibling-calls", *flags)


def bursts(done):
    return int(re.search(r"in ([\d,]+) bursts?", done.stderr)[1].replace(",", ""))


def branch_records(text):
    """Each is a list of (from, to), the newest first."""
    found = (re.findall(r"0x(\w+)/0x(\w+)/", line) for line in text.splitlines())
    return [[(int(source, 16), int(target, 16)) for source, target in pairs] for pairs in found if pairs]


def entries(binary):
    """How often each function was entered."""
    names = {int(at, 16): name for at, name in re.findall(r"(\w+) T (\w+)", run("nm", binary).stdout)}
    records = branch_records(ringside("script", "-F", "brstack").stdout)
    return Counter(names.get(target) for record in records for _, target in record)


def assert_known_odds(calls):
    assert calls["every"] > 2000
    for name, odds in ODDS.items():
        error = (odds * (1 - odds) / calls["every"]) ** 0.5
        assert calls[name] / calls["every"] == pytest.approx(odds, abs=5 * error + 0.002), name


@pytest.mark.parametrize("habit", [[], ["clock"], ["call"]], ids=["alone", "clock", "call"])
@pytest.mark.statistical
def test_branches_have_their_known_odds(habit):
    run(*AS_USER, *RECORD, "--burst-share", "50", "--", odds_program(), 8_000_000, *habit)
    calls = entries(odds_program())
    assert_known_odds(calls)
    # Bursts that ended at the kernel would miss what comes after it.
    for name in "before_kernel", "after_kernel":
        assert calls[name] * 50 / calls["every"] == pytest.approx(1, abs=0.15)


def test_a_32_bit_program_has_them_too():
    binary = odds_program("-m32", "-ffreestanding", "-nostdlib", "-static")
    try:
        run(binary)
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")
    run(*RECORD, "--burst-share", "50", "--", binary)
    assert_known_odds(entries(binary))


def test_a_running_process_can_be_recorded(start):
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if os.geteuid() and scope.exists() and int(scope.read_text()):
        pytest.skip("needs root, or kernel.yama.ptrace_scope=0")
    busy = start(odds_program(), 2_000_000_000)
    recorder = start(*RECORD, "--burst-share", "50", "-p", busy.pid)
    wait_for_samples(500)
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait() == 0 and busy.poll() is None
    assert_known_odds(entries(odds_program()))


def test_each_record_is_a_path_through_the_program_as_perf_and_objdump_see_it():
    need("objdump")
    binary = odds_program("-static")
    run(*OFTEN, "--", binary, 1_000_000, "call")
    listing = re.findall(r"^ +(\w+):\t(.*)", run("objdump", "-d", "--no-show-raw-insn", binary).stdout, re.M)
    place = {int(address, 16): index for index, (address, _) in enumerate(listing)}
    records = branch_records(perf("script", "-F", "ip,brstack").stdout)
    assert len(records) > 20
    for source, target in {branch for record in records for branch in record}:
        _, direct = re.search(r"\b(j\w+|call|ret)\b *(\w+ <)?", listing[place[source]][1]).groups()
        assert not direct or int(direct[:-2], 16) == target
    for start, end in {(older[1], newer[0]) for record in records for newer, older in zip(record, record[1:])}:
        assert start <= end
        assert not any(re.search(r"\b(jmp|call|ret)\b", text) for _, text in listing[place[start] : place[end]])


@pytest.mark.threaded
def test_stacks_are_whole_without_frame_pointers_and_start_at_the_newest_branch():
    run(*OFTEN, "-g", "--", odds_program(), 2_000_000, "call")
    own_functions = r";(play|every|\w*in_\d+)(;|$)"  # and not the loader's fillin_rpath
    assert share(folded(), r";_start;.*;main;play(;\w+)?$", among=own_functions) == 1
    samples = ringside("script", "-F", "ip,brstack", "-G").stdout
    assert [int(line.split()[0], 16) for line in samples.splitlines()] == [
        record[0][1] for record in branch_records(samples)
    ]


def test_llvm_profgen_finds_the_odds():
    need("llvm-profgen-19", "perf")
    run(*RECORD, "--burst-share", "50", "--", odds_program(), 4_000_000)
    run("llvm-profgen-19", "--binary", odds_program(), "--perfdata=perf.data", "--format=text", "--output=odds.prof")
    heads = re.findall(r"^(\w+):\d+:(\d+)$", Path("odds.prof").read_text(), re.M)
    assert_known_odds({name: int(count) for name, count in heads})


@pytest.mark.parametrize(
    "habit",
    [
        *"traps flags masks waits transfers queued_signals jobs sequences children debugger new_code faults".split(),
        pytest.param("threads", marks=pytest.mark.threaded),
    ],
)
def test_the_program_notices_nothing(habit):
    done = run(*AS_USER, *OFTEN, "--", touchy(), habit, 0.6, status=None)
    assert (done.stdout, done.returncode) == ("", UNDISTURBED), done.stderr
    assert bursts(done) > 0


@needs_root
def test_a_set_uid_program_gets_its_privileges():
    privileged = own_copy(touchy())
    os.chown(privileged, 65533, 65533)
    privileged.chmod(0o4755)
    if run(*AS_USER, privileged, "privileged", 0, status=None).returncode != UNDISTURBED:
        pytest.skip("set-uid programs have no effect here")
    run(*AS_USER, *OFTEN, "--", touchy(), "children", 1.5, privileged, status=UNDISTURBED)


def test_the_program_outlives_a_recorder_that_is_killed(start):
    for _ in range(8):
        script = f"echo; {touchy()} flags 0.25; echo $?"
        recorder = start(*OFTEN, "-o", "/dev/null", "--", "sh", "-c", script)
        recorder.stdout.readline()
        time.sleep(random.uniform(0.05, 0.15))
        recorder.kill()
        assert recorder.communicate(timeout=30)[0] == f"{UNDISTURBED}\n"


def record_loop(start, code, samples):
    """The numbers of branches and of bursts, in at least so many samples of an endless loop."""
    Path("loop.s").write_text(f".globl _start; _start: {code}\n")
    run("cc", "-nostdlib", "-static", "-o", "loop", "loop.s")
    recorder = start(*RECORD, "--", "./loop")
    wait_for_samples(samples)
    recorder.send_signal(signal.SIGINT)
    said = re.search(r"([\d,]+) branches .* in ([\d,]+) burst", recorder.communicate(timeout=30)[1])
    return [int(number.replace(",", "")) for number in said.groups()]


@pytest.mark.parametrize("length", [8, 256])
def test_a_burst_has_the_same_number_of_instructions_however_few_are_branches(start, length):
    code = f".rept {length - 1}; xor %eax, %eax; .endr; jz _start"
    branches, taken = record_loop(start, code, 10 * 65536 // length // 128)
    # The last burst may end with the program.
    assert taken - 1 <= branches * length / 65536 <= taken * 1.01


def test_no_code_is_lost_between_the_samples_of_a_burst(start):
    """Samples end at a conditional branch, so what they would lose is always the first half of this loop."""
    _, taken = record_loop(start, "xor %eax, %eax; jmp 1f; nop; 1: jz _start", 1000)
    ranges = ringside("profgen", "--binary", "loop", "--skip-symbolization", "--output", "-").stdout
    first, second = map(int, re.findall(r"^\w+-\w+:(\d+)$", ranges, re.M))
    assert first > 100 * taken and abs(first - second) <= taken


@pytest.mark.statistical
def test_the_share_sets_how_many_bursts_are_taken():
    few, many = (
        bursts(run(*RECORD, "--burst-share", percent, "--", odds_program(), 15_000_000)) for percent in (2, 30)
    )
    assert many > 3 * few > 0


def test_threads_that_may_not_be_traced_are_reported():
    need("perl")
    # prctl(PR_SET_DUMPABLE, 0)
    script = "syscall(157, 4, 0); $i++ while (times)[0] < 0.2"
    assert "ptrace was refused" in run(*AS_USER, *OFTEN, "--", "perl", "-e", script).stderr


@pytest.mark.parametrize(
    "options, name",
    [
        (["-e", "cpu-clock"], "-e"),
        (["-b"], "-b"),
        (["-a"], "-a"),
        (["-C", "0"], "-C"),
        (["-d"], "-d"),
        (["-c", "1000"], "-c"),
        (["--switch-events"], "--switch-events"),
        (["--call-graph", "fp"], "--call-graph"),
        (["--burst-share", "100"], "--burst-share"),
        (["--pgo=lbr"], "lbr"),
    ],
)
def test_what_cannot_be_combined_is_refused_by_name(options, name):
    done = run(*RECORD, *options, "--", "true", status=None)
    assert done.returncode and name in done.stderr and not Path("perf.data").exists()


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]


@pytest.mark.threaded
@pytest.mark.parametrize("number", [signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU])
def test_a_recorder_that_is_stopped_holds_no_thread(start, number):
    subject = start(program("split.c"), 60000)
    # The kernel drops these signals for a process group that has no parent in its session.
    recorder = start(*OFTEN, "-p", subject.pid, start_new_session=False, preexec_fn=os.setpgrp)
    wait_for_samples(1)
    for _ in range(10):
        wait_until(lambda: state_of(subject.pid) == "t", pause=0)
        recorder.send_signal(number)
        assert os.WSTOPSIG(os.waitpid(recorder.pid, os.WUNTRACED)[1]) == number
        wait_until(lambda: "TracerPid:\t0\n" in Path(f"/proc/{subject.pid}/status").read_text())
        assert state_of(subject.pid) == "R"
        recorder.send_signal(signal.SIGCONT)
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(30) == 0
