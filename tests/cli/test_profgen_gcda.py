"""Counts for gcc's -fprofile-use, judged by gcov and by gcc."""

import json
import platform
import re
import shutil
from pathlib import Path

import pytest
from pgo import GCC_16, gcc_or_skip, recorded
from tools import AS_USER, PROGRAMS, need, program, record, ringside, run

NOTES = ("-ftest-coverage", "-fno-partial-inlining")
SOURCE = PROGRAMS / "odds.cpp"


def profgen_of(binary):
    return ["profgen", "--binary", binary, "-i", recorded(binary), "--format", "gcda"]


def trained(flags=NOTES):
    """profgen's arguments for a build whose notes are copied here."""
    binary = program("odds.cpp", *flags, compiler=gcc_or_skip("g++"))
    shutil.copy(binary.with_suffix(".gcno"), ".")
    return profgen_of(binary)


def lines_by_gcov(compiler, counts):
    gcov = str(compiler).replace("g++", "gcov")
    need(gcov)
    done = run(gcov, "--json-format", "--stdout", "--branch-probabilities", counts)
    assert not done.stderr
    (own,) = (file for file in json.loads(done.stdout)["files"] if file["file"].endswith(SOURCE.name))
    return {line["line_number"]: line for line in own["lines"]}


@pytest.mark.parametrize("compiler", ["g++", GCC_16], ids=["system", "16"])
def test_gcov_finds_the_true_counts_and_gcc_takes_them(compiler):
    run(gcc_or_skip(compiler), "-O2", "-g", *NOTES, SOURCE, "-o", "odds")
    output = run("./odds", 1000).stdout
    said = ringside(*profgen_of(Path("odds").absolute())).stderr
    assert "wrote 1 .gcda file" in said and "describes" not in said
    lines, source = lines_by_gcov(compiler, "odds.gcda"), list(enumerate(SOURCE.read_text().splitlines(), 1))
    rounds = next(lines[number]["count"] for number, text in source if "in_macro(round)" in text)
    assert rounds > 1000
    # gcc ignores the counts of a function that was never entered, and no burst sees the start of main.
    assert 0 < next(lines[number]["count"] for number, text in source if "int main" in text) < rounds / 10
    expected = {number: float(match[1]) for number, text in source if (match := re.search(r"// ([\d.]+)$", text))}
    assert len(expected) > 12
    assert {number: lines[number]["count"] / rounds for number in expected} == pytest.approx(expected, rel=0.08)
    (in_macro,) = (lines[number] for number, text in source if "RELEASE(n);" in text)
    shares = sorted(branch["count"] / rounds for branch in in_macro["branches"])
    assert shares == pytest.approx([1 / 16, 7 / 16, 1 / 2, 1 / 2], rel=0.08)

    flags = re.search(r"again, with (.*) in place of " + " ".join(NOTES), said)[1].split()
    run(compiler, "-O2", "-g", "-Werror", *flags, "-fdump-ipa-profile=dump", SOURCE, "-o", "odds")
    entries = re.search(r"(?s)\nvoid in_macro \([^{]*\{(?:(?!\n}).)*?\[count: (\d+)", Path("dump").read_text())[1]
    assert int(entries) == pytest.approx(rounds, rel=0.08)
    assert run("./odds", 1000).stdout == output


@pytest.mark.parametrize("compiler, flags", [("g++", []), ("g++", ["-fno-plt"]), (GCC_16, [])], ids=["", "got", "16"])
def test_gcc_promotes_each_indirect_call_to_its_commonest_target(compiler, flags):
    if flags and platform.machine() != "x86_64":
        pytest.skip("a call through the GOT is told from an indirect one only on x86-64")
    source = PROGRAMS / "dispatch.cpp"
    build = [gcc_or_skip(compiler), "-O2", "-g", *flags, source, "-o", "dispatch"]
    run(*build, *NOTES)
    said = ringside(*profgen_of(Path("dispatch").absolute())).stderr
    use = re.search(r"again, with (.*) in place of", said)[1].split()
    remarks = run(*build, *use, "-Werror", "-fopt-info-inline").stderr
    targets = "(first|second|third|fourth)"
    inlined = {(int(line), name) for line, name in re.findall(rf":(\d+):\d+: .*Inlined void {targets}", remarks)}
    lines = enumerate(source.read_text().splitlines(), 1)
    expected = {(number, match[1]) for number, text in lines if (match := re.search(rf"; // {targets}$", text))}
    assert len(expected) == 5 and inlined == expected


def test_an_ordinary_user_gets_counts_for_each_object_of_a_program_and_for_no_other():
    gcc_or_skip("g++")
    Path("idle.c").write_text("int idle(int n) { return n + 1; }\n")
    Path("other.c").write_text("int main(void) { return 0; }\n")
    build = f"""mkdir -p out/.libs && cd out
        g++ -O2 -g {" ".join(NOTES)} -c ../odds.cpp -o .libs/odds.o
        gcc -O2 -g {" ".join(NOTES)} -c ../idle.c ../other.c
        g++ .libs/odds.o idle.o -o ../app"""
    shutil.copy(SOURCE, ".")
    run(*AS_USER, "sh", "-ec", build)
    run(*AS_USER, "ringside", "record", "--pgo", "--burst-share", 50, "--max-size", "1M", "--", "./app", 4 * 10**9)
    for _ in range(2):
        run(*AS_USER, "ringside", "profgen", "--binary", "app", "--format", "gcda", "--object-directory", "out")
    assert sorted(map(str, Path().rglob("*.gcda"))) == ["out/.libs/odds.gcda", "out/idle.gcda"]
    run("gcc", "-O2", "-Werror", "-fprofile-use", "-fprofile-partial-training", "-c", "../idle.c", cwd="out")


