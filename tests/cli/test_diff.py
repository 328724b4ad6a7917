import re
import shutil
import struct
from pathlib import Path

import perfdata
import pytest
import tools
from texts import write_folded, write_script
from tools import own_copy, program, record, ringside

AMOUNT = r"[\d.,]+(?: m?s)?"
ROW = re.compile(rf"^ +({AMOUNT}) +({AMOUNT}) +[+-]{AMOUNT} +\S+ +(\w+) +(?:(\S+)  +)?(.*)$", re.M)


def rows(*arguments, **options):
    """{function: (old, new, verdict)} of the self times, unless the arguments say otherwise."""
    text = ringside("diff", "--no-children", "--percent-limit", "0", *arguments, **options).stdout
    found = ROW.findall(text)
    assert len({row[4] for row in found}) == len(found), text
    return {name: (old, new, verdict) for old, new, verdict, _, name in found}


def pair(old, new):
    return write_folded("old", old), write_folded("new", new)


@pytest.fixture(scope="module")
def runs(shared_folder):
    """Two builds under two names, sampled at two rates. In the second, parse() does three times the work."""
    old, new = tools.SHARED / "diff-old.data", tools.SHARED / "diff-new.data"
    record("-o", old, "-F", "999", "--", own_copy(program("workload.c"), tools.SHARED / "app-1"), 150, 200)
    record("-o", new, "-F", "2500", "--", own_copy(program("workload.c", "-O1"), tools.SHARED / "app-2"), 450, 200)
    return old, new


@pytest.mark.threaded
def test_a_tripled_function_is_flagged_and_an_unchanged_one_is_not(runs):
    found = rows(*runs)
    assert (found["parse"][2], found["render"][2]) == ("slower", "noise")
    assert rows(*reversed(runs))["parse"][2] == "faster"
    assert ROW.search(ringside("diff", *runs).stdout)[5] == "parse"


def test_the_gate_on_real_runs(runs):
    assert "above the limit of 20%" in ringside("diff", "--fail-above", "20", *runs, status=1).stderr
    ringside("diff", *runs, "--fail-above=300")
    ringside("diff", *reversed(runs), "--fail-above", "0")
    ringside("diff", *runs, "--fail-above", "0", "--symbols", "render")


def test_the_inputs_default_to_the_last_two_recordings(runs):
    shutil.copy(runs[0], "perf.data.old")
    shutil.copy(runs[1], "perf.data")
    assert rows() == rows(*runs) == rows("perf.data.old", "-", input=runs[1].read_bytes())


def test_a_recording_matches_its_own_text(runs):
    Path("script").write_bytes(ringside("script", "-i", runs[0]).raw)
    Path("folded").write_bytes(ringside("export", "-i", runs[0], "--no-inline").raw)
    for text in "script", "folded":
        found = rows(text, runs[0])
        assert found["parse"][0] == found["parse"][1] and {row[2] for row in found.values()} == {"noise"}
    assert "as if taken at one rate" in ringside("diff", "folded", runs[0]).stderr


def folders(old, new):
    """Each run is a count of samples in f(), or stacks."""
    for folder, runs in ("old", old), ("new", new):
        Path(folder).mkdir()
        for number, run in enumerate(runs):
            write_folded(f"{folder}/{number}.folded", run if isinstance(run, dict) else {"main;f": run})
    return "old", "new"


def write_run(path, count, start=0, event_id=1, command=("ringside", "record"), host="a", boot=None):
    """A recording of `count` ms, from `start` ms on, by a recorder whose event had that id."""

    def feature(number, data):
        return perfdata.record(80, perfdata.words(number) + data + bytes(-len(data) % 8))

    line = b"".join(struct.pack("I", len(padded)) + padded for padded in map(perfdata.padded, command))
    samples = [perfdata.sample(1, 16, (start + time) * 10**6, period=10**6) for time in range(1, count + 1)]
    name = perfdata.padded(host)
    records = [feature(3, struct.pack("I", len(name)) + name), feature(11, struct.pack("I", len(command)) + line)]
    if boot:
        records.append(feature(29, struct.pack("IIQQ", 1, 1, boot * 10**9, 0)))
    records += samples
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(perfdata.pipe(records, perfdata.attr() + perfdata.words(event_id)))


