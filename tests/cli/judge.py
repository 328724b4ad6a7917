"""Compares ringside's stacks with the true ones, at every instruction of a program.

To judge any program, with the ringside on PATH or in $RINGSIDE, which leaves the files in the current folder:

    /usr/bin/python3 CHECKOUT/tests/cli/judge.py [--loader] [--steps N] [--places N] PROGRAM [ARGUMENT]...

Without a program, it judges the files of the last run again.
"""

import argparse
import platform
import re
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import tools

STEPPER = "stepper/stepper.c"
# `script` has the addresses, and only an export has the mark of a cut stack. Both are in order of time.
UNWIND = """
    "${RINGSIDE:-ringside}" script --no-inline -F ip,sym,dso >frames.txt
    "${RINGSIDE:-ringside}" export --no-inline --format jsonl --rows samples >marks.jsonl
"""
FRAME = re.compile(r"^\s*([0-9a-f]+) (.*) \((.*)\)$", re.M)
ANONYMOUS = re.compile(r"^//anon$|^/tmp/perf-\d+\.map$")
MAX_STEPS = 300_000


def step(*command, loader=False, steps=MAX_STEPS, **options):
    """Writes perf.data and truth.log."""
    return tools.run(tools.program(STEPPER), "exec" if loader else "entry", steps, *command, status=None, **options)


def true_stacks(has_link):
    """For each sample, the stacks that are true. A stack is a tuple of (object, offset), from the leaf."""
    mappings, stacks, samples, link = [], {0: ()}, [], ()

    def place(address):
        for start, end, offset, path in reversed(mappings):
            if start <= address < end:
                return ("", address) if ANONYMOUS.match(path) else (path, address - start + offset)
        return "[unknown]", address

    for line in Path("truth.log").read_text().splitlines():
        kind, *fields = line.split(" ", 4)
        numbers = [int(field, 16) for field in fields[:3]]
        if kind == "map":
            mappings.append((*numbers, fields[3]))
        elif kind == "call":
            stacks[numbers[0]] = (place(numbers[2]), *stacks[numbers[1]])
        elif kind == "step":
            samples.append([(place(numbers[0]), *stacks[numbers[1]])])
            link = stacks[numbers[1]] or link
            # Once a fiber's function has returned, the link register still leads to the stub that it returned to.
            if has_link and not stacks[numbers[1]] and len(link) == 1:
                samples[-1].append((place(numbers[0]), *link))
        else:
            for truths in samples[len(samples) - numbers[0] :]:
                truths.append((truths[0][0], *stacks[numbers[1]]))
    return samples


def is_prefix(got, true):
    """A caller may be printed as its return address, or as the byte before, which is in the call."""
    if not got or len(got) > len(true) or got[0] != true[0]:
        return False
    return all(path == true_path and 0 <= true_at - at <= 1 for (path, at), (true_path, true_at) in zip(got, true))


def verdict(got, is_marked, truths):
    matches = [true for true in truths if is_prefix(got, true)]
    if is_marked:
        return "cut" if matches else "wrong"
    return "whole" if any(len(true) == len(got) for true in matches) else "wrong"


class Score:
    """Of the files that the stepper and UNWIND have written."""

    def __init__(self, machine=platform.machine()):
        self.counts, self.names = Counter(), {}
        self.places, self.examples = defaultdict(Counter), {}
        texts = Path("frames.txt").read_text().split("\n\n")[:-1]
        marks = ['"[truncated]"' in row for row in Path("marks.jsonl").read_text().splitlines()]
        stacks = {text: self._parse(text) for text in set(texts)}
        for text, is_marked, truths in zip(texts, marks, true_stacks(machine == "aarch64"), strict=True):
            kind, leaf = verdict(stacks[text], is_marked, truths), truths[0][0]
            self.counts[kind] += 1
            self.places[kind][leaf] += 1
            self.examples.setdefault((kind, leaf), (stacks[text], is_marked, truths))

    def _parse(self, text):
        frames = [((ANONYMOUS.sub("", path), int(at, 16)), name) for at, name, path in FRAME.findall(text)]
        self.names.update(frames)
        return tuple(place for place, _ in frames)

    def _name(self, path, at):
        return self.names.get((path, at)) or self.names.get((path, at - 1), "[unknown]")

    def _describe(self, stack):
        def named(path, at):
            name = self._name(path, at)
            return f"{Path(path).name}+{at:#x}" + ("" if name == "[unknown]" else f" {name[:40]}")

        return " < ".join(named(*place) for place in stack)

    def share(self, kind, leaving_out="(?!)"):
        """Of the instructions that are neither in a function whose name matches, nor in one that it calls."""

        def is_kept(each, leaf):
            inner = self.examples[each, leaf][2][0][:2]
            return not any(re.search(leaving_out, self._name(*place)) for place in inner)

        counts = {
            each: sum(count for leaf, count in places.items() if is_kept(each, leaf))
            for each, places in self.places.items()
        }
        return counts.get(kind, 0) / sum(counts.values())

    def report(self, places=6):
        """The commonest places of each kind, by their offsets in the file, each with its first sample."""
        counts = self.counts
        lines = [
            f"{counts.total()} steps: {self.share('whole'):.2%} whole, {counts['cut']} cut, {counts['wrong']} wrong"
        ]
        for kind in "wrong", "cut":
            for leaf, count in self.places[kind].most_common(places):
                got, is_marked, truths = self.examples[kind, leaf]
                lines.append(f"{count} {kind} at {self._describe([leaf])}")
                lines.append(f"    got      {self._describe(got)}{' < [truncated]' * is_marked}")
                lines += [f"    expected {self._describe(true)}" for true in truths]
        return "\n".join(lines)


def score():
    tools.run("sh", "-ec", UNWIND)
    return Score()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--loader", action="store_true", help="step through the loader's start-up too")
    parser.add_argument("--steps", type=int, default=MAX_STEPS, help="end the program after so many instructions")
    parser.add_argument("--places", type=int, default=20, help="show so many wrong places, and so many cut")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if options.command:
        with tempfile.TemporaryDirectory() as shared:
            tools.SHARED = Path(shared)
            done = step(*options.command, loader=options.loader, steps=options.steps)
        if done.returncode:
            return done.stderr
    print(score().report(options.places))


if __name__ == "__main__":
    sys.exit(main())
