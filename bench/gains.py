"""How much of instrumented PGO's gain a compiler gets from ringside's profiles."""

import json
import math
import os
import random
import shutil
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Sequence

from harness import RINGSIDE, SUBJECTS, WORK, Command, Row, run

FOLDER = WORK / "gains"
DUKTAPE = Path("/usr/share/duktape")

TRAINING_SECONDS = 25
TIMING_SECONDS = 100
TARGET = 0.85

LINES = ["-g", "-fdebug-info-for-profiling", "-funique-internal-linkage-names"]
PROBES = ["-g", "-fpseudo-probe-for-profiling", "-funique-internal-linkage-names"]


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
    path.write_text(json.dumps([make(chance) for _ in range(400)], ensure_ascii=False, indent=1), encoding="utf-8")
    return path


def subjects() -> list[Subject]:
    FOLDER.mkdir(parents=True, exist_ok=True)
    duktape: Command = [f"-I{DUKTAPE}", SUBJECTS / "interpreter.c", DUKTAPE / "duktape.c", "-lm"]
    cxx = SUBJECTS / "documents.cpp"
    scripts = SUBJECTS / "library.js", SUBJECTS / "railway.js"
    return [
        Subject("Duktape", {"clang": ["clang-19", *duktape], "gcc": ["gcc", *duktape]}, *scripts, 6),
        Subject("JSON", {"clang": ["clang++-19", cxx], "gcc": ["g++", cxx]}, document(order), document(post), 4),
    ]


@dataclass
class Recipe:
    """A way to make a profile with ringside, and to build with it."""

    name: str
    title: str
    compiler: str
    flags: Sequence[str]
    record: Sequence[str]
    target: bool = False


RECIPES = [
    Recipe("probes", "clang, `--pgo -g` with probes", "clang", PROBES, ["--pgo", "-g"], target=True),
    Recipe("lines", "clang, `--pgo` without probes", "clang", LINES, ["--pgo"]),
    Recipe("samples", "clang, plain samples", "clang", LINES, ["-F", "4999", "--call-graph", "none"]),
    Recipe("gcov", "gcc, `--pgo`", "gcc", ["-g"], ["--pgo"]),
]


def is_fresh(program: Path, *inputs: Path) -> bool:
    sources = [Path(__file__), *SUBJECTS.iterdir(), *inputs]
    return program.exists() and all(source.stat().st_mtime < program.stat().st_mtime for source in sources)


def build(subject: Subject, compiler: str, name: str, flags: Sequence[str]) -> Path:
    program = subject.folder / f"{compiler}-{name}"
    run([*subject.compilers[compiler], "-O2", *flags, "-o", program])
    return program


def plain(subject: Subject, compiler: str) -> Path:
    program = subject.folder / f"{compiler}-plain"
    return program if is_fresh(program) else build(subject, compiler, "plain", [])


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
    trainee, data, profile = (program.with_suffix(suffix) for suffix in (".train", ".data", ".prof"))
    if not is_fresh(trainee):
        build(subject, recipe.compiler, f"{recipe.name}.train", recipe.flags)
    script = f'"$@" & sleep {TRAINING_SECONDS}; kill $!'
    run([RINGSIDE, "record", *recipe.record, "-o", data, "sh", "-c", script, "sh", trainee, subject.training, "999999"])
    form, use = ("gcov", "-fauto-profile") if recipe.compiler == "gcc" else ("extbinary", "-fprofile-sample-use")
    run([RINGSIDE, "profgen", "--binary", trainee, "--perfdata", data, "--format", form, "--output", profile])
    data.unlink()
    return build(subject, recipe.compiler, recipe.name, [*recipe.flags, f"{use}={profile}"])


def build_all(subject: Subject) -> dict[str, Path]:
    subject.folder.mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = {recipe.name: pool.submit(sampled, subject, recipe) for recipe in RECIPES}
        for make in instrumented, plain:
            jobs |= {f"{make.__name__} {name}": pool.submit(make, subject, name) for name in subject.compilers}
    return {name: job.result() for name, job in jobs.items()}


def seconds_of(command: Command) -> float:
    began = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def race(subject: Subject, programs: Sequence[Path], seconds: float) -> list[list[float]]:
    """Rounds of one short run of each program, in a fresh order each time, so that noise falls on all alike."""
    commands: list[Command] = [[program, subject.timed, str(subject.timed_rounds)] for program in programs]
    if len({run(command, keep_output=True).output for command in commands}) != 1:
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
    programs = build_all(subject)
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
            f"{TARGET:.0%}" if recipe.target else "",
            share >= TARGET if recipe.target else None,
        )


def gains() -> Iterator[Row]:
    for subject in subjects():
        yield from rows(subject)


BENCHMARKS = [gains]
