"""Which samples count for which binary, in text and in recordings."""

import gzip
import random
import re
from pathlib import Path

import perfdata
import pytest
from pgo import PASSES_OFF, functions, heads, profgen, recorded
from tools import own_copy, perf, program, ringside, run

FOREIGN = 0x10
HERE, THERE = 0x550000000000, 0x560000000000


@pytest.fixture
def app():
    return own_copy(program("optimisable.c", "-pie", "-fPIE"), "app")


@pytest.fixture
def library():
    return own_copy(program("optimisable.c", "-shared", "-fPIC"), "libapp.so")


def mapped(pid, base, path, identity="fe:00 1 0"):
    return f"PERF_RECORD_MMAP2 {pid}/{pid}: [{base:#x}(0x10000) @ 0 {identity}]: r-xp {path}\n"


def call(binary, base, name, pid=None):
    """A sample in which foreign code calls a function, which leaves at once."""
    entry = base + perfdata.symbols(binary)[name]
    task = "" if pid is None else f"{pid:7} "
    return f"{task}{FOREIGN:16x} {entry:#x}/{FOREIGN:#x}/P/-/-/0  {FOREIGN:#x}/{entry:#x}/M/-/-/0 \n"


def from_text(binary, lines, *arguments, **options):
    Path("script.txt").write_text("".join(lines))
    return profgen(binary, "--perfscript", "script.txt", *arguments, **options)


def test_a_library_is_followed_as_it_is_unloaded_and_loaded_again(library):
    for pid in 7, None:
        done = from_text(
            library,
            [
                mapped(7, HERE, library),
                call(library, HERE, "often", pid),
                mapped(7, HERE, "/lib/other.so"),
                call(library, HERE, "never_called", pid),
                mapped(7, THERE, library),
                call(library, THERE, "rarely", pid),
            ],
        )
        assert heads(done.stdout) == {"often": 1, "rarely": 1}
        assert "used 2 samples by their branches; dropped 1: 1 outside it" in done.stderr
        assert "ambiguous" not in done.stderr


def test_each_process_has_its_own_addresses(app):
    lines = [mapped(7, HERE, app), mapped(8, THERE, app), mapped(9, HERE, "/bin/other")]
    lines += [call(app, HERE, "often", 7), call(app, THERE, "rarely", 8), call(app, HERE, "never_called", 9)]
    lines += ["PERF_RECORD_FORK(10:10):(9:9)\n", call(app, HERE, "never_called", 10)]
    lines += ["PERF_RECORD_FORK(8:11):(8:8)\n", call(app, THERE, "is_odd", 11)]
    lines += [call(app, HERE, "step", 12)]  # forked, though no line says so
    done = from_text(app, lines)
    assert heads(done.stdout) == {"often": 1, "rarely": 1, "is_odd": 1, "step": 1}
    assert "ambiguous" not in done.stderr
    assert heads(from_text(app, lines, "--pid", 8).stdout) == {"rarely": 1, "is_odd": 1}
    assert "no sample is from a process that --pid names" in from_text(app, lines, "--pid", 99, status=1).stderr


def test_without_pids_the_latest_mapping_wins_with_a_warning(app):
    shift = perfdata.symbols(app)["often"] - perfdata.symbols(app)["rarely"]
    lines = [mapped(7, HERE, app), mapped(8, HERE + shift, app), call(app, HERE, "often")]
    done = from_text(app, lines)
    assert heads(done.stdout) == {"rarely": 1} and "ambiguous" in done.stderr
    assert heads(from_text(app, lines, "--pid", 7).stdout) == {"often": 1}


def test_repeat_counts_and_the_older_mmap_line(app):
    old = f"PERF_RECORD_MMAP 7/7: [{HERE:#x}(0x10000) @ 0]: x /elsewhere/app\n"
    lines = [old, "41\n", call(app, HERE, "often"), call(app, HERE, "often"), "3\n"]
    lines += [f"\t{HERE + perfdata.symbols(app)['main']:16x}\n", call(app, HERE, "rarely")[16:]]
    assert heads(from_text(app, lines, "--format", "text", "--ignore-stack-samples").stdout) == {"often": 42}
    lines[-2] = f"\t{FOREIGN:16x}\n"
    assert heads(from_text(app, lines, "--ignore-stack-samples").stdout) == {"often": 42, "rarely": 3}


