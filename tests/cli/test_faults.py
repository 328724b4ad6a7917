"""The reader past its limits, short of resources, and among files that are not what they should be."""

import functools
import os
import re
import resource
import struct
import subprocess
import zlib
from pathlib import Path

import library
import perfdata
import pytest
from perfdata import ROUND, attr, comm, sample, words
from tools import AS_USER, PROGRAMS, counts, folded, need, needs_root, own_copy, program, ringside, run, wait_until

MIB = 1 << 20
BASE = 0x400000
COMMANDS = ["report -g", "report --json", "script", *(f"export --format {f}" for f in ("pprof", "trace", "jsonl"))]


def limited(**limits):
    def apply():
        for name, value in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (value, value))

    return dict(preexec_fn=apply)


def capped():
    return limited(CPU=60) if library.sanitizer_flags() else limited(CPU=5, AS=512 * MIB, FSIZE=256 * MIB)


def in_function(binary, name, time=1):
    address = BASE + symbols(binary)[name]
    return sample(1, address, time, perfdata.chain(address))


symbols = functools.lru_cache(maxsize=None)(perfdata.symbols)
WITH_STACKS = attr(perfdata.USUAL | perfdata.CALLCHAIN)


def write_samples_of(binary, original=None, count=1):
    hits = [in_function(original or binary, "parse", time) for time in range(1, count + 1)]
    perfdata.write([comm(1, "job"), perfdata.map_binary(1, binary, BASE), *hits], WITH_STACKS)


def zstd_run(byte, size):
    """A frame of blocks that each repeat one byte 128 Ki times."""
    return b"\x28\xb5\x2f\xfd\0\x38" + ((128 << 10 << 3 | 2).to_bytes(3, "little") + byte) * (size >> 17)


