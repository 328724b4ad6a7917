"""pprof, Chrome traces, JSON Lines and report --json, each against what report or script says."""

import gzip
import json
import os
import re
import socket
from collections import Counter
from pathlib import Path

import library
import perfdata
import pytest
import tools
from perfdata import BEGIN, DATA, END, LOST, TRACE_EVENT, traced
from tools import counts, folded, need, record, ringside, run, samples


@pytest.fixture(scope="module")
def server(shared_folder):
    """Two threads that each serve five requests, in spans."""
    path = tools.SHARED / "exported.data"
    record("--switch-events", "-o", path, "--", library.traced_program("traced.c"), "serve", 5)
    return path


def pprof(*arguments):
    need("go")
    return run("go", "tool", "pprof", *arguments, "out.pb.gz").stdout


def top(*arguments):
    """{function: (flat, cumulative)}, and the total."""
    text = pprof("-top", "-nodefraction=0", "-unit=ns" if not arguments else "-top", *arguments)
    rows = re.findall(r"^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)(?:ns)? +\S+% +(.*)$", text, re.M)
    return {name: (int(flat), int(total)) for flat, total, name in rows}, int(re.search(r"of (\d+)\w* total", text)[1])


def report(*arguments):
    return json.loads(ringside("report", "--json", *arguments).stdout)["events"]


def jsonl(*arguments):
    return [json.loads(line) for line in ringside("export", "--format", "jsonl", *arguments).stdout.splitlines()]


def trace(*arguments, **options):
    return json.loads(ringside("export", "--format", "trace", *arguments, **options).stdout)["traceEvents"]


def of(events, category):
    return [event for event in events if event.get("cat") == category]


def test_pprof_shows_the_totals_of_report(server):
    ringside("export", "--format", "pprof", "-i", server, "-o", "out.pb.gz")
    (event,) = report("-i", server, "--sort", "symbol")
    real = {row["symbol"]: row for row in event["rows"] if not row["inlined"]}
    functions, total = top()
    assert total == event["period"] and functions["spin (inline)"][0] > functions["serve"][1] * 0.9
    by_samples, total = top("-sample_index=samples", "-noinlines")
    assert total == event["samples"] == samples(server)
    for name in "parse", "render", "serve", "main":
        assert functions[name][1] == real[name]["total"]["period"]
        assert by_samples[name] == (real[name]["self"]["samples"], real[name]["total"]["samples"])


def test_pprof_has_mappings_lines_and_labels(server):
    ringside("export", "--format", "pprof", "-i", server, "-i", server, "-o", "out.pb.gz")
    raw, binary = pprof("-raw"), library.traced_program("traced.c")
    assert "PeriodType: cpu nanoseconds" in raw and "samples/count cpu/nanoseconds" in raw and "Time: 20" in raw
    start = re.search(rf"^1: (\w+)/\w+/0x0 {binary} {perfdata.build_id(binary)} \[FN\]\[FL\]\[LN\]\[IN\]", raw, re.M)[1]
    address, line = re.search(r"(\w+) M=1 spin \S+spin.h:(\d+) .*\n +parse \S+traced.c:16 ", raw).groups()
    # Parca names a location afresh, from the build ID and the offset into the file.
    assert f"spin.h:{line}" in run("addr2line", "-e", binary, hex(int(address, 16) - int(start, 16))).stdout
    assert all(label in raw for label in ("comm:[traced]", "span:[parsing]", f"host:[{socket.gethostname()}]", "tid:["))


def test_pprof_takes_folded_stacks_and_nothing_at_all():
    ringside("export", "--format", "pprof", "-o", "out.pb.gz", input=b"a;b 3\na 4\n")
    assert top("-sample_index=samples") == ({"a": (4, 7), "b": (3, 3)}, 7)
    perfdata.write([perfdata.ROUND])
    ringside("export", "--format", "pprof", "-o", "out.pb.gz")
    assert gzip.decompress(Path("out.pb.gz").read_bytes()) and "of 0 total" in pprof("-top")


@pytest.mark.parametrize("rows", ["stacks", "samples"])
def test_jsonl_rows_add_up_to_the_report(server, rows):
    table = jsonl("-i", server, "--rows", rows)
    stacks, spans = Counter(), Counter()
    for row in table:
        stacks[";".join([row["comm"], *reversed(row["stack"])])] += row["samples"]
        spans[row["span"] or "[no span]"] += row["samples"]
    assert stacks == folded("-i", server) and spans == counts("span", "-i", server)
    assert len({tuple(row) for row in table}) == 1 and {row["host"] for row in table} == {socket.gethostname()}
    hot = [row for row in table if row["stack"][:2] == ["spin", "parse"]]
    assert {(row["function"], row["build_id"]) for row in hot} == {("parse", perfdata.build_id(hot[0]["object"]))}
    if rows == "stacks":
        assert len(hot) == len({(row["tid"], row["span"]) for row in hot})
    else:
        assert {Path(row["source"]).name for row in hot} == {"spin.h"}


def test_jsonl_samples_are_those_of_script_in_order(server):
    lines = ringside("script", "--ns", "-F", "tid,time", "-i", server).stdout.splitlines()
    rows = jsonl("-i", server, "--rows", "samples")
    assert [f"{row['tid']}{row['time']}" for row in rows] == [re.sub(r"\D", "", line) for line in lines]
    assert abs(rows[-1]["unix_time"] / 1e9 - server.stat().st_mtime) < 60