@pytest.mark.parametrize("blank", ["", " "])
def test_branches_may_name_their_objects_in_either_of_perfs_ways(app, blank):
    line = re.sub(r"(0x\w+)/", rf"\1{blank}({app})/", call(app, HERE, "often"))
    assert heads(from_text(app, [mapped(7, HERE, app), line]).stdout) == {"often": 1}


def test_side_band_may_have_fields_that_the_samples_lack(app):
    lines = ["app     7 [001]     1.000000: " + mapped(7, HERE, app), call(app, HERE, "often")]
    assert heads(from_text(app, lines).stdout) == {"often": 1}


def test_a_tuning_option_without_effect_is_named(app):
    lines = [mapped(7, HERE, app), call(app, HERE, "often")]
    said = from_text(app, lines, "--csprof-max-context-depth=2", "--csspgo-preinliner=0", "--trim-cold-profile").stderr
    assert [line.split(": ", 2)[2] for line in said.splitlines() if "no effect" in line] == [
        "--csprof-max-context-depth has no effect, since the profile has no contexts"
    ]


def test_a_build_id_counts_for_more_than_a_name(app):
    own, other = perfdata.build_id(app), "ab" * 20
    lines = [mapped(7, HERE, "/renamed"), mapped(8, THERE, "/old/app")]
    lines += [call(app, HERE, "often", 7), call(app, THERE, "rarely", 8)]
    assert heads(from_text(app, lines).stdout) == {"rarely": 1}
    Path("ids").write_text(f"{own} /renamed\n{other} /old/app\n{'':40} /has/none\n")
    assert heads(from_text(app, lines, "--buildid-list", "ids").stdout) == {"often": 1}
    lines[:2] = [mapped(7, HERE, "/renamed", f"<{own}>"), mapped(8, THERE, app, f"<{other}>")]
    assert heads(from_text(app, lines).stdout) == {"often": 1}
    said = from_text(app, lines[1::2], status=1).stderr
    assert f"its build ID is {own}, but the one in script.txt has {other}" in said
    Path("ids").write_text("nonsense\n")
    assert "ids: line 1 is not a build ID" in from_text(app, lines, "--buildid-list", "ids", status=1).stderr


def test_several_inputs_and_binaries_in_one_pass(app, library):
    Path("one").write_text(mapped(7, HERE, app) + mapped(7, THERE, library) + call(app, HERE, "often", 7))
    Path("two").write_text(mapped(7, HERE, library) + call(library, HERE, "rarely", 7))
    arguments = ["profgen", "--binary", app, "--binary", library, "--format", "text", "--output", "out"]
    ringside(*arguments, "--perfscript", "one", "--perfscript", "two", "--perfscript", "one")
    assert heads(Path("out/app.prof").read_text()) == {"often": 2}
    assert heads(Path("out/libapp.so.prof").read_text()) == {"rarely": 1}
    assert "libapp.so: no matching sample" in ringside(*arguments, "--perfscript", "one", status=1).stderr
    assert heads(Path("out/app.prof").read_text()) == {"often": 1}
    assert heads(Path("out/libapp.so.prof").read_text()) == {"rarely": 1}


def test_a_recording_follows_each_process(app):
    entry = perfdata.symbols(app)["often"]

    def sample(pid, base, time):
        branches = perfdata.words(2, base + entry, FOREIGN, 0, FOREIGN, base + entry, 0)
        return perfdata.sample(pid, FOREIGN, time, branches)

    records = [perfdata.map_binary(7, app, HERE), perfdata.map_binary(8, app, THERE)]
    records += [sample(7, HERE, 1), sample(8, THERE, 2), sample(8, HERE, 3)]
    records += [perfdata.mmap(7, HERE, 0x10000, app, time=4, build_id="ab" * 20), sample(7, HERE, 5)]
    perfdata.write(records, perfdata.attr(perfdata.USUAL | perfdata.BRANCH_STACK, branch_type=9))
    assert heads(profgen(app).stdout) == {"often": 2}
    assert heads(profgen(app, "--pid", 8).stdout) == {"often": 1}


