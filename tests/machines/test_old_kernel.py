"""Every command on Linux 5.10, as root and as an ordinary user."""

import gzip
import json
import re
from pathlib import Path

import pytest
from guests import X86_5_10
from tools import ROOT, counts, folded, perf_samples, ringside, run, samples, share
from traces import count, figure, length, traces

OURS = r"^split;.*;main;(parse|render)"


@pytest.fixture
def guest(boot):
    guest = boot(X86_5_10.but(cpus=1, icount=True, shift=3))
    guest.program("split.c", "-DSPIN_STEP=10000")
    return guest


@pytest.fixture(params=["root", "user"])
def sh(guest, request):
    """Root meets Debian's own level, and the user the kernel's default."""
    user = request.param == "user"
    guest.run(f"sysctl -w kernel.perf_event_paranoid={2 if user else 3}")
    return lambda script, **options: guest.run(script, user=user, **options)


def assert_split(stacks):
    assert share(stacks, ";main;parse", OURS) == pytest.approx(0.75, abs=0.02)
    assert share(stacks, "^split;_start;", OURS) == 1


def test_it_is_the_old_kernel(guest):
    assert guest.run("uname -r").stdout.startswith("5.10.")


@pytest.mark.parametrize("flags", ["", "-z --threads", "--call-graph dwarf", "--last 60s"])
def test_record(sh, flags):
    sh(f"ringside record {flags} ./split 600; [ -e perf.data ] || mv perf.data.* perf.data")
    assert_split(folded())
    assert "--threads" in flags or perf_samples() == samples()


def test_record_overwrites(sh):
    sh("ringside record --overwrite ./split 600; [ -e perf.data ] || mv perf.data.* perf.data")
    assert share(folded(), "^split;parse", "^split;(parse|render)") == pytest.approx(0.75, abs=0.02)


def test_record_attaches(sh):
    sh("./split 99000 & sleep 0.5; ringside record -p $! -- sleep 2; kill $!")
    assert share(folded(), "^split;_start;.*;main;(parse|render)") > 0.95


def test_what_reads_a_recording_says_the_same_as_on_this_machine(sh):
    sh("ringside record -e cpu-clock:u --embed-lines -o old.data ./split 100")
    sh("ringside record -e cpu-clock:u --embed-lines ./split 300")
    commands = ["report --stdio", "report -g", "script", "annotate parse", "diff old.data perf.data"]
    commands += ["export --format folded", "export --format jsonl", "profgen --binary split --format text --output -"]
    sh("\n".join(f"ringside {command} >{turn}.txt" for turn, command in enumerate(commands)))
    for turn, command in enumerate(commands):
        there, here = Path(f"{turn}.txt").read_text(), ringside(*command.split()).stdout
        assert "parse" in there and re.findall(r"[\d.]+%|parse", there) == re.findall(r"[\d.]+%|parse", here), command
    sh("ringside export --format pprof -o out.pb.gz; ringside export --format trace -o out.json")
    assert b"parse" in gzip.decompress(Path("out.pb.gz").read_bytes())
    assert json.loads(Path("out.json").read_text())["traceEvents"]


def test_flame_and_top(sh):
    top = sh("ringside flame -o out.svg -- ./split; ringside top --stdio -d 1 --count 1 -- ./split 3000").stdout
    assert "<title>parse " in Path("out.svg").read_text() and re.search(r"\d%.* parse", top)


def test_stat_and_list(sh):
    done = sh("ringside list; ringside stat -x, -e task-clock,faults ./split 500")
    assert "cpu-clock" in done.stdout
    assert 500 <= float(re.search(r"([\d.]+),msec,task-clock", done.stderr)[1]) < 700
    assert int(re.search(r"(\d+),,faults", done.stderr)[1]) > 20


def test_doctor_lets_both_record(sh):
    assert "Linux 5.10." in sh("ringside doctor").stdout


def test_repair(sh):
    sh(
        """./split 99000 & target=$!
        ringside record -p $target &
        until ringside report --stdio 2>&1 | grep -q parse; do sleep 0.2; done
        kill -9 $! $target; wait; ringside repair perf.data"""
    )
    assert perf_samples() == samples() > 0


