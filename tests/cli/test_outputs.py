"""The user's files: an output is replaced only on success, and only a recording is ever removed."""

import os
import re
import resource
import shutil
import signal
import stat
from pathlib import Path

import pytest
from library import traced_program
from tools import AS_USER, counts, needs_root, perf_samples, program, record, ringside, run, samples
from tools import wait_for_samples, wait_until

RECORD = ["ringside", "record", "-e", "cpu-clock:u"]
EXPORTS = [f"export --format {name}" for name in ("folded", "pprof", "trace", "jsonl")]
TEXT = "".join(f"job 1 [000] 1.{n:06}: 5 cycles: 10 work (/bin/job)\n" for n in range(50000))


def tree():
    """Everything under the current folder, hidden files included."""
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*") if ".debug" not in path.parts}


def holders(text):
    return [name for name, contents in tree().items() if contents == text.encode()]


def unrunnable():
    """It passes for a program until the exec."""
    Path("broken").write_text("#!/no/such/interpreter\n")
    Path("broken").chmod(0o755)
    return "./broken"


@pytest.mark.parametrize("flags", ["", "--threads", "--last 1s", "--switch-output"])
@pytest.mark.parametrize("name", ["data.2024.csv", "data.0", "data", ".notes"])
def test_a_folder_of_the_users_is_refused(flags, name):
    Path("results").mkdir()
    Path("results", name).write_text("precious")
    assert "more than a recording" in record(*flags.split(), "-o", "results", "true", status=1).stderr
    assert tree() == {"results": False, f"results/{name}": b"precious"}


@pytest.mark.parametrize("name", ["data.2024", "data.7.csv", ".notes", "next"])
def test_a_recording_that_the_user_has_added_to_is_never_removed(name):
    record("--threads", "true")
    name = f"data.{len(os.listdir('perf.data')) - 1}" if name == "next" else name
    Path("perf.data", name).write_text("precious words")
    Path("perf.data").rename("perf.data.old")
    for _ in range(3):
        record("--threads", "true")
    assert holders("precious words") == [f"perf.data.old/{name}"]
    assert sorted(os.listdir()) == ["perf.data", "perf.data.1.old", "perf.data.old"]


def test_a_file_that_is_no_recording_is_moved_aside_once_and_then_stays():
    Path("notes").write_text("precious")
    said = [record("-o", "notes", "true").stderr for _ in range(3)]
    assert holders("precious") == ["notes.old"] and sorted(os.listdir()) == ["notes", "notes.1.old", "notes.old"]
    assert "notes.1.old" in said[1] and ".old" not in said[0]


def test_a_file_in_place_of_a_rotated_one_is_not_removed(start):
    recorder = start(*RECORD, "--switch-output", "--switch-max-files", 1, "--", "cat")
    wait_until(Path("perf.data").exists)
    recorder.send_signal(signal.SIGUSR2)
    first = Path(recorder.stderr.readline().split()[-1])
    first.write_text("precious")
    recorder.communicate()
    assert recorder.returncode == 0 and first.read_text() == "precious"


@pytest.mark.parametrize("command", ["record", "record --threads", "record --switch-output", "flame", "latency span"])
def test_a_command_that_cannot_be_run_leaves_both_earlier_recordings(command):
    broken = unrunnable()
    for _ in range(2):
        record("true")
    before = tree()
    output = [] if command == "flame" else ["-o", "perf.data"]
    assert "cannot run" in ringside(*command.split(), *output, "--", broken, status=127).stderr
    assert tree() == before


@pytest.mark.parametrize("flags", ["", "--append"])
def test_stat_leaves_its_output_if_it_has_nothing_to_print(flags):
    Path("out").write_text("precious")
    ringside("stat", *flags.split(), "-o", "out", "--", unrunnable(), status=127)
    assert Path("out").read_text() == "precious" and len(os.listdir()) == 2


def test_stats_intervals_can_be_read_while_it_runs(start):
    counter = start("ringside", "stat", "-I", 20, "-o", "out", "--", "cat")
    wait_until(lambda: Path("out").exists() and Path("out").read_text().count("task-clock") > 2)
    assert counter.poll() is None and Path("out").read_text().startswith("# started on")


@pytest.mark.parametrize("command", [*EXPORTS, "flame"])
def test_a_refused_or_failed_command_leaves_the_old_output(command):
    Path("in").write_text(TEXT)
    Path("out").write_text("precious")
    before = tree()
    arguments = [*command.split(), "-i", "in", "-o", "out"]
    assert "typo" in ringside(*arguments, "-e", "typo", status=1).stderr
    limit = dict(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8)))
    assert "cannot write to out: File too large" in ringside(*arguments, status=1, **limit).stderr
    assert tree() == before


