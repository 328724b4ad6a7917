"""How much of instrumented PGO's gain a compiler gets from ringside's profiles."""

import json
import math
import os
import random
import shutil
import statistics
import subprocess
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable, Iterator, Sequence

from harness import RINGSIDE, SUBJECTS, WORK, Command, Row, on_all_cpus, output_of, run

FOLDER = WORK / "gains"
DUKTAPE = Path("/usr/share/duktape")

TRAINING_SECONDS = 25
TIMING_SECONDS = 100

# The flags of each kind of build that is sampled, and of the build that then uses its profile.
FLAGS = {
    "probes": ["-g", "-fpseudo-probe-for-profiling", "-funique-internal-linkage-names"],
    "lines": ["-g", "-fdebug-info-for-profiling", "-funique-internal-linkage-names"],
    "plain": ["-g"],
}


@dataclass
class Subject:
    name: str
    compilers: dict[str, Command]
    training: Path
    timed: Path
    timed_rounds: int

    @property
    def folder(self) -> Path:
        return FOLDER / self.name.lower()


def words(chance: random.Random, most: int) -> str:
    letters = "etaoinshrdlucmfwypvbg" * 8 + 'é"\n'
    return " ".join("".join(chance.choices(letters, k=chance.randint(2, 9))) for _ in range(chance.randint(1, most)))


def order(chance: random.Random) -> object:
    return {
        "number": chance.randrange(10**7),
        "customer": {"name": words(chance, 2), "street": words(chance, 3), "member": chance.random() < 0.3},
        "items": [
            {"article": words(chance, 4), "count": chance.randint(1, 20), "price": chance.randrange(20000) / 100}
            for _ in range(chance.randint(1, 4))
        ],
        "note": words(chance, 12) if chance.random() < 0.5 else None,
    }


def post(chance: random.Random) -> object:
    return {
        "id": chance.randrange(10**12),
        "author": {"handle": words(chance, 1), "followers": chance.randrange(5000), "verified": chance.random() < 0.1},
        "text": words(chance, 16),
        "tags": [words(chance, 1) for _ in range(chance.randint(0, 5))],
        "place": [round(chance.uniform(-90, 90), 4) for _ in range(2)] if chance.random() < 0.6 else None,
        "replies": [{"by": words(chance, 2), "score": chance.randint(-5, 300)} for _ in range(chance.randint(0, 3))],
    }


def document(make: Callable[[random.Random], object]) -> Path:
    path = FOLDER / f"{make.__name__}s.json"
    chance = random.Random(1)
    FOLDER.mkdir(exist_ok=True)
    path.write_text(json.dumps([make(chance) for _ in range(400)], ensure_ascii=False, indent=1), encoding="utf-8")
    return path


def duktape_subject() -> Subject:
    sources: Command = [f"-I{DUKTAPE}", SUBJECTS / "interpreter.c", DUKTAPE / "duktape.c", "-lm"]
    compilers: dict[str, Command] = {"clang": ["clang-19", *sources], "gcc": ["gcc", *sources]}
    return Subject("Duktape", compilers, SUBJECTS / "library.js", SUBJECTS / "railway.js", 6)


def json_subject() -> Subject:
    source = SUBJECTS / "documents.cpp"
    return Subject(
        "JSON", {"clang": ["clang++-19", source], "gcc": ["g++", source]}, document(order), document(post), 4
    )


@dataclass
class Recipe:
    """A way to make a profile with ringside, and to build with it."""

    name: str
    title: str
    compiler: str
    kind: str
    record: Sequence[str]


RECIPES = [
    Recipe("probes", "clang, `--pgo -g` with probes", "clang", "probes", ["--pgo", "-g"]),
    Recipe("lines", "clang, `--pgo` without probes", "clang", "lines", ["--pgo"]),
    Recipe("samples", "clang, plain samples", "clang", "lines", ["-F", "4999", "--call-graph", "none"]),
    Recipe("gcov", "gcc, `--pgo`", "gcc", "plain", ["--pgo"]),
]


def is_fresh(program: Path, *inputs: Path) -> bool:
    sources = [Path(__file__), *SUBJECTS.iterdir(), *inputs]
    return program.exists() and all(source.stat().st_mtime < program.stat().st_mtime for source in sources)


def build(subject: Subject, compiler: str, name: str, flags: Sequence[str]) -> Path:
    program = subject.folder / f"{compiler}-{name}"
    subject.folder.mkdir(parents=True, exist_ok=True)
    run([*subject.compilers[compiler], "-O2", *flags, "-o", program])
    return program


def trainee(subject: Subject, compiler: str, kind: str) -> Path:
    program = subject.folder / f"{compiler}-{kind}.train"
    return program if is_fresh(program) else build(subject, compiler, f"{kind}.train", FLAGS[kind])


def plain(subject: Subject, compiler: str) -> Path:
    """-g changes no code, so one build serves both as the baseline and for gcc's training."""
    return trainee(subject, compiler, "plain")


