"""How much of instrumented PGO's gain a compiler gets from ringside's profiles, and how true their counts are."""

import math
import os
import random
import statistics
import subprocess
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Callable, Iterator, Sequence

from exact_counts import agreement, exact_counts, read_counts, recorded_counts
from harness import Command, Row, on_all_cpus, output_of, spread
from pgo_builds import Recipe, bolted, build_from, instrumented, is_installed, pgo_builds, plain, recording, sampled
from pgo_subjects import Subject, all_subjects, sqlite

TIMING_SECONDS = 120
RESAMPLES = 200

TRAINING = ["--pgo", "--burst-share", "50"]
PROBES = Recipe("probes", "clang, with probes", "clang", "probes", [*TRAINING, "-g"], trainings=3)
PLAIN = Recipe("short", "clang, plain `-g`, 10 s of training", "clang", "plain", TRAINING, seconds=10, trainings=3)
GCDA = Recipe("gcda", "gcc 12", "gcc", "notes", TRAINING, trainings=3)
AUTO_PROFILE = Recipe("gcov", "  with `-fauto-profile`", "gcc", "plain", TRAINING)
RECIPES = [
    PROBES,
    Recipe("production", "  at `--burst-share 1`", "clang", "probes", ["--pgo", "--burst-share", "1", "-g"]),
    PLAIN,
    Recipe("samples", "  without branch records", "clang", "plain", ["-F", "4999", "--call-graph", "none"], seconds=10),
    GCDA,
    AUTO_PROFILE,
    Recipe("gcda", "gcc 14", "gcc14", "notes", TRAINING),
    replace(AUTO_PROFILE, compiler="gcc14"),
    Recipe("gcda", "gcc 16", "gcc16", "notes", TRAINING),
    replace(AUTO_PROFILE, compiler="gcc16"),
]

Rounds = Sequence[dict[Path, float]]


@dataclass
class Contender:
    title: str
    compiler: str
    makers: list[Callable[[Subject], Path]]  # one for each training


@dataclass
class Entry:
    """A contender's builds of one subject, and those that they are measured against."""

    base: Path
    peer: Path
    ours: list[Path]


def from_exact_counts(subject: Subject) -> Path:
    counts = exact_counts(subject, plain(subject, "gcc"))
    return build_from(subject, "gcc", "plain", "exact", ("--unsymbolized-profile", counts))


def with_discriminators(subject: Subject) -> Path:
    return build_from(subject, "clang", "plain", "discriminators", ("--perfdata", recording(subject, PLAIN, 0)))


def contenders() -> Iterator[Contender]:
    for recipe in RECIPES:
        trainings = range(recipe.trainings)
        yield Contender(recipe.title, recipe.compiler, [partial(sampled, recipe=recipe, training=n) for n in trainings])
        if recipe is PLAIN:
            yield Contender("  without `-no-discriminators`", "clang", [with_discriminators])
        if recipe is AUTO_PROFILE:
            yield Contender("  with `-fauto-profile`, from exact counts", "gcc", [from_exact_counts])


def entry_of(contender: Contender, subject: Subject) -> Entry:
    ours = [make(subject) for make in contender.makers]
    return Entry(plain(subject, contender.compiler), instrumented(subject, contender.compiler), ours)


def seconds_of(command: Command) -> float:
    began = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def race(subject: Subject, programs: set[Path]) -> Rounds:
    """Rounds of one short run of each program, in a fresh order each time, so that noise falls on all alike."""
    arguments: Command = [subject.timed, str(subject.timed_rounds)]
    if len({output_of([program, *arguments]) for program in programs}) != 1:
        raise RuntimeError(f"the builds of {subject.name} disagree")
    rounds = []
    deadline = time.monotonic() + TIMING_SECONDS
    while time.monotonic() < deadline:
        order = random.sample(sorted(programs), len(programs))
        rounds.append({program: seconds_of([program, *arguments]) for program in order})
    return rounds


