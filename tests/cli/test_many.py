"""Several inputs, and folders of them, as one profile."""

import gzip
import os
import resource
import shutil
import struct
from collections import Counter
from pathlib import Path

import perfdata
import pytest
from perfdata import comm, sample
from tools import counts, folded, perf_record, program, record, ringside, samples

BASE = 0x400000


def write(path, binary, hits, host="alpha", base=BASE, **options):
    """A recording with so many samples in each function."""
    places = perfdata.symbols(binary)
    records = [comm(1, "job"), perfdata.map_binary(1, binary, base)]
    records += [sample(1, base + places[name], 1 + i) for name, count in hits.items() for i in range(count)]
    perfdata.write(records, path=path, features={3: struct.pack("I", 16) + host.encode().ljust(16, b"\0")}, **options)


@pytest.fixture
def fleet():
    os.mkdir("fleet")
    split = program("split.c")
    write("fleet/a.data", split, {"parse": 3, "render": 1})
    write("fleet/b.data", Path(shutil.copy(split, "renamed")).resolve(), {"parse": 5}, "beta", 2 * BASE)
    write("fleet/c", split, {"render": 7})


def rows(*arguments):
    lines = ringside("report", "--no-children", "-n", *arguments).stdout.splitlines()
    return [line.split()[1:] for line in lines if not line.startswith("#")]


def test_a_binary_is_one_by_its_build_id_wherever_it_lay(fleet):
    expected = [["8", "job", "split", "[.]", "parse"], ["8", "job", "split", "[.]", "render"]]
    assert rows("-i", "fleet") == rows("-i", "fleet/a.data", "-i", "fleet/b.data", "-i", "fleet/c") == expected
    assert counts("host", "-i", "fleet") == {"alpha": 11, "beta": 5}
    assert counts("file", "-i", "fleet") == {"fleet/a.data": 4, "fleet/b.data": 5, "fleet/c": 7}
    assert counts("host,file", "-i", "fleet/c") == {"alpha fleet/c": 7}
    assert samples("fleet") == 16
    assert "50.00%" in ringside("report", "--stdio", "--symbols", "parse", "-i", "fleet").stdout


def test_two_builds_of_one_name_each_keep_their_own_symbols():
    write("old.data", program("split.c"), {"parse": 2})
    write("new.data", program("split.c", "-O0"), {"parse": 1, "render": 4})
    assert rows("-s", "sym", "-i", ".") == [["4", "[.]", "render"], ["2", "[.]", "parse"], ["1", "[.]", "parse"]]


@pytest.mark.threaded
def test_the_total_is_the_sum_of_the_parts_whatever_their_kind():
    os.mkdir("all")
    work = ["--", program("split.c"), 60]
    record("-o", "all/plain.data", *work)
    record("-z", "-o", "all/zstd.data", *work)
    Path("all/packed.gz").write_bytes(gzip.compress(record("-o", "-", *work).raw))
    perf_record("--threads", "-g", "-o", "all/threads", *work)
    perf_record("--call-graph", "dwarf", "-o", "all/dwarf.data", *work)
    Path("all/text").write_text(ringside("script", "-i", "all/plain.data").stdout)
    parts = [folded("-i", path) for path in Path("all").iterdir()]
    assert all(parts) and folded("-i", "all") == sum(parts, Counter())
    assert len([row for row in rows("-i", "all", "--dsos", "split") if row[-1] == "spin"]) <= 1
    reports = {ringside("report", "-g", "-i", "all", "--jobs", jobs).stdout for jobs in (1, 2, 7)}
    assert len(reports) == 1


def test_many_recordings_merge_with_few_descriptors():
    write("0.data", program("split.c"), {"parse": 2, "render": 1})
    for number in range(1, 120):
        shutil.copy("0.data", f"{number}.data")
    limited = dict(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24)))
    assert folded("-i", ".", "--jobs", 64, **limited) == {"job;parse": 240, "job;render": 120}


def test_what_a_folder_holds_besides_recordings_is_passed_over_and_said(fleet):
    shutil.copy("fleet/a.data", "fleet/a.data.old")
    Path("fleet/README").write_text("Run number 12\n")
    os.mkfifo("fleet/pipe")
    os.mkdir("fleet/logs")
    done = ringside("report", "-i", "fleet")
    assert "16 samples" in done.stdout
    assert "not a recording: README, logs, pipe" in done.stderr and "replaced: a.data.old" in done.stderr
    assert "holds no recording" in ringside("report", "-i", "fleet/logs", status=1).stderr
    assert "are one file" in ringside("report", "-i", "fleet", "-i", "fleet/c").stderr


def test_recordings_named_like_a_directorys_parts_are_still_several(fleet):
    for old, new in ("a.data", "data"), ("b.data", "data.0"), ("c", "data.1"):
        os.rename(f"fleet/{old}", f"fleet/{new}")
    assert counts("host", "-i", "fleet") == {"alpha": 11, "beta": 5}


def test_every_bad_input_is_named_and_nothing_is_printed(fleet):
    Path("fleet/empty.data").touch()
    assert "fleet/empty.data: it is empty" in ringside("script", "-i", "fleet", status=1).stderr
    os.mkfifo("fleet/fifo.data")
    Path("fleet/cut").write_bytes(Path("fleet/c").read_bytes()[:50])
    done = ringside("export", "-i", "fleet", "-i", "absent", "-o", "out", status=1)
    assert all(f"{name}: " in done.stderr for name in ("empty.data", "fifo.data", "fleet/cut", "absent"))
    assert "4 of the 7 inputs" in done.stderr and not Path("out").exists()


def test_events_merge_by_name_without_modifiers():
    lines = {"a": ["cycles:u"], "b": ["cycles"], "c": ["faults:u", "faults:k"]}
    for name, events in lines.items():
        Path(name).write_text("".join(f"job 1 1.0: 5 {event}: 10 work (/bin/job)\n" for event in events))
    titles = [line for line in ringside("report", "-i", ".").stdout.splitlines() if "sample" in line]
    assert titles == ["cycles: 2 samples", "faults:u: 1 sample", "faults:k: 1 sample"]


def test_script_and_headers_take_inputs_one_after_another(fleet):
    paths = sorted(Path("fleet").iterdir())
    for command in ["script"], ["report", "--header-only"]:
        each = [ringside(*command, "-i", path).stdout for path in paths]
        assert ringside(*command, "-i", "fleet").stdout == "".join(each)


def test_profgen_sums_a_folder(fleet):
    command = ["profgen", "--binary", program("split.c"), "--format", "text", "-o", "-"]
    each = [word for path in sorted(Path("fleet").iterdir()) for word in ("--perfdata", path)]
    whole = ringside(*command, "--perfdata", "fleet").stdout
    assert whole == ringside(*command, *each).stdout != ringside(*command, *each[:2]).stdout


def test_no_member_is_written_over(fleet):
    assert "write over" in ringside("export", "-i", "fleet", "-o", "fleet/b.data", status=1).stderr
    assert samples("fleet") == 16
