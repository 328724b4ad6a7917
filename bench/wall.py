"""How near `record --wall` comes to a program that waits 60% on a lock, 25% on a pipe and 15% in short sleeps."""

import shutil
import tempfile
from pathlib import Path
from typing import Iterator

from harness import AS_USER, IS_ROOT, RINGSIDE, TEST_PROGRAMS, Command, Row, output_of, run

PLACES = ["wait_on_lock", "wait_on_pipe", "wait_in_sleeps"]


def shares_text(shares: list[float]) -> str:
    return "/".join(f"{share:.1f}" for share in shares)


def waits(user: str, prefix: Command, folder: Path) -> Row:
    data = folder / f"{len(prefix)}.data"
    record: Command = [*prefix, folder / "ringside", "record", "--wall", "-o", data]
    took = list(map(int, output_of([*record, "--", folder / "waiter", "split", "3000"]).split()))
    theirs = [100 * each / sum(took) for each in took]
    lines = output_of([RINGSIDE, "export", "-i", data, "--comms", "waiter"]).splitlines()
    weights = [(line, int(line.split()[-1])) for line in lines]
    whole = sum(weight for _, weight in weights)
    ours = [100 * sum(weight for line, weight in weights if place in line) / whole for place in PLACES]
    error = max(abs(a - b) for a, b in zip(theirs, ours))
    job = f"Waits of 60/25/15%, as {user}, beside the program's own clock"
    return Row(job, shares_text(theirs), shares_text(ours), f"{error:.1f} points off")


def wall() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        shutil.copy(RINGSIDE, folder)
        run(["gcc", "-O2", "-g", "-pthread", TEST_PROGRAMS / "waiter.c", "-o", folder / "waiter"])
        if IS_ROOT:
            yield waits("root", [], folder)
        yield waits("an ordinary user", AS_USER, folder)
