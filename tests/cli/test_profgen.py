"""The profiles themselves, against llvm-profgen and the tools that read them."""

import re
from pathlib import Path

import pytest
from pgo import (
    LINES,
    PASSES_OFF,
    PROBES,
    ROUNDS,
    clang_program,
    functions,
    heads,
    llvm_profgen,
    profgen,
    recorded,
    stacks_as_text,
)
from tools import AS_USER, PROGRAMS, need, own_copy, perf, program, record, ringside, run

SPLIT = ("-fbasic-block-sections=all", "-fuse-ld=lld", "-no-pie")
BUILDS = {
    "c": ("optimisable.c", *LINES),
    "c-probes": ("optimisable.c", *PROBES),
    "c-split": ("optimisable.c", *LINES, *SPLIT),
    "c-split-probes": ("optimisable.c", *PROBES, *SPLIT),
    "c-flow-sensitive": ("optimisable.c", *LINES, "-mllvm", "-enable-fs-discriminator"),
    "c++": ("shapes.cpp", *LINES),
    "c++-probes": ("shapes.cpp", *PROBES),
}


def built(name):
    if "split" in name:
        need("ld.lld-19")
    return program("optimisable.c") if name == "gcc" else clang_program(*BUILDS[name])


def as_text(path):
    need("llvm-profdata-19")
    return run("llvm-profdata-19", "merge", "--sample", "--text", path, "-o", "-").stdout


@pytest.mark.parametrize("build", [*BUILDS, "gcc"])
def test_profiles_equal_llvm_profgens(build):
    binary = built(build)
    flat = ["--perfdata", recorded(binary, "-g"), "--ignore-stack-samples"]
    assert functions(profgen(binary, *flat).stdout) == functions(
        llvm_profgen(binary, "--perfscript", flat_text(binary))
    )

    stacks = ["--perfscript", stacks_as_text(binary)]
    contexts = functions(profgen(binary, *stacks, *PASSES_OFF).stdout)
    assert contexts == functions(llvm_profgen(binary, *stacks, *PASSES_OFF))
    assert any(" @ " in name for name in contexts)
    assert contexts == functions(profgen(binary, "--perfdata", recorded(binary, "-g"), *PASSES_OFF).stdout)

    Path("ours.prof").write_text(profgen(binary, *stacks).stdout)
    llvm_profgen(binary, *stacks)
    overlap = run("llvm-profdata-19", "overlap", "--sample", "llvm.prof", "ours.prof").stdout
    assert float(re.search(r"profile similarity: ([\d.]+)%", overlap)[1]) >= 99


def flat_text(binary):
    Path("flat.txt").write_text(
        perf("script", "-i", recorded(binary, "-g"), "--show-mmap-events", "-G", "-F", "ip,brstack").stdout
    )
    return "flat.txt"


@pytest.mark.parametrize("build", ["c", "c-probes"])
def test_each_option_does_what_llvm_profgens_does(build):
    binary = built(build)
    for options in (
        ["--ignore-stack-samples"],
        ["--ignore-stack-samples", "--trim-cold-profile", "--profile-summary-cold-count=20000"],
        ["--skip-symbolization"],
        [*PASSES_OFF, "--compress-recursion=0", "--infer-missing-frames=0"],
        [*PASSES_OFF, "--csprof-max-context-depth=2"],
        ["--csspgo-preinliner=0", "--csprof-max-cold-context-depth=2", "--profile-summary-hot-count=500"],
    ):
        arguments = [binary, "--perfscript", stacks_as_text(binary), *options]
        assert functions(profgen(*arguments).stdout) == functions(llvm_profgen(*arguments)), options


def test_a_tail_calls_frame_is_put_back():
    binary = built("c-probes")
    contexts = functions(profgen(binary, "--perfdata", recorded(binary, "-g"), *PASSES_OFF).stdout)
    assert any(re.search(r"step:\d+ @ by_tail_call:\d+ @ often\]", name) for name in contexts)


@pytest.mark.parametrize("build", ["c", "c-probes"])
@pytest.mark.parametrize("options", [["--ignore-stack-samples"], PASSES_OFF, []])
def test_llvm_reads_extbinary_and_clang_uses_it(build, options):
    binary = built(build)
    arguments = ["profgen", "--binary", binary, "--perfdata", recorded(binary, "-g"), *options]
    said = ringside(*arguments, "--output", "app.prof").stderr
    Path("text.prof").write_text(profgen(binary, *arguments[3:]).stdout)
    assert functions(as_text("app.prof")) == functions(as_text("text.prof"))

    flags = re.search(r"add to clang's flags: (.*)", said)[1].split()
    compile_ = ["clang-19", "-O2", "-g", *LINES, *flags, "-S", "-emit-llvm", "-o", "-", PROGRAMS / "optimisable.c"]
    code = run(*compile_).stdout
    assert "branch_weights" in code and re.search(r'"function_entry_count", i64 [1-9]\d', code)
    ringside(*arguments, "--output", "app.prof", "--use-md5")
    assert b"by_tail_call" not in Path("app.prof").read_bytes()
    assert re.findall(r'"function_entry_count", i64 \d+', run(*compile_).stdout) == re.findall(
        r'"function_entry_count", i64 \d+', code
    )


