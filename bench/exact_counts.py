"""How often each instruction and branch of a binary ran: exactly, by callgrind, and as ringside's recording has it."""

import bisect
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Iterable

from harness import RINGSIDE, found, output_of, run
from pgo_builds import TRAINING_ROUNDS, is_fresh
from pgo_subjects import Subject


@dataclass
class Counts:
    """By offset from the first page of code, as in llvm-profgen's unsymbolized profile."""

    ranges: Counter[tuple[int, int]] = field(default_factory=Counter)
    branches: Counter[tuple[int, int]] = field(default_factory=Counter)

    def write(self, path: Path) -> None:
        lines = [str(len(self.ranges)), *(f"{start:x}-{end:x}:{n}" for (start, end), n in self.ranges.items())]
        lines += [str(len(self.branches)), *(f"{start:x}->{end:x}:{n}" for (start, end), n in self.branches.items())]
        path.write_text("\n".join(lines) + "\n")

    def executions(self, addresses: list[int], with_last: bool = True) -> dict[int, int]:
        """Of each address, which are in order. Without the last of each range, it is how often each fell through."""
        steps = [0] * (len(addresses) + 1)
        for (start, end), count in self.ranges.items():
            steps[bisect.bisect_left(addresses, start)] += count
            steps[bisect.bisect_right(addresses, end if with_last else end - 1)] -= count
        return dict(zip(addresses, accumulate(steps)))

    def targets(self) -> dict[int, Counter[int]]:
        by_source: dict[int, Counter[int]] = defaultdict(Counter)
        for (source, target), count in self.branches.items():
            by_source[source][target] += count
        return by_source


def read_counts(path: Path) -> Counts:
    counts = Counts()
    for start, arrow, end, count in re.findall(r"(\w+)-(>?)(\w+):(\d+)", path.read_text()):
        (counts.branches if arrow else counts.ranges)[int(start, 16), int(end, 16)] += int(count)
    return counts


def parse_callgrind(lines: Iterable[str], binary: Path, origin: int) -> Counts:
    """A line for a call or a jump gives its target, and the next line its source."""
    counts, is_ours, calls_out, transfer = Counts(), False, False, None
    for line in lines:
        if line.startswith("ob="):
            is_ours = line[3:] == str(binary)
        elif line.startswith("cob="):
            calls_out = line[4:] != str(binary)
        elif match := re.match(r"(?:calls|jump|jcnd)=(\d+)\S* (\w+)", line):
            transfer = int(match[1]), int(match[2], 16) - origin
        elif line.startswith("0x"):
            address = int(line.split()[0], 16) - origin
            if is_ours and not transfer:
                counts.ranges[address, address] += int(line.split()[1])
            elif is_ours and transfer and not calls_out:
                counts.branches[address, transfer[1]] += transfer[0]
            transfer, calls_out = None, False
    # callgrind takes each round of a `rep` instruction for a jump to itself.
    for source, target in [pair for pair in counts.branches if pair[0] == pair[1]]:
        counts.ranges[source, source] -= counts.branches.pop((source, target))
    return counts


def exact_counts(subject: Subject, binary: Path) -> Path:
    path, stripped, raw = (binary.with_suffix(suffix) for suffix in (".exact", ".stripped", ".callgrind"))
    if is_fresh(path, binary, subject.training):
        return path
    run(["objcopy", "--strip-debug", binary, stripped])  # Debian 12's valgrind cannot read clang's DWARF 5.
    options = "--dump-instr=yes --dump-line=no --collect-jumps=yes --compress-pos=no --compress-strings=no".split()
    callgrind = ["valgrind", "--tool=callgrind", *options, "--skip-plt=no", f"--callgrind-out-file={raw}"]
    run([*callgrind, stripped, subject.training, TRAINING_ROUNDS])
    first_code = int(found(r"LOAD +\w+ (\w+) .* R E ", output_of(["readelf", "-lW", binary])), 16)
    parse_callgrind(raw.read_text().splitlines(), stripped, first_code & ~0xFFF).write(path)
    raw.unlink()
    stripped.unlink()
    return path


def recorded_counts(binary: Path, data: Path) -> Counts:
    path = data.with_suffix(".counts")
    flags = ["--skip-symbolization", "--ignore-stack-samples"]
    run([RINGSIDE, "profgen", "--binary", binary, "--perfdata", data, *flags, "--output", path])
    return read_counts(path)


def overlap(first: Counter[int], second: Counter[int]) -> float:
    totals = first.total(), second.total() or 1
    return sum(min(count / totals[0], second[key] / totals[1]) for key, count in first.items())


def weighted_mean(pairs: list[tuple[int, float]]) -> float:
    return sum(weight * value for weight, value in pairs) / sum(weight for weight, _ in pairs)


def agreement(exact: Counts, recorded: Counts) -> dict[str, float]:
    """Each measure is 1 where the counts are in proportion. A branch weighs as much as it really ran."""
    addresses = sorted(start for start, _ in exact.ranges)
    truth, seen = exact.executions(addresses), recorded.executions(addresses)
    fell_through = recorded.executions(addresses, with_last=False)
    true_targets, seen_targets = exact.targets(), recorded.targets()
    entered = {target for _, target in exact.branches}
    steps = zip(addresses, addresses[1:])
    blocks = [at for before, at in steps if at in entered or truth[at] != truth[before]]
    odds, trips, indirect = [], [], []
    for source, targets in true_targets.items():
        runs, taken, seen_taken = truth[source], targets.total(), seen_targets[source].total()
        if len(targets) > 1:
            indirect.append((runs, overlap(targets, seen_targets[source])))
        elif 0 < taken < runs:
            true_exit = 1 - taken / runs
            seen_runs = fell_through[source] + seen_taken
            seen_exit = fell_through[source] / seen_runs if seen_runs else None
            odds.append((runs, 0 if seen_exit is None else 1 - abs(true_exit - seen_exit)))
            if min(targets) < source:
                trips.append((runs, min(true_exit / seen_exit, seen_exit / true_exit) if seen_exit else 0))
    return {
        "blocks": overlap(Counter({at: truth[at] for at in blocks}), Counter({at: seen[at] for at in blocks})),
        "odds": weighted_mean(odds),
        "trip counts": weighted_mean(trips),
        "indirect targets": weighted_mean(indirect),
        "blocks seen": sum(seen[at] > 0 for at in blocks) / len(blocks),
    }
