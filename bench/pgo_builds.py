"""The builds of a subject: plain, instrumented, and from ringside's profiles. Each is kept until it is out of date."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Sequence

from harness import RINGSIDE, ROOT, SUBJECTS, Command, Row, on_all_cpus, run
from pgo_subjects import Subject, all_subjects

# In each run that is trained on, whether instrumented, sampled or counted.
TRAINING_ROUNDS = "20"

# The flags of each kind of build that is sampled, and of the build that then uses its profile.
FLAGS = {
    "probes": ["-g", "-fpseudo-probe-for-profiling", "-funique-internal-linkage-names"],
    "lines": ["-g", "-fdebug-info-for-profiling", "-funique-internal-linkage-names"],
    "plain": ["-g"],
    "notes": ["-g", "-ftest-coverage", "-fno-partial-inlining"],
}

# What the manual has clang add to those, beside the profile.
CLANG_USE_FLAGS = {
    "probes": ["-mllvm", "-sample-profile-remove-probe", "-mllvm", "-sample-profile-icp-relative-hotness=0"],
    "plain": ["-mllvm", "-no-discriminators"],
}


def from_conda(name: str) -> tuple[Command, Command]:
    """It has a sysroot of its own, so Debian's libraries are searched after that."""
    prefix = ROOT / "build" / "runtimes" / name / "bin" / "x86_64-conda-linux-gnu-"
    return [f"{prefix}gcc", "-idirafter/usr/include"], [f"{prefix}g++", "-idirafter/usr/include"]


# For C, and for C++.
COMPILERS: dict[str, tuple[Command, Command]] = {
    "clang": (["clang-19"], ["clang++-19"]),
    "gcc": (["gcc"], ["g++"]),
    "gcc14": from_conda("gcc14"),
    "gcc16": from_conda("gcc16"),
}


def is_installed(compiler: str) -> bool:
    return shutil.which(COMPILERS[compiler][0][0]) is not None


@dataclass(frozen=True)
class Recipe:
    """A way to make a profile with ringside, and to build with it."""

    name: str
    title: str
    compiler: str
    kind: str
    record: Sequence[str]
    seconds: int = 25
    trainings: int = 1


def is_fresh(made: Path, *inputs: Path) -> bool:
    return made.exists() and all(each.stat().st_mtime < made.stat().st_mtime for each in inputs)


def objects_of(program: Path) -> Path:
    """Where it is built. gcc knows a static function by the name of the output too, so all builds share that."""
    return program.with_name(f"{program.name}.objects")


def build(subject: Subject, compiler: str, name: str, flags: Sequence[str], *inputs: Path) -> Path:
    program, driver = subject.folder / f"{compiler}-{name}", SUBJECTS / subject.driver
    if not is_fresh(program, driver, *inputs):
        objects = objects_of(program)
        objects.mkdir(parents=True, exist_ok=True)
        command: Command = ["env", "-C", objects, *COMPILERS[compiler][driver.suffix == ".cpp"]]
        # The relocations change no code, and BOLT needs them.
        run([*command, "-O2", *flags, driver, *subject.rest, "-Wl,--emit-relocs", "-o", "program"])
        (objects / "program").rename(program)
    return program


def trainee(subject: Subject, compiler: str, kind: str) -> Path:
    return build(subject, compiler, f"{kind}.train", FLAGS[kind])


def plain(subject: Subject, compiler: str) -> Path:
    """-g changes no code, so one build serves both as the baseline and for training."""
    return trainee(subject, compiler, "plain")


def instrumented(subject: Subject, compiler: str) -> Path:
    program, counts = subject.folder / f"{compiler}-instrumented", subject.folder / f"{compiler}-counts"
    if is_fresh(program, SUBJECTS / subject.driver, subject.training):
        return program
    shutil.rmtree(counts, ignore_errors=True)
    # gcc names its counts after the output's folder, so the two builds share a name.
    draft = build(subject, compiler, "draft", [f"-fprofile-generate={counts}"])
    run([draft, subject.training, TRAINING_ROUNDS])
    draft.unlink()
    if compiler == "clang":
        run(["llvm-profdata-19", "merge", counts, "-o", counts / "default.profdata"])
    strict = [] if compiler == "clang" else ["-Werror=missing-profile"]
    return build(subject, compiler, "draft", [f"-fprofile-use={counts}", *strict]).rename(program)


