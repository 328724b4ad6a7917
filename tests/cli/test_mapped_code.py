"""Code keeps its names when its mapping does not say whose it is: moved text, and libraries inside archives."""

import os
import zipfile
from pathlib import Path

import perfdata
import pytest
from tools import counts, folded, own_copy, perf, perf_record, program, record, ringside, share
from tools import record_while_it_runs, user_ticks, wait_until

LIBRARY = ("-shared", "-fPIC")
# A page for each function, so that the head and the tail of the text both hold parse().
SPREAD = ("-falign-functions=4096", "-fno-toplevel-reorder", "-fno-reorder-functions")
PROGRAM_STACK = "^split;_start;.*;main;(parse|render);spin$"
PLUGIN_STACK = "^host;_start;.*;main;enter;enter;work;spin$"


def by_perf(*arguments, **options):
    return perf_record("-N", "-e", "cpu-clock:u", "--call-graph", "dwarf,4096", "-F", 500, *arguments, **options)


def by_ringside(*arguments, **options):
    return record("-e", "cpu-clock:u", *arguments, **options)


each_recorder = pytest.mark.parametrize("recorder", [by_ringside, by_perf], ids=["ringside", "perf"])


def mover():
    return program("mover.c", *LIBRARY, "-D_GNU_SOURCE")


def moved_program(move, *flags, milliseconds=100):
    return ["env", f"LD_PRELOAD={mover()}", f"MOVE={move}", program("split.c", *SPREAD, *flags), milliseconds]


def moved_plugin(how, *, linked, milliseconds=100, flags=()):
    plugin = program("plugin.c", *LIBRARY, *flags)
    host = program("host.c", *(["-Wl,--no-as-needed", plugin] if linked else []))
    return ["env", f"MOVE={how} text {plugin}", host, "keep", milliseconds, mover()]


@each_recorder
@pytest.mark.parametrize(
    "move, flags",
    [(f"{how} text", "") for how in ("mmap", "writable", "mremap", "memfd", "file")]
    + [("mmap tail", "-no-pie"), ("mremap all", ""), ("memfd text", "-Wl,-z,noseparate-code")]
    + [("mmap text", "-Wl,--build-id=none")],
)
def test_a_program_that_moves_its_text_keeps_names_lines_and_callers(recorder, move, flags):
    recorder("--", *moved_program(move, *flags.split()))
    assert share(folded(), PROGRAM_STACK) > 0.7
    assert share(counts("srcline"), r"^spin.h:\d+$") > 0.7


@pytest.mark.parametrize("flags", [["-d"], ["--last", "10s"], ["-z"]], ids=" ".join)
def test_moved_text_is_named_in_a_child_and_without_the_binary(flags):
    binary = own_copy(program("split.c", *SPREAD))
    by_ringside(*flags, "--", "env", "FORK=1", f"LD_PRELOAD={mover()}", "MOVE=mmap text", binary, 100)
    binary.unlink()
    (path,) = Path().glob("perf.data*")
    assert share(folded("-i", path), "^split;_start;.*;main;(parse|render)$") > 0.7


def test_perf_reads_moved_text_in_our_file():
    by_ringside("--call-graph", "fp", "--", *moved_program("mmap text"))
    assert perf("script", "-f", "-G", "-F", "ip,sym").stdout.count(" parse\n") > 30


@pytest.mark.parametrize(
    "recorder, move",
    [(by_ringside, move) for move in ("mmap text", "mremap all", "memfd head", "file text")]
    + [(by_perf, move) for move in ("mmap head", "mmap tail")],
)
def test_text_that_was_moved_before_attaching_is_named(start, recorder, move):
    process = start(*moved_program(move, milliseconds=60000))
    wait_until(lambda: user_ticks(process.pid) >= 5)
    recorder("-p", process.pid, "--", "sleep", 0.4)
    assert share(folded(), PROGRAM_STACK) > 0.7


@each_recorder
@pytest.mark.parametrize("linked, flags", [(True, ()), (False, ("-Wl,-z,nodelete",))], ids=["linked", "nodelete"])
def test_a_library_that_cannot_be_unloaded_keeps_its_names(recorder, linked, flags):
    recorder("--", *moved_plugin("mmap", linked=linked, flags=flags))
    assert share(folded(), PLUGIN_STACK) > 0.7