def flags_to_use_profile(binary, *options):
    """Writes app.prof, and returns the flags that profgen gives for clang."""
    said = ringside("profgen", "--binary", binary, "-i", recorded(binary, *options), "--output", "app.prof").stderr
    return re.search(r"add to clang's flags: (.*)", said)[1].split()


def weights_of_tests(code, function):
    """Of each conditional branch in a function's IR, the share of its lesser arm."""
    body = re.search(rf"(?ms)^define [^\n]*{function}.*?^}}", code)[0]
    shares = []
    for number in re.findall(r"br i1 .*!prof !(\d+)", body):
        weights = re.search(rf'(?m)^!{number} = !{{!"branch_weights", i32 (\d+), i32 (\d+)', code).groups()
        shares.append(min(map(int, weights)) / max(sum(map(int, weights)), 1))
    return shares


@pytest.mark.parametrize("takes_our_flags", [True, False])
def test_a_build_without_discriminators_keeps_the_counts_of_a_lines_later_calls_and_blocks(takes_our_flags):
    binary = clang_program("one_line.c")
    flags = flags_to_use_profile(binary)
    assert flags == ["-fprofile-sample-use=app.prof", "-mllvm", "-no-discriminators"]
    flags = flags if takes_our_flags else flags[:1]
    code = run("clang-19", "-O2", "-g", *flags, "-S", "-emit-llvm", "-o", "-", PROGRAMS / "one_line.c").stdout
    assert weights_of_tests(code, "two_calls") == pytest.approx([1 / 4, 1 / 10], rel=0.1)
    assert weights_of_tests(code, "looped")[-1] < 1 / 10


def built_from_its_profile(source, flags, *options):
    """The compiler's remarks, by the flags that profgen gives."""
    flags = flags_to_use_profile(clang_program(source, *flags), *options)
    return run("clang-19", "-O2", "-g", *flags, "-Rpass=pgo-icall-prom|sample-profile", "-c", PROGRAMS / source).stderr


def test_a_call_inlined_on_the_line_of_an_indirect_call_is_not_one_of_its_targets():
    remarks = built_from_its_profile("dispatch.cpp", ())
    calls, total = re.search(r"to first with count (\d+) out of (\d+).*\n.*handler\(n\)", remarks).groups()
    assert int(calls) / int(total) == pytest.approx(3 / 4, rel=0.05)


def test_a_lesser_target_that_the_preinliner_chose_is_inlined():
    assert re.search(
        r"'second' inlined into '(uneven|main)'.* uneven:", built_from_its_profile("dispatch.cpp", PROBES, "-g")
    )


def test_a_build_whose_probes_were_removed_is_refused():
    binary = built("c-probes")
    flags = flags_to_use_profile(binary, "-g")
    run("clang-19", "-O2", "-g", *flags, PROGRAMS / "optimisable.c", "-o", "app")
    ringside("record", "--pgo", "--burst-share", 50, "--max-size", "1M", "--", "./app", 100 * ROUNDS)
    assert "app: the probes of its basic blocks were removed" in profgen("app", status=1).stderr


@pytest.mark.parametrize("build, options", [("c", ["--ignore-stack-samples"]), ("c", []), ("c-probes", [])])
def test_an_unsymbolized_profile_leads_to_the_same_profile(build, options):
    binary = built(build)
    source = ["--perfdata", recorded(binary, "-g"), *options]
    Path("raw").write_text(profgen(binary, *source, "--skip-symbolization").stdout)

    def without_attributes(done):
        return [line for line in done.stdout.splitlines() if "!Attributes" not in line]

    again = profgen(binary, "--unsymbolized-profile", "raw", *PASSES_OFF)
    assert without_attributes(again) == without_attributes(profgen(binary, *source, *PASSES_OFF))


@pytest.mark.statistical
def test_counts_tell_the_odds_that_the_program_has():
    binary = built("c")
    text = profgen(binary, "--perfdata", recorded(binary, "-g"), "--ignore-stack-samples").stdout
    calls = re.search(r" often:(\d+) rarely:(\d+)", text)
    assert 2.3 < int(calls[1]) / int(calls[2]) < 3.9
    assert "never_called" not in functions(text)


