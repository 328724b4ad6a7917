"""What a new user meets: doctor, help, suggestions, manual pages and completion."""

import os
import pty
import re
import resource
from pathlib import Path

import pytest
from tools import AS_LONE_USER, AS_USER, ON_ONE_CPU, ROOT, need, needs_paranoia_2, needs_root, ringside, run


def commands():
    return re.findall(r"(?m)^  ([a-z]+)  ", ringside("--help").stdout)


def abilities(*prefix, **options):
    """Each as its verdict, and its lines."""
    text = run(*prefix, "ringside", "doctor", **options).stdout
    found = re.findall(r"(?m)^  (yes|no) +(\S+(?: \S+)*)  +(.*(?:\n {9}.*)*)", text)
    return {name: (verdict == "yes", lines) for verdict, name, lines in found}


@pytest.mark.parametrize("prefix", [[], AS_USER], ids=["self", "user"])
def test_doctor_agrees_with_what_record_can_do(prefix):
    said = abilities(*prefix)
    for name, options in {
        "your own programs": ["-e", "cpu-clock:u"],
        "time in the kernel": ["-e", "cpu-clock:k"],
        "hardware counters": ["-e", "instructions:u"],
        "branch records (LBR)": ["--pgo=hardware"],
        "software branch records": ["--pgo=software"],
        "tracepoints": ["-e", "sched:sched_switch"],
        "irqs-off tracepoints": ["-e", "preemptirq:irq_disable"],
    }.items():
        recorded = run(*prefix, "ringside", "record", *options, "true", status=None)
        assert said[name][0] == (recorded.returncode == 0), name
    assert all(present or re.search(r"why: .+\n +fix: .+", lines) for present, lines in said.values())


@needs_paranoia_2
def test_doctor_gives_an_ordinary_user_the_exact_steps():
    said = abilities(*AS_LONE_USER, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0)))
    assert "sudo sysctl kernel.perf_event_paranoid=1" in said["time in the kernel"][1]
    assert "sudo sysctl kernel.perf_event_paranoid=0" in said["whole CPUs"][1]
    assert not said["locked memory"][0] and "ulimit -l " in said["locked memory"][1]


@pytest.mark.parametrize(
    "line, meant",
    [
        ("recrod", "'record'"),
        ("rep0rt", "'report'"),
        ("report --sotr symbol", "--sort"),
        ("record -e cpu-clok true", "cpu-clock"),
        ("record -e cycels:u true", "cycles"),
        pytest.param("record -e sched_switch true", "sched:sched_switch", marks=needs_root),
        pytest.param("record -e sched:sched_swich true", "sched:sched_switch", marks=needs_root),
    ],
)
def test_a_mistyped_name_gets_a_suggestion(line, meant):
    done = ringside(*line.split(), status=None)
    assert done.returncode and f"did you mean {meant}?" in done.stderr


@pytest.mark.skipif(Path("/sys/bus/event_source/devices/cpu").exists(), reason="this machine has a PMU named cpu")
def test_an_event_of_a_missing_cpu_pmu_says_so():
    said = ringside("stat", "-e", "cpu/event=0x3c/", "true", status=2).stderr
    assert "no PMU named cpu" in said and "hardware counters" in said


def test_a_name_like_no_other_gets_no_suggestion():
    assert "did you mean" not in ringside("xyzzy", status=2).stderr


def test_every_command_has_examples_and_a_manual_page_with_all_its_options():
    need("man")
    assert re.fullmatch(r"ringside \d+\.\d+\.\d+\n", ringside("--version").stdout)
    run(ROOT / "man" / "from-help", "ringside", "pages")
    overview = Path("pages/ringside.1").read_text()
    for command in commands():
        help_ = ringside(command, "--help").stdout
        assert f"ringside {command}" in help_.split("\nexamples:\n")[1]
        assert rf"ringside\-{command} (1)" in overview
        page = run("env", "MANWIDTH=400", "LC_ALL=C", "man", "--warnings", "-l", f"pages/ringside-{command}.1")
        assert not page.stderr
        assert set(help_.replace("`", "").split()) - set(page.stdout.split()) == {"usage:", "examples:"}


@pytest.mark.parametrize(
    "line, offered",
    [
        ("ringside rec", ["record"]),
        ("ringside help doc", ["doctor"]),
        ("ringside record --call-", ["--call-graph"]),
        ("ringside record --call-graph f", ["fp"]),
        ("ringside record -e page-faults,cpu-cl", ["page-faults,cpu-clock"]),
        ("ringside profgen --format g", ["gcda", "gcov"]),
        ("ringside record -o ", []),
        ("ringside record -- ringsid", ["ringside"]),
        pytest.param("ringside record -e sched:sched_swi", ["sched_switch"], marks=needs_root),
    ],
)
def test_bash_completes(line, offered):
    script = (
        """source "$1"; COMP_LINE=$2 COMP_POINT=${#2} COMP_WORDS=($2); _ringside ringside; echo "${COMPREPLY[@]}" """
    )
    done = run("bash", "-c", script, "bash", ROOT / "scripts" / "ringside.bash", line)
    assert sorted(set(done.stdout.split())) == offered and not done.stderr


@pytest.mark.threaded
def test_long_work_shows_a_bar_on_a_terminal_and_wipes_it(start):
    Path("big.folded").write_text("".join(f"main;step_{number % 1000} 1\n" for number in range(50_000)))
    screen, terminal = pty.openpty()
    # This takes turns with the report on one CPU, so the report cannot end unseen.
    await_threads = "until set -- /proc/$$/task/*; [ $# -gt 2 ]; do kill -0 $$ || exit; done"
    hold = f"({await_threads}; kill -STOP $$; sleep 1.05; kill -CONT $$) &"

    def shown(*arguments, held):
        shell = ["sh", "-c", f'{hold if held else ""} exec "$@"', "sh", "ringside", *arguments]
        command = [*(ON_ONE_CPU if held else []), "setsid", "--ctty", "--wait", *shell]
        job = start(*command, stdin=terminal, stderr=terminal, env={**os.environ, "TERM": "xterm"})
        assert "step_7" in job.stdout.read() and job.wait() == 0
        os.write(terminal, b"$")
        seen = b""
        while not seen.endswith(b"$"):
            seen += os.read(screen, 1 << 16)
        return seen.decode()

    text = shown("report", "--stdio", "--jobs", 2, *["-i", "big.folded"] * 40, held=True)
    assert re.search(r"\[#*\.*\] +\d+% of 31\.8 MB, \d+ s", text) and "\r\x1b[K\r" in text
    assert "%" not in shown("report", "--stdio", "-i", "big.folded", held=False)