def gzip_run(start, byte, size):
    def member(data):
        packer = zlib.compressobj(9, wbits=31)
        return packer.compress(data) + packer.flush()

    return member(start) + member(byte * 4 * MIB) * (size // (4 * MIB))


def many_events():
    header = words(104, 144, 104, 144 << 32, 0, 0, 0, 0)
    return b"PERFILE2" + header + bytes(200)


def bomb_of_names():
    frame = b"\x28\xb5\x2f\xfd\xc0\x38" + words(1000 * MIB) + zstd_run(b"\0", 1000 * MIB)[6:]
    pieces = [frame + bytes(-len(frame) % 8), b""]
    return perfdata.pipe(perfdata.record(65, b"RINGSIDE" + struct.pack("II", 1, len(p)) + p) for p in pieces)


PAST_LIMITS = {
    "line 2: a sample is over the limit of 64 MiB": lambda: b"a;b 1\n" + b"x" * 140 * MIB,
    "line 1: a stack is over the limit of 8192 frames": lambda: b"f;" * 8193 + b" 1\n",
    "more than the limit of 65536 events": many_events,
    "there are more than the limit of 65536 events": lambda: b"".join(
        b"a 1 1.0: 1 e%d: 1 f (g)\n" % i for i in range(66000)
    ),
    "limit of 64 events after its start": lambda: perfdata.pipe(
        [
            perfdata.record(9, words(0, 1, 1, 1, 1)),
            *[perfdata.record(64, attr(perfdata.USUAL | perfdata.IDENTIFIER))] * 65,
        ],
        attr(perfdata.USUAL | perfdata.IDENTIFIER),
    ),
    "formats are over the limit of 1 GiB": lambda: perfdata.pipe([perfdata.record(66, words(2**31))]),
    "ends inside the tracepoint formats": lambda: perfdata.pipe([perfdata.record(66, words(2**30))]),
    "compressed data unpacks to over the limit": lambda: perfdata.pipe(
        [perfdata.record(81, zstd_run(b"\x7f", 2000 * MIB))]
    ),
    "gzip data unpacks to over the limit": lambda: gzip_run(b"PERFILE2" + words(104), b"\0", 4096 * MIB),
    "over the limit of its unpacked size": bomb_of_names,
}


@pytest.mark.parametrize("message", PAST_LIMITS)
def test_past_a_limit_comes_a_quick_refusal(message):
    Path("big").write_bytes(PAST_LIMITS[message]())
    assert re.search(f"big: .*{message}", ringside("report", "-i", "big", "--jobs", 2, status=1, **capped()).stderr)


def test_the_deepest_stack_is_shown_in_every_view():
    stack = ";".join(f"f{i}" for i in range(8192))
    Path("deep").write_text(f"{stack} 1\n")
    for command in "report --no-children -g", "export", "export --format jsonl":
        text = ringside(*command.split(), "-i", "deep", "--jobs", 2, **capped()).stdout
        assert len(set(re.findall(r"\bf\d+", text))) == 8192


def section_offset(binary, name):
    return int(re.search(rf"\] {name} +\w+ +\w+ (\w+)", run("readelf", "-SW", binary).stdout)[1], 16)


@pytest.mark.parametrize(
    "flag, section, place, size, words",
    [
        ("-gz", ".debug_info", 8, struct.pack("Q", 900 * MIB), "unpacks to over the limit"),
        ("-gz=zlib-gnu", ".zdebug_info", 4, struct.pack(">Q", 900 * MIB), "unpacks to over the limit"),
        ("-gz", ".debug_info", 8, struct.pack("Q", 7), "cannot be unpacked"),
    ],
    ids=["elf", "gnu", "damaged"],
)
def test_a_debug_section_that_claims_too_much_costs_only_its_lines(flag, section, place, size, words):
    binary = own_copy(program("split.c", flag))
    write_samples_of(binary)
    with open(binary, "r+b") as file:
        file.seek(section_offset(binary, section) + place)
        file.write(size)
    done = ringside("export", "--jobs", 2, **capped())
    assert done.stdout == "job;parse 1\n" and f"{section} {words}" in done.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk_is_said(command):
    write_samples_of(program("split.c"), count=50)
    assert "No space left" in run("sh", "-c", f"ringside {command} >/dev/full", status=1).stderr
    if command.startswith("export"):
        done = ringside(*command.split(), "-o", "out", status=1, **limited(FSIZE=100))
        assert "cannot write to out: File too large" in done.stderr and not os.path.exists("out")


def test_a_full_temporary_folder_is_said():
    perfdata.write([sample(1, 1, 1)] * 100)
    done = ringside("report", input=Path("perf.data").read_bytes(), status=1, **limited(FSIZE=100))
    assert "cannot copy it to a temporary file" in done.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_a_closed_pipe_ends_it_with_its_warnings_said(command):
    write_samples_of(own_copy(program("split.c")))
    os.remove("split")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(["ringside", *command.split(), "-i", "perf.data"], stdout=writer, stderr=subprocess.PIPE)
    assert done.returncode == 141 and b"Broken" not in done.stderr
    assert b"split: no names" in done.stderr or command.endswith("trace")
    if command.startswith("export"):
        done = ringside(*command.split(), "-o", f"/dev/fd/{writer}", pass_fds=[writer], status=1)
        assert "Broken pipe" in done.stderr
    os.close(writer)


@pytest.mark.unsanitized
def test_too_few_descriptors_give_the_whole_answer_or_say_so():
    write_samples_of(program("split.c"))
    outcomes = set()
    for limit in range(4, 9):
        done = ringside("export", "-i", "perf.data", "-i", ".", status=None, **limited(NOFILE=limit))
        outcomes.add(done.stdout == "job;parse 2\n")
        assert done.stdout == "job;parse 2\n" or "Too many open files" in done.stderr
    assert outcomes == {True, False}


@pytest.mark.parametrize("kind", ["file", "text"])
def test_an_input_that_shrinks_is_an_error(start, kind):
    records = b"".join(sample(1, 1, time) for time in range(1, 2000))
    perfdata.write([records, ROUND] * 100)
    if kind == "text":
        Path("perf.data").write_text("job 1 1.0: 5 cycles: 10 work (/bin/job)\n" * 200000)
    reader = start("ringside", "script", "-i", "perf.data", "--jobs", 1)
    # It cannot get far, since its output is not being read.
    assert reader.stdout.read(1)
    os.truncate("perf.data", 5 * MIB)
    assert "the file shrank while it was being read" in reader.communicate()[1] and reader.returncode == 1


@pytest.mark.parametrize("length", [0, 4096, -100])
def test_a_binary_that_shrinks_gives_no_wrong_name(start, length):
    binary = own_copy(program("split.c"))
    first = [comm(1, "job"), perfdata.map_binary(1, binary, BASE), in_function(binary, "parse"), *[ROUND] * 3]
    last = in_function(binary, "render", 2)
    with open("lines", "w") as lines:
        reader = start("ringside", "script", "-i", "-", "-F", "ip,sym", "--jobs", 1, text=False, stdout=lines)
    reader.stdin.write(perfdata.pipe(first, WITH_STACKS))
    reader.stdin.flush()
    wait_until(lambda: "parse" in Path("lines").read_text())
    os.truncate(binary, length % binary.stat().st_size)
    assert b"cut short while in use" in reader.communicate(last)[1] and reader.returncode == 0
    assert Path("lines").read_text().split()[-1] == "[unknown]"


def replace_with_fifo(path):
    Path(path).unlink(missing_ok=True)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    os.mkfifo(path)


def test_a_fifo_is_never_waited_for_in_place_of_a_debug_file():
    binary = own_copy(program("split.c"))
    identity = perfdata.build_id(binary)
    run(
        "sh", "-c", "objcopy --only-keep-debug split debug && strip -g split && objcopy --add-gnu-debuglink=debug split"
    )
    write_samples_of(binary)
    by_id = f".build-id/{identity[:2]}/{identity[2:]}"
    for path in "debug", ".debug/debug", f"root/usr/lib/debug/{by_id}.debug", f".debug/{by_id}/debug", f"root{binary}":
        replace_with_fifo(path)
    assert folded("--symfs", "root") == {"job;parse": 1}


def test_libdw_is_not_left_to_open_a_dwz_file():
    need("dwz")
    binary, common = own_copy(program("split.c")), Path("common").resolve()
    run("dwz", "-m", common, binary, own_copy(binary, "twin"))
    write_samples_of(binary)
    # With nothing to read in the copy that is found, libdw would look for another by itself.
    Path(f"root{common.parent}").mkdir(parents=True)
    run("objcopy", "--remove-section=.debug_*", common, f"root{common}")
    replace_with_fifo(common)
    assert "dwz file" in ringside("export", "--format", "jsonl").stderr
    assert "cannot read its debug information" in ringside("export", "--format", "jsonl", "--symfs", "root").stderr


def test_a_fifo_is_never_waited_for_in_place_of_a_source_file():
    write_samples_of(program("split.c"))
    replace_with_fifo(f"root{PROGRAMS}/split.c")
    replace_with_fifo(f"root{PROGRAMS}/spin.h")
    assert "parse" in ringside("annotate", "parse", "--symfs", "root").stdout


def test_a_split_unit_is_opened_only_if_it_is_elf():
    run("gcc", "-O2", "-g", "-gsplit-dwarf", PROGRAMS / "split.c", "-o", "split")
    write_samples_of(Path("split").resolve())
    assert ringside("export").stderr == ""
    replace_with_fifo("split.dwo")
    assert "split.dwo is missing" in ringside("export").stderr


@pytest.mark.parametrize(
    "make, words",
    [
        (os.mkfifo, "not a regular file"),
        (lambda path: os.symlink("/etc/passwd", path), "not a regular file"),
        (lambda path: run("truncate", "-s", "100G", path), "limit of 2 GiB"),
    ],
    ids=["fifo", "symlink", "huge"],
)
def test_only_plain_jit_files_are_read(make, words):
    os.makedirs("root/tmp")
    make("root/tmp/perf-1.map")
    make("root/tmp/jit-1.dump")
    mappings = [perfdata.mmap(1, 0x1000, 0x1000, "//anon"), perfdata.mmap(1, 0x9000, 0x1000, "/tmp/jit-1.dump")]
    perfdata.write([*mappings, sample(1, 0x1010, 1)])
    said = ringside("report", "--symfs", "root", "--jobs", 2, **capped()).stderr
    assert re.search(f"perf-1.map: not used, since .*{words}", said) and "jit-1.dump: " in said


@needs_root
def test_a_member_that_cannot_be_opened_is_not_taken_for_a_stray_file():
    for name in "ab":
        perfdata.write([sample(1, 1, 1)], path=name)
    os.chmod("b", 0o600)
    assert "b: cannot open it: Permission denied" in run(*AS_USER, "ringside", "report", "-i", ".", status=1).stderr
    assert sum(counts("file", "-i", ".").values()) == 2