def test_a_template_counts_for_the_objects_of_one_program():
    spin = "template <int N> __attribute__((noipa)) void spin() { for (volatile int i = 0; i < N;) i = i + 1; }\n"
    Path("spin.h").write_text(spin)
    Path("templates.cpp").write_text('#include "spin.h"\ntemplate void spin<9>();\n')
    for name in "app", "other":
        Path(f"{name}.cpp").write_text('#include "spin.h"\nint main() { for (;;) spin<9>(); }\n')
    run(gcc_or_skip("g++"), "-O2", "-g", *NOTES, "-fvisibility=hidden", "-c", "app.cpp", "templates.cpp", "other.cpp")
    run("g++", "templates.o", "app.o", "-o", "app")
    ringside(*profgen_of(Path("app").absolute()))
    assert sorted(path.name for path in Path().glob("*.gcda")) == ["app.gcda", "templates.gcda"]


@pytest.mark.parametrize("lto", ["-flto", "-flto=2"])
def test_a_clone_is_known_under_lto(lto):
    Path("app.cpp").write_text(
        """
        volatile int sink;
        template <int N> struct Counter {
            int limit;
            __attribute__((noinline)) void spin() const { for (int i = 0, n = limit; i < n; i++) sink = i; }
        };
        int main(int argc, char **) { for (Counter<1> counter{argc + 9};;) counter.spin(); }"""
    )
    run(gcc_or_skip("g++"), "-O2", lto, "-flto-partition=max", "-g", *NOTES, "app.cpp", "-o", "app")
    assert "_ZNK7CounterILi1EE4spinEv.isra." in run("nm", "app").stdout
    said = ringside(*profgen_of(Path("app").absolute())).stderr
    assert "wrote 1 .gcda file" in said and "describes" not in said


def test_unsymbolized_counts_give_the_same():
    arguments = trained()
    ringside(*arguments)
    direct = Path("odds.gcda").read_bytes()
    ringside(*arguments[:5], "--skip-symbolization", "-o", "raw")
    ringside(*arguments[:3], "--unsymbolized-profile", "raw", *arguments[5:])
    assert Path("odds.gcda").read_bytes() == direct


def test_counts_of_a_real_run_are_not_written_over():
    arguments = trained()
    Path("empty.c").write_text("int main(void) { return 0; }\n")
    run("gcc", "-fprofile-arcs", "empty.c", "-o", "empty")
    run("./empty")
    theirs = Path("empty.gcda").rename("odds.gcda").read_bytes()
    assert "will not write over ./odds.gcda" in ringside(*arguments, status=1).stderr
    assert Path("odds.gcda").read_bytes() == theirs


def test_notes_that_cannot_serve_are_named():
    arguments, notes = trained(), Path("odds.gcno")
    whole = notes.read_bytes()
    for contents, message in [
        (b"", r"odds.gcno: it is not a file of gcc's notes"),
        (whole[:4] + b"*21B" + whole[8:], r"odds.gcno: it is not from gcc 12 or later"),
        (whole[:10], r"odds.gcno: at offset 0: its header"),
        (whole[:-3], r"odds.gcno: at offset \d{3,}: a function's records are damaged or cut short"),
    ]:
        notes.write_bytes(contents)
        assert re.search(message, ringside(*arguments, status=1).stderr)
    notes.unlink()
    assert "there is no .gcno file" in ringside(*arguments, status=1).stderr
    assert "cannot list nowhere" in ringside(*arguments, "--object-directory", "nowhere", status=1).stderr
    run("gcc", "-O2", *NOTES, "-c", PROGRAMS / "optimisable.c")
    assert "no .gcno file in . describes its code" in ringside(*arguments, status=1).stderr
    assert not list(Path().glob("*.gcda"))


def test_a_build_with_partial_inlining_is_refused():
    said = ringside(*trained(["-ftest-coverage"]), status=1).stderr
    assert "odds.gcno: it was built without -fno-partial-inlining" in said


def test_samples_without_branches_are_refused():
    arguments = trained()
    record("-F", 10000, "--call-graph", "none", "--", arguments[2], 2_000_000)
    assert "needs branch records" in ringside(*arguments[:3], *arguments[5:], status=1).stderr


@pytest.mark.parametrize(
    "arguments, message",
    [(["--format=gcda", "-o", "x"], "takes no --output"), (["--object-directory=."], "only for --format gcda")],
)
def test_an_option_that_does_not_apply_is_refused(arguments, message):
    assert message in ringside("profgen", "--binary", "app", *arguments, status=2).stderr