def total(*arguments):
    return re.search(r"(?m)^Total +(.*?):", ringside("diff", *arguments).stdout)[1]


def test_equally_many_runs_are_summed():
    done = ringside("diff", *folders([500, 500], [750, 750]))
    assert "; 2 runs\n" in done.stdout and "mean" not in done.stdout + done.stderr
    assert rows("old", "new") == {"f": ("1,000", "1,500", "slower")}


def test_unequally_many_runs_are_compared_by_their_means():
    done = ringside("diff", "--fail-above", "10", *folders([990, 1000, 1010], [1440, 1460]), status=1)
    assert "3 runs, whose mean" in done.stdout and "3 and 2 runs" in done.stderr and "grew by 45.0%" in done.stderr
    assert rows("old", "new") == {"f": ("1,000", "1,450", "slower")}
    assert rows("old/1.folded", "old") == {"f": ("1,000", "1,000", "noise")}


@pytest.mark.parametrize(
    "old, new, status",
    [
        ([7000, 10000, 13000], [9000, 12000, 15000], 0),
        ([9900, 10000, 10100], [11900, 12000, 12100], 1),
        ([7000, 10000, 13000], [12000], 0),
        ([10000], [9000, 15000], 0),
        ([7000, 10000, 13000], [27000, 33000], 1),
        ([100, 100], [112, 112], 0),
        ([1000, 1600, 1300], [1200, 1700, 1500], 0),
        ([100, 100], [200, 410], 1),
        ([100, 100], [200, 41000], 1),
        ([100, 100], [120, 410], 0),
        ([10000, 10000], [10900, 41000], 0),
        ([10000, 10000, 10000], [11100, 41000], 1),
    ],
)
def test_the_spread_of_the_runs_is_noise(old, new, status):
    done = ringside("diff", "--fail-above", "10", *folders(old, new), status=status)
    assert ("), slower;" if status else "), within noise") in done.stdout
    assert ("passes only because" in done.stderr) == (status == 0)


def test_runs_that_lie_apart_have_changed_whatever_their_spread():
    old, new = folders([10000, 10000], [10900, 41000])
    assert "), slower;" in ringside("diff", old, new).stdout
    assert "), faster;" in ringside("diff", new, old).stdout
    ringside("flame", "--base", old, "-i", new, "-o", "flame.svg")
    assert re.search(r"all \(.*\), slower\)", Path("flame.svg").read_text())
    assert not ringside("diff", "--fail-above", "200", old, new).stderr


def test_each_function_has_its_own_spread():
    old = [{"main;steady": 5000, "main;erratic;leaf": count} for count in (2000, 5000, 8000)]
    new = [{"main;steady": 6000, "main;erratic;leaf": count} for count in (4000, 8000)]
    changes = {"steady": ("5,000", "6,000", "slower"), "leaf": ("5,000", "6,000", "noise")}
    assert rows(*folders(old, new)) == changes
    assert rows("--children", "old", "new")["erratic"] == changes["leaf"]


def test_a_series_is_one_run_and_two_under_one_name_are_two():
    write_run("whole", 300)
    for piece in range(3):
        write_run(f"series/perf.data.202601311200000{piece}", 100, start=100 * piece)
    write_run("series/perf.data.old", 900, event_id=9)
    assert total("whole", "series") == "300 ms to 300 ms"
    write_run("series/perf.data.2026013113000000", 250, start=1000, event_id=2)
    write_run("series/perf.data", 250, start=1250, event_id=2)
    assert total("whole", "series") == "300 ms to 400 ms"