@pytest.mark.threaded
def test_text_in_any_dress_and_on_any_number_of_threads_gives_the_recordings_profile():
    binary = program("optimisable.c")
    data = recorded(binary, "-g")
    expected = profgen(binary, "--perfdata", data, *PASSES_OFF, "--jobs", 3).stdout
    assert len(functions(expected)) > 10
    for fields in "pid,ip,dso,brstack", "+brstack":
        text = perf("script", "-i", data, "--show-mmap-events", "--show-task-events", "--no-inline", "-F", fields).raw
        assert len(text) > 600_000
        for jobs, dressed in (
            (1, text),
            (4, b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")),
            (2, gzip.compress(text, 1)),
        ):
            assert profgen(binary, "--perfscript", "-", "--jobs", jobs, *PASSES_OFF, input=dressed).stdout == expected


@pytest.mark.parametrize(
    "line, message",
    [
        ("  10 0x10/0x20/P/-/-/0 0x10/zz/P/-/-/0\n", "script.txt: line 3: '0x10/zz/P/-/-/0' is not a branch"),
        ("PERF_RECORD_MMAP2 7/7: [0x10(\n", "script.txt: line 3: this PERF_RECORD_MMAP2 line is cut or damaged"),
        ("\tnonsense\n", "script.txt: line 3: 'nonsense' is not a frame"),
    ],
)
def test_bad_text_is_an_error_that_keeps_the_old_profile(app, line, message):
    Path("script.txt").write_text(mapped(7, HERE, app) + call(app, HERE, "often") + line)
    Path("app.prof").write_text("earlier")
    assert message in ringside("profgen", "--binary", app, "--perfscript", "script.txt", status=1).stderr
    assert Path("app.prof").read_text() == "earlier"


def test_a_cut_last_line_is_left_out_and_said(app):
    done = from_text(app, [mapped(7, HERE, app), call(app, HERE, "often"), call(app, HERE, "rarely")[:-14]])
    assert heads(done.stdout) == {"often": 1} and "last line is cut short" in done.stderr


def test_no_profile_is_empty(app):
    assert "--show-mmap-events" in from_text(app, [call(app, HERE, "often")], status=1).stderr
    assert "no matching sample" in from_text(app, [mapped(7, HERE, "/other"), call(app, 0, "often")], status=1).stderr
    assert (
        "that has debug information"
        in from_text(app, [mapped(7, HERE, app), call(app, HERE, "_start")], status=1).stderr
    )
    assert "record --pgo" in ringside("profgen", "--binary", app, status=1).stderr
    assert not list(Path().glob("*.prof*"))


@pytest.mark.parametrize(
    "text, message",
    [
        ("1\n0-0\n", "raw: line 2: it is not a range"),
        ("2\n0-0:1\n", "raw: line 2: the file ends too soon"),
        ("1\nffffff-ffffff:1\n0\n", "raw: line 2: no instruction of .*app starts at ffffff"),
        ("[main @ step]\n0\n0\n", "raw: line 1: 'main' is not a frame"),
    ],
)
def test_a_bad_unsymbolized_profile_is_an_error(app, text, message):
    Path("raw").write_text(text)
    assert re.search(message, profgen(app, "--unsymbolized-profile", "raw", status=1).stderr)


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--format", "binary"], "--format binary is not supported"),
        (["--format", "text", "--use-md5"], "--use-md5 is only for"),
        (["--show-disassembly-only"], "--show-disassembly-only is not supported"),
        (["--csspgo-preinliner=maybe"], "takes 0 or 1"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(arguments, message):
    assert message in ringside("profgen", "--binary", "app", *arguments, status=2).stderr


def test_an_input_is_never_written_over(app):
    Path("script.txt").write_text(mapped(7, HERE, app) + call(app, HERE, "often"))
    for victim in "app", "script.txt":
        said = ringside("profgen", "--binary", app, "--perfscript", "script.txt", "-o", victim, status=1).stderr
        assert f"will not write over the input, {victim}" in said


def write_calls(app):
    """Three samples, a second apart: two in process 7, and one in process 8."""
    records = [perfdata.comm(7, "server"), perfdata.comm(8, "client")]
    records += [perfdata.map_binary(pid, app, HERE) for pid in (7, 8)]
    for second, (pid, name) in enumerate([(7, "often"), (7, "rarely"), (8, "step")], 1):
        entry = HERE + perfdata.symbols(app)[name]
        branches = perfdata.words(2, entry, FOREIGN, 0, FOREIGN, entry, 0)
        records.append(perfdata.sample(pid, entry, second * 10**9, branches))
    perfdata.write(records, perfdata.attr(perfdata.USUAL | perfdata.BRANCH_STACK, branch_type=9))


def test_a_recording_takes_the_filters_of_report(app):
    write_calls(app)
    assert heads(profgen(app, "--time", "1.5,").stdout) == {"rarely": 1, "step": 1}
    assert heads(profgen(app, "--symbols", "often").stdout) == {"often": 1}
    done = profgen(app, "--comms", "server")
    assert heads(done.stdout) == {"often": 1, "rarely": 1}
    assert "dropped 1: 1 that the filters leave out" in done.stderr
    assert "the filters leave none" in profgen(app, "--time", "9,", status=1).stderr
    assert "cannot filter by --cpu" in profgen(app, "--cpu", 0, status=1).stderr
    assert "--no-inline does not apply" in profgen(app, "--no-inline", status=2).stderr
    assert "--tid" in profgen(app, "--tid", 7, "--unsymbolized-profile", "raw", status=2).stderr


def test_a_pipe_is_read_only_when_asked_for_and_text_takes_only_pid(app):
    write_calls(app)
    text = (mapped(7, HERE, app) + call(app, HERE, "is_odd", 7)).encode()
    assert heads(profgen(app, input=text).stdout) == {"often": 1, "rarely": 1, "step": 1}
    assert heads(profgen(app, "-i", "-", input=text).stdout) == {"is_odd": 1}
    assert "only by --pid" in profgen(app, "-i", "-", "--time", "1,", input=text, status=1).stderr


@pytest.mark.threaded
@pytest.mark.parametrize("jobs", [1, 3])
def test_the_halves_of_a_text_say_whether_there_is_enough_training(app, jobs):
    samples = {name: call(app, HERE, name, 7) for name in ("often", "step")}

    def said(names):
        return from_text(app, [mapped(7, HERE, app), *map(samples.get, names)], "--jobs", jobs).stderr

    assert "there is enough training: the halves of the input overlap by 100%" in said(["often", "step"] * 4000)
    changing = said(["often"] * 6000 + ["often", "step"] * 1000)
    assert re.search(r"more training would change the profile: the halves of the input overlap by 7[3-7]%", changing)
    assert "too few samples to tell" in said(["often"] * 10)


@pytest.mark.parametrize("with_branches", [True, False])
def test_a_recording_is_halved_by_time(app, with_branches):
    records = [perfdata.map_binary(7, app, HERE)]
    symbols = perfdata.symbols(app)
    for tick in range(512):
        entry = HERE + symbols["often" if tick < 256 else "step"]
        branches = perfdata.words(2, entry, FOREIGN, 0, FOREIGN, entry, 0) if with_branches else b""
        records.append(perfdata.sample(7, entry, 2**30 + tick * 2**20, branches))
    with_stack = perfdata.attr(perfdata.USUAL | perfdata.BRANCH_STACK, branch_type=9)
    perfdata.write(records, with_stack if with_branches else perfdata.attr(perfdata.USUAL))
    assert "overlap by 0%" in profgen(app).stderr
    Path("again.data").write_bytes(Path("perf.data").read_bytes())
    assert "overlap by 100%" in profgen(app, "-i", "perf.data", "-i", "again.data").stderr


@pytest.mark.threaded
def test_contexts_are_merged_to_bound_memory_and_no_count_is_lost(app):
    returns = re.findall(r"call .*\n +(\w+):", run("objdump", "-d", "--no-show-raw-insn", "-j", ".text", app).stdout)
    frames = [f"\t{HERE + int(address, 16):16x}\n" for address in returns]
    chance, entry = random.Random(1), HERE + perfdata.symbols(app)["often"]
    top, branches = f"\t{FOREIGN:16x}\n", f" {entry:#x}/{FOREIGN:#x}/P/-/-/0  {FOREIGN:#x}/{entry:#x}/P/-/-/0 \n\n"
    samples = [top + "".join(chance.choices(frames, k=100)) + branches for _ in range(6000)]
    done = from_text(app, [mapped(7, HERE, app), *samples], "--jobs", 3, "--csprof-max-context-depth=1", *PASSES_OFF)
    assert "contexts were merged to bound memory: each keeps at most its 32 innermost calls" in done.stderr
    assert sum(count for name, count in heads(done.stdout).items() if name.endswith("often]")) == 6000
