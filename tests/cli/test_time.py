"""When things happened: the forms of --time, --sort time, --state, and the first screens on a terminal."""

import gzip
import json
import os
import re
import struct
from collections import Counter
from pathlib import Path

import perfdata
import pytest
from library import traced_program
from flames import Recording
from tools import counts, folded, on_terminal, perf, program, record, ringside, table

MS, SECOND = 10**6, 10**9
START = 5000 * SECOND + 37 * MS
START_OF_DAY = 1769817600 * SECOND  # 2026-01-31, in UTC
BASE = 0x10000000


def write_spike(path="perf.data", first=0, last=30_000, clock=14 * 3600 + 3 * 60):
    """30 s with a sample in steady() every 10 ms, and from 12.3 s to 12.6 s one in spike() every ms."""
    binary = program("spike.c")
    at = perfdata.symbols(binary)
    places = {ms: "steady" for ms in range(0, 30_000, 10)} | {ms: "spike" for ms in range(12_300, 12_600)}
    times = [ms for ms in sorted(places) if first <= ms < last]
    records = [perfdata.comm(7, "app"), perfdata.map_binary(7, binary, BASE)]
    records += [perfdata.sample(7, BASE + at[places[ms]], START + ms * MS, period=MS) for ms in times]
    features = {21: perfdata.words(START + times[0] * MS, START + times[-1] * MS)}
    if clock:
        features[29] = struct.pack("IIQQ", 1, 1, START_OF_DAY + clock * SECOND, START)
    perfdata.write(records, path=path, features=features)
    return records


def report(*arguments, **options):
    return json.loads(ringside("report", "--json", *arguments, **options).stdout)["events"]


def periods(key, *arguments, **options):
    rows = [row for event in report("--sort", key, *arguments, **options) for row in event["rows"]]
    return {row[key]: row["self"]["period"] for row in rows if row["self"]["period"]}


@pytest.mark.parametrize(
    "text", ["12.3s-12.6s", "12300ms-12600ms", "12.3-12.6s", "12.3s,12.6s", "12.4s-12.6s 12.3s-12.5s"]
)
def test_the_range_of_a_spike_of_300_ms_in_30_s_has_only_its_function(text):
    write_spike()
    assert list(periods("symbol")) == ["steady", "spike"]
    assert periods("symbol", "--time", text) == {"spike": 300 * MS}


def test_open_ranges_add_up_and_timestamps_keep_their_meaning():
    write_spike()
    assert periods("symbol", "--time", "-12.4s") == {"steady": 1230 * MS, "spike": 100 * MS}
    assert periods("symbol", "--time", "12.4s-") == {"steady": 1740 * MS, "spike": 200 * MS}
    assert periods("symbol", "--time", "5012.337,5012.637") == {"spike": 300 * MS, "steady": MS}
    assert "the recording lasts 29.99 s" in ringside("report", "--time", "40s-").stderr


