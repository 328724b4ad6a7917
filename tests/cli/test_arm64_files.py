"""Reading arm64 recordings on any machine. tests/machines makes real ones."""

import random
import re
import struct
from pathlib import Path

import perfdata
import pytest
from pgo import LINES, PROBES, functions, llvm_profgen, profgen
from tools import folded, need, program, ringside, run

FP, LR, SP, PC = 29, 30, 31, 32
REGS_USER, STACK_USER = 1 << 12, 1 << 13
AARCH64 = {6: struct.pack("I", 8) + b"aarch64\0"}
STACK = 0xFFFFF000
SIGNATURE = 0x2A << 48
VDSO = 0x7F00000


def built(*flags):
    need("ld.lld-19", "llvm-objdump-19")
    bare = "--target=aarch64-linux-gnu -nostdlib -static -fuse-ld=lld -Wl,--build-id=sha1,-e,main -Wno-everything"
    return program("leafy.c", *bare.split(), *flags, compiler="clang-19")


def listing(binary):
    """(function, mnemonic, operands) by address."""
    code, function = {}, None
    for line in run("llvm-objdump-19", "-d", "--no-show-raw-insn", binary).stdout.splitlines():
        if name := re.fullmatch(r"\w+ <(\w+)>:", line):
            function = name[1]
        elif found := re.fullmatch(r" +(\w+):\s+(\S+)\s*(.*)", line):
            code[int(found[1], 16)] = function, found[2], found[3]
    return code


def find(code, function, pattern):
    return next(at for at, (name, *text) in code.items() if name == function and re.match(pattern, " ".join(text)))


def return_addresses(code):
    return [find(code, function, "bl ") + 4 for function in ("middle", "outer", "main")]


def write(binary, rest, ip, registers, sample_type=perfdata.CALLCHAIN, mappings=()):
    event = bytearray(perfdata.attr(perfdata.USUAL | sample_type | (REGS_USER if registers else 0)))
    event[80:88] = perfdata.words(sum(1 << number for number in registers))
    event[88:92] = struct.pack("I", 8192 if sample_type & STACK_USER else 0)
    values = perfdata.words(2, *(registers[number] for number in sorted(registers))) if registers else b""
    body = values + rest if sample_type & STACK_USER else rest + values
    records = [perfdata.comm(1, "leafy"), perfdata.map_binary(1, binary, 0), *mappings, perfdata.sample(1, ip, 5, body)]
    perfdata.write(records, bytes(event), features=AARCH64)


@pytest.mark.parametrize("flags", [(), ("-fno-unwind-tables", "-fno-asynchronous-unwind-tables", "-g0")])
def test_the_link_register_gives_the_caller_only_where_the_walk_skips_it(flags):
    binary = built(*flags)
    code = listing(binary)
    into_middle, into_outer, into_main = return_addresses(code)

    def stack(ip, link, *walked):
        write(binary, perfdata.chain(ip, *walked), ip, {LR: link} if link else {})
        (only,) = folded()
        return only.removeprefix("leafy;")

    leaf = find(code, "leaf", "ret")
    assert stack(leaf, into_middle, into_outer, into_main) == "main;outer;middle;leaf"
    assert stack(leaf, into_middle | SIGNATURE, into_outer, into_main) == "main;outer;middle;leaf"
    assert stack(leaf, None, into_outer, into_main) == "main;outer;[unknown];leaf"
    for without_record in ".", "(mov|add) x29", "ret":
        assert stack(find(code, "middle", without_record), into_outer, into_main) == "main;outer;middle"
    for link in into_outer, into_middle:
        assert stack(find(code, "middle", "bl "), link, into_outer, into_main) == "main;outer;middle"


def frame_of(code, function, return_address):
    """The bytes that a function has pushed, from its own prologue."""
    size = int(re.search(r"#-(\w+)\]!", code[find(code, function, r"st.*\]!")][2])[1], 0)
    saved = re.search(r"(\w+)(?:, (\w+))?, \[sp(?:, #(\w+))?", code[find(code, function, r"st[rp] .*x30")][2])
    at = int(saved[3] or "0", 0) + 8 * (saved[2] == "x30")
    return bytes(at) + perfdata.words(return_address) + bytes(size - at - 8)


def copy_of(*frames):
    data = b"".join(frames)
    return perfdata.words(len(data)) + data + perfdata.words(len(data))


