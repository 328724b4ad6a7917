"""Profiles for gcc, judged by the counts in gcc's own dump."""

import re
import struct
from pathlib import Path

import pytest
from pgo import GCC_16, gcc_or_skip, major, recorded
from tools import PROGRAMS, program, ringside, run


@pytest.fixture(params=["g++", GCC_16], ids=["system", "16"])
def compiler(request):
    return gcc_or_skip(request.param)


def trained(compiler):
    binary = program("for_gcc.cpp", compiler=compiler)
    ringside("record", "--pgo=software", "--burst-share", 50, "--max-size", "8M", "--", binary, 4_000_000_000)
    return binary


def make_profile(binary, *options):
    """What profgen says, and the version of the file."""
    arguments = ["--binary", binary, "--format", "gcov", "-o", "app.afdo", *options]
    return ringside("profgen", *arguments).stderr, struct.unpack("II", Path("app.afdo").read_bytes()[:8])[1]


def block_counts(dump, function):
    body = re.search(rf"(?ms)^\w[\w ]* {function} \(.*?^}}", dump)[0]
    return [int(count) for count in re.findall(r"<bb \d+> \[count: (\d+)", body)]


def test_gcc_reads_the_version_that_is_written_for_it_and_finds_the_true_counts(compiler):
    binary = trained(compiler)
    assert "_ZL5splitj.cold" in run("nm", binary).stdout
    said, version = make_profile(binary)
    assert (version, "it is for gcc 16" in said) == ((3, True) if major(compiler) >= 16 else (2, False))
    options = ["-O2", "-Werror", "-fauto-profile=app.afdo", "-fdump-ipa-afdo=afdo.dump"]
    run(compiler, *options, "-c", PROGRAMS / "for_gcc.cpp")
    dump = Path("afdo.dump").read_text()
    rounds = block_counts(dump, "split")[0]
    assert rounds > 100
    assert max(block_counts(dump, "main")) == pytest.approx(rounds, rel=0.3)
    assert min(block_counts(dump, "arms")) == pytest.approx(rounds / 8, rel=0.3)
    assert max(block_counts(dump, "rotated")) == pytest.approx(2 * rounds, rel=0.1)
    if major(compiler) >= 16:
        assert max(block_counts(dump, "unrolled")) > 3 * rounds
    assert [make_profile(binary, "--gcov-version", version)[1] for version in (2, 3)] == [2, 3]


def test_a_lambda_and_an_inlined_constructor_keep_their_counts():
    if major(gcc_or_skip("g++")) >= 16:
        pytest.skip("needs gcc 12 to 15")
    binary = program("odds.cpp", "-ftest-coverage", compiler="g++")
    assert "Late" not in run("nm", binary).stdout
    make_profile(binary, "-i", recorded(binary))
    run("g++", "-O2", "-fauto-profile=app.afdo", "-fdump-ipa-afdo=afdo.dump", "-c", PROGRAMS / "odds.cpp")
    dump = Path("afdo.dump").read_text()
    assert "Late::Late (" not in re.search(r"(?ms)^int main \(.*?^}", dump)[0]
    rounds = block_counts(dump, "in_macro")[0]
    assert max(block_counts(dump, "main")) >= 1.4 * rounds
    in_lambda = block_counts(dump, r"main\(int, char\*\*\)::<lambda\(unsigned int\)>::operator\(\)")
    assert min(in_lambda) == pytest.approx(rounds * 2 / 3, rel=0.1)


@pytest.mark.parametrize(
    "arguments, message",
    [(["--format=gcov", "--gcov-version=4"], "takes 2, for gcc 12"), (["--gcov-version=3"], "only for --format gcov")],
)
def test_a_version_that_cannot_be_written_is_refused(arguments, message):
    assert message in ringside("profgen", "--binary", "app", *arguments, status=2).stderr
