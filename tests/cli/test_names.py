"""Every frame gets its right name, or none."""

import ctypes.util
import http.server
import os
import random
import re
import shutil
import struct
import threading
import time
from pathlib import Path

import perfdata
import pytest
from tools import PROGRAMS, counts, folded, need, needs_root, own_copy, perf_record, program, record, ringside, run
from tools import AS_USER, perf, record_while_it_runs, share, wait_for_recording, wait_until

INLINED = "^split;_start;.*;main;parse;spin$"
HOT_LINE = next(n for n, line in enumerate((PROGRAMS / "spin.h").read_text().splitlines(), 1) if "hot line" in line)


def assert_named_with_lines(*arguments):
    assert share(folded(*arguments), INLINED, "parse(;spin)?$") > 0.95
    assert share(counts("srcline", *arguments), f"^spin.h:({HOT_LINE}|{HOT_LINE + 1})$", r"\.[ch]:") > 0.9


def record_without_names(binary):
    """perf stores no names, so these must come from the files."""
    perf_record("-N", "-e", "cpu-clock:u", "--call-graph", "dwarf,4096", "-F", 500, "--", binary, 100)


@pytest.mark.parametrize(
    "compiler, flags",
    [("gcc", flags) for flags in ["-no-pie", "-static", "-static-pie", "-fuse-ld=gold", "-gdwarf-4", "-gz", "-flto"]]
    + [("gcc", flags) for flags in ["-Wl,--compress-debug-sections=zstd", "-gz=zlib-gnu", "-Wl,--build-id=none"]]
    + [("gcc", flags) for flags in ["-gsplit-dwarf", "-gsplit-dwarf -gdwarf-4", "-fno-asynchronous-unwind-tables"]]
    + [("clang-19", flags) for flags in ["", "-gdwarf-4", "-gsplit-dwarf", "-fuse-ld=lld", "-fuse-ld=lld -no-pie"]],
)
def test_every_way_of_building_gives_names_lines_and_whole_stacks(compiler, flags):
    if "gold" in flags:
        need("ld.gold")
    record("--", program("split.c", *flags.split(), compiler=compiler), 100)
    assert_named_with_lines()


def split_off_debug(binary, debug):
    Path(debug).parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", binary, debug)
    run("strip", binary)


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",), ("-fno-asynchronous-unwind-tables",)])
def test_a_debug_link_is_followed_and_checked(flags):
    binary = own_copy(program("split.c", *flags))
    split_off_debug(binary, ".debug/split.debug")
    run("objcopy", "--add-gnu-debuglink=.debug/split.debug", binary)
    record_without_names(binary)
    assert_named_with_lines()
    run("objcopy", "--only-keep-debug", program("split.c", "-DPARSE=impostor", *flags), ".debug/split.debug")
    done = ringside("script")
    assert not re.search("impostor|parse", done.stdout)
    assert f"split.debug: not used for {binary}: it is from another build" in done.stderr
    Path(".debug/split.debug").write_text("a download that failed")
    assert "it is not an ELF file" in ringside("script").stderr


def test_symfs_holds_binaries_and_debug_files_by_build_id():
    binary = own_copy(program("split.c"))
    identity = perfdata.build_id(binary)
    split_off_debug(binary, f"root/usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug")
    record_without_names(binary)
    os.renames(binary, f"root{binary}")
    assert "cannot open it" in ringside("report").stderr
    assert_named_with_lines("--symfs", "root")


def test_perfs_cache_stands_in_for_a_rebuilt_binary():
    binary = own_copy(program("split.c"))
    perf_record("--call-graph", "dwarf", "-F", 500, "--", binary, 100)
    binary.unlink()
    own_copy(program("split.c", "-DPARSE=impostor"))
    assert_named_with_lines()


