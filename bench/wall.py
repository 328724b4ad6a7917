"""How near `record --wall` comes to a program that waits 60% on a lock, 25% on a pipe and 15% in short sleeps."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Iterator

from harness import RINGSIDE, ROOT, Command, Row, run

SHARES = {"wait_on_lock": 60, "wait_on_pipe": 25, "wait_in_sleeps": 15}
AS_USER = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def shares_found(prefix: Command, folder: Path) -> list[float]:
    data = folder / f"{len(prefix)}.data"
    run([*prefix, folder / "ringside", "record", "--wall", "-o", data, "--", folder / "waiter", "split", "3000"])
    lines = run([RINGSIDE, "export", "-i", data, "--comms", "waiter"], keep_output=True).output.splitlines()
    weights = [(line, int(line.split()[-1])) for line in lines]
    whole = sum(weight for _, weight in weights)
    return [100 * sum(weight for line, weight in weights if place in line) / whole for place in SHARES]


def wall() -> Iterator[Row]:
    ordinary: Command = AS_USER if os.geteuid() == 0 else []
    users: list[tuple[str, Command, int]] = [("root", [], 3)] if ordinary else []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        shutil.copy(RINGSIDE, folder)
        run(["gcc", "-O2", "-g", "-pthread", ROOT / "tests" / "programs" / "waiter.c", "-o", folder / "waiter"])
        for user, prefix, points in [*users, ("an ordinary user", ordinary, 10)]:
            found = shares_found(prefix, folder)
            error = max(abs(share - wanted) for share, wanted in zip(found, SHARES.values()))
            text = "/".join(f"{share:.1f}" for share in found)
            job = f"Waits of 60/25/15%, as {user}"
            yield Row(job, "", text, f"{error:.1f} points off", f"{points} points", error <= points)


BENCHMARKS = [wall]