@pytest.mark.parametrize("how", ["mmap", "writable"])
@pytest.mark.parametrize("flags", [(), ("-Wl,-z,noseparate-code",)])
def test_a_plugin_keeps_its_names_if_the_recorder_sees_that_it_is_loaded(start, how, flags):
    record_while_it_runs(start, moved_plugin(how, linked=False, milliseconds=60000, flags=flags))
    assert share(folded(), PLUGIN_STACK) > 0.7


@each_recorder
def test_jit_code_where_a_plugin_was_does_not_get_its_names(recorder):
    recorder("--", *moved_plugin("generate", linked=False))
    assert share(counts("dso"), r"^\[JIT\]") > 0.7


def test_other_code_over_a_linked_library_does_not_get_its_names(start):
    record_while_it_runs(start, moved_plugin("generate", linked=True, milliseconds=60000))
    assert share(counts("dso"), r"^\[JIT\]") > 0.7


def test_huge_pages_are_known_by_their_path_and_a_second_mapping_of_the_program_is_not_its_text():
    binary = program("split.c", *SPREAD)
    parse, base, second = perfdata.symbols(binary)["parse"], 0x400000, 0x800000
    records = [perfdata.map_binary(pid, binary, base) for pid in (1, 2)] + [perfdata.map_binary(2, binary, second)]
    for pid, address in (1, base + parse), (2, second + parse):
        records += [perfdata.mmap(pid, address, 4096, "/anon_hugepage (deleted)", time=1)]
        records += [perfdata.sample(pid, address, 2)]
    perfdata.write(records)
    assert sorted(counts("dso")) == ["[JIT] tid 2", "split"] and counts()["[.] parse"] == 1


def standalone(name, *flags):
    return program("standalone.c", *LIBRARY, "-nostdlib", f"-DWORK={name}", f"-Wl,-soname,lib{name}.so", *flags)


def places(archive, *libraries):
    contents = Path(archive).read_bytes()
    return [f"{contents.index(each.read_bytes())}:{perfdata.symbols(each)['enter']}" for each in libraries]


def write_zip(*libraries):
    """Each is stored, and padded to start on a page, as zipalign does."""
    page = os.sysconf("SC_PAGESIZE")
    with zipfile.ZipFile("app.apk", "w") as archive:
        for number, library in enumerate(libraries):
            entry = zipfile.ZipInfo(f"lib/{number}.so")
            entry.extra = bytes(-(archive.fp.tell() + zipfile.sizeFileHeader + len(entry.filename)) % page)
            archive.writestr(entry, library.read_bytes())
    return "app.apk"


def append_to_program(*libraries):
    with open(own_copy(program("unpacker.c")), "ab") as bundle:
        for library in libraries:
            bundle.write(bytes(-bundle.tell() % os.sysconf("SC_PAGESIZE")) + library.read_bytes())
    return "unpacker"


@each_recorder
@pytest.mark.parametrize(
    "pack, flags",
    [(write_zip, ""), (write_zip, "-Wl,--build-id=none"), (write_zip, "-Wl,-z,noseparate-code")]
    + [(append_to_program, "")],
)
def test_libraries_inside_another_file_have_names_lines_and_callers(recorder, pack, flags):
    libraries = [standalone(name, *flags.split()) for name in ("alpha", "gamma")]
    archive = pack(*libraries)
    recorder(
        "--",
        "./unpacker" if archive == "unpacker" else program("unpacker.c"),
        60,
        archive,
        *places(archive, *libraries),
    )
    for name in "alpha", "gamma":
        assert share(folded(), f"^unpacker;_start;.*;main;enter;{name};count$") > 0.3
        assert share(counts("dso,srcline"), rf"^lib{name}.so standalone.c:\d+$") > 0.3


def test_a_library_in_an_archive_is_recorded_by_its_own_build_id():
    library = standalone("alpha")
    by_ringside("--", program("unpacker.c"), 100, write_zip(library), *places("app.apk", library))
    assert f"{perfdata.build_id(library)} {Path.cwd()}/app.apk!0x" in perf("buildid-list", "-f").stdout
    write_zip(standalone("gamma"))
    assert share(folded(), ";main;enter;alpha$") > 0.7
    own_copy(library, "libalpha.so")
    assert share(folded("--symfs", "."), ";main;enter;alpha;count$") > 0.7


def test_a_rewritten_archive_lends_no_names():
    library = standalone("alpha")
    by_perf("--", program("unpacker.c"), 100, write_zip(library), *places("app.apk", library))
    write_zip(standalone("gamma"))
    later = os.stat("perf.data").st_mtime + 1
    os.utime("app.apk", (later, later))
    done = ringside("report")
    assert "gamma" not in done.stdout and "the file has changed since the recording" in done.stderr
