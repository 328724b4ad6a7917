"""Debug information is read however it is stored, with any elfutils; and what cannot be read gets a warning."""

import os
import re
import struct
from pathlib import Path

import perfdata
import pytest
from debugdata import HOT_LINE, SCRIPT, build, overwrite, section
from tools import PROGRAMS, ROOT, need, ringside, run

OTHER_RELEASES = sorted(ROOT.glob("build/elfutils*/lib"))
NO_OTHER = pytest.param(None, marks=pytest.mark.skip("needs another release of elfutils in build/elfutils"), id="other")


@pytest.fixture(
    params=["installed", *([pytest.param(at, marks=pytest.mark.slow) for at in OTHER_RELEASES] or [NO_OTHER])],
    ids=lambda at: Path(at).parent.name or at,
)
def read(request):
    """Runs ringside with the installed libdw and libelf, or with those of another release."""
    env = dict(os.environ)
    if request.param != "installed":
        env["LD_LIBRARY_PATH"] = str(request.param)
        loaded = ringside(env={**env, "LD_TRACE_LOADED_OBJECTS": "1"}).stdout
        assert f"{request.param}/libdw.so" in loaded and f"{request.param}/libelf.so" in loaded
    return lambda *arguments, **options: ringside(*arguments, env=env, **options)


def assert_whole(done):
    assert done.stderr == ""
    assert re.search(r"parse\n +split.c:\d+\n.* main\n +split.c:\d+\n", done.stdout)
    assert re.search(rf"spin\n +spin.h:{HOT_LINE}\b.*\n.* parse\n +split.c:\d+\n", done.stdout)


@pytest.mark.parametrize("method", ["none", "zlib", "zlib-gnu", "zstd"])
@pytest.mark.parametrize("kind", ["own", "separate", "dwz", "dwz-5", "dwo", "dwp"])
def test_compressed_sections_give_lines_inline_frames_and_callers(read, kind, method):
    build(kind, method)
    done = read(*SCRIPT)
    if (kind, method) == ("dwo", "zstd") and done.stderr:
        # Only libdw can open a .dwo file, so this takes a libelf that was built with zstd.
        assert re.search("split.dwo: inline frames are missing, since libelf cannot unpack .*unknown comp", done.stderr)
        assert f"spin.h:{HOT_LINE}" in done.stdout
    else:
        assert_whole(done)


@pytest.mark.parametrize("flags", [["-gdwarf-4"], ["-gdwarf64"]], ids=" ".join)
def test_other_forms_of_dwarf_get_no_warning(read, flags):
    build("own", "zstd", flags)
    assert_whole(read(*SCRIPT))


def build_of_two_units(compiler, *flags):
    """Builds ./app, and a recording with a sample at each of its instructions."""
    need(compiler)
    flags = ["-O2", "-g", "-gsplit-dwarf", *flags]
    run(compiler, *flags, "-c", "-Dmain=other_main", PROGRAMS / "shapes.cpp", "-o", "first.o")
    run(compiler, *flags, "-c", "-xc", PROGRAMS / "split.c", "-o", "second.o")
    run(compiler, "-pthread", "first.o", "second.o", "-o", "app")
    listing = run("objdump", "-d", "-j", ".text", "--no-show-raw-insn", "app").stdout
    code = [int(address, 16) for address in re.findall(r"(?m)^ +(\w+):\t", listing)]
    records = [perfdata.sample(1, address, turn, perfdata.chain(address)) for turn, address in enumerate(code, 1)]
    mapping = perfdata.map_binary(1, Path("app").resolve(), 0)
    perfdata.write([mapping, *records], perfdata.attr(perfdata.USUAL | perfdata.CALLCHAIN))


def pack(packer="llvm-dwp-19", output="app.dwp"):
    need(packer)
    run(packer, "-o", output, "first.dwo", "second.dwo")
    os.remove("first.dwo")
    os.remove("second.dwo")


@pytest.mark.parametrize(
    "compiler, flags, packer",
    [(compiler, "-gdwarf-4", packer) for compiler in ("g++", "clang++-19") for packer in ("dwp", "llvm-dwp-19")]
    + [("clang++-19", "-gdwarf-5", "llvm-dwp-19")]
    + [("clang++-19", "-gdwarf-5 -ffunction-sections -fdebug-types-section", "llvm-dwp-19")],
)
def test_a_package_gives_what_its_dwo_files_gave(read, compiler, flags, packer):
    """Neither packer can take gcc's DWARF 5: llvm-dwp never ends, and dwp leaves the units out."""
    build_of_two_units(compiler, *flags.split())
    before = read(*SCRIPT)
    assert before.stderr == "" and re.search(r" spin\n +spin.h:\d+.*\n.* parse\n +split.c:\d+", before.stdout)
    pack(packer)
    after = read(*SCRIPT)
    assert (after.stderr, after.stdout) == ("", before.stdout)


def test_a_dwarf_4_package_of_dwarf_5_units_is_explained():
    build_of_two_units("g++", "-gdwarf-4")
    pack("dwp")
    build_of_two_units("g++", "-gdwarf-5")
    os.remove("second.dwo")
    assert "app.dwp: inline frames are missing, since its packer does not know DWARF 5" in ringside(*SCRIPT).stderr


