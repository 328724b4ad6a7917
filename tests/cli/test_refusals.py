"""What ringside lacks of perf is refused with the name of what does its job."""

import functools
import re

import pytest
from tools import ROOT, perf, ringside

SOURCE = re.sub(r'"\s+"', "", (ROOT / "src" / "cli" / "refusals.c").read_text())
ROWS = re.findall(r'\{"([^"]+)",\s+(?:NULL|"([^"]+)"),\s+"(.*)"\},', SOURCE)


@functools.lru_cache(maxsize=None)
def flags_of(command):
    rows = re.findall(r"(?m)^  (-\w)?[, ] +(--[\w-]+)?", ringside(command, "--help").stdout)
    return {flag for row in rows for flag in row}


def test_each_of_perfs_commands_is_ours_or_has_advice():
    ours = re.findall(r"(?m)^  (\w+) ", ringside("--help").stdout) + ["help", "version"]
    for command in set(perf("--list-cmds").stdout.split()) - set(ours):
        assert re.fullmatch(r"ringside: .* is perf's, .*\n  \S.*\n", ringside(command, status=2).stderr), command


@pytest.mark.parametrize(
    "line, advice",
    [
        ("sched latency", "ringside latency wakeup"),
        ("sched -i old.data timehist", "--sort waker"),
        ("sched map -- latency", "--format trace"),
        ("probe -x ./app parse", "-e uprobe:"),
        ("help trace", "ringside latency syscall"),
        ("record -gs true", "stat --per-thread"),
        ("report --parent=main", "--focus"),
        ("script -s mine.py", "jsonl"),
        ("script report flamegraph", "ringside flame"),
        ("stat record true", "--json -o"),
        ("report --sorr dso", "did you mean --sort?"),
    ],
)
def test_a_refusal_names_what_does_the_job(line, advice):
    assert advice in ringside(*line.split(), status=2).stderr.splitlines()[1]


def test_advice_is_for_flags_that_are_refused_and_names_only_flags_that_are_not():
    assert len(ROWS) > 80
    for commands, flags, _ in ROWS:
        for flag in flags.split() if flags.startswith("-") else []:
            assert any(flag not in flags_of(command) for command in commands.split()), flag
    lines = {line for *_, advice in ROWS for line in re.findall("`ringside (.*?)`", advice)}
    uses = {(line.split()[0], flag) for line in lines for flag in re.findall(r" (--[\w-]+|-\w)", line)}
    assert [(command, flag) for command, flag in uses if flag not in flags_of(command)] == []
