"""`record --label`, cgroups and containers: in recordings, as sort keys and filters, and in exports."""

import json
import os
import signal
from collections import Counter
from pathlib import Path

import perfdata
import pytest
from perfdata import comm, fork, mmap, sample
from tools import IS_ROOT, ROOT, counts, perf_samples, record, ringside, samples, wait_until

FAULTS = ("-e", "page-faults", "-c", 1)
LABELS = ("--label", "service=web", "--label", 'note=a=b, "é"\n\x1b')
STORED = {"service": "web", "note": 'a=b, "é"\\x0a\\x1b'}
ID = "0123456789abcdef" * 4
DOCKER = f"/system.slice/docker-{ID}.scope"
MONITOR = f"/machine.slice/libpod-conmon-{ID}.scope"


def exported(*arguments, **options):
    lines = ringside("export", "--format", "jsonl", *arguments, **options).stdout.splitlines()
    return [json.loads(line) for line in lines]


def own_labels(*arguments, **options):
    rows = exported(*arguments, **options)
    return [{key: row.get("labels", {}).get(key) for key in STORED} for row in rows]


@pytest.mark.parametrize("options", [(), ("-z",), ("--threads",), ("-o", "-")], ids=str)
def test_each_layout_keeps_labels_and_perf_reads_it(options):
    done = record(*FAULTS, *LABELS, *options, "true")
    if done.raw:
        Path("perf.data").write_bytes(done.raw)
    found = own_labels()
    assert found and all(labels == STORED for labels in found)
    assert perf_samples() == samples()
    assert "# label : service=web\n" in ringside("report", "--header-only").stdout


@pytest.mark.parametrize("options", [("--switch-output",), ("--last", "1m")], ids=str)
def test_every_rotated_file_and_snapshot_has_labels(options, start):
    recorder = start("ringside", "record", *FAULTS, *LABELS, *options, "sh", "-c", "echo; read line")
    recorder.stdout.readline()
    for _ in range(2):
        before = set(Path().glob("perf.data.*"))
        recorder.send_signal(signal.SIGUSR2)
        wait_until(lambda: set(Path().glob("perf.data.*")) - before)
    recorder.communicate("\n", timeout=60)
    files = list(Path().glob("perf.data*"))
    assert len(files) >= 2
    for path in files:
        assert "# label : service=web\n" in ringside("report", "--header-only", "-i", path).stdout


def test_a_stored_recording_keeps_its_labels_when_it_is_cut_and_repaired():
    whole = (ROOT / "tests" / "fixtures" / "v1-labels.data").read_bytes()
    Path("perf.data").write_bytes(whole)
    expected = {"cgroup": "/", "host": "web-1", "release": "1.4", "service": "web"}
    assert {(row["host"], str(row["labels"])) for row in exported()} == {("web-1", str(expected))}
    Path("perf.data").write_bytes(whole[:72] + bytes(32) + whole[104:])
    assert "unfinished" in ringside("report").stderr and exported()[0]["labels"] == expected
    ringside("repair")
    assert exported()[0]["labels"] == expected


def write_two_services():
    Path("both").mkdir()
    for pid, (service, cgroup) in enumerate([("web", DOCKER), ("db", MONITOR)], 1):
        records = [comm(pid, service, cgroup=cgroup), mmap(pid, 0x1000, 0x1000, "/a"), fork(9, pid, 5)]
        records += [sample(9, 0x1100, 10 + i) for i in range(pid)] + [sample(7, 0x1100, 20)]
        perfdata.write(records, path=f"both/{service}.data", labels={"service": service, "time": "noon"})


@pytest.mark.parametrize("source", ["both", "both.pb.gz"])
def test_labels_sort_and_filter_recordings_and_their_pprof(source):
    write_two_services()
    ringside("export", "--format", "pprof", "-i", "both", "-o", "both.pb.gz")
    assert counts("service", "-i", source) == {"web": 2, "db": 3}
    assert counts("label:time", "-i", source) == {"noon": 5}
    assert counts("cgroup", "-i", source) == {DOCKER: 1, MONITOR: 2, "[unknown]": 2}
    assert counts("service,container", "-i", source) == {f"web {ID}": 1, "web [none]": 1, "db [none]": 3}
    for labels, expected in [
        (["service=db"], {"db": 3}),
        (["service=db", "service=web"], {"web": 2, "db": 3}),
        (["service=web", f"container={ID}", "host=far-off"], {"web": 1}),
        (["cgroup="], {"web": 1, "db": 1}),
        (["service=we"], {}),
    ]:
        assert counts("service", "-i", source, *(f"--label={label}" for label in labels)) == expected
    rows = json.loads(ringside("report", "--json", "--sort", "service,container", "-i", source).stdout)
    cells = {(row["service"], row["container"]) for row in rows["events"][0]["rows"]}
    assert cells == {("web", ID), ("web", None), ("db", None)}
    said = ringside("report", "--sort", "servise", "-i", source, status=1).stderr
    assert "no sample has the label 'servise'" in said


def test_each_sample_has_its_labels_in_json():
    write_two_services()
    rows = exported("--rows", "samples", "-i", "both")
    assert Counter(row.get("labels", {}).get("cgroup") for row in rows) == {DOCKER: 1, MONITOR: 2, None: 2}
    assert {"cgroup": DOCKER, "container": ID, "service": "web", "time": "noon"} in [row.get("labels") for row in rows]


@pytest.mark.parametrize(
    "labels, message",
    [
        (["web"], "takes KEY=VALUE"),
        (["a b=c"], "a key is letters"),
        (["a="], "has no value"),
        (["a=1", "a=2"], "given twice"),
        (["pid=1"], "a sample's own"),
        (["a=" + "x" * 40000], "over the limit"),
    ],
    ids=range(6),
)
def test_a_bad_label_is_refused(labels, message):
    assert message in record(*(f"--label={label}" for label in labels), "true", status=2).stderr


@pytest.mark.parametrize("options", [(), ("--no-cmdline",)], ids=str)
def test_a_process_has_the_cgroup_that_it_was_started_in(options, start):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [m[1] for m in mounts if "perf_event" in m[3]] + [m[1] for m in mounts if m[2] == "cgroup2"]
    if not (IS_ROOT and roots and os.access(roots[0], os.W_OK)):
        pytest.skip("needs a writable cgroup hierarchy")
    group = Path(roots[0]) / f"ringside-{os.getpid()}-{ID}.scope"
    group.mkdir()
    recorder = start("ringside", "record", *FAULTS, *options, "sh", "-c", f"echo $$ > {group}/cgroup.procs; exec cat")
    stored = f"/{group.name}\0".encode()
    try:
        wait_until(lambda: Path("perf.data").exists() and stored in Path("perf.data").read_bytes())
    finally:
        recorder.communicate("", timeout=60)
        group.rmdir()
    assert f"cat /{group.name} {ID}" in counts("comm,cgroup,container")
    assert set(counts("comm", "--label", f"container={ID}")) <= {"cat", "sh"}


def test_json_lines_of_a_recording_without_labels_have_no_key_for_them():
    rows = exported("-i", ROOT / "tests" / "fixtures" / "v1-stream.data")
    assert rows and not any("labels" in row for row in rows)