def instrumented(subject: Subject, compiler: str) -> Path:
    program, counts = subject.folder / f"{compiler}-instrumented", subject.folder / f"{compiler}-counts"
    if is_fresh(program):
        return program
    shutil.rmtree(counts, ignore_errors=True)
    # gcc names its counts after the output, so the two builds share a name.
    run([build(subject, compiler, "draft", [f"-fprofile-generate={counts}"]), subject.training, "100"])
    if compiler == "clang":
        run(["llvm-profdata-19", "merge", counts, "-o", counts / "default.profdata"])
    strict = ["-Werror=missing-profile"] if compiler == "gcc" else []
    return build(subject, compiler, "draft", [f"-fprofile-use={counts}", *strict]).rename(program)


def sampled(subject: Subject, recipe: Recipe) -> Path:
    program = subject.folder / f"{recipe.compiler}-{recipe.name}"
    if is_fresh(program, RINGSIDE):
        return program
    binary = trainee(subject, recipe.compiler, recipe.kind)
    data, profile = program.with_suffix(".data"), program.with_suffix(".prof")
    script = f'"$@" & sleep {TRAINING_SECONDS}; kill $!'
    run([RINGSIDE, "record", *recipe.record, "-o", data, "sh", "-c", script, "sh", binary, subject.training, "999999"])
    form, use = ("gcov", "-fauto-profile") if recipe.compiler == "gcc" else ("extbinary", "-fprofile-sample-use")
    run([RINGSIDE, "profgen", "--binary", binary, "--perfdata", data, "--format", form, "--output", profile])
    data.unlink()
    return build(subject, recipe.compiler, recipe.name, [*FLAGS[recipe.kind], f"{use}={profile}"])


def pgo_builds() -> list[Row]:
    """Makes the builds that need no sampling, which a busy machine cannot affect."""
    kinds = {(recipe.compiler, kind) for recipe in RECIPES for kind in (recipe.kind, "plain")}
    jobs = []
    for subject in duktape_subject(), json_subject():
        jobs += [partial(instrumented, subject, compiler) for compiler in subject.compilers]
        jobs += [partial(trainee, subject, compiler, kind) for compiler, kind in sorted(kinds)]
    on_all_cpus(jobs)
    return []


def programs_of(subject: Subject) -> dict[str, Path]:
    programs = {recipe.name: sampled(subject, recipe) for recipe in RECIPES}
    for make in instrumented, plain:
        programs |= {f"{make.__name__} {compiler}": make(subject, compiler) for compiler in subject.compilers}
    return programs


def seconds_of(command: Command) -> float:
    began = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def race(subject: Subject, programs: Sequence[Path], seconds: float) -> list[list[float]]:
    """Rounds of one short run of each program, in a fresh order each time, so that noise falls on all alike."""
    commands: list[Command] = [[program, subject.timed, str(subject.timed_rounds)] for program in programs]
    if len({output_of(command) for command in commands}) != 1:
        raise RuntimeError(f"the builds of {subject.name} disagree")
    rounds = []
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        taken = {index: seconds_of(commands[index]) for index in random.sample(range(len(commands)), len(commands))}
        rounds.append([taken[index] for index in range(len(commands))])
    return rounds


def speedup(rounds: Sequence[Sequence[float]], base: int, built: int) -> float:
    """The geometric mean of the middle half of the rounds' ratios."""
    ratios = sorted(math.log(each[base] / each[built]) for each in rounds)
    return math.exp(statistics.fmean(ratios[len(ratios) // 4 : len(ratios) - len(ratios) // 4]))


def share_of_gain(rounds: Sequence[Sequence[float]], base: int, peer: int, ours: int) -> list[float]:
    """The share, and the ends of its 95% confidence interval by the bootstrap."""

    def share(chosen: Sequence[Sequence[float]]) -> float:
        return (speedup(chosen, base, ours) - 1) / (speedup(chosen, base, peer) - 1)

    cuts = statistics.quantiles((share(random.choices(rounds, k=len(rounds))) for _ in range(1000)), n=40)
    return [share(rounds), cuts[0], cuts[-1]]


def rows(subject: Subject) -> Iterator[Row]:
    programs = programs_of(subject)
    rounds = race(subject, list(programs.values()), TIMING_SECONDS)
    for recipe in RECIPES:
        names = f"plain {recipe.compiler}", f"instrumented {recipe.compiler}", recipe.name
        base, peer, ours = map(list(programs).index, names)
        share, low, high = share_of_gain(rounds, base, peer, ours)
        yield Row(
            f"PGO of {subject.name}: {recipe.title}",
            f"{speedup(rounds, base, peer):.2f}× instrumented",
            f"{speedup(rounds, base, ours):.2f}×",
            f"{share:.0%} of the gain ({low:.0%} to {high:.0%})",
        )


def gains() -> Iterator[Row]:
    pgo_builds()
    subjects = duktape_subject(), json_subject()
    on_all_cpus(partial(sampled, subject, recipe) for subject in subjects for recipe in RECIPES)
    os.sync()
    for subject in subjects:
        yield from rows(subject)