def test_dwz_files_are_read_or_said_to_be_missing():
    need("dwz")
    binary = own_copy(program("split.c"))
    run("dwz", "-m", "common.debug", binary, own_copy(binary, "twin"))
    record("--", binary, 100)
    assert_named_with_lines()
    os.remove("common.debug")
    assert "dwz file common.debug is missing" in ringside("report").stderr


def test_split_units_that_cannot_be_read_are_named():
    run("gcc", "-O2", "-g", "-gsplit-dwarf", PROGRAMS / "split.c", "-o", "split")
    record("-e", "cpu-clock:u", "--", "./split", 100)
    os.rename("split.dwo", "split.dwp")
    assert re.search("split.dwp: not used for .*: its index of units is missing", ringside("report").stderr)
    os.remove("split.dwp")
    os.mkfifo("split.dwo")
    assert "split.dwo is missing" in ringside("report").stderr and share(folded(), "main;parse$") > 0.5


def test_mini_debug_info_gives_names():
    need("xz")
    binary = own_copy(program("split.c"))
    split_off_debug(binary, "mini")
    run("sh", "-c", "strip -g mini && xz mini && objcopy --add-section .gnu_debugdata=mini.xz split")
    record("-e", "cpu-clock:u", "--", binary, 100)
    assert share(folded(), "main;parse$") > 0.6


def test_a_stripped_function_is_named_by_its_unwind_range():
    library = own_copy(program("plugin.c", "-shared", "-fPIC", "-fno-toplevel-reorder"), "libfoo.so")
    start = perfdata.symbols(library)["work"]
    run("strip", library)
    record("-e", "cpu-clock:u", "--", program("host.c"), "keep", 100, library)
    assert share(folded(), rf";main;enter;libfoo.so\+{start:#x}$") > 0.8


def test_debuginfod_is_used_only_when_asked(monkeypatch):
    if not ctypes.util.find_library("debuginfod"):
        pytest.skip("needs libdebuginfod")
    binary = own_copy(program("split.c"))
    split_off_debug(binary, f"buildid/{perfdata.build_id(binary)}/debuginfo")
    record("--", binary, 100)
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert "parse" not in ringside("report").stdout
        assert_named_with_lines("--debuginfod")
        server.shutdown()


@pytest.mark.parametrize("flags", ["", "-o -"])
@pytest.mark.parametrize("build", [(), ("-Wl,--build-id=none",)])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_rebuilt_binary_is_never_used(flags, build, in_place):
    binary = own_copy(program("split.c", *build))
    done = perf_record("-N", *flags.split(), "--", binary, 100)
    if flags:
        Path("perf.data").write_bytes(done.raw)
    if not in_place:
        binary.unlink()
    time.sleep(0.02)  # file times move in ticks
    own_copy(program("split.c", "-DPARSE=impostor", *build))
    report = ringside("report", **(dict(input=done.raw) if flags and not in_place else {}))
    assert not re.search("impostor|render", report.stdout) and re.search("split: no names: ", report.stderr)


@pytest.mark.parametrize("flags", ["", "-z", "--threads", "-o -", "--call-graph fp", "-d"])
def test_a_recording_stands_alone(flags):
    binary = own_copy(program("awkward.c"))
    done = record(*flags.split(), "--", binary, "signal")
    arguments = ["report", "--no-inline", "--children", "-g"]
    source = dict(input=done.raw) if done.raw else {}
    before = ringside(*arguments, **source).stdout
    own_copy(program("split.c"), "awkward")
    assert ringside(*arguments, **source).stdout == before
    binary.unlink()
    assert ringside(*arguments, "--kallsyms", "/dev/null", **source).stdout == before and "] leaf" in before


def test_embedded_lines_outlive_the_binary():
    binary = own_copy(program("split.c"))
    record("--embed-lines", "--", binary, 100)
    before = ringside("script", "-F", "+srcline").stdout
    binary.unlink()
    assert ringside("script", "-F", "+srcline").stdout == before
    assert_named_with_lines()


