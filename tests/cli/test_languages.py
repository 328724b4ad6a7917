"""Programs that are not C: Rust, Go, and the JIT compilers of Node and Java."""

import os
import struct
from pathlib import Path

import perfdata
import pytest
from tools import PROGRAMS, counts, folded, need, needs_root, perf_record, record, ringside, run, share

# The kernel can take as long to start a program, with cold caches and fresh memory, as the program runs.
USER_CODE = "-e", "cpu-clock:u"


@pytest.mark.parametrize("flags", [[], ["-C", "symbol-mangling-version=v0"]], ids=["default", "v0"])
def test_rust_names_are_readable_however_long(flags):
    need("rustc")
    run("rustc", "-O", "-g", "-A", "warnings", *flags, PROGRAMS / "hot.rs")
    record(*USER_CODE, "--", "./hot")
    assert not flags or max(map(len, perfdata.symbols("hot"))) > 2000
    stacks = folded()
    assert share(stacks, "^hot;_start;.*;hot::main;hot::churn") > 0.9 and share(stacks, ";hot::step") > 0.3
    assert share(stacks, r";_[RZ]|::h[0-9a-f]{16}") == 0


def test_go_stacks_reach_the_goroutines_start():
    need("go")
    run("go", "build", "-o", "hot", PROGRAMS / "hot.go")
    record(*USER_CODE, "--", "./hot")
    stacks = folded()
    assert share(stacks, r"^hot;runtime.goexit[^;]*;runtime.main;main.main;main.churn") > 0.9
    assert share(stacks, "main.churn;main.step") > 0.3


def test_stripped_go_is_named_from_the_runtimes_table():
    need("go")
    run("go", "build", "-ldflags=-s -w", "-o", "hot", PROGRAMS / "hot.go")
    record(*USER_CODE, "--", "./hot")
    assert share(folded(), r"^hot;runtime.goexit;runtime.main;(main.main;)?main.churn") > 0.9


def remove_map(path="perf.data"):
    pid = ringside("script", "-F", "pid", "-i", path).stdout.split()[-1]
    os.remove(f"/tmp/perf-{pid}.map")


def test_node_is_named_from_its_map_which_the_recording_outlives():
    need("node")
    record("--", "node", "--perf-basic-prof", PROGRAMS / "hot.js")
    remove_map()
    assert share(folded(), r"^node;_start;.*churnNumbers [^;]*hot.js[^;]*$") > 0.5


@pytest.mark.parametrize("recorder, flags", [(record, []), (perf_record, ["-k", "mono"]), (perf_record, [])])
def test_node_is_named_from_its_jitdump(recorder, flags):
    need("node")
    recorder(*flags, "--", "node", "--perf-prof", PROGRAMS / "hot.js")
    if recorder is record:
        next(Path().glob("jit-*.dump")).unlink()
    assert share(counts(), "churnNumbers") > 0.5


@needs_root
def test_a_map_in_a_containers_own_tmp_is_found():
    need("node")
    script = "mount -t tmpfs none /tmp && cd /tmp && node --perf-basic-prof - && true"
    command = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", script]
    record("--", *command, input=(PROGRAMS / "hot.js").read_bytes())
    assert share(counts(), "churnNumbers") > 0.5


def test_java_is_named_from_its_map():
    need("javac", "java")
    run("javac", "-d", ".", PROGRAMS / "Hot.java")
    flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-XX:+PreserveFramePointer"]
    record(*USER_CODE, "--", "java", *flags, "-cp", ".", "Hot")
    remove_map()
    assert share(folded(), r"^java;[^[].*;JavaMain;.*Hot\.(churnNumbers|main)[^;]*$") > 0.5


def write_jit_samples(times, *more):
    event = bytearray(perfdata.attr(flags=perfdata.SAMPLE_ID_ALL | 1 << 25))
    event[92:96] = struct.pack("i", 1)  # CLOCK_MONOTONIC
    records = [perfdata.mmap(7, 0x1000, 0x1000, "//anon"), *more]
    perfdata.write(records + [perfdata.sample(7, 0x1010, time) for time in times], bytes(event))
    os.makedirs("root/tmp", exist_ok=True)


def test_jit_code_that_takes_anothers_place_is_named_by_time():
    def load(name, time):
        body = struct.pack("II", 7, 7) + perfdata.words(0x1000, 0x1000, 0x20, time) + name + bytes(0x21)
        return struct.pack("IIQ", 0, 16 + len(body), time) + body

    write_jit_samples([5, 15, 25, 26], perfdata.mmap(7, 0x9000, 0x1000, "/tmp/jit-7.dump"))
    header = struct.pack("6I2Q", 0x4A695444, 1, 40, 62, 0, 7, 0, 0)
    Path("root/tmp/jit-7.dump").write_bytes(header + load(b"first", 10) + load(b"second", 20))
    assert counts("symbol", "--symfs", "root") == {"[.] 0x0000000000001010": 1, "[.] first": 1, "[.] second": 2}


@needs_root
def test_a_map_that_someone_else_planted_is_not_used():
    write_jit_samples([1])
    Path("root/tmp/perf-7.map").write_text("1000 20 old\r\n0x1000 0x20 newer name\r\n")
    assert counts("symbol", "--symfs", "root") == {"[.] newer name": 1}
    os.chown("root/tmp/perf-7.map", 65534, 65534)
    done = ringside("report", "--symfs", "root")
    assert "newer" not in done.stdout and "belongs to another user" in done.stderr


def test_a_forked_childs_own_map_comes_before_its_parents():
    fork = perfdata.record(7, struct.pack("4iQ", 8, 7, 8, 7, 2) + perfdata.trailer(7, 2))
    write_jit_samples([1], fork, perfdata.sample(8, 0x1010, 3), perfdata.sample(8, 0x1030, 4))
    Path("root/tmp/perf-7.map").write_text("1000 20 parents\n1020 20 inherited\n")
    Path("root/tmp/perf-8.map").write_text("1000 20 childs\n")
    assert counts("tgid,symbol", "--symfs", "root") == {"7 [.] parents": 1, "8 [.] childs": 1, "8 [.] inherited": 1}