@pytest.mark.parametrize("proof", [{"boot": 1}, {"command": ("perf", "record", "--switch-output=1s")}])
def test_a_series_is_known_by_its_contents_and_a_copy_is_another_run(proof):
    write_run("whole", 300)
    for piece, name in enumerate(("x", "y.data", "z")):
        write_run(f"series/{name}", 100, start=100 * piece, **proof)
    done = ringside("diff", "whole", "series")
    assert "; 3 files in 1 run\n" in done.stdout and "one run" not in done.stderr
    for name in "x", "y.data", "z":
        shutil.copy(f"series/{name}", f"series/copy-{name}")
    assert "; 6 files in 2 runs" in ringside("diff", "whole", "series").stdout
    assert total("whole", "series") == "300 ms to 300 ms"


def test_ids_that_come_again_after_a_boot_are_another_run():
    for boot in 1, 2:
        write_run(f"runs/perf.data.202601311200000{boot}", 100, start=100 * boot, boot=boot)
    assert "; 2 runs\n" in ringside("diff", "runs", "runs").stdout


@pytest.mark.parametrize(
    "name, is_series",
    [
        ("p.202601311200{}000", True),
        ("p.202601311200{}000.folded", True),
        ("p.202602311200{}000", False),
        ("p.179838000000{}000", False),
        ("p.202601311200{}000x", False),
    ],
)
def test_text_is_a_series_by_its_names_and_that_is_said(name, is_series):
    Path("runs").mkdir()
    names = [write_folded("runs/" + name.format(piece), {"main;f": 100}) for piece in range(3)]
    done = ringside("diff", write_folded("whole", {"main;f": 300}), "runs")
    assert f"Total  300 to {300 if is_series else 100}:" in done.stdout
    assert (f"3 files, {names[0]} to {names[2]}, are taken as one run: their names" in done.stderr) == is_series


def test_snapshots_that_overlap_are_told():
    for piece in range(2):
        write_run(f"snapshots/perf.data.202601311200000{piece}", 100, start=50 * piece)
    assert "overlap in time" in ringside("diff", "snapshots", "snapshots").stderr


def scramble(folder):
    """Gives the files names that say nothing, and counts them."""
    paths = list(Path(folder).iterdir())
    for number, path in enumerate(paths):
        path.rename(path.with_name(str(number)))
    return len(paths)


def test_real_series_and_directories_are_one_run_each():
    Path("runs").mkdir()
    for options in ["--switch-output=100ms"], ["--switch-output=100ms"], ["--threads"]:
        record(*options, "-o", f"runs/{options[0][2]}.data", "--", program("split.c"), 400)
    done = ringside("diff", "runs", "runs")
    assert f"; {scramble('runs')} files in 3 runs\n" in done.stdout and "overlap" not in done.stderr
    assert ringside("diff", "runs", "runs").stdout.splitlines()[:3] == done.stdout.splitlines()[:3]


def test_perfs_series_is_one_run():
    Path("runs").mkdir()
    for _ in range(2):
        tools.perf_record("--switch-output=1s", "-o", "runs/perf.data", "--", program("split.c"), 1200)
    files = scramble("runs")
    assert f"; {files} files in 2 runs\n" in ringside("diff", "runs", "runs").stdout


def test_the_ranks_of_a_job_are_one_run():
    command = "ringside", "record", "-o", "%h.%r.data", "--", "app"
    write_run("whole", 600)
    for rank, count in enumerate((100, 200, 300)):
        write_run(f"jobs/a.{rank}.data", count, start=rank, command=command)
        write_run(f"apart/{rank}.data", count, command=("ringside", "record", "--", "date", "-u", "+%h"))
    assert total("whole", "jobs") == "600 ms to 600 ms"
    assert "jobs/a.0.data to jobs/a.2.data, are taken as one run" in ringside("diff", "whole", "jobs").stderr
    assert total("whole", "apart") == "600 ms to 200 ms"
    write_run("jobs/a.9.data", 400, start=5000, command=command)
    assert total("whole", "jobs") == "600 ms to 500 ms"