@pytest.mark.statistical
@pytest.mark.parametrize("build", [(), ("-Wl,--build-id=none",)])
def test_a_binary_overwritten_while_recording_lends_no_names_to_the_old_one(build):
    own_copy(program("split.c", *build))
    record("--", "sh", "-c", f"./split 200; cp {program('split.c', '-DPARSE=impostor', *build)} split; ./split 100")
    assert share(folded(), "parse;spin", ";parse") == 0
    assert counts()["[.] impostor"] == pytest.approx(75, abs=20)
    assert counts()["[.] parse"] == pytest.approx(150, abs=30)


def test_a_deleted_binary_keeps_its_names(start):
    crowd = start(own_copy(program("crowd.c")), 8)
    crowd.stdout.readline()
    os.remove("crowd")
    recorder = start("ringside", "record", "-e", "cpu-clock:u", "-p", crowd.pid)
    wait_for_recording()
    crowd.communicate("\n")
    assert recorder.wait(30) == 0 and share(folded(), r"^worker \d+;[^[].*;work$") > 0.8


@pytest.mark.parametrize("flags", [(), ("-fuse-ld=lld",)])
def test_an_ordinary_user_reads_a_deleted_library_from_memory(start, flags):
    library = own_copy(program("plugin.c", "-shared", "-fPIC", *flags, compiler="clang-19"), "libfoo.so")
    host = start(*AS_USER, program("host.c"), "keep", 60000, library)
    wait_until(lambda: Path(f"/proc/{host.pid}/maps").read_text().count("libfoo.so\n") > 3)
    library.unlink()
    if "may not read it" in run(*AS_USER, "ringside", "record", "-p", host.pid, "--", "sleep", 0.3).stderr:
        pytest.skip("kernel.yama.ptrace_scope forbids reading another process")
    assert share(folded(), r"^host;_start;.*;main;enter;libfoo.so.*\+0x") > 0.9