def test_wall(sh, guest):
    guest.program("waiter.c")
    waited = list(map(int, sh("ringside record --wall ./waiter split 2000").stdout.split()))
    found = share(folded(), "wait_on_lock", "^waiter;.*wait_(on_lock|on_pipe|in_sleeps)")
    assert found == pytest.approx(waited[0] / sum(waited), abs=0.1)


def test_software_branch_records(sh, guest):
    guest.program("optimisable.c")
    done = sh("./optimisable 3000000; ringside record --pgo -g ./optimisable 3000000")
    alone, recorded = done.stdout.splitlines()
    assert alone == recorded
    profile = ringside("profgen", "--binary", "optimisable", "--format", "text", "--output", "-").stdout
    assert re.search(r"main.*:[1-9]\d*:\d+$", profile, re.M)


def test_spans(sh, guest):
    guest.program("laggard.c", "-DWITH_SPANS", traced=True)
    text = sh("ringside latency span -F 500 --worst 1 -- ./laggard 50 sleep").stdout
    assert count(text) == 50
    assert 600000 <= length(traces(text)[0]) <= int(re.search(r"planted (\d+)", text)[1]) / 1000 * 1.001


def test_a_program_samples_itself(sh, guest):
    guest.program(ROOT / "examples" / "page_faults.c", traced=True)
    assert re.findall(r"page (\d+) after", sh("./page_faults").stdout) == ["0", "5", "10", "15"]


def test_root_times_calls_wakeups_and_interrupts(guest):
    guest.program("laggard.c")
    text = guest.run("ringside latency function iteration -F 500 -- ./laggard 50 sleep").stdout
    assert count(text) == 50 and figure(text, "max") >= 600000 and "<-doze" in text
    assert count(guest.run("ringside latency wakeup --name laggard -- ./laggard 5 sleep").stdout) >= 1
    assert "local_timer" in guest.run("ringside latency irq -- ./split").stdout
    assert "CONFIG_IRQSOFF_TRACER" in guest.run("ringside latency irqsoff -- true", status=1).stderr


def test_root_records_tracepoints_and_names_the_kernel(guest):
    guest.run("ringside record -g -e syscalls:sys_enter_write,sched:sched_process_exec -- dd if=split of=copy count=7")
    assert ringside("script").stdout.count("sys_enter_write: fd: 0x00000001") == 7
    guest.run("ringside record -a -- dd if=/dev/zero of=/dev/null bs=1M count=500")
    assert share(folded(), ";vfs_read;read_zero", "^dd;") > 0.5


def test_root_records_a_cgroup(guest):
    guest.run(
        """mount -t cgroup2 none /sys/fs/cgroup; mkdir /sys/fs/cgroup/job; cp split outsider
        ringside record -G job true 2>&1 | grep -o 'echo +pids.*' | sh -e
        ringside record -G job -- sh -c './outsider & echo $$ >/sys/fs/cgroup/job/cgroup.procs; ./split 600; wait'"""
    )
    assert_split(folded())
    assert "outsider" not in counts("comm")


@pytest.mark.parametrize(
    "command",
    ["record", "record --wall", "record --pgo", "record --last 1s", "stat", "top --stdio", "flame", "latency span"],
)
def test_at_level_3_a_user_is_told_why_nothing_can_be_recorded(guest, command):
    guest.run("sysctl -w kernel.perf_event_paranoid=3")
    done = guest.run(f"ringside {command} -- touch ran", user=True, status=1)
    assert "perf_event_paranoid" in done.stderr
    assert run("ls").stdout.split() == ["split"]


def test_at_level_3_a_user_still_reads_recordings(guest):
    guest.run("sysctl -w kernel.perf_event_paranoid=3; ringside record ./split 600")
    done = guest.run("ringside list >list; ringside export --format folded", user=True)
    assert done.stdout == ringside("export", "--format", "folded").stdout and "main;parse" in done.stdout
    assert "perf_event_paranoid" in guest.run("ringside doctor", user=True, status=1).stdout