@pytest.mark.parametrize(
    "option, names, hosts, runs",
    [
        ("perf.%h.data", "1 2 3 4", "aaaa", "4 runs"),
        ("perf.%h.data", "1 2 3 4", "abcd", "4 files in 1 run"),
        ("perf.%h.data", "1 2 3 4", "aabb", "4 files in 2 runs"),
        ("%h.%p", "a.1 a.2 a.3 a.4", "aaaa", "4 runs"),
        ("perf.%r.data", "1 2 3 4", "aaaa", "4 runs"),
        ("out/%p.%r", "1.0 2.0 3.0 4.0", "aaaa", "4 runs"),
        ("--output=%p.%r", "1.0 2.1 3.0 4.1", "aaaa", "4 files in 2 runs"),
        ("-qo%h-%r", "a-0.data a-1.data a-10.data b-11.data", "aaab", "4 files in 1 run"),
    ],
)
def test_a_job_has_each_host_and_rank_once(option, names, hosts, runs):
    command = "ringside", "record", *(() if option[0] == "-" else ("-o",)), option
    for number, (name, host) in enumerate(zip(names.split(), hosts)):
        write_run(f"runs/{name}", 100, start=number, event_id=number + 1, command=command, host=host)
    done = ringside("diff", "runs", "runs")
    assert f"; {runs}\n" in done.stdout and ("ranks or hosts" in done.stderr) == ("files" in runs)


def test_a_run_without_samples_does_not_pass_for_a_fast_one():
    for name, count in {"old/1.data": 100, "new/1.data": 200, "new/2.data": 0}.items():
        write_run(name, count)
    assert "new/2.data: " in ringside("diff", "old", "new").stderr
    assert "new/2.data: --fail-above" in ringside("diff", "--fail-above", "5", "old", "new", status=2).stderr


def test_a_full_output_is_trouble_and_not_growth():
    pair({"f": 100}, {"f": 900})
    for arguments in "old new", "--fail-above 1 old new", "--help":
        assert "No space left" in tools.run("sh", "-c", f"ringside diff {arguments} >/dev/full", status=2).stderr


@pytest.mark.parametrize(
    "old, new, limit, status",
    [
        (10000, 11001, "10", 1),
        (10000, 11000, "10%", 0),
        (100, 120, "10", 0),
        (10000, 5000, "0", 0),
        (10000, 40000, "250", 1),
    ],
)
def test_the_gate_needs_both_the_limit_and_more_than_noise(old, new, limit, status):
    ringside("diff", "--fail-above", limit, *pair({"f": old}, {"f": new}), status=status)


def test_errors_never_look_like_growth():
    old, new = pair({"f": 100}, {"f": 900})
    Path("damaged").write_bytes(b"PERFILE2" + bytes(20))
    faults = write_script("faults", ("app 1/1", "f", 5), event="page-faults")
    clock = write_script("clock", ("app 1/1", "f", 5))
    for arguments, message in [
        ((old, "absent"), "absent"),
        (("damaged", new), "damaged"),
        ((old, new, new), "unexpected argument"),
        (("-", "-"), "only one"),
        ((old, new, "--fail-above", "-1"), "percentage"),
        ((old, new, "--compute", "ratio"), "--compute is not supported"),
        ((old, new, "--symbols", "g"), "no samples to judge"),
        ((clock, faults), "cannot compare cpu-clock in clock with page-faults in faults"),
    ]:
        done = ringside("diff", "--fail-above", "1", *arguments, status=2)
        assert message in done.stderr and not done.stdout