def test_plain_samples_give_a_profile_in_every_format():
    binary = built("c")
    record("-F", 10000, "--call-graph", "none", "--", binary, ROUNDS)
    done = profgen(binary)
    assert re.search(r"used [\d,]+ samples by their addresses", done.stderr)
    assert next(iter(functions(done.stdout))) in ("often", "step") and heads(done.stdout)["often"]
    Path("plain.txt").write_text(perf("script", "--show-mmap-events").stdout)
    assert profgen(binary, "--perfscript", "plain.txt").stdout == done.stdout
    ringside("profgen", "--binary", binary)
    assert functions(as_text("optimisable.prof")) == functions(done.stdout)


def test_gcc_takes_our_counts():
    binary = built("gcc")
    if int(run("gcc", "-dumpversion").stdout.split(".")[0]) not in range(12, 16):
        pytest.skip("needs gcc 12 to 15")
    source = ["--binary", binary, "--perfdata", recorded(binary, "-g")]
    said = ringside("profgen", *source, "--format", "gcov").stderr
    assert "-fauto-profile=optimisable.afdo" in said
    run(
        "gcc",
        "-O2",
        "-g",
        "-fauto-profile=optimisable.afdo",
        "-fdump-ipa-afdo=afdo.dump",
        PROGRAMS / "optimisable.c",
        "-o",
        "better",
    )
    counted = heads(profgen(binary, *source[2:], "--ignore-stack-samples").stdout)
    dump = Path("afdo.dump").read_text()
    for name in "by_tail_call", "rarely", "compare":
        in_gcc = re.search(rf"(?ms)^\w[\w ]* {name} \(.*?\[count: (\d+)\]", dump)[1]
        assert int(in_gcc) == pytest.approx(counted[name], rel=0.05)
    assert run("./better", 1000).stdout == run(binary, 1000).stdout


@pytest.mark.parametrize("with_branches", [True, False])
@pytest.mark.statistical
def test_bolt_takes_our_counts(with_branches):
    need("llvm-bolt-19")
    binary = program("optimisable.c", "-Wl,--emit-relocs", "-no-pie")
    if not with_branches:
        record("-F", 10000, "--call-graph", "none", "--", binary, ROUNDS)
    source = ["--perfdata", recorded(binary)] if with_branches else []
    said = ringside("profgen", "--binary", binary, *source, "--format", "bolt", "--output", "app.fdata").stderr
    assert "-data=app.fdata" in said
    bolt = ["llvm-bolt-19", binary, "-o", "better", "-data=app.fdata", "-reorder-blocks=ext-tsp", "-split-functions"]
    done = run(*bolt, "-print-profile-stats", "-print-cfg", "-print-only=by_tail_call,compare.*")
    assert int(re.search(r"(\d+) out of \d+ functions .* non-empty execution profile", done.stdout)[1]) >= 6
    assert "invalid (possibly stale)" not in done.stdout + done.stderr
    assert run("./better", 1000).stdout == run(binary, 1000).stdout
    if with_branches:
        counted = heads(profgen(binary, *source).stdout)
        assert set(re.findall(r"\n  Exec Count +: (\d+)\n  Branch", done.stdout)) == {
            str(counted[name]) for name in ("by_tail_call", "compare")
        }
        assert float(re.search(r"Profile bias score: ([\d.]+)%", done.stdout)[1]) < 5


def test_debug_information_may_be_in_another_file():
    binary = built("c")
    source = ["--perfdata", recorded(binary, "-g")]
    run("objcopy", "--only-keep-debug", binary, "app.debug")
    run("strip", "-o", "app", binary)
    assert "app: it has no debug information" in profgen("app", *source, status=1).stderr
    assert profgen("app", *source, "--debug-binary", "app.debug").stdout == profgen(binary, *source).stdout
    assert "is not that of app" in profgen("app", *source, "--debug-binary", built("gcc"), status=1).stderr
    assert "it holds no code" in profgen("app.debug", *source, status=1).stderr


def test_line_tables_alone_are_too_little():
    binary = clang_program("shapes.cpp", "-gline-tables-only")
    assert "-fdebug-info-for-profiling" in profgen(binary, status=1).stderr


def test_damaged_probes_are_an_error():
    binary = built("c-probes")
    run("objcopy", "--dump-section", ".pseudo_probe=probes", binary, "unused")
    Path("probes").write_bytes(Path("probes").read_bytes()[:-3])
    run("objcopy", "--update-section", ".pseudo_probe=probes", binary, "app")
    said = profgen("app", "--perfdata", recorded(binary, "-g"), status=1).stderr
    assert re.search(r"app: at offset \d+: an entry of .pseudo_probe is", said)


def test_two_commands_suffice_for_an_ordinary_user():
    binary = own_copy(built("c"), "app")
    run(*AS_USER, "ringside", "record", "--pgo", "--", binary, ROUNDS)
    said = run(*AS_USER, "ringside", "profgen", "--binary", "app", "--output", "app.prof").stderr
    assert re.search(r"used [\d,]+ samples by their branches; dropped \d", said)
    assert "step" in functions(as_text("app.prof"))
