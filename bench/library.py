"""What an event of libringside's costs, beside LTTng-UST's and a bare timestamp."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from harness import RINGSIDE, ROOT, SUBJECTS, Command, Row, run

RUNS = 7


def build_events(folder: Path, name: str, *flags: str) -> Path:
    """With the shared library, as LTTng's is."""
    includes = [f"-I{ROOT / 'include'}", f"-I{SUBJECTS}"]
    library = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lringside"]
    source = SUBJECTS / "events.c"
    run(["gcc", "-O2", "-D_GNU_SOURCE", "-pthread", *includes, source, "-o", folder / name, *library, *flags])
    return folder / name


@contextmanager
def lttng_session(folder: Path) -> Iterator[Command]:
    """
    A daemon of our own, with a session that overwrites 1 MiB for each CPU and writes no file, as our ring does.
    Gives the prefix that runs a program under it. Root's daemon would be the machine's, so root is not used.
    """
    user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []
    prefix = [*user, "env", f"LTTNG_HOME={folder}", f"HOME={folder}"]
    lttng = [*prefix, "lttng", "--no-sessiond"]
    with subprocess.Popen([*prefix, "lttng-sessiond", "--no-kernel", "--quiet"], cwd=folder) as daemon:
        try:
            deadline = time.monotonic() + 20
            while subprocess.run([*lttng, "list"], capture_output=True).returncode and time.monotonic() < deadline:
                time.sleep(0.1)
            run([*lttng, "create", "bench", "--snapshot", "--output", folder / "snapshots"])
            run([*lttng, "enable-channel", "-u", "--overwrite", "--subbuf-size=256k", "--num-subbuf=4", "ring"])
            run([*lttng, "enable-event", "-u", "-c", "ring", "bench:request"])
            run([*lttng, "start"])
            yield prefix
        finally:
            daemon.terminate()


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        for library in RINGSIDE.parent.glob("libringside.so*"):
            shutil.copy(library, folder, follow_symlinks=False)
        ours, theirs = build_events(folder, "ours"), build_events(
            folder, "theirs", "-DWITH_LTTNG", "-llttng-ust", "-ldl"
        )
        with lttng_session(folder) as prefix:
            commands: dict[str, Command] = {"lttng 1": [*prefix, theirs, "lttng", "1"]}
            for case in "timestamp 1", "mark 1", "span 1", "off 1", "timestamp 2", "mark 2":
                commands[case] = [ours, *case.split()]
            rounds = [
                {case: float(run(command, keep_output=True).output) for case, command in commands.items()}
                for _ in range(RUNS)
            ]
    return {case: statistics.median(each[case] for each in rounds) for case in commands}


def events() -> Iterator[Row]:
    cost = measure()

    def row(job: str, peer: str, ours: str, ratio: float, target: str, met: bool) -> Row:
        return Row(job, f"{cost[peer]:.1f} ns", f"{cost[ours]:.1f} ns", f"{ratio:.2f}×", target, met)

    cheaper = cost["lttng 1"] / cost["mark 1"]
    yield row("A mark, beside an LTTng-UST event", "lttng 1", "mark 1", cheaper, "6×", cheaper >= 6)
    for job, case in ("A mark", "mark 1"), ("A span's begin or end", "span 1"):
        dearer = cost[case] / cost["timestamp 1"]
        yield row(f"{job}, beside a bare timestamp", "timestamp 1", case, dearer, "at most 1.6×", dearer <= 1.6)
    yield Row("A mark with tracing off", "", f"{cost['off 1']:.2f} ns", "", "under 1 ns", cost["off 1"] < 1)
    both = cost["mark 2"] / cost["mark 1"]
    yield row("A mark on two CPUs at once, beside one", "mark 1", "mark 2", both, "1×, within 5%", both <= 1.05)
    # Not a target: it shows how much of that comes from the machine, as when two CPUs share a core.
    machine = cost["timestamp 2"] / cost["timestamp 1"]
    yield Row(
        "  the same for a bare timestamp",
        f"{cost['timestamp 1']:.1f} ns",
        f"{cost['timestamp 2']:.1f} ns",
        f"{machine:.2f}×",
        "",
        None,
    )


BENCHMARKS = [events]