@pytest.fixture
def exporter(start):
    """Has begun its draft, and waits for the rest of its input."""
    Path("out").write_text("precious")
    process = start("ringside", "export", "--format", "jsonl", "--rows", "samples", "-i", "-", "-o", "out")
    print(TEXT, end="", file=process.stdin, flush=True)
    wait_until(lambda: len(os.listdir()) > 1)
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_old_output_and_no_draft(exporter, number):
    exporter.send_signal(number)
    assert exporter.wait(30) == -number and tree() == {"out": b"precious"}


@pytest.mark.unsanitized
def test_running_out_of_memory_leaves_the_old_output_and_no_draft(exporter):
    resource.prlimit(exporter.pid, resource.RLIMIT_DATA, (4096, 4096))
    said = exporter.communicate("".join(f"job 1 [000] 9.0: 5 cycles: 10 f{n} (/bin/job)\n" for n in range(300000)))[1]
    assert exporter.returncode == 1 and "out of memory" in said and tree() == {"out": b"precious"}


def test_a_draft_that_is_removed_still_reaches_the_output():
    ringside("stat", "-o", "out", "--", "sh", "-c", "rm .ringside*")
    assert os.listdir() == ["out"] and "task-clock" in Path("out").read_text()


def export_as_user(output, **options):
    Path("in").write_text("a;b 1\n")
    return run(*AS_USER, "ringside", "export", "--format", "folded", "-i", "in", "-o", output, **options)


def test_a_link_is_kept_and_what_it_leads_to_keeps_its_mode():
    os.mkdir("real")
    os.chmod("real", 0o777)
    os.symlink("real/out", "link")
    export_as_user("link")
    os.chmod("real/out", 0o640)
    Path("real/out").write_text("old")
    export_as_user("link")
    assert Path("link").is_symlink() and tree()["real/out"] == b"a;b 1\n"
    assert stat.S_IMODE(os.stat("real/out").st_mode) == 0o640 and os.listdir("real") == ["out"]


def test_a_file_that_is_read_only_is_refused_and_one_in_a_folder_that_is_is_written():
    os.mkdir("fixed")
    for name, mode in ("locked", 0o444), ("fixed/out", 0o666):
        Path(name).write_text("a much longer old text")
        os.chmod(name, mode)
    os.chmod("fixed", 0o555)
    assert "Permission denied" in export_as_user("locked", status=1).stderr
    export_as_user("fixed/out")
    os.chmod("fixed", 0o755)
    assert holders("a much longer old text") == ["locked"] and Path("fixed/out").read_text() == "a;b 1\n"


@needs_root
def test_root_keeps_the_owner_and_can_write_a_file_that_is_a_mount_point():
    Path("in").write_text("a;b 1\n")
    for name in "theirs", "mounted", "point":
        Path(name).write_text("old")
    os.chown("theirs", 65534, 65534)
    export = "ringside export --format folded -i in -o"
    run("unshare", "--mount", "sh", "-c", f"mount --bind mounted point && {export} point && {export} theirs")
    assert sorted(holders("a;b 1\n")) == ["in", "mounted", "theirs"] and os.stat("theirs").st_uid == 65534


def test_standard_output_by_name_is_not_emptied():
    Path("in").write_text("a;b 1\n")
    run("sh", "-c", "echo first >log; ringside export --format folded -i in -o /dev/stdout >>log")
    assert Path("log").read_text() == "first\na;b 1\n"


def test_a_descriptor_by_name_takes_a_stream_and_its_link_stays():
    run("sh", "-c", f"{' '.join(RECORD)} -o /dev/fd/3 -- {program('split.c')} 100 3>stream")
    assert os.listdir() == ["stream"] and samples("stream") > 50


@pytest.mark.parametrize("flags", ["", "--threads", "--switch-output"])
@pytest.mark.parametrize("harm", ["rm -r out/x", "rm -r out/x; echo theirs >out/x", "mv out/x out/y", "rm -r out"])
def test_a_recording_that_is_removed_or_moved_is_saved_and_its_place_is_said(flags, harm):
    os.mkdir("out")
    script = f"{program('split.c')} 100; {harm}; {program('split.c')} 100"
    has_nowhere_to_rotate = flags == "--switch-output" and harm == "rm -r out"
    done = record(*flags.split(), "-o", "out/x", "--", "sh", "-c", script, status=int(has_nowhere_to_rotate))
    path = re.search(r" to (\S+)\n$", done.stderr)[1]
    assert counts("symbol", "-i", path)["[.] parse"] > 100 and perf_samples(path) == samples(path)
    assert not ringside("report", "-i", path).stderr and not list(Path().rglob(".ringside*"))
    assert ("theirs" in harm) == (holders("theirs\n") == ["out/x"])


