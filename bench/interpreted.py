"""How right Python's stacks are and what they cost, as an ordinary user, beside `py-spy --native`.

To run it alone: [RINGSIDE=PATH] python3 bench/interpreted.py [PYTHON]
"""

import re
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Iterator

from harness import AS_USER, RINGSIDE, ROOT, TEST_PROGRAMS, WORK, Command, Row, found, output_of

PY_SPY = ROOT / "build" / "runtimes" / "py-spy" / "bin" / "py-spy"
RATE = "249"  # ringside's default for Python
SECONDS = "20"
TURNS = "8000"
ROUNDS = 7
UNREAD = r"\[Python frames not read\]"
NUMBER = r"^(\d+\.\d+)$"


def weight(stacks: str, pattern: str) -> int:
    return sum(int(line.split()[-1]) for line in stacks.splitlines() if re.search(pattern, line))


def verdict(stacks: str, squeezing: float | None) -> str:
    """Only squeeze() calls zlib, so any other caller of it was read at the wrong time."""
    total, unread = weight(stacks, ""), weight(stacks, UNREAD)
    wrong = weight(stacks, f"^(?!.*(squeeze|{UNREAD})).*;deflate")
    text = f"{1 - unread / total:.1%} read, {wrong / total:.2%} with the wrong leaf"
    if squeezing is None:
        return text
    share = weight(stacks, "alternate.*;squeeze") / weight(stacks, "alternate.*;(squeeze|count)")
    return f"{text}, {100 * abs(share - squeezing):.1f} points off"


def recorders(folder: Path) -> dict[str, Command]:
    tools: dict[str, Command] = {"ringside": [folder / "ringside", "record", "-o", folder / "perf.data", "--"]}
    if PY_SPY.exists():
        spy = shutil.copy(PY_SPY, folder)
        tools["py-spy"] = [spy, "record", "--native", "-r", RATE, "-f", "raw", "-o", folder / "spy.txt", "--"]
    return tools


def run_under(tool: Command, workload: Command) -> str:
    """py-spy may fail to wait for a command that it has recorded in full, so no status counts."""
    return output_of([*AS_USER, "sh", "-c", '"$@"; true', "sh", *tool, *workload])


def rightness(job: str, workload: Command, folder: Path) -> Row:
    cells = {"py-spy": "not installed"}
    for name, tool in recorders(folder).items():
        squeezing = re.search(NUMBER, run_under(tool, workload), re.M)
        export: Command = [RINGSIDE, "export", "--format", "folded", "-i", folder / "perf.data"]
        stacks = output_of(export) if name == "ringside" else (folder / "spy.txt").read_text()
        cells[name] = verdict(stacks, float(squeezing[1]) if squeezing else None)
    return Row(job, cells["py-spy"], cells["ringside"])


def slowdown(workload: Command, folder: Path) -> Row:
    tools: dict[str, Command] = {"alone": [], **recorders(folder)}
    rounds = [
        {name: float(found(NUMBER, run_under(tool, workload))) for name, tool in tools.items()} for _ in range(ROUNDS)
    ]
    cells = {name: f"{statistics.median(each[name] / each['alone'] for each in rounds) - 1:.1%}" for name in tools}
    return Row(f"Python's slowdown at {RATE} Hz", cells.get("py-spy", "not installed"), cells["ringside"])


def python(interpreter: str = "/usr/bin/python3") -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        shutil.copy(RINGSIDE, folder / "ringside")
        snake: Command = [interpreter, shutil.copy(TEST_PROGRAMS / "snake.py", folder)]
        yield rightness("Python functions that alternate every 200 µs", [*snake, "alternate", SECONDS], folder)
        yield rightness("A threaded asyncio server", [*snake, "serve", SECONDS], folder)
        yield slowdown([*snake, "steady", TURNS], folder)


if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    for row in python(*sys.argv[1:]):
        print(f"| {row.job} | {row.peer} | {row.ringside} |", flush=True)
