"""The commands in the README, in docs/ and in each --help do run, and the table of flags is true."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest
import tools
from library import traced_program
from tools import IS_ROOT, ROOT, need, record, ringside, run, user_ticks, wait_until

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = re.findall(r'(?m)^    \{"(\w+)", \w+_main', (ROOT / "src" / "cli" / "main.c").read_text())
RECORDINGS = "perf other before after main branch recordings/a recordings/b".split()
# Other tests build and install, and these tools are not needed otherwise.
NOT_RUN = r"^(make|scripts|cc|git|sudo (apt|make)|duckdb|bpftrace|go|kill)\b"
WHOLE_MACHINE = r"^sudo .*( -a\b|top *(#|$)|perf sched)"


def commands_on(page):
    for kind, block in re.findall(r"(?ms)^```(sh|console)\n(.*?)^```", page.read_text()):
        yield from (line.removeprefix("$ ") for line in block.splitlines() if kind == "sh" or line.startswith("$ "))


@pytest.fixture(scope="module")
def stage():
    """A folder with everything that the examples name."""
    need("g++", "clang-19", "llvm-bolt-19")
    folder = tools.SHARED / "stage"
    (folder / "recordings").mkdir(parents=True)
    shutil.copy(traced_program("documented.cpp", "-lstdc++"), folder / "app")
    shutil.copy(ROOT / "examples" / "wordcount.c", folder / "app.c")
    for name in "server", "client", "wordcount":
        (folder / name).symlink_to("app")
    record("-o", folder / "first.data", folder / "app")
    for name in RECORDINGS:
        shutil.copy(folder / "first.data", folder / f"{name}.data")
    ringside("export", "--format", "pprof", "-i", folder / "first.data", "-o", folder / "cpu.pb.gz")
    stand_ins = {"sudo": '"$@"', "sleep": "/bin/sleep 0.1", "less": "cat", "make": "true"}
    stand_ins |= {tool: f'{tool}-19 "$@"' for tool in ("clang", "llvm-bolt")}
    for name, script in stand_ins.items():
        (folder / name).write_text(f"#!/bin/sh\nexec {script}\n")
        (folder / name).chmod(0o755)
    return folder


def has_attached(pid, line):
    """`stat` has a counter by then. The others map their rings before they attach, and start threads after."""
    if " stat " in line:
        return "perf_event" in run("ls", "-l", f"/proc/{pid}/fd", status=None).stdout
    return len(os.listdir(f"/proc/{pid}/task")) > 1


def try_on_a_running_process(line, start):
    """Each watches 0.2 s of the target's CPU time. Then the target ends, and so does a `cat` in place of `sleep`."""
    target = start("env", "ROUNDS=-1", "./app")
    wait_until(lambda: "app" in os.readlink(f"/proc/{target.pid}/exe"))
    command = line.replace("1234", str(target.pid)).removesuffix("&")
    job = start("bash", "-c", "exec " + re.sub(r"-- sleep \d+", "-- cat", command))
    wait_until(lambda: job.poll() is not None or has_attached(job.pid, line))
    busy_until = user_ticks(target.pid) + os.sysconf("SC_CLK_TCK") // 5
    wait_until(lambda: job.poll() is not None or user_ticks(target.pid) >= busy_until)
    target.send_signal(signal.SIGKILL)
    errors = job.communicate(timeout=60)[1]
    assert job.returncode == 0, f"{line}\n{errors}"


def try_lines(lines, stage, start, monkeypatch):
    shutil.copytree(stage, ".", symlinks=True, dirs_exist_ok=True)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    for line in lines:
        if re.search(NOT_RUN, line):
            continue
        # What needs other processes, a terminal or another's file is only parsed.
        is_beyond_us = re.search(WHOLE_MACHINE + r"|--tui|libapp|wakeup -i|perf\.data\.\d", line)
        if is_beyond_us or (line.startswith("sudo") and not IS_ROOT):
            words = re.search(r"ringside (.*?)( -- |#|$)", line)[1]
            if not IS_ROOT:  # even looking up a tracepoint needs root
                words = re.sub(r"-e \S+:\S+", "", words)
            assert "usage:" in run("bash", "-c", f"ringside {words} --help").stdout
        elif "1234" in line:
            try_on_a_running_process(line, start)
        else:
            run("bash", "-o", "pipefail", "-c", line)


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands_on(page))], ids=lambda page: page.name)
def test_the_commands_of_each_page_run(page, stage, start, monkeypatch):
    try_lines(commands_on(page), stage, start, monkeypatch)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_examples_of_each_help_run(command, stage, start, monkeypatch):
    examples = ringside(command, "--help").stdout.split("\nexamples:\n")[1]
    try_lines([line.strip() for line in examples.splitlines()], stage, start, monkeypatch)


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    assert [link for page, link in links if not (page.parent / link).exists()] == []
    assert {ROOT / link for page, link in links if page == PAGES[0]} >= set(PAGES[1:])


@pytest.mark.slow
def test_the_table_of_flags_is_true():
    rows = re.findall(r"(?m)^\| `(\w+)` \| `(.*?)` \| `(.*?)` \|", (ROOT / "docs" / "flags.md").read_text())
    assert len(rows) == 8
    for command, taken, refused in rows:
        for flag in re.split("[ /]", f"{taken} {refused}"):
            said = ringside(command, flag, "--help", "--help", status=None).stderr
            assert (f"option {flag} is not supported" in said) == (flag in re.split("[ /]", refused)), (command, flag)