@pytest.mark.parametrize("flags", [(), ("-fno-unwind-tables", "-fno-asynchronous-unwind-tables", "-g0")])
def test_stack_copies_are_unwound_through_signatures_and_a_signal(flags):
    binary = built("-fomit-frame-pointer", "-mbranch-protection=pac-ret", *flags)
    code = listing(binary)
    into_middle, into_outer, into_main = return_addresses(code)
    leaf = find(code, "leaf", "ret")
    callers = frame_of(code, "middle", into_outer | SIGNATURE), frame_of(code, "outer", into_main | SIGNATURE)
    write(binary, copy_of(*callers), leaf, {LR: into_middle, SP: STACK, PC: leaf}, STACK_USER)
    (only,) = folded()
    assert only.endswith(";main;outer;middle;leaf")

    sigcontext = bytes(312 + 8 * LR) + perfdata.words(into_middle, STACK + 576, leaf)
    vdso = [perfdata.mmap(1, VDSO, 0x1000, "[vdso]")]
    write(binary, copy_of(sigcontext, *callers), leaf, {LR: VDSO + 0x820, SP: STACK, PC: leaf}, STACK_USER, vdso)
    (only,) = folded()
    assert re.search(r";main;outer;middle;leaf;[^;]+;leaf$", only)


def test_a_stack_that_simpleperf_unwound_is_kept():
    binary = built()
    code = listing(binary)
    leaf = find(code, "leaf", "ret")
    event = bytearray(perfdata.attr(perfdata.USUAL | perfdata.CALLCHAIN | REGS_USER | STACK_USER))
    event[42] |= 1 << 6  # exclude_callchain_user
    event[80:92] = struct.pack("QI", (1 << 33) - 1, 8192)
    body = perfdata.chain(leaf, *return_addresses(code)) + perfdata.words(0, 0)  # no registers, and no copy
    records = [perfdata.comm(1, "leafy"), perfdata.map_binary(1, binary, 0), perfdata.sample(1, leaf, 5, body)]
    perfdata.write(records, bytes(event), features=AARCH64)
    assert list(folded()) == ["leafy;main;outer;middle;leaf"]


def test_annotate_shows_llvms_instructions():
    binary = built()
    code = listing(binary)
    call = find(code, "middle", "bl ")
    write(binary, b"", call, {}, 0)
    text = ringside("annotate", "middle", "--no-source").stdout
    assert re.search(rf"100.*{call:x}:? +bl +0x{find(code, 'leaf', '.'):x} .*leaf", text)
    for at, (function, mnemonic, _) in code.items():
        assert function != "middle" or mnemonic == "mov" or re.search(rf"\b{at:x}:? +{mnemonic}\b", text)
    assert "-M intel is for x86" in ringside("annotate", "middle", "-M", "intel", status=1).stderr


def branches(code, count):
    """Taken branches, on a seeded walk through outer() and what it calls."""
    dice, start = random.Random(1), find(code, "outer", ".")
    at, calls = start, []
    while count:
        _, mnemonic, operands = code[at]
        target = re.search(r"0x(\w+) <", operands)
        after = at + 4
        if mnemonic == "ret" and not calls:
            yield None
            after = start
        elif mnemonic in ("ret", "b", "bl") or (re.match(r"b\.|[ct]bn?z", mnemonic) and dice.random() < 0.5):
            calls += [after] * (mnemonic == "bl")
            after = calls.pop() if mnemonic == "ret" else int(target[1], 16)
            count -= 1
            yield at, after
        at = after


@pytest.mark.parametrize("flags", [LINES, PROBES], ids=["lines", "probes"])
def test_profiles_from_branch_stacks_equal_llvm_profgens(flags):
    binary = built(*flags)
    stacks = [[]]
    for branch in branches(listing(binary), 5000):
        if branch is None or len(stacks[-1]) == 16:
            stacks.append([])
        if branch:
            stacks[-1].insert(0, branch)
    stacks = [stack for stack in stacks if len(stack) > 1]
    lines = (f"{stack[0][1]:16x} " + " ".join(f"{a:#x}/{b:#x}/P/-/-/0 " for a, b in stack) for stack in stacks)
    Path("text").write_text("".join(f"{line}\n" for line in lines))
    expected = functions(llvm_profgen(binary, "--perfscript", "text"))
    assert {"leaf", "middle", "outer"} <= set(expected)

    entries = (perfdata.words(len(stack), *(word for branch in stack for word in (*branch, 0))) for stack in stacks)
    samples = [perfdata.sample(1, stack[0][1], 5, entry) for stack, entry in zip(stacks, entries)]
    event = perfdata.attr(perfdata.USUAL | perfdata.BRANCH_STACK, branch_type=9)
    perfdata.write([perfdata.map_binary(1, binary, 0), *samples], event, features=AARCH64)
    assert functions(profgen(binary).stdout) == expected
