"""ringside-fleet, and the part of ringside that works for it."""

import gzip
import json
import os
import re
import shutil
import struct
import sys
from collections import Counter
from pathlib import Path

import perfdata
import pgo
import pytest
import spark
import tools
from perfdata import CALLCHAIN, USUAL, chain, comm, sample
from tools import ROOT, counts, folded, program, record, ringside, run

FLEET = ROOT / "fleet" / "ringside-fleet.py"
FIXTURES = ROOT / "tests" / "fixtures"
DUCKDB = spark.RUNTIME / "bin" / "duckdb"
NEW_YEAR = 1_893_456_000 * 10**9  # 2030-01-01
DAY = 86_400 * 10**9
BASE = 0x5500_0000_0000

needs_spark = pytest.mark.skipif(not DUCKDB.exists(), reason="needs Spark and DuckDB, from scripts/runtimes")


def write_recording(path, host, day, service, release, **samples):
    """So many samples of a millisecond in each of split.c's functions, under main."""
    binary = program("split.c")
    at = perfdata.symbols(binary)
    records = [comm(1, service, cgroup=f"/{service}"), perfdata.map_binary(1, binary, BASE)]
    for name, count in samples.items():
        stack = chain(BASE + at[name], BASE + at["main"] + 1)
        records += [sample(1, BASE + at[name], 100 + i, stack, period=10**6) for i in range(count)]
    features = {
        3: struct.pack("I", 8) + host.encode().ljust(8, b"\0"),
        29: struct.pack("IIQQ", 1, 1, NEW_YEAR + day * DAY, 0),
    }
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    perfdata.write(records, perfdata.attr(USUAL | CALLCHAIN), path, features, {"service": service, "release": release})


def write_small_fleet(folder):
    """The stored table holds these."""
    write_recording(f"{folder}/a.data", "web-1", 0, "web", "1.4", parse=30, render=10)
    write_recording(f"{folder}/b.data", "web-2", 0, "web", "1.4", parse=45, render=15)
    write_recording(f"{folder}/c.data", "web-1", 1, "web", "1.5", parse=8, render=12)
    write_recording(f"{folder}/d.data", "db-1", 1, "db", "9", parse=1, render=2)


def query(sql):
    return [tuple(row.values()) for row in json.loads(run(DUCKDB, "-json", "-c", sql).stdout or "[]")]


def totals(*inputs):
    document = json.loads(ringside("report", "--json", *inputs).stdout)
    return [(event["samples"], event["period"]) for event in document["events"] if event["samples"]]


def assert_same_profile(merged, *paths, keys="comm,dso,symbol"):
    inputs = [f"--input={path}" for path in paths]
    assert folded("-i", merged) == folded(*inputs) != {}
    assert counts(keys, "-i", merged) == counts(keys, *inputs)
    assert totals("-i", merged) == totals(*inputs)


def rows_of(*paths):
    """What an executor makes of some files, by kind."""
    Path("task").mkdir(exist_ok=True)
    names = [shutil.copy(path, f"task/{i}-{Path(path).name}")[5:] for i, path in enumerate(paths)]
    ringside("fleet-task", "ingest", *names, cwd="task")
    kinds = "recordings", "samples", "stacks", "frames", "counts"
    return {kind: list(map(json.loads, Path("task", kind).read_text().splitlines())) for kind in kinds}


@pytest.mark.parametrize("name", ["v1-languages", "v1-padded-arm64", "v1-stream", "v1-wall"])
def test_the_rows_of_a_recording_make_its_profile(name):
    path = FIXTURES / f"{name}.data"
    rows = rows_of(path)
    stacks = {stack["id"]: " ".join(map(str, stack["frames"])) for stack in rows["stacks"]}
    with open("frames", "w") as frames, open("samples", "w") as samples:
        for frame in rows["frames"]:
            texts = [frame["object"], frame["build_id"], *frame["inlined"], frame["function"]]
            print(
                frame["id"],
                int(frame["kernel"]),
                frame.get("address", 0),
                *(text or "" for text in texts),
                sep="\t",
                file=frames,
            )
        for row in rows["samples"]:
            for stack in row["stacks"]:
                print(
                    stack["samples"],
                    stack["period"],
                    stacks[stack["id"]],
                    row["state"],
                    row["comm"],
                    sep="\t",
                    file=samples,
                )
    Path("merged.pb.gz").write_bytes(ringside("fleet-task", "pprof", rows["samples"][0]["event"]).raw)
    assert_same_profile("merged.pb.gz", path, keys="state,comm,symbol")
    Path("frames").write_text("")
    assert "the table is damaged" in ringside("fleet-task", "pprof", "cycles", status=1).stderr


