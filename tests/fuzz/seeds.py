"""Makes each fuzzer's first inputs, in the current folder, from our own programs and recordings."""

import gzip
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import jvm_image

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests" / "programs"


def run(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout


def section(binary, name):
    run("objcopy", "--dump-section", f"{name}=section", binary, "unused")
    return Path("section").read_bytes()


def prepare(build):
    """The programs and files that the targets name."""
    source = PROGRAMS / "optimisable.c"
    run("clang-19", "-O2", "-g", "-fpseudo-probe-for-profiling", source, "-o", "probed")
    run("gcc", "-O2", "-g", "-gdwarf-4", source, "-o", "plain")
    library = [f"-I{ROOT}/include", build / "libringside.a", "-pthread"]
    run("gcc", "-O2", "-g", "-D_GNU_SOURCE", PROGRAMS / "dumper.c", *library, "-o", "traced")
    for name in "probed", "plain":
        bursts = ["--pgo=software", "--burst-share", 3, "-g"]
        run("ringside", "record", *bursts, "-o", f"{name}.data", f"./{name}", 1_500_000)
        run("ringside", "profgen", "--binary", name, "-i", f"{name}.data", "--skip-symbolization")
    text = run("ringside", "script", "-i", "plain.data", "--show-mmap-events", "-G", "-F", "pid,ip,brstack")
    Path("branches.txt").write_bytes(b"".join(text.splitlines(True)[:12]))
    for number, name in enumerate(["sched/sched_switch", "sched/sched_wakeup", "irq/softirq_entry"]):
        Path("tracing/events", name).mkdir(parents=True, exist_ok=True)
        Path("tracing/events", name, "id").write_text(f"{number + 1}\n")


def recorded(*options, command=("./plain", 300_000)):
    event = [] if "-e" in options else ["-e", "cpu-clock:u"]
    run("ringside", "record", *event, *options, "-o", "seed.data", "--", *command)
    return Path("seed.data").read_bytes()


def perf_data():
    yield from (path.read_bytes() for path in (ROOT / "tests" / "fixtures").glob("*.data"))
    yield Path("probed.data").read_bytes()
    yield recorded("--call-graph", "dwarf,512")
    yield recorded("--switch-events", "-d", "-e", "{cpu-clock,page-faults}:uS", "--call-graph", "fp")
    yield recorded(command=["sh", "-c", "./traced & ./plain 100000; wait"])
    yield recorded("-z")
    yield recorded("--wall", "-e", "cpu-clock", command=["sh", "-c", "sleep 0.01; ./plain 100000"])
    yield gzip.compress(recorded("--embed-lines"))
    yield run("ringside", "record", "-e", "cpu-clock:u", "-o", "-", "sh", "-c", "./plain 300000 >&2")
    if os.geteuid() == 0:
        yield recorded("-e", "sched:sched_switch,sched:sched_wakeup", command=["sleep", "0.001"])
    if shutil.which("perf"):
        yield run("perf", "record", "--no-bpf-event", "-e", "cpu-clock:u", "-F", 999, "-o", "-", "true")


def text():
    recorded()
    for fields in [], ["-G"], ["--header", "-F", "+pid,+cpu,+srcline"], ["-F", "comm,ip,sym"]:
        yield run("ringside", "script", "-i", "seed.data", *fields)
    yield run("ringside", "export", "-i", "seed.data")
    yield b" 2 3\nmain;parse 1.5 2e-3\n  main;emit 4 0.25\n"
    yield b"Attaching 1 probe...\n@a[app, \n    emit+7@a.c:1\n    0x10\n, \n\t1f f+1 (/b)\n]: 8\n@[]: 1\n@b[1]: 2\n"
    yield b"a\nb 1 [000] 1.000000: s:e: x=\n\ny\n\t  10 f+0x1\n  a.c:1 (inlined)\n\t  10 g (/b)\n  a.c:2\n ABI:2\n"
    yield Path("branches.txt").read_bytes()
    stacks = ["--show-mmap-events", "--show-task-events", "-F", "pid,ip,dso,brstack"]
    yield run("ringside", "script", "-i", "probed.data", *stacks)[:30_000]
    yield Path("plain.raw").read_bytes()
    yield re.search(rb"Build ID: (\w+)", run("readelf", "-n", "plain"))[1] + b" " + bytes(Path("plain").resolve())


def pprof():
    for options in ["-g"], ["--wall", "-e", "cpu-clock"], ["-e", "page-faults:u"]:
        recorded(*options, command=["sh", "-c", "./traced; sleep 0.01; ./plain 100000"])
        packed = run("ringside", "export", "--format", "pprof", "-i", "seed.data")
        yield gzip.decompress(packed)
    yield packed


def event_names():
    yield from b"""cycles:uppp cpu-clock,page-faults:k {cycles,instructions}:S r1a8 L1-dcache-load-misses sched:*
        cpu_core/event=0x3c,umask=1,name=x,period=9/u mem:0x1000/8:rw sched:sched_switch/call-graph=fp/
        cpu_atom/slots/ INST_RETIRED.ANY cycles/freq=99,config1=2/P uprobe:./a:f<a,b>%return,n=retval->a.b:u8
        usdt:a:p:n,+8(-0x4(arg1)):string,cycles {sdt_p:n,kretprobe:f,%ax}""".split()


def sdt_notes():
    for arguments in b"-4@$-1 8@%rax 1@%r9b -4@4+stock(%rip) 8@-16(%rbp) 8f@%xmm0", b"8@x1 -4@[sp, 12] 4@5 8@[x0, x1]":
        body = struct.pack("QQQ", 0x1000, 0x2000, 0x3000) + b"shop\0order\0" + arguments + b"\0"
        yield struct.pack("III", 8, len(body), 3) + b"stapsdt\0" + body + bytes(-len(body) % 4)


def jit_maps():
    yield b"7f001000 20 LazyCompile:*hot a.js:1\r\n0x7f001020 0x10 Interpreter\n"
    yield b"1000 20 JS:*get size file:///my app/a.js:12:7\n1020 20 JS:~ :1:1\n"
    load = struct.pack("IIQQQQ", 1, 1, 0x1000, 0x1000, 4, 7) + b"hot\0\x90\x90\x90\xc3"
    move = struct.pack("IIQQQQQ", 1, 1, 0x2000, 0x1000, 0x2000, 4, 7)
    cie = struct.pack("II", 16, 0) + b"\1zR\0\1\x78\x10\1\x1b\x0c\7\x08"
    eh_frame = cie + struct.pack("IIiI4x", 16, 24, -36, 4)
    unwinding = struct.pack("QQQ", len(eh_frame), 0, 0) + eh_frame
    bodies = (4, unwinding), (0, load), (1, move)
    entries = (struct.pack("IIQ", kind, 16 + len(body), 5 + kind) + body for kind, body in bodies)
    yield struct.pack("IIIIIIQQ", 0x4A695444, 1, 40, 62, 0, 1, 1, 0) + b"".join(entries)


def frame_layouts():
    """A realigned frame, a switch after a call, and an arm64 frame."""
    yield bytes.fromhex("0009 55 4889e5 53 4883e4e0 e8f2ffffff 488d65f8 5b 5d c3")
    yield bytes.fromhex("0206 53 e8faffffff ffe0 5b c3")
    yield bytes.fromhex("1008 fd7bbda9 fd030091 40000094 fd7bc3a8 c0035fd6")


def unwind_expressions():
    """A PLT stub's, and a realigned frame's."""
    for operations in [0x77, 0x80, 0x3F, 0x1A, 0x3B, 0x2A, 0x33, 0x24, 0x22], [0x76, 0x06]:
        yield b"".join(bytes([operation, 8, 0]) for operation in operations)


def pseudo_probes():
    descriptions = section("probed", ".pseudo_probe_desc")
    yield struct.pack("H", len(descriptions)) + descriptions + section("probed", ".pseudo_probe")


def gcc_notes():
    run("g++", "-O2", "-g", "-ftest-coverage", "-fno-partial-inlining", "-c", PROGRAMS / "odds.cpp")
    yield Path("odds.gcno").read_bytes()


def line_tables():
    return (section(binary, ".debug_line") for binary in ("probed", "plain", "traced"))


def trace_memory():
    memory = run("./traced", "dump")
    pieces = re.finditer(rb"(?s)[^\0](?:\0{0,32}[^\0]){0,120}", memory)
    yield b"".join(struct.pack("<IH", piece.start(), len(piece[0])) + piece[0] for piece in pieces)


def python_memory():
    """For each version, a thread with two frames of one function, below an entry to the evaluator."""
    interpreter, thread, code, name, lines, inner, outer, anchor = 512, 1280, 1536, 2048, 2304, 2560, 2688, 4096
    for minor, instructions in enumerate([184, 192, 200, 208]):
        image = bytearray(5120)
        words = {1024 + 32: instructions, code + 8: 1024, code + 16: 20, name + 16: 4, name + 32: 0x64, lines + 16: 8}
        words |= {code + 112: name, code + 128: name, code + 136: lines, lines + 32: 0x0102F1_0243E9_00D8}
        words |= {name + 40: 0x6E69616D, name + 48: 0x6E69616D}
        for frame, previous in (inner, outer), (outer, anchor + 128 if minor else 0):
            words |= {frame + (0 if minor else 32): code, frame + (8 if minor else 48): previous}
            words[frame + 56] = code + instructions + 6
        if minor < 2:
            words |= {40: interpreter, interpreter + (72 if minor else 16): thread, thread + 56: anchor}
            words[anchor + (0 if minor else 8)] = inner
        else:
            words |= {0: int.from_bytes(b"xdebugpy", "little"), 40: 480, 480: interpreter, 72: 8}
            words |= {interpreter + 8: thread, thread + 72: inner} | ({184: 72, 264: 70}, {208: 72, 288: 74})[minor - 2]
        for address, word in words.items():
            image[address : address + 8] = word.to_bytes(8, "little")
        image[[outer + 68, anchor + 128 + 70, anchor + 128 + 70, anchor + 128 + 74][minor]] = 3
        yield bytes([minor]) + image


def java_memory():
    return map(jvm_image.build, [17, 21, 25])