def test_a_trace_has_spans_marks_switches_and_samples(server):
    events = trace("-i", server)
    spans = of(events, "span")
    assert Counter(span["name"] for span in spans) == {"request": 10, "parsing": 10, "rendering": 10}
    assert sorted(mark["args"]["value"] for mark in of(events, "mark")) == sorted(2 * list(range(5)))
    assert len(of(events, "sample")) == samples(server)
    assert {switch["name"] for switch in of(events, "switch")} <= {"blocked", "preempted"}
    parsing = [span for span in spans if span["name"] == "parsing"]
    for sample in of(events, "sample"):
        if "parse" in sample["args"]["stack"]:
            assert any(s["tid"] == sample["tid"] and -20 < sample["ts"] - s["ts"] < s["dur"] + 20 for s in parsing)
    names = {(event["name"], event["args"].get("name")) for event in events if event["ph"] == "M"}
    assert {("thread_name", "traced"), ("process_name", "traced")} <= names


def test_time_asleep_is_a_slice():
    record("--switch-events", "--", "sleep", 0.05)
    assert max(switch["dur"] for switch in of(trace(), "switch") if switch["name"] == "blocked") > 40000
    assert not of(trace("--comms", "another"), "switch")


def test_waits_are_in_every_export():
    record("--wall", "--", "sleep", 0.1)
    (event,) = report("--sort", "state")
    by_state = {row["state"]: row["self"]["period"] for row in event["rows"]}
    assert event["wall"] and by_state["blocked"] > 9e7
    for rows in "stacks", "samples":
        blocked = [row for row in jsonl("--rows", rows) if row["state"] == "blocked"]
        assert sum(row["period"] for row in blocked) == by_state["blocked"] and blocked[0]["event"] == event["event"]
    waits = [wait["dur"] for wait in of(trace(), "wait") if wait["name"] == "blocked"]
    assert sum(waits) == pytest.approx(by_state["blocked"] / 1000)
    ringside("export", "--format", "pprof", "-i", "perf.data", "-i", "perf.data", "-o", "out.pb.gz")
    assert top()[1] == 2 * event["period"] and "wall/nanoseconds" in pprof("-raw") and ": blocked" in pprof("-tags")


def test_spans_without_both_ends_stay_nested():
    records = [
        traced(1, 1000, END, value=-1),
        traced(1, 2000, BEGIN, b"outer"),
        traced(1, 3000, BEGIN, b"gap", depth=1),
        traced(1, 4000, LOST, depth=1, value=7),
        traced(1, 5000, END, b"outer", value=3000),
        traced(1, 6000, BEGIN, b"open"),
        traced(1, 7500, DATA, b"packet", depth=1, data=b"\x01\xfe"),
    ]
    perfdata.write(records, TRACE_EVENT)
    events = trace()
    spans = {span["name"]: (span["ts"], span["dur"], "unfinished" in span["args"]) for span in of(events, "span")}
    assert spans == {"outer": (2, 3, False), "gap": (3, 1, True), "open": (6, 1.5, True)}
    assert of(events, "lost")[0]["args"] == {"value": 7} and of(events, "data")[0]["args"] == {"bytes": "01fe"}


def test_processes_of_different_hosts_stay_apart_on_a_timeline():
    for host in "ab":
        features = {3: b"\4\0\0\0" + host.encode() + bytes(3)}
        perfdata.write([perfdata.comm(1, "job"), perfdata.sample(1, 1, 5)], path=host, features=features)
    names = {event["pid"]: event["args"]["name"] for event in trace("-i", ".") if event["name"] == "process_name"}
    assert names == {1: "job on a", 10000001: "job on b"}


def test_report_json_holds_every_row_of_the_text(server):
    (event,) = report("-i", server, "--no-children", "--sort", "tid,dso,symbol", "--span", "parsing")
    cells = "{tid}:{comm} {dso} [{0}] {symbol}"
    rows = {cells.format(".k"[row["kernel"]], **row): row["self"]["samples"] for row in event["rows"]}
    assert rows == counts("tid,dso,symbol", "-i", server, "--span", "parsing")
    assert event["samples"] == sum(rows.values()) < event["unfiltered"]["samples"] == samples(server)
    assert report("-i", server, "--sort", "srcline")[0]["rows"][0]["srcline"].startswith(str(tools.PROGRAMS))


@pytest.mark.parametrize(
    "command, words",
    [
        ("export --format svg", "pprof, trace, jsonl"),
        ("export --format pprof --weight period", "only for --format folded"),
        ("export --rows samples", "only for --format jsonl"),
        ("export --format trace -e cycles", "no event 'cycles'"),
        ("export --format jsonl -e cycles", "no event 'cycles'"),
        ("export --format trace -i stacks", "only totals"),
        ("export --format trace -i untimed", "no times"),
        ("report --json -g", "does not go with -g"),
    ],
)
def test_what_cannot_be_exported_is_refused_and_leaves_no_file(command, words):
    perfdata.write([perfdata.sample(1, 1, 1)])
    Path("stacks").write_text("a;b 1\n")
    Path("untimed").write_text("job 1 cycles: 10 work (/bin/job)\n")
    output = ["-o", "out"] * command.startswith("export")
    done = ringside(*command.split(), *output, status=None)
    assert done.returncode in (1, 2) and words in done.stderr and not os.path.exists("out")