def test_names_match_across_compilers():
    names = {
        "a": ("a.isra.0", "a.constprop.3.isra.1"),
        "b": ("b.llvm.123456", "b.llvm.987"),
        "c": ("c.part.0", "c"),
        "d": ("d.lto_priv.0", "d.__uniq.1234"),
        "e(int)": ("e(int) [clone .cold]", "e(int)"),
        "f": ("f.cold", "f"),
        "g": ("g.12", "g"),
        "rust::old": ("rust::old::h0123456789abcdef", "rust::old::hfedcba9876543210.llvm.5"),
        "rust::new": ("rust[1a2b3c4d5e6f7a8b]::new", "rust[99aa88bb77cc66dd]::new"),
        "memcpy": ("memcpy@GLIBC_2.2.5", "memcpy@@GLIBC_2.14"),
        "pkg.cold": ("pkg.cold",) * 2,
        "pkg.run.func1": ("pkg.run.func1",) * 2,
        "pkg.run.func1.2": ("pkg.run.func1.2",) * 2,
    }
    sides = [{f"app-{side};start;{both[side]}": 100 for both in names.values()} for side in (0, 1)]
    assert rows(*pair(*sides)) == {name: ("100", "100", "noise") for name in names}
    assert set(rows("--children", "old", "new")) == {"start", *names}


def test_namesakes_in_objects_that_both_have_stay_apart():
    def side(path, library, in_app):
        stacks = [("init", in_app), ("init in /lib/libz.so", 100), (f"moved in /lib/{library}", 100)]
        return write_script(path, *(("app 1/1", *each) for each in stacks))

    text = ringside("diff", side("old", "liba.so.1", 100), side("new", "liba.so.2", 300)).stdout
    expected = [("slower", "app", "init"), ("noise", "libz.so", "init"), ("noise", "liba.so.2", "moved")]
    assert [row[2:] for row in ROW.findall(text)] == expected


def test_what_a_slow_rate_would_miss_is_noise():
    old = write_script("old", ("app 1/1", "f", 50), ("app 1/1", "fluke", 1), period=10_000_000)
    new = write_script("new", ("app 1/1", "f", 5000), ("app 1/1", "brief", 60), period=100_000)
    assert rows(old, new) == {
        "f": ("500 ms", "500 ms", "noise"),
        "fluke": ("10 ms", "0 ms", "noise"),
        "brief": ("0 ms", "6.0 ms", "noise"),
    }


def test_the_caller_of_a_shared_helper_is_blamed():
    old, new = ({"main;parse;work": count, "main;render;work": 500} for count in (500, 1500))
    callers = ringside("diff", *pair(old, new)).stdout.split("what a function calls")[1]
    assert [(row[2], row[4]) for row in ROW.findall(callers)] == [("slower", "parse")]


def test_escape_codes_stay_text():
    Path("old").write_bytes(b"main;\x1b[2J\xff 100\n")
    assert set(rows("old", "old")) == {r"\x1b[2J\xff"}


def test_cycles_at_a_frequency_compare_with_a_clock():
    cycles = bytearray(perfdata.attr(flags=perfdata.SAMPLE_ID_ALL | 1 << 10))
    cycles[0] = 0
    samples = [perfdata.sample(1, 16, time, period=3_000_000) for time in range(400)]
    perfdata.write(samples, bytes(cycles), path="cycles")
    clock = write_script("clock", ("app 1/1", "f", 100), period=2_000_000)
    assert "200 ms to 400 ms" in ringside("diff", clock, "cycles").stdout
    assert "1,200,000,000 to 1,200,000,000" in ringside("diff", "cycles", "cycles").stdout


def test_stripped_code_that_moved_is_compared_in_bulk():
    """In user code alone, since the kernel's part in starting a program differs from run to run."""
    record("-e", "cpu-clock:u", "-o", "old", "--", own_copy(program("workload.c", "-s"), "one"), 100, 100)
    record("-e", "cpu-clock:u", "-o", "new", "--", own_copy(program("workload.c", "-s", "-O1"), "two"), 100, 100)
    found = rows("old", "new")
    assert "[two]" in found and {row[2] for row in found.values()} == {"noise"}
