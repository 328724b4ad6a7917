import re
from pathlib import Path

import perfdata
import pytest
from tools import counts, need, own_copy, program, record, ringside, run

BASE = 0x10000000


@pytest.fixture(scope="module")
def split(shared_folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("annotate") / "split.data"
    record("-o", path, "--", program("split.c"), 100)
    return path


def sample_starts(binary, *patterns):
    """Writes a recording with a sample at the start of each function that matches."""
    lines = [line.split() for line in run("nm", "--defined-only", binary).stdout.splitlines()]
    starts = {int(address, 16) for address, _, name in lines if any(re.fullmatch(each, name) for each in patterns)}
    perfdata.write([perfdata.map_binary(1, binary, BASE)] + [perfdata.sample(1, BASE + at, 5) for at in starts])


def instructions(text):
    return re.findall(r"^ +(?:[\d.]+%)?[ >]+([0-9a-f]+):  (\S+)", text, re.M)


def titles(text):
    return re.findall(r"^(\S.*) in \S+: [\d,]+ samples?, ", text, re.M)


def test_the_hot_line_and_its_instructions_have_the_samples(split):
    text = ringside("annotate", "parse", "-n", "-i", split).stdout
    samples = counts("symbol", "-i", split)["[.] parse"]
    assert text.startswith(f"parse in split: {samples} samples")
    assert float(re.search(r"([\d.]+)% +\d+ +12 +spin\(milliseconds\);", text)[1]) > 90
    assert float(re.search(r"([\d.]+)% +\d+ +spin.h:28 .*the hot line", text)[1]) > 90
    assert sum(map(int, re.findall(r"% +(\d+)[ >]+[0-9a-f]+:  ", text))) == samples
    assert re.search(r"call +0x\w+ <cpu_milliseconds>", text)


def test_instructions_are_those_that_objdump_finds(split):
    need("objdump")
    listing = run("objdump", "-M", "intel", "--no-show-raw-insn", "--disassemble=parse", program("split.c")).stdout
    theirs = re.findall(r"^ +([0-9a-f]+):\t(?:(?:cs|data16) )*(\S+)", listing, re.M)
    theirs = [(address, "nop" if name == "xchg" else name) for address, name in theirs]
    assert instructions(ringside("annotate", "-M", "intel", "-i", split).stdout) == theirs


def test_an_inlined_function_is_shown_in_each_host(split):
    text = ringside("annotate", "-i", split, "spin").stdout
    assert titles(text)[:2] == ["spin, inlined into parse", "spin, inlined into render"]
    assert "ret" not in [name for _, name in instructions(text)]


def test_filters_and_several_inputs_apply(split):
    samples = counts("symbol", "-i", split)["[.] render"]
    text = ringside("annotate", "-i", split, "-i", own_copy(split), "--symbols", "render").stdout
    assert text.startswith(f"render in split: {2 * samples} samples") and instructions(text)


def test_a_name_without_samples_gets_a_suggestion(split):
    assert "did you mean 'render'?" in ringside("annotate", "-i", split, "rendre", status=1).stderr
    assert "hottest functions are 'parse'" in ringside("annotate", "-i", split, "unheard_of", status=1).stderr


def test_cxx_names_may_be_short_or_mangled_and_library_calls_are_named():
    sample_starts(program("shapes.cpp", "-fno-plt", compiler="g++"), r"_ZNK6Scaled.*area.*", "main")
    both = ["Scaled<1u>::area", "Scaled<3u>::area"]
    assert titles(ringside("annotate", "area").stdout) == both
    assert titles(ringside("annotate", "Scaled::area() const").stdout) == both
    assert titles(ringside("annotate", "_ZNK6ScaledILj3EE4areaEv").stdout) == both[1:]
    assert re.search(r"call +\*0x\w+\(%rip\) +# \w+ <operator new>", ringside("annotate", "main").stdout)


def build(*flags, source="static int twin(int n) { return n * %d; } int (*use%d)(int) = twin;"):
    for number in 3, 5:
        Path(f"{number}.c").write_text(source % (number, number))
    run("gcc", "-O2", "-shared", "-fPIC", "-Wl,--build-id", *flags, "3.c", "5.c", "-o", "twins.so")
    sample_starts(Path("twins.so").resolve(), "twin")


def test_functions_of_one_name_are_shown_apart_and_source_stays_text():
    build("-g", source="static int twin(int n) { return n * %d; } /* \x1b[2J */ int (*use%d)(int) = twin;")
    text = ringside("annotate", "twin").stdout
    assert titles(text) == ["twin", "twin"] and "n * 3" in text and "n * 5" in text and "\x1b" not in text


def test_missing_source_or_debug_information_leaves_the_instructions():
    build("-g")
    Path("moved").mkdir()
    Path("3.c").rename("moved/3.c")
    done = ringside("annotate", "twin")
    assert "3.c: no source" in done.stderr and "3.c:1" in done.stdout and "n * 3" not in done.stdout
    assert "n * 3" in ringside("annotate", "twin", "--source-dir", "moved").stdout
    build()
    done = ringside("annotate", "twin")
    assert "build it with -g" in done.stderr and len(instructions(done.stdout)) >= 4


def test_code_that_cannot_be_had_is_explained(split):
    def failure(*arguments):
        done = ringside("annotate", *arguments, status=1)
        assert not instructions(done.stdout)
        return done.stderr

    Path("text").write_text(ringside("script", "-i", split).stdout)
    assert "text input" in failure("-i", "text", "parse")

    binary = own_copy(program("split.c"))
    record("--", binary, 100)
    binary.write_bytes(program("split.c", "-O1").read_bytes())
    assert "is not the file that was recorded" in failure("parse")

    build()
    image = bytearray(Path("twins.so").read_bytes())
    image[18:20] = (243).to_bytes(2, "little")  # EM_RISCV
    Path("twins.so").write_bytes(image)
    assert "another architecture" in failure("twin")

    start = 0xFFFFFFFF81000000
    kernel = perfdata.mmap(-1, start, 0x1000, "[kernel.kallsyms]_text", start, misc=perfdata.KERNEL)
    perfdata.write([kernel, perfdata.sample(1, start + 0x110, 5, misc=perfdata.KERNEL)])
    Path("kallsyms").write_text(f"{start:x} T _text\n{start + 0x100:x} T schedule\n")
    assert "--vmlinux" in failure("--kallsyms", "kallsyms", "schedule")

    perfdata.write([perfdata.mmap(7, 0x1000, 0x1000, "//anon"), perfdata.sample(7, 0x1010, 5)])
    Path("root/tmp").mkdir(parents=True)
    Path("root/tmp/perf-7.map").write_text("1000 20 compiled\n")
    assert "compiled at run time" in failure("--symfs", "root", "compiled")


def test_the_kernel_is_annotated_from_its_image():
    Path("kernel.c").write_text("void _text(void) {}\nint schedule(int n) { return n * 7; }\n")
    run("gcc", "-O2", "-g", "-nostdlib", "-static", "-Wl,-e,_text,--build-id=none", "kernel.c", "-o", "vmlinux")
    linked, start = perfdata.symbols("vmlinux"), 0xFFFFFFFF81000000
    kernel = perfdata.mmap(-1, start, 0x1000, "[kernel.kallsyms]_text", start, misc=perfdata.KERNEL)
    perfdata.write([kernel, perfdata.sample(1, start + linked["schedule"] - linked["_text"], 5, misc=perfdata.KERNEL)])
    text = ringside("annotate", "--vmlinux", "vmlinux", "schedule").stdout
    assert re.search(rf"100.00% +{linked['schedule']:x}:  ", text) and "return n * 7" in text
