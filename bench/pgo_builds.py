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


def build(subject: Subject, compiler: str, name: str, flags: Sequence[str], *inputs: Path) -> Path:
    program, driver = subject.folder / f"{compiler}-{name}", SUBJECTS / subject.driver
    if not is_fresh(program, driver, *inputs):
        subject.folder.mkdir(parents=True, exist_ok=True)
        command = COMPILERS[compiler][driver.suffix == ".cpp"]
        # The relocations change no code, and BOLT needs them.
        run([*command, "-O2", *flags, driver, *subject.rest, "-Wl,--emit-relocs", "-o", program])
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
    # gcc names its counts after the output, so the two builds share a name.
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


def build_from(subject: Subject, compiler: str, kind: str, name: str, flag: str, counts: Path) -> Path:
    """With the profile that profgen makes of `counts`, which it takes after `flag`."""
    binary, profile = trainee(subject, compiler, kind), subject.folder / f"{compiler}-{name}.prof"
    form, use = ("extbinary", "-fprofile-sample-use") if compiler == "clang" else ("gcov", "-fauto-profile")
    if not is_fresh(profile, counts, RINGSIDE):
        run([RINGSIDE, "profgen", "--binary", binary, flag, counts, "--format", form, "--output", profile])
    return build(subject, compiler, name, [*FLAGS[kind], f"{use}={profile}"], profile)


def sampled(subject: Subject, recipe: Recipe, training: int) -> Path:
    data = recording(subject, recipe, training)
    return build_from(subject, recipe.compiler, recipe.kind, f"{recipe.name}{training}", "--perfdata", data)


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
        jobs += [partial(trainee, subject, "clang", "probes")]
    on_all_cpus(jobs)
    return []
