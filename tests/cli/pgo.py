"""Recordings of branches, and the profiles made from them."""

import functools
import re
import shutil
from pathlib import Path

import pytest
import tools
from tools import ROOT, need, perf, ringside, run

LINES = ("-fdebug-info-for-profiling",)
PROBES = ("-fpseudo-probe-for-profiling", "-funique-internal-linkage-names")
PASSES_OFF = ("--csspgo-preinliner=0", "--csprof-merge-cold-context=0", "--gen-cs-nested-profile=0")
ROUNDS = 6_000_000
GCC_16 = ROOT / "build" / "runtimes" / "gcc16" / "bin" / "x86_64-conda-linux-gnu-g++"


def major(compiler):
    return int(run(compiler, "-dumpversion").stdout.split(".")[0])


def gcc_or_skip(compiler):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}; see scripts/runtimes")
    if major(compiler) < 12:
        pytest.skip("needs gcc 12 or later")
    return compiler


def clang_program(source, *flags):
    return tools.program(source, *flags, compiler="clang++-19" if source.endswith(".cpp") else "clang-19")


@functools.lru_cache(maxsize=None)
def recorded(binary, *options):
    """It ends by size, so it has as many branches on a busy machine as on an idle one."""
    path = binary.parent / f"branches{''.join(options)}.data"
    enough = ["--burst-share", 50, "--max-size", "3M"]
    ringside("record", "--pgo=software", *enough, *options, "-o", path, "--", binary, 100 * ROUNDS)
    return path


@functools.lru_cache(maxsize=None)
def stacks_as_text(binary):
    """What llvm-profgen needs: frames as addresses. Some versions of perf print offsets, which it cannot place."""
    script = perf("script", "-i", recorded(binary, "-g"), "--show-mmap-events", "-F", "ip,dso,brstack").stdout
    bias, lines = {}, []
    for line in script.splitlines():
        if mapping := re.search(r"MMAP2? .*\[(0x\w+)\(\w+\) @ (\w+).*\]: \S+ (.*)", line):
            bias[mapping[3]] = int(mapping[1], 16) - int(mapping[2], 16)
        elif frame := re.fullmatch(r"\t +(\w+) \((.*)\)", line):
            address, shift = int(frame[1], 16), bias.get(frame[2], 0)
            line = f"\t{address + shift if address < shift else address:16x}"
        else:
            line = re.sub(r"\([^)]*\)", "", line)
        lines.append(line + "\n")
    path = binary.parent / "stacks.txt"
    path.write_text("".join(lines))
    return path


def profgen(binary, *arguments, **options):
    """The profile as text."""
    return ringside("profgen", "--binary", binary, "--format", "text", "--output", "-", *arguments, **options)


def llvm_profgen(binary, *arguments):
    need("llvm-profgen-19", "perf")
    run("llvm-profgen-19", "--binary", binary, "--format", "text", "--output", "llvm.prof", *arguments)
    return Path("llvm.prof").read_text()


def functions(text):
    """Each function's or context's lines, by its name."""
    blocks = (block.splitlines() for block in re.split(r"\n(?=\S)", text.strip()))
    return {block[0].rsplit(":", 2)[0]: block for block in blocks}


def heads(text):
    counts = {name: int(block[0].rsplit(":", 1)[1]) for name, block in functions(text).items()}
    return {name: count for name, count in counts.items() if count}
