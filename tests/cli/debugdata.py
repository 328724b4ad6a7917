"""Binaries with each kind of debug information, and a recording of one whose right reading is known."""

import os
import re
import struct
from pathlib import Path

import perfdata
from tools import PROGRAMS, need, run

BASE = 0x400000
HOT_LINE = next(n for n, line in enumerate((PROGRAMS / "spin.h").read_text().splitlines(), 1) if "hot line" in line)
SCRIPT = ("script", "-F", "ip,sym,srcline", "-i", "perf.data", "--jobs", 1)
REGS_USER, STACK_USER = 1 << 12, 1 << 13
STACK_POINTER, INSTRUCTION_POINTER = 1 << 7, 1 << 8

# With this, the program's own unwind rules are in .debug_frame.
DEBUG_FRAME = "-fno-asynchronous-unwind-tables"


def compress(path, method):
    run("objcopy", f"--compress-debug-sections={method}", path)


def instructions(function):
    listing = run("objdump", f"--disassemble={function}", "--no-show-raw-insn", "split").stdout
    return [(int(address, 16), text) for address, text in re.findall(r"(?m)^ +(\w+):\t(.*)", listing)]


def write_recording():
    """A sample at each instruction of parse(). At the first, the one word of stack is enough to find main()."""
    main = instructions("main")
    returns_to = BASE + next(after for (_, text), (after, _) in zip(main, main[1:]) if "<parse>" in text)
    records = [perfdata.comm(1, "job"), perfdata.map_binary(1, Path("split").resolve(), BASE)]
    for turn, (address, _) in enumerate(instructions("parse")):
        state = perfdata.words(2, 0x7000, BASE + address, 8, returns_to, 8)
        records.append(perfdata.sample(1, BASE + address, turn + 1, perfdata.chain(BASE + address) + state))
    event = bytearray(perfdata.attr(perfdata.USUAL | perfdata.CALLCHAIN | REGS_USER | STACK_USER))
    struct.pack_into("QI", event, 80, STACK_POINTER | INSTRUCTION_POINTER, 8)
    perfdata.write(records, bytes(event))


def build(kind, method="none", flags=()):
    """Builds ./split and perf.data. Returns the file that this kind of debug information is in."""
    split = {"dwo": ["-gsplit-dwarf"], "dwp": ["-gsplit-dwarf", "-gdwarf-4"]}.get(kind, [])
    run("gcc", "-O2", "-g", DEBUG_FRAME, *split, *flags, PROGRAMS / "split.c", "-o", "split")
    write_recording()
    holder = {"own": "split", "dwo": "split.dwo", "dwp": "split.dwp"}.get(kind, "extra")
    if kind == "separate":
        run("objcopy", "--only-keep-debug", "split", holder)
        run("objcopy", "--strip-all", f"--add-gnu-debuglink={holder}", "split")
    elif kind in ("dwz", "dwz-5"):
        need("dwz")
        run("cp", "split", "twin")
        run("dwz", *(["--dwarf-5"] if kind == "dwz-5" else []), "-m", holder, "split", "twin")
    elif kind == "dwp":
        need("dwp")
        run("dwp", "-o", holder, "split.dwo")
        os.remove("split.dwo")
    elif kind == "mini":
        need("xz")
        run("objcopy", "--only-keep-debug", "split", holder)
        run("xz", holder)
        run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={holder}.xz", "split")
        os.remove(f"{holder}.xz")
        holder = "split"
    if method != "none":
        for path in {"split", holder}:
            compress(path, method)
    return holder


def section(path, name):
    """Its number, offset and size."""
    found = re.search(rf"\[ *(\d+)\] {re.escape(name)} +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", path).stdout)
    return int(found[1]), int(found[2], 16), int(found[3], 16)


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)
