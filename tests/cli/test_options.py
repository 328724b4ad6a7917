"""In every mode of the commands that read, an option is applied or refused by name."""

import json
import struct
from pathlib import Path

import perfdata
import pytest
from perfdata import sample
from texts import write_folded, write_script
from tools import folded, record, ringside

FILTERS = ["--time 0,9", "--comms a", "--dsos a", "--symbols a", "--pid 7", "--tid 7", "--cpu 0", "--span a"]
OF_TABLES = ["--sort dso", "--call-graph", "--branch-stack", "--show-nr-samples", "--children", "--no-children"]
OF_TABLES += ["--percent-limit 1", "--json", "--tui", "--no-inline"]
OF_NAMES = ["--symfs .", "--kallsyms /dev/null", "--vmlinux /dev/null", "--buildid-dir ."]
BY_EVENT = ["export", "export --format pprof", "export --format jsonl", "flame -o -"]
BY_EVENT += ["export --format jsonl --rows samples", "export --format trace"]


def inputs(count, path="perf.data"):
    return ["-i", path] * count


@pytest.mark.parametrize("mode", ["--stats", "--header --stats", "--header-only"])
@pytest.mark.parametrize("count", [1, 2])
def test_modes_that_show_no_samples_refuse_what_is_for_samples(mode, count):
    perfdata.write([sample(1, 1, 1)])
    for option in FILTERS + OF_TABLES + OF_NAMES:
        done = ringside("report", *mode.split(), *option.split(), *inputs(count), status=1)
        assert not done.stdout and (option.split()[0] in done.stderr or "--json" in option), option


@pytest.mark.parametrize("command", ["report", "script", "export"])
@pytest.mark.parametrize("count", [1, 2])
def test_text_warns_of_places_to_look_for_names(command, count):
    write_script("text", ("app 1/1", "f", 1))
    for option in OF_NAMES:
        assert option.split()[0] in ringside(command, *option.split(), *inputs(count, "text")).stderr


def test_one_side_of_a_comparison_may_be_text():
    perfdata.write([sample(1, 1, 1)])
    said = ringside("diff", "--symfs", ".", write_folded("text", {"f": 1}), "perf.data").stderr
    assert "text: text brings its own names, so --symfs" in said


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        ("report --header-only --stats", 1, "--stats"),
        ("report --tui -g", 1, "-g"),
        ("report -b --sort symbol", 1, "-b has no branches"),
        ("report --children", 0, "--children needs call stacks"),
        ("report --time=", 2, "--time"),
        ("report --time 0,1 --time 2,3", 2, "--time"),
        ("report --pid=", 2, "--pid"),
        ("report --symbols file://empty", 2, "holds no names"),
        ("script -F comm,sym", 0, "'sym' without 'ip'"),
        ("script -F ip,symoff", 0, "'symoff' without"),
        ("script -F +span -i text", 1, "no spans"),
        ("script --show-switch-events", 0, "--show-switch-events"),
        ("export -e cpu-clock -e cycles", 2, "--event"),
        ("diff -e cpu-clock -e cycles", 2, "--event"),
        ("annotate --no-source --source-dir .", 1, "--source-dir"),
    ],
)
def test_what_would_do_nothing_is_named(arguments, status, words):
    perfdata.write([sample(1, 1, 1)])
    write_script("text", ("app 1/1", "f", 1))
    Path("empty").touch()
    assert words in ringside(*arguments.split(), status=status).stderr


@pytest.mark.parametrize("command", ["report", "script", *BY_EVENT])
@pytest.mark.parametrize("count", [1, 2])
def test_filters_that_match_nothing_say_so(command, count):
    perfdata.write([perfdata.comm(1, "app"), sample(1, 1, 1)])
    for option in "--comms other", "--pid 2", "--time 5,6", "--symbols f":
        assert "no sample matches" in ringside(*command.split(), *option.split(), *inputs(count)).stderr
    assert "no sample matches" not in ringside(*command.split(), "--comms", "app", *inputs(count)).stderr


def write_events(names, sampled):
    """Event N has the id N + 1, and its samples are in the process N + 1."""
    attrs = [
        perfdata.attr(perfdata.USUAL | perfdata.IDENTIFIER) + perfdata.words(number + 1) for number in range(len(names))
    ]
    records = [perfdata.record(64, attr) for attr in attrs[1:]]
    records += [perfdata.record(78, perfdata.words(2, n + 1) + perfdata.padded(name)) for n, name in enumerate(names)]
    for number in sampled:
        body = perfdata.words(number + 1, 16) + struct.pack("ii", number + 1, number + 1) + perfdata.words(1, 1)
        records.append(perfdata.record(9, body, perfdata.USER))
    Path("perf.data").write_bytes(perfdata.pipe(records, attrs[0]))


@pytest.mark.parametrize("command", BY_EVENT)
@pytest.mark.parametrize("count", [1, 2])
def test_an_event_gives_its_samples_or_says_why_not(command, count):
    write_events(["first", "second", "unused"], [0, 1])
    arguments = [*command.split(), *inputs(count)]
    assert "no samples of the event 'unused'" in ringside(*arguments, "-e", "unused", status=1).stderr
    assert "no sample of second that matches" in ringside(*arguments, "-e", "second", "--pid", 1).stderr


@pytest.mark.parametrize("command", BY_EVENT)
def test_marks_are_not_an_event_to_choose(command):
    perfdata.write([perfdata.traced(1, 1, perfdata.MARK, b"here")], perfdata.TRACE_EVENT)
    assert "ringside:mark" in ringside("script").stdout
    assert "marks are not samples" in ringside(*command.split(), "-e", "ringside:mark", status=1).stderr


def test_a_comparison_needs_its_event_on_one_side():
    write_events(["first", "second", "unused"], [0, 1])
    Path("perf.data").rename("perf.data.old")
    write_events(["first", "second", "unused"], [0])
    assert "(gone)" in ringside("diff", "-e", "second").stdout
    assert "neither side has samples of unused" in ringside("diff", "-e", "unused", status=2).stderr


def test_a_whole_name_goes_before_one_without_modifiers():
    write_events(["faults:u", "faults", "clock:u", "clock:k"], [0, 1, 1, 2, 3])
    assert sum(folded("-e", "faults").values()) == 2
    assert "took clock:u only" in ringside("export", "-e", "clock").stderr


@pytest.mark.parametrize("count", [1, 2])
def test_waits_are_given_or_refused_by_their_name(count):
    record("--wall", "--", "sleep", "0.2")
    arguments = ["-e", "ringside:wait", *inputs(count)]
    for command in BY_EVENT[:4]:
        assert "waits count as samples of the clock" in ringside(*command.split(), *arguments, status=1).stderr
    rows = ringside(*BY_EVENT[4].split(), *arguments).stdout.splitlines()
    assert "blocked" in {json.loads(row)["state"] for row in rows}
    assert '"cat":"wait"' in ringside(*BY_EVENT[5].split(), *arguments).stdout