@pytest.mark.parametrize("how", ["addresses", "branches", "contexts"])
def test_counts_that_are_made_without_the_binary_give_profgens_profile(how):
    binary = pgo.clang_program(
        "optimisable.c", *(pgo.PROBES + tools.FRAME_POINTERS if how == "contexts" else pgo.LINES)
    )
    options = {"addresses": ["-e", "cpu-clock"], "branches": ["--pgo=software"], "contexts": ["--pgo=software", "-g"]}
    ringside("record", *options[how], "--", tools.own_copy(binary), pgo.ROUNDS)
    Path(binary.name).unlink()
    sums = Counter()
    for row in rows_of("perf.data", "perf.data")["counts"]:
        for count in row["counts"] if row["build_id"] == perfdata.build_id(binary) else []:
            sums[row["kind"], " ".join(map(str, count["offsets"]))] += count["count"]
    lines = "".join(f"{kind} {count} {offsets}\n" for (kind, offsets), count in sums.items()).encode()
    for form in "text", "gcov", "bolt":
        profgen = ["profgen", "--binary", binary, "--format", form, "-o", "-"]
        expected = ringside(*profgen, "-i", "perf.data", "-i", "perf.data").raw
        assert ringside(*profgen, "--fleet-counts", input=lines).raw == expected != b""
    assert "the table is damaged" in ringside(*profgen, "--fleet-counts", input=b"context 1 5\n", status=1).stderr


def test_no_part_of_a_recording_is_taken_for_the_whole():
    for name in "v1-labels", "v1-stream":
        whole = (FIXTURES / f"{name}.data").read_bytes()
        sizes = [*range(1, len(whole), len(whole) // 40), len(whole) - 1, len(whole) - 32]
        for size in sizes:
            Path(f"{size}.data").write_bytes(whole[:size])
        Path("cut.data.gz").write_bytes(gzip.compress(whole)[:-4])
        rows = rows_of("cut.data.gz", *(f"{size}.data" for size in sizes))
        assert [row for row in rows.pop("recordings") if "id" in row or "error" not in row] == []
        assert not any(rows.values())


@tools.needs_root
def test_events_have_names_that_hosts_agree_on():
    record("-e", "page-faults:u,minor-faults:u,minor-faults:uk", "-c", 1, "true")
    expected = {"page-faults", "minor-faults:u", "minor-faults:uk"}
    assert {row["event"] for row in rows_of("perf.data")["samples"]} == expected


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ("merge table", 2, "required: -o"),
        ("merge table -o x --form text", 2, "--form is not supported"),
        ("profgen table -o x --binary nowhere", 1, "cannot open nowhere"),
        ("profgen table -o x --binary /bin/true --format svg", 1, "--format svg is not supported"),
        ("profgen table -o x --binary /bin/true --pid 1", 1, "no other input or filter than --where"),
        ("ingest recordings table", 1, "this Python has no pyspark"),
    ],
)
def test_mistakes_are_found_before_spark_starts(arguments, status, message):
    assert message in run(sys.executable, "-S", FLEET, *arguments.split(), status=status).stderr


def test_an_executor_falls_back_on_its_own_ringside_or_says_what_it_needs():
    Path("sent").write_text("#!/bin/sh\necho 'libdw.so.1: cannot open shared object file' >&2; exit 127\n")
    Path("sent").chmod(0o755)
    Path("pyspark.py").write_text("class SparkFiles:\n    get = lambda name: 'sent'\n")
    choose = [sys.executable, "-B", "-c", "from ringside_fleet import tasks; print(tasks.choose_ringside())"]
    path = {"PYTHONPATH": FLEET.parent}
    assert run(*choose, env={**path, "PATH": tools.SHARED}).stdout == "ringside\n"
    said = run(*choose, env={**path, "PATH": Path.cwd()}, status=1).stderr
    assert "libdw.so.1" in said and "Install ringside's package" in said


@needs_spark
def test_the_manuals_queries_answer_from_a_stored_table():
    Path("table").symlink_to(FIXTURES / "v1-table")
    views, top, changes = re.findall(r"(?ms)^```sql\n(.*?)^```", (ROOT / "docs" / "fleet.md").read_text())[:3]
    assert query(views + top) == [
        ("db", "render", 0.002),
        ("db", "parse", 0.001),
        ("web", "parse", 0.083),
        ("web", "render", 0.037),
    ]
    assert query(views + changes) == [("render", 25, 60, 35), ("parse", 75, 40, -35)]


# The first time that it is given recordings, it kills the executor, which is the parent of its Python's daemon. The
# daemon then ends this script.
KILLER = """#!/bin/sh
parent() {{ sed 's/.*) . //; s/ .*//' /proc/"$1"/stat; }}
if [ "$2" = ingest ] && mkdir {folder}/killed 2>/dev/null; then
    executor=$(parent "$(parent $PPID)")
    grep -q CoarseGrainedExecutorBackend /proc/"$executor"/cmdline && touch {folder}/killed/done && kill -9 "$executor"
    exit 1
fi
exec {ringside} "$@"
"""