def test_a_package_is_found_beside_a_debug_file_and_never_used_for_another_build():
    build_of_two_units("clang++-19")
    before = ringside(*SCRIPT).stdout
    os.mkdir(".debug")
    pack(output=".debug/app.dwp")
    run("objcopy", "--only-keep-debug", "app", ".debug/app.debug")
    run("objcopy", "--strip-debug", "--add-gnu-debuglink=.debug/app.debug", "app")
    assert ringside(*SCRIPT).stdout == before

    build_of_two_units("clang++-19", "-DPARSE=rebuilt")
    os.rename(".debug/app.dwp", "app.dwp")
    assert ringside(*SCRIPT).stderr == ""
    os.remove("second.dwo")
    done = ringside(*SCRIPT)
    assert "app.dwp: inline frames are missing, since it lacks a unit, or is from another build" in done.stderr
    assert not re.search(r" spin\n.*\n.* rebuilt\n", done.stdout)


def test_mini_debug_info_is_read_or_said_to_be_damaged(read):
    build("mini")
    done = read(*SCRIPT)
    assert " parse\n" in done.stdout and "MiniDebugInfo" not in done.stderr
    overwrite("split", section("split", ".gnu_debugdata")[1] + 100, b"damage")
    assert "split: some names are missing, since its MiniDebugInfo is damaged" in read(*SCRIPT).stderr


@pytest.mark.parametrize("filler", [b"\0", b"\xff"], ids=["zeros", "ones"])
@pytest.mark.parametrize(
    "kind, name",
    [("own", f".debug_{name}") for name in ("info", "abbrev", "line", "rnglists", "frame")]
    + [("separate", ".debug_info"), ("dwz", ".debug_info"), ("dwz", ".debug_abbrev")]
    + [("dwo", ".debug_info.dwo"), ("dwo", ".debug_abbrev.dwo")]
    + [("dwp", name) for name in (".debug_info.dwo", ".debug_abbrev.dwo", ".debug_cu_index")],
)
def test_a_section_that_is_wiped_from_some_point_on_costs_nothing_unsaid(read, kind, name, filler):
    if (name, filler) == (".debug_rnglists", b"\0"):
        filler = b"\x7f"  # zeros are a valid list of no ranges
    holder = build(kind)
    whole, (_, offset, size) = read(*SCRIPT).stdout, section(holder, name)
    losses = 0
    for start in reversed(range(0, size, size // 12)):
        overwrite(holder, offset + start, filler * (size - start))
        done = read(*SCRIPT)
        losses += done.stdout != whole
        assert done.stdout == whole or re.search(
            r"(split|extra|dwo|dwp): .*(are missing|end early)", done.stderr
        ), start
    # Without CFI, the instructions give the same stacks.
    assert bool(losses) == (name != ".debug_frame")


def patch(name, place, data):
    return lambda holder: overwrite(holder, section(holder, name)[1] + place, data)


def move_out_of_file(holder):
    (table,) = struct.unpack_from("Q", Path(holder).read_bytes(), 40)
    overwrite(holder, table + 64 * section(holder, ".debug_abbrev")[0] + 24, struct.pack("Q", 1 << 30))


def remove(name):
    return lambda holder: run("objcopy", f"--remove-section={name}", holder)


def cut_short(holder):
    os.truncate(holder, os.path.getsize(holder) // 2)


FAULTS = {
    "version": ("own", "none", patch(".debug_info", 4, b"\x09"), "split: some lines .* cannot be read: .*version"),
    "unit type": ("own", "none", patch(".debug_info", 6, b"\x70"), "split: some lines .* cannot be read"),
    "unit length": ("own", "none", patch(".debug_info", 2, b"\x70"), "split: some lines .* cannot be read"),
    "line version": ("own", "none", patch(".debug_line", 4, b"\x09"), "split: .* line tables are damaged"),
    "compression": (
        "own",
        "zlib",
        patch(".debug_info", 0, b"\x09"),
        "split: .*info has the unknown compression type 9",
    ),
    "zlib": ("separate", "zlib", patch(".debug_abbrev", 40, b"damage"), "extra: .*abbrev cannot be unpacked"),
    "zlib-gnu": ("own", "zlib-gnu", patch(".zdebug_abbrev", 40, b"damage"), "split: .*abbrev cannot be unpacked"),
    "offset": ("own", "none", move_out_of_file, "split: .*abbrev runs past the end of the file"),
    "no strings": ("own", "none", remove(".debug_str"), "split: some lines .* cannot be read"),
    "no file names": ("own", "none", remove(".debug_line_str"), "split: some lines"),
    "short": ("separate", "none", cut_short, "extra: .* cut short"),
    "short dwz": ("dwz", "none", cut_short, "dwz file extra is missing"),
    "short dwo": ("dwo", "none", cut_short, "split.dwo: inline frames are missing"),
    "short dwp": ("dwp", "none", cut_short, "split.dwp: not used for"),
    "dwp version": ("dwp", "none", patch(".debug_cu_index", 0, b"\x09"), "split.dwp: not used .* unknown version 9"),
    "dwp strings": ("dwp", "none", remove(".debug_str.dwo"), "split.dwp: some lines .* name cannot be found"),
    "no dwz": ("dwz", "none", os.remove, "dwz file extra is missing"),
    "no dwz-5": ("dwz-5", "none", os.remove, "dwz file extra is missing"),
    "no dwo": ("dwo", "none", os.remove, "split.dwo is missing"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_every_command_names_the_file_that_it_cannot_read(read, fault):
    kind, method, harm, words = FAULTS[fault]
    harm(build(kind, method))
    commands = ["report --sort srcline", "script -F +srcline", "export --format pprof", "export --format jsonl"]
    commands += ["annotate parse", "profgen --binary split --format text --output out --perfdata perf.data"]
    for command in commands:
        assert re.search(words, read(*command.split(), status=None).stderr), command


def test_unwind_rules_that_cannot_be_unpacked_are_named(read):
    patch(".debug_frame", 0, b"\x09")(build("own", "zlib"))
    assert re.search("split: stacks may end early, .*debug_frame has the unknown compression", read(*SCRIPT).stderr)