def gain(rounds: Rounds, base: Path, built: Path) -> float:
    """The logarithm of the speed-up: the mean of the middle half of the rounds'."""
    ratios = sorted(math.log(each[base] / each[built]) for each in rounds)
    return statistics.fmean(ratios[len(ratios) // 4 : len(ratios) - len(ratios) // 4])


def share(results: Sequence[tuple[Entry, Rounds]], trainings: Sequence[int]) -> float:
    """Of the peer's gain, where each gain is the geometric mean over subjects and trainings."""
    ours = (gain(rounds, entry.base, entry.ours[n]) for entry, rounds in results for n in trainings)
    peers = (gain(rounds, entry.base, entry.peer) for entry, rounds in results)
    return math.expm1(statistics.fmean(ours)) / math.expm1(statistics.fmean(peers))


def with_interval(measure: Callable[[list[Rounds]], float], races: list[Rounds], form: str) -> str:
    """A figure, and its 95% confidence interval by the bootstrap."""
    resampled = (measure([random.choices(rounds, k=len(rounds)) for rounds in races]) for _ in range(RESAMPLES))
    cuts = statistics.quantiles(resampled, n=40)
    return f"{measure(races):{form}} ({cuts[0]:{form}} to {cuts[-1]:{form}})"


def share_row(job: str, entries: list[Entry], races: list[Rounds]) -> Row:
    results, trainings = list(zip(entries, races)), range(len(entries[0].ours))
    peer = statistics.fmean(gain(rounds, entry.base, entry.peer) for entry, rounds in results)
    ours = statistics.fmean(gain(rounds, entry.base, built) for entry, rounds in results for built in entry.ours)
    text = with_interval(lambda chosen: share(list(zip(entries, chosen)), trainings), races, ".0%")
    if len(trainings) > 1:
        each = [share(results, [n]) for n in trainings]
        text += f"; trainings {min(each):.0%} to {max(each):.0%}"
    return Row(job, f"{math.exp(peer):.3f}× instrumented", f"{math.exp(ours):.3f}×", text)


def contender_rows(contender: Contender, subjects: list[Subject], races: list[Rounds]) -> Iterator[Row]:
    entries = [entry_of(contender, subject) for subject in subjects]
    is_variant = contender.title.startswith(" ")
    yield share_row(contender.title if is_variant else f"Share of PGO's gain: {contender.title}", entries, races)
    if len(contender.makers) > 1:
        for subject, entry, rounds in zip(subjects, entries, races):
            yield share_row(f"  {subject.name}", [entry], [rounds])


def accuracy_rows(subjects: list[Subject]) -> Iterator[Row]:
    def compare(subject: Subject) -> dict[str, float]:
        binary = plain(subject, "gcc")
        return agreement(
            read_counts(exact_counts(subject, binary)), recorded_counts(binary, recording(subject, AUTO_PROFILE, 0))
        )

    results = [compare(subject) for subject in subjects]
    for measure in results[0]:
        yield Row(
            f"Branch records beside exact counts: {measure}", "", spread((each[measure] for each in results), ".1%")
        )


def bolt_row(subject: Subject, recipe: Recipe) -> Row:
    before = sampled(subject, recipe, 0)
    after = bolted(subject, before, TRAINING)
    speedup = with_interval(
        lambda races: math.exp(gain(races[0], before, after)), [race(subject, {before, after})], ".3f"
    )
    return Row(f"Speed-up by BOLT of {subject.name}, after PGO by {recipe.title}", "", speedup)


def gains() -> Iterator[Row]:
    pgo_builds()
    subjects, field = all_subjects(), [each for each in contenders() if is_installed(each.compiler)]
    on_all_cpus(partial(make, subject) for each in field for make in each.makers for subject in subjects)
    os.sync()
    races = []
    for subject in subjects:
        entries = [entry_of(each, subject) for each in field]
        races.append(race(subject, {program for each in entries for program in (each.base, each.peer, *each.ours)}))
    for each in contenders():
        if is_installed(each.compiler):
            yield from contender_rows(each, subjects, races)
        else:
            yield Row(f"PGO by {each.title}: skipped, since it needs `scripts/runtimes bench`", "", "")
    yield from accuracy_rows(subjects)


def bolt() -> Iterator[Row]:
    for recipe in PROBES, GCDA:
        yield bolt_row(sqlite(), recipe)
