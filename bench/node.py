"""The TypeScript compiler, as an ordinary user: how many stacks are whole and named, and what that costs.

To run it alone: [RINGSIDE=PATH] python3 bench/node.py [--times N] [NODE]...
"""

import argparse
import re
import shutil
import tempfile
from pathlib import Path
from typing import Iterator

from harness import AS_USER, RINGSIDE, ROOT, WORK, Command, Row, Run, medians, output_of

PAGE = ROOT / "src" / "view" / "web" / "page"
TIMES = 7
# By its root, whatever the unwinder thought: the start-up code of libc, the loader or a thread.
WHOLE = re.compile(r"^[^;]*;(?!\[truncated\])(.*;)?(_start|__libc_start_\w+|_dl_\w+|start_thread|\w*clone3?)(;|$)")
UNNAMED = re.compile(r";\[(JIT\]|unknown\]|node\]|libnode)")


def whole_and_named(path: Path) -> str:
    lines = output_of([RINGSIDE, "export", "--format", "folded", "-i", path]).splitlines()
    stacks = [(stack, int(count)) for stack, count in (line.rsplit(" ", 1) for line in lines)]
    total = sum(count for _, count in stacks)
    good = sum(count for stack, count in stacks if WHOLE.search(stack) and not UNNAMED.search(stack))
    return f"{good / total:.1%} of {total:,}"


def slowdown(run: Run, alone: Run) -> str:
    return f"{run.seconds / alone.seconds - 1:+.1%} ({run.cpu_seconds / alone.cpu_seconds - 1:+.1%} in CPU time)"


def measure(program: str, times: int) -> Iterator[Row]:
    """Both profilers sample about 1,000 times a second, and the times include writing their files."""
    version = output_of([program, "--version"]).strip()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        shutil.copytree(PAGE, folder / "page")
        recorder = shutil.copy(RINGSIDE, folder)
        start: Command = [*AS_USER, "env", "-C", folder]
        compiler: Command = [shutil.which("tsc") or "tsc", "--project", "page/jsconfig.json"]
        alone, theirs, ours = medians(
            [*start, program, *compiler],
            [*start, program, "--cpu-prof", *compiler],
            [*start, recorder, "record", "--", program, *compiler],
            times=times,
        )
        if "will have no names" in ours.errors:
            raise RuntimeError(ours.errors)
        yield Row(
            f"Whole and named stacks of tsc on Node {version} (target 99%)", "", whole_and_named(folder / "perf.data")
        )
        yield Row("  slowdown, beside `node --cpu-prof`", slowdown(theirs, alone), slowdown(ours, alone))


def node() -> Iterator[Row]:
    return measure("node", TIMES)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--times", type=int, default=TIMES, help="how often to run each command, an odd number")
    parser.add_argument("programs", nargs="*", default=["node"], metavar="NODE", help="one that any user can run")
    options = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    for program in options.programs:
        for row in measure(str(Path(shutil.which(program) or program).resolve()), options.times):
            print(f"| {row.job} | {row.peer} | {row.ringside} |", flush=True)


if __name__ == "__main__":
    main()