def test_a_quiet_recorder_still_says_where_its_file_went():
    said = record("-q", "--", "mv", "perf.data", "moved").stderr
    assert "the recording is in" in said and said.endswith("/moved\n")


def test_later_runs_in_the_same_folder_do_not_remove_a_recording_in_progress(start):
    recorder = start(*RECORD, "--", "sh", "-c", f"{program('split.c')} 100; cat")
    wait_for_samples(50)
    for _ in range(3):
        record("true")
    assert recorder.communicate()[1].endswith("/perf.data.old\n") and samples("perf.data.old") >= 50


def test_flame_draws_its_own_recording_if_that_was_moved():
    ringside("flame", "-o", "out.svg", "--", "sh", "-c", f"mv perf.data moved; {program('split.c')} 100")
    assert "parse" in Path("out.svg").read_text()


def test_a_recording_that_is_truncated_under_the_recorder_is_an_error():
    done = record("--", "sh", "-c", f"{program('split.c')} 100; : >perf.data; {program('split.c')} 100", status=1)
    assert "another program has truncated it" in done.stderr and "wrote" not in done.stderr


def test_profgen_leaves_the_old_profile_when_it_cannot_write():
    binary = shutil.copy(program("split.c"), "split")
    record("--", f"./{binary}", 100)
    Path("out").write_text("precious")
    before = tree()
    limit = dict(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8)))
    assert "File too large" in ringside("profgen", "--binary", binary, "-o", "out", status=1, **limit).stderr
    assert tree() == before


@needs_root
def test_a_file_keeps_an_owner_that_we_cannot_give_and_its_hard_links():
    for name in "shared", "linked":
        Path(name).write_text("a much longer old text")
        os.chmod(name, 0o666)
    os.chown("linked", 65534, 65534)
    os.link("linked", "twin")
    export_as_user("shared")
    export_as_user("linked")
    assert sorted(holders("a;b 1\n")) == sorted(os.listdir()) == ["in", "linked", "shared", "twin"]
    assert (os.stat("shared").st_uid, stat.S_IMODE(os.stat("shared").st_mode)) == (0, 0o666)


@pytest.mark.parametrize("flags", ["--last 60s", "--overwrite", "--last 60s --threads"])
def test_a_history_whose_folder_is_removed_is_saved_elsewhere(flags):
    os.mkdir("out")
    said = record(*flags.split(), "-o", "out/x", "--", "sh", "-c", f"rmdir out; {program('split.c')} 100", status=1)
    assert samples(re.search(r"the snapshot was saved to (x\.\d+)\n", said.stderr)[1]) > 50


@needs_root
def test_a_last_snapshot_that_does_not_fit_leaves_the_earlier_recordings():
    os.mkdir("small")
    script = f"""mount -t tmpfs -o size=64k none small
        for run in 1 2; do {' '.join(RECORD)} -q -o small/x true; done
        sum=$(cat small/x small/x.old | cksum)
        {' '.join(RECORD)} --last 60s -F 10000 -o small/x {program('split.c')} 300
        [ $? = 1 ] && [ "$sum" = "$(cat small/x small/x.old | cksum)" ] && ls -A small"""
    done = run("unshare", "--mount", "sh", "-c", script)
    assert done.stdout.split() == ["x", "x.old"] and "No space left" in done.stderr
    assert samples(re.search(r"saved to (\S+)", done.stderr)[1]) > 1000


def test_stats_counts_outlive_their_file():
    os.mkdir("out")
    ringside("stat", "-o", "out/x", "--", "sh", "-c", "rm -r out; mkdir out")
    assert "task-clock" in Path("out/x").read_text()
    until_printed = "until grep -qs task-clock y; do sleep 0.01; done; rm y"
    said = ringside("stat", "-I", 10, "-o", "y", "--", "sh", "-c", until_printed, status=1).stderr
    assert "task-clock" in said and "y was removed" in said
    assert "task-clock" in ringside("stat", "-o", "out/x", "--", "rm", "-r", "out", status=1).stderr


@pytest.mark.parametrize("mistake", ["-o missing/x.html", "-o perf.data", "--time soon", "--symfs missing"])
def test_flame_finds_a_mistake_before_it_runs_the_command(mistake):
    ringside("flame", *mistake.split(), "--", "touch", "ran", status=1)
    assert not os.listdir()


def test_latencys_windows_are_saved_elsewhere_if_their_folder_is_removed():
    os.mkdir("out")
    script = f"rmdir out; {traced_program('traced.c')} nap"
    done = ringside("latency", "span", "-o", "out/x", "--", "sh", "-c", script)
    path = re.search(r"wrote \d+ windows? to (x\.\d+)\n", done.stderr)[1]
    assert "cannot create out/x" in done.stderr and "nap" in ringside("latency", "span", "-i", path).stdout