@pytest.fixture
def fleet(folder):
    """Runs ringside-fleet on a cluster whose first executor to read a recording is killed."""
    for name in "bin", "spark":
        Path(name).mkdir()
    Path("bin/ringside").write_text(KILLER.format(folder=folder, ringside=shutil.which("ringside")))
    Path("bin/ringside").chmod(0o755)

    def call(*arguments, status=0, fault=None):
        ended, said = cluster.run(*arguments, fault=fault)
        assert ended == status, said
        return said

    with spark.Cluster(folder / "spark", folder / "bin" / "ringside") as cluster:
        yield call


def assert_each_counts_once(recordings, samples):
    table = "read_parquet('ta[[]1]ble/{}/**/*.parquet')".format
    assert query(f"select count(*), count(distinct recording) from {table('recordings')}") == [(recordings,) * 2]
    assert query(f"select sum(samples)::int from {table('samples')}") == [(samples,)]
    for part in "stacks", "frames":
        assert query(f"select count(*) - count(distinct id) from {table(part)}") == [(0,)]


def ingest_through_every_fault(fleet, table):
    write_small_fleet("in/first")
    fleet("ingest", "in", table, fault="killed while publishing", status=spark.KILLED)
    assert Path("killed/done").exists() and not Path(table, "recordings").exists()

    # Files come, are renamed, copied and packed. Another run, which sees only some of them, commits first.
    odd = "in/x=1/10:00 %20,#[é]*.data"
    write_recording(odd, "web-3", 1, "web", "1.5", parse=100)
    write_recording("in/other/e.data", "web-4", 2, "web", "1.5", render=200)
    Path("in/first/a.data").rename("in/first/renamed.data")
    shutil.copy(odd, "in/twin.data")
    Path("in/b.data.gz").write_bytes(gzip.compress(Path("in/first/b.data").read_bytes()))
    shutil.copy(FIXTURES / "v1-padded-arm64.data", "in")
    Path("in/cut.data").write_bytes((FIXTURES / "v1-labels.data").read_bytes()[:-100])
    Path("in/empty.data").touch()
    Path("in/README").write_text("notes")
    known = Path("in/first/c.data")
    os.utime(known, ns=(0, known.stat().st_mtime_ns))
    said = fleet("ingest", "in", table, fault=["ingest", "in/oth*", table], status=3)
    arm64 = tools.samples("in/v1-padded-arm64.data")
    assert "added 1 recording with 200 samples\n" in said and "starts again" in said
    assert f"added 2 recordings with {100 + arm64} samples; 3 files repeated a recording; passed over 1 other" in said
    assert re.findall(r"skipped /.*/in/(\S+): it is (\w+)", said) == [
        ("empty.data", "empty"),
        ("cut.data", "unfinished"),
    ]
    assert known.stat().st_atime == 0
    assert_each_counts_once(7, 423 + arm64)
    assert len(list(Path(table, "recordings", "day=2030-01-01").iterdir())) == 1
    assert os.listdir(f"{table}/_staging") == [] and len(os.listdir(f"{table}/_commits")) == 3

    for name in "cut", "empty":
        Path(f"in/{name}.data").unlink()
    assert fleet("ingest", "in", table) == "ringside-fleet: added 0 recordings with 0 samples\n"
    assert len(os.listdir(f"{table}/_commits")) == 3


@needs_spark
@pytest.mark.unsanitized
def test_a_table_counts_each_recording_once_and_gives_any_slice(fleet):
    table = "ta[1]ble"
    ingest_through_every_fault(fleet, table)

    where = "labels['service'] = 'web' and time >= '2030-01-02' and host <> 'web-4'"
    fleet("merge", table, "--where", where, "--by", "host,cgroup", "-o", "web.pb.gz")
    assert_same_profile("web.pb.gz", "in/first/c.data", "in/twin.data", keys="host,cgroup,comm,dso,symbol")
    assert "several events; choose one with --event: cpu-clock, cycles" in fleet("merge", table, "-o", "x", status=1)
    assert "holds no samples" in fleet("merge", table, "--where", "host = 'none'", "-o", "x", status=1)
    assert "`hots` cannot be resolved" in fleet("merge", table, "--where", "hots = 1", "-o", "x", status=1)
    assert "a regular file" in fleet("merge", table, "-o", "in", status=1)

    profgen = ["--binary", program("split.c"), "--format", "text", "-o"]
    assert "wrote fleet.prof" in fleet("profgen", table, *profgen, "fleet.prof", "--where", "day < '2030-01-03'")
    ringside("profgen", *profgen, "plain.prof", "-i", "in/first", "-i", "in/twin.data")
    assert Path("fleet.prof").read_text() == Path("plain.prof").read_text() != ""

    fleet("merge", FIXTURES / "v1-table", "-o", "stored.pb.gz")
    assert folded("-i", "stored.pb.gz") == folded("-i", "in/first")
    Path(table, "_version-1").rename(f"{table}/_version-2")
    assert "version 2, which needs a later" in fleet("ingest", "in", table, status=1)
    assert "is not a table" in fleet("ingest", "in/other", "in/first", status=1)
    assert not Path("x").exists()