@needs_root
def test_a_program_in_other_namespaces_is_named(start):
    os.mkdir("private")
    shutil.copy(program("split.c", "-DPARSE=impostor"), "private")
    script = f"mount -t tmpfs none private && cp {program('split.c')} private && private/split 60000"
    record_while_it_runs(start, ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", script])
    assert share(folded(), "^split;_start;.*;main;parse$") > 0.6 and "impostor" not in ringside("script").stdout


@pytest.mark.parametrize("recorder", [record, perf_record])
def test_two_libraries_at_one_address_are_told_apart(recorder):
    first, second = (program("toucher.c", "-shared", "-fPIC", f"-Dtouch={name}") for name in ("alpha", "gamma"))
    done = recorder("-e", "page-faults:u", "-c", 1, "--", program("host.c"), "close", 0, first, second, first)
    assert len(set(done.stdout.split())) == 1
    assert (counts()["[.] alpha"], counts()["[.] gamma"]) == (2, 1)


@pytest.mark.parametrize("recorder", ["ringside", "perf"])
def test_a_low_descriptor_limit_costs_no_names(recorder):
    """Each library takes a page fault and every fault is a sample, so none can be missed as a tick can."""
    library = program("toucher.c", "-shared", "-fPIC")
    libraries = [own_copy(library, f"lib{i}.so") for i in range(60)]
    command = ["-e", "page-faults:u", "-c", 1, "--call-graph", "fp", "--", program("host.c"), "keep", 0, *libraries]
    if recorder == "perf":
        perf_record("-N", *command)
    else:
        run("prlimit", f"--nofile={16 + 4 * os.cpu_count()}", "ringside", "record", *command)
    text = run("prlimit", "--nofile=16", "ringside", "report", "--no-children", "--sort", "dso,srcline,sym").stdout
    assert text == ringside("report", "--no-children", "--sort", "dso,srcline,sym").stdout
    named = re.findall(r"(lib\d+.so) +toucher.c:\d+ +\[.\] touch\b", text)
    assert sorted(named) == sorted(path.name for path in libraries)


def test_paths_that_are_not_regular_files_are_never_opened():
    os.mkfifo("fifo")
    paths = [Path("fifo").resolve(), "/dev/tty", "/"]
    records = [perfdata.mmap(i, 0x1000, 0x1000, path, build_id="ab" * 20) for i, path in enumerate(paths, 1)]
    perfdata.write(records + [perfdata.sample(pid, 0x1100, 1) for pid in (1, 2, 3)])
    assert ringside("report").stderr.count("not a regular file") == 3


def test_a_file_here_does_not_stand_in_for_another_machines():
    address = perfdata.symbols(program("split.c"))["parse"]
    perfdata.write([perfdata.mmap(1, 0, 0x10000, program("split.c")), perfdata.sample(1, address, 1)])
    assert "[.] parse" not in counts() and "another machine" in ringside("report").stderr
    assert counts("symbol", "--symfs", "/") == {"[.] parse": 1}


KERNEL_BASE, MODULE_BASE = 0xFFFFFFFF85000000, 0xFFFFFFFFC0100000


def write_kernel_samples(addresses, module="[ext4]", module_id=None):
    kernel = dict(pid=-1, size=0x100000, misc=perfdata.KERNEL)
    records = [
        perfdata.mmap(start=KERNEL_BASE, path="[kernel.kallsyms]_text", offset=KERNEL_BASE, **kernel),
        perfdata.mmap(start=MODULE_BASE, path=module, build_id=module_id, **kernel),
    ]
    perfdata.write(records + [perfdata.sample(1, address, 1, misc=perfdata.KERNEL) for address in addresses])


def test_a_copy_of_kallsyms_names_the_kernel_and_its_modules():
    write_kernel_samples([KERNEL_BASE + 0x110, MODULE_BASE + 0x10])
    assert all(row.startswith("[k] 0xffff") for row in counts()) and "--kallsyms" in ringside("report").stderr
    for base, module in (KERNEL_BASE, "[k] ext4_read"), (KERNEL_BASE - 0x4000000, f"[k] {MODULE_BASE + 0x10:#x}"):
        lines = [f"{base:x} T _text", f"{base + 0x100:x} t schedule", f"{MODULE_BASE:x} t ext4_read\t[ext4]"]
        Path("kallsyms").write_text("\n".join(lines) + "\n")
        expected = {"[kernel.kallsyms] [k] schedule": 1, f"[ext4] {module}": 1}
        assert counts("dso,symbol", "--kallsyms", "kallsyms") == expected


def test_a_kernel_image_and_a_module_file_give_names():
    link = ["-mcmodel=kernel", "-fno-pie", "-no-pie", "-nostdlib", "-Wl,--unresolved-symbols=ignore-all", "-static"]
    image = program("plugin.c", *link, "-Wl,-Ttext=0xffffffff81000000,--defsym=_text=0xffffffff81000000")
    module = own_copy(program("plugin.c", "-r", "-DWORK=in_module", "-Wl,--build-id"), "my-driver.ko")
    in_kernel = KERNEL_BASE + perfdata.symbols(image)["enter"] - 0xFFFFFFFF81000000
    in_module = MODULE_BASE + perfdata.symbols(module)["in_module"]
    write_kernel_samples([in_kernel, in_module], module, perfdata.build_id(module))
    expected = {"[kernel.kallsyms] [k] enter": 1, "[my_driver] [k] in_module": 1}
    assert counts("dso,symbol", "--vmlinux", image) == expected
    assert any(row.startswith("plugin.c:") for row in counts("srcline", "--vmlinux", image))


@pytest.mark.parametrize("packer, ending", [("xz", ".xz"), ("zstd", ".zst"), ("gzip", ".gz")])
def test_a_compressed_module_gives_names_or_is_said_to_be_damaged(packer, ending):
    """Its padding packs so well that the first guess at its size is too small."""
    need(packer)
    plain = program("plugin.c", "-r", "-DWORK=in_module", "-DPADDING=1000000", "-Wl,--build-id")
    module = Path(f"my-driver.ko{ending}").resolve()
    module.write_bytes(run(packer, "-c", plain).raw)
    for recorded in module.with_suffix(""), module:
        write_kernel_samples([MODULE_BASE + perfdata.symbols(plain)["in_module"]], recorded, perfdata.build_id(plain))
        assert counts("dso,symbol") == {"[my_driver] [k] in_module": 1}
    os.truncate(module, module.stat().st_size // 2)
    done = ringside("report")
    assert "in_module" not in done.stdout and f"{module}: not used for {module}: it is damaged" in done.stderr


def leave_as_if_killed(data):
    """A perf that is killed has written no features, nor the size of its data."""
    data = bytearray(data)
    offset, size = struct.unpack_from("QQ", data, 40)
    struct.pack_into("Q", data, 48, 0)
    Path("perf.data").write_bytes(data[: offset + size])


@needs_root
def test_a_killed_perfs_file_names_the_kernel_only_if_it_is_from_this_boot():
    perf_record("-N", "-e", "cpu-clock:k", "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=1000")
    whole, data = counts(), Path("perf.data").read_bytes()
    if share(whole, "0xffff") > 0.5:
        pytest.skip("needs the kernel's addresses")
    leave_as_if_killed(data)
    if "PERF_RECORD_MMAP -1" not in ringside("script", "--show-mmap-events").stdout:
        pytest.skip("this perf records the kernel's build ID at the start")
    assert counts() == whole

    def assert_unnamed():
        assert share(counts(), "0xffff") == 1 and "does not say which kernel" in ringside("report").stderr

    os.utime("perf.data", (1, 1))
    assert_unnamed()
    fields = data.index(b"[kernel.kallsyms]_") - 24
    start, size, reference = struct.unpack_from("QQQ", data, fields)
    for other in (start, size - 16, reference), (start - 4096, size + 4096, reference - 4096):
        leave_as_if_killed(data[:fields] + perfdata.words(*other) + data[fields + 24 :])
        assert_unnamed()


OCAML_NAMES = {
    "camlStdlib__List__map_261": "Stdlib.List.map_261",
    "camlDune__exe__Main.run_12": "Dune.exe.Main.run_12",
    "camlVector.$2b$7c_40": "Vector.+|_40",
    "camlTree__anon_fn$5btree$2eml$3a7$5d_9": "Tree.anon_fn[tree.ml:7]_9",
    "caml_call_gc": "caml_call_gc",
    "caml_system__code_begin": "caml_system__code_begin",
}


def test_ocaml_names_are_those_that_perf_gives():
    names = {**OCAML_NAMES, "camlOdd__cut$2": "Odd.cut$2", "camlOdd__nul$00_1": "Odd.nul$00_1"}
    functions = [f'void f{i}(void) __asm__("{name}"); void f{i}(void) {{}}\n' for i, name in enumerate(names)]
    run("gcc", "-xc", "-o", "app", "-", input=("".join(functions) + "int main(void) {}").encode())
    addresses = perfdata.symbols("app")
    samples = [perfdata.sample(1, addresses[name], turn) for turn, name in enumerate(names, 1)]
    perfdata.write([perfdata.comm(1, "app"), perfdata.map_binary(1, Path("app").resolve(), 0), *samples])
    assert ringside("script", "-F", "ip,sym").stdout.split()[1::2] == list(names.values())
    assert perf("script", "-f", "-F", "ip,sym").stdout.split()[1::2][: len(OCAML_NAMES)] == list(OCAML_NAMES.values())


@pytest.mark.parametrize("ending", ["whole", "cut", "zeros"])
def test_a_perf_map_names_what_the_jitdump_beside_it_lacks(ending):
    def load(when, address, name):
        return struct.pack("IIQIIQQQQ8s", 0, 64, when, 1, 1, address, address, 16, when, name)

    dump = struct.pack("6IQQ", 0x4A695444, 1, 40, 62, 0, 1, 0, 0)
    dump += load(100, 0x1000, b"first") + load(200, 0x1000, b"second") + load(300, 0x1200, b"dumped")
    os.makedirs("root/tmp")
    Path("root/jit-1.dump").write_bytes(dump + {"whole": b"", "cut": dump[40:60], "zeros": bytes(64)}[ending])
    Path("root/tmp/perf-1.map").write_text("1000 10 stale\n1100 10 mapped\n1000 10 latest\n")
    moments = [(0x1000, 150), (0x1100, 160), (0x1000, 250), (0x1000, 400), (0x1200, 410)]
    records = [perfdata.mmap(1, 0x1000, 0x1000, "//anon"), perfdata.mmap(1, 0x8000, 0x1000, "/jit-1.dump")]
    event = bytearray(perfdata.attr(flags=perfdata.SAMPLE_ID_ALL | 1 << 25))  # use_clockid
    struct.pack_into("i", event, 92, time.CLOCK_MONOTONIC)
    perfdata.write(records + [perfdata.sample(1, *moment) for moment in moments], bytes(event))
    names = ringside("script", "-F", "ip,sym", "--symfs", "root").stdout.split()[1::2]
    assert names == ["first", "mapped", "second", "second" if ending == "whole" else "latest", "dumped"]


@pytest.mark.parametrize("compiler, flags", [("g++", []), ("clang++-19", ["-fpseudo-probe-for-profiling"])])
def test_inline_stacks_and_lines_agree_with_llvm_symbolizer(compiler, flags):
    need("llvm-symbolizer-19")
    binary = program("library_user.cpp", *flags, compiler=compiler)
    listing = run("objdump", "-d", "-j", ".text", "--no-show-raw-insn", binary).stdout
    code = [int(address, 16) for address, rest in re.findall(r"(?m)^ +(\w+):\t(.*)", listing) if "nop" not in rest]
    addresses = random.Random(1).sample(code, 20000)
    records = [perfdata.sample(1, a, turn, perfdata.chain(a)) for turn, a in enumerate(addresses, 1)]
    perfdata.write([perfdata.map_binary(1, binary, 0), *records], perfdata.attr(perfdata.USUAL | perfdata.CALLCHAIN))
    ours = ringside("script", "-F", "ip,sym,srcline").stdout.strip().split("\n\n")

    query = "".join(f"{address:#x}\n" for address in addresses).encode()
    mangled = run("llvm-symbolizer-19", "--no-demangle", "--basenames", "-e", binary, input=query).raw
    theirs = run("c++filt", "--no-params", "--no-verbose", input=mangled).stdout.strip().split("\n\n")

    def from_ours(block):
        frames = re.findall(r"\w+ (.*)\n  (\S+)", block)
        return [name for name, _ in frames[:-1]], [line if ":" in line else "??:0" for _, line in frames]

    def from_theirs(block):
        lines = block.splitlines()
        places = [os.path.basename(line).rsplit(":", 1)[0] for line in lines[1::2]]
        return lines[:-2:2], [place if not place.startswith("crtstuff") else "??:0" for place in places]

    wrong = [(a, b) for a, b in zip(map(from_ours, ours), map(from_theirs, theirs)) if a != b]
    print(f"{compiler}: {len(addresses) - len(wrong)} of {len(addresses)} addresses agree")
    assert len(ours) == len(theirs) == len(addresses)
    assert len(wrong) <= len(addresses) / 1000, wrong[:3]


def test_a_task_outside_the_pid_namespace_does_not_take_the_names_of_another():
    binary = program("split.c")
    main = perfdata.symbols(binary)["main"]
    records = [perfdata.comm(0, "other", is_exec=True), perfdata.map_binary(0, binary, 0), perfdata.exit_of(0, 1)]
    perfdata.write([*records, perfdata.sample(0, main, 2)])
    assert ringside("script", "-F", "comm,ip,sym").stdout.split() == ["swapper", f"{main:x}", "[unknown]"]