@pytest.mark.parametrize("kind", ["pipe", "gzip", "text", "series"])
def test_every_kind_of_input_counts_from_its_start(kind):
    records, options = write_spike(), {}
    if kind == "pipe":
        options = dict(input=perfdata.pipe(records), text=False)
    elif kind == "gzip":
        Path("input").write_bytes(gzip.compress(Path("perf.data").read_bytes()))
    elif kind == "text":
        Path("input").write_text(ringside("script").stdout)
    else:
        os.mkdir("input")
        write_spike("input/perf.data.2026013114031200", last=12_400)
        write_spike("input/perf.data.2026013114033000", first=12_400)
    path = "-" if kind == "pipe" else "input"
    assert periods("symbol", "-i", path, "--time", "12.3s-12.6s", **options) == {"spike": 300 * MS}
    by_time = periods("time", "-i", path, **options)
    assert [time // MS for time, period in by_time.items() if period > 10 * MS] == [12_300, 12_400, 12_500]


def test_every_command_takes_the_range():
    write_spike()
    spike = "--time", "12.3s-12.6s"
    assert folded(*spike) == {"app;spike": 300}
    assert len(ringside("script", *spike).stdout.splitlines()) == 300
    assert "spike" in ringside("annotate", *spike).stdout.splitlines()[0]
    compared = json.loads(ringside("diff", "--json", *spike, "perf.data", "perf.data").stdout)
    assert [(row["symbol"], row["self"]["new"]) for row in compared["functions"]] == [("spike", 300 * MS)]


def test_the_time_of_day_is_local_and_may_pass_midnight(monkeypatch):
    write_spike()
    monkeypatch.setenv("TZ", "UTC")
    assert periods("symbol", "--time", "14:03:12.3-14:03:12.6") == {"spike": 300 * MS}
    assert periods("symbol", "--time", "14:03:20-") == {"steady": 1000 * MS}
    assert periods("symbol", "--time", "-14:03:01") == {"steady": 100 * MS}
    assert periods("symbol", "--time", "14:00-") == periods("symbol")
    monkeypatch.setenv("TZ", "EAST-2")
    assert periods("symbol", "--time", "16:03:12.3-16:03:12.6") == {"spike": 300 * MS}
    assert "from 16:03:00 EAST" in ringside("report", "--time", "14:03-14:04").stderr
    write_spike(clock=22 * 3600 - 5)
    assert periods("symbol", "--time", "23:59:58-00:00:01") == {"steady": 300 * MS}
    assert periods("symbol", "--time", "00:00:01-00:00:02") == {"steady": 100 * MS}


@pytest.mark.parametrize("text", ["3s-2s", "2s", "2s-2s", "2x-3s", "25:00-26:00", "14:03:12-14:03:10", "14:3-14:4"])
def test_a_bad_range_is_refused(text):
    write_spike()
    assert f"--time {text}: expected" in ringside("report", "--time", text, status=1).stderr


def test_what_lacks_times_says_so():
    write_spike(clock=None)
    assert "what time of day" in ringside("report", "--time", "14:03-14:04", status=1).stderr
    Path("stacks.folded").write_text("main;f 3\n")
    for option, value in ("--time", "1s-2s"), ("--time", "14:03-14:04"), ("--sort", "time"):
        assert re.search(
            "cannot (filter|sort) by", ringside("report", "-i", "stacks.folded", option, value, status=1).stderr
        )
    assert "needs --sort time" in ringside("report", "--time-quantum", "1s", status=1).stderr
    assert "record with --wall" in ringside("report", "--state", "blocked", status=1).stderr


@pytest.mark.parametrize("quantum", [[], ["--time-quantum", "1s"], ["--time-quantum", "7ms"]])
def test_sort_time_has_the_buckets_of_perf(quantum):
    write_spike()
    theirs = perf("report", "--stdio", "--no-children", "-n", "--sort", "time,symbol", *quantum).stdout
    assert counts("time,symbol", *quantum) == table(theirs)


def test_the_chart_names_the_spike_on_a_terminal_only():
    write_spike()
    screen = on_terminal("report").splitlines()
    bars, start, stop = re.fullmatch(r"0s (\S+) 30\.0s  peak [\d.]+ CPUs at --time (\S+)s-(\S+)s", screen[1]).groups()
    assert bars.count("█") == 1 and 11.5 <= float(start) <= 12.3 and 12.6 <= float(stop) <= 13.4
    assert list(periods("symbol", "--time", f"{start}s-{stop}s"))[0] == "spike"
    assert re.match(r"0s +█ +30\.0s", on_terminal("report", "--symbols", "spike").splitlines()[1])
    assert max(map(len, on_terminal("report", columns=60).splitlines())) <= 60
    assert "█" not in ringside("report").stdout + on_terminal("report", "--stdio")
    assert re.search(r"12\.300000\n.*12\.400000\n.*12\.500000\n", on_terminal("report", "--sort", "time", lines=12))


@pytest.fixture(scope="module")
def wall(shared_folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("wall") / "wall.data"
    ringside("record", "--wall", "-o", path, "--", program("spike.c"), 600, 150)
    return path


def test_waits_are_shared_among_buckets_exactly_as_ranges_cut_them(wall):
    by_time = periods("time", "-i", wall, "--time-quantum", "3ms")
    assert sum(by_time.values()) == sum(periods("state", "-i", wall).values())
    for first, last in (0, 3), (30, 99), (471, 540):
        within = sum(period for time, period in by_time.items() if first * MS <= time < last * MS)
        assert sum(periods("state", "-i", wall, "--time", f"{first}ms-{last}ms").values()) == within
    chosen = {time: period for time, period in by_time.items() if time // MS in (33, 39)}
    assert periods("time", "-i", wall, "--time-quantum", "3ms", "--time", "33ms-36ms 39ms-42ms") == chosen
    assert "give a longer" in ringside("report", "-i", wall, "--sort", "time", "--time-quantum", 1, status=1).stderr


def test_state_splits_a_wall_recording_in_every_format(wall):
    by_state = periods("state", "-i", wall)
    ringside("export", "--format", "pprof", "-i", wall, "-o", "wall.pb.gz")
    for state in "running", "blocked":
        for path in wall, "wall.pb.gz":
            assert periods("state", "-i", path, "--state", state) == {state: by_state[state]}
    assert list(periods("symbol", "-i", wall, "--state", "running"))[0] in ("spike", "steady")

    Path("wall.folded").write_text(ringside("export", "-i", wall).stdout)
    waiting = Counter({stack: weight for stack, weight in folded("-i", wall).items() if stack.endswith("[blocked]")})
    assert folded("-i", "wall.folded", "--state", "blocked") == folded("-i", wall, "--state", "blocked") == waiting

    Path("wall.txt").write_text(ringside("script", "-G", "-i", wall).stdout)
    for path in wall, "wall.txt":
        lines = ringside("script", "-G", "-i", path, "--state", "blocked,preempted").stdout.splitlines()
        assert len(lines) == len(re.findall("wait: (blocked|preempted)", Path("wall.txt").read_text())) > 0


def test_the_default_report_of_wall_time_has_no_rows_of_nothing():
    recording = Recording()
    recording.wait(7, "main;render", 0, 10_000)
    recording.run(7, "main;parse", 10_001, 10_004)
    recording.write(wall=True)
    for text in on_terminal("report"), ringside("report").stdout:
        assert re.findall(r"\[\.\] (\w+)", text) == ["render"] and "more rows" in text
    assert re.findall(r"\[\.\] (\w+)", ringside("report", "--focus", "^parse$").stdout) == ["parse"]


def test_latency_on_a_terminal_shows_the_worst_in_brief():
    record("-o", "perf.data", traced_program("documented.cpp", "-lstdc++"))
    whole = ringside("latency", "span", "-i", "perf.data").stdout
    brief = on_terminal("latency", "span", "-i", "perf.data")
    assert on_terminal("latency", "span", "-i", "perf.data", "--stdio") == whole
    assert brief.startswith(whole[: whole.index("\n#\n")]) and "--stdio" in brief.splitlines()[-1]
    assert "trace 2 of" not in brief and "\n# 2 of 3: " in brief and len(re.findall(r"\dus.: ", brief)) <= 8