def train(subject: Subject, binary: Path, options: Sequence[str], seconds: int, data: Path) -> Path:
    if not is_fresh(data, binary, RINGSIDE, subject.training):
        again = f'until [ $SECONDS -ge {seconds} ]; do "$@" || exit; done'
        command: Command = ["bash", "-c", again, "bash", binary, subject.training, TRAINING_ROUNDS]
        draft = data.with_suffix(".draft")
        run([RINGSIDE, "record", *options, "-z", "-o", draft, "--", *command])
        draft.rename(data)
    return data


def recording(subject: Subject, recipe: Recipe, training: int) -> Path:
    data = subject.folder / f"{recipe.compiler}-{recipe.name}{training}.data"
    return train(subject, trainee(subject, recipe.compiler, recipe.kind), recipe.record, recipe.seconds, data)


def build_from(
    subject: Subject, compiler: str, kind: str, name: str, counts: tuple[str, Path], flags: Sequence[str] = ()
) -> Path:
    """With the profile that profgen makes of `counts`, which are an option and its file."""
    binary, profile = trainee(subject, compiler, kind), subject.folder / f"{compiler}-{name}.prof"
    form, use = ("extbinary", "-fprofile-sample-use") if compiler == "clang" else ("gcov", "-fauto-profile")
    if not is_fresh(profile, counts[1], RINGSIDE):
        run([RINGSIDE, "profgen", "--binary", binary, *counts, "--format", form, "--output", profile])
    return build(subject, compiler, name, [*FLAGS[kind], *flags, f"{use}={profile}"], profile)


def build_from_notes(subject: Subject, compiler: str, name: str, data: Path) -> Path:
    binary, program = trainee(subject, compiler, "notes"), subject.folder / f"{compiler}-{name}"
    if not is_fresh(program, data, RINGSIDE):
        objects = shutil.copytree(objects_of(binary), objects_of(program), dirs_exist_ok=True)
        run([RINGSIDE, "profgen", "--binary", binary, "-i", data, "--format", "gcda", "--object-directory", objects])
    flags = ["-g", "-fprofile-use", "-fprofile-partial-training", "-fprofile-correction"]
    return build(subject, compiler, name, flags, data, RINGSIDE)


def sampled(subject: Subject, recipe: Recipe, training: int) -> Path:
    data, name = recording(subject, recipe, training), f"{recipe.name}{training}"
    if recipe.kind == "notes":
        return build_from_notes(subject, recipe.compiler, name, data)
    flags = CLANG_USE_FLAGS[recipe.kind] if recipe.compiler == "clang" else []
    return build_from(subject, recipe.compiler, recipe.kind, name, ("--perfdata", data), flags)


def bolted(subject: Subject, binary: Path, options: Sequence[str]) -> Path:
    data, profile, program = (binary.with_suffix(suffix) for suffix in (".bolt-data", ".fdata", ".bolt"))
    train(subject, binary, options, 25, data)
    run([RINGSIDE, "profgen", "--binary", binary, "--perfdata", data, "--format", "bolt", "--output", profile])
    passes = ["-reorder-blocks=ext-tsp", "-reorder-functions=cdsort", "-split-functions", "-split-all-cold"]
    run(["llvm-bolt-19", binary, "-o", program, f"-data={profile}", *passes])
    return program


def pgo_builds() -> list[Row]:
    """Makes the builds that need no sampling, which a busy machine cannot affect."""
    jobs = []
    for subject in all_subjects():
        for compiler in filter(is_installed, COMPILERS):
            jobs += [partial(instrumented, subject, compiler), partial(plain, subject, compiler)]
            jobs += [partial(trainee, subject, compiler, "probes" if compiler == "clang" else "notes")]
    on_all_cpus(jobs)
    return []
