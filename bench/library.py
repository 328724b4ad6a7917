"""What an event of libringside's costs, beside LTTng-UST's and a bare timestamp."""

import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from harness import AS_USER, RINGSIDE, ROOT, SUBJECTS, Command, Row, output_of, run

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
    prefix = [*AS_USER, "env", f"LTTNG_HOME={folder}", f"HOME={folder}"]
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
            commands["monotonic 1"] = ["env", "RINGSIDE_CLOCK=monotonic", *commands["mark 1"]]
            rounds = [{case: float(output_of(command)) for case, command in commands.items()} for _ in range(RUNS)]
    return {case: statistics.median(each[case] for each in rounds) for case in commands}


def events() -> Iterator[Row]:
    cost = measure()

    def row(job: str, peer: str, ours: str) -> Row:
        return Row(job, f"{cost[peer]:.1f} ns", f"{cost[ours]:.1f} ns", f"{cost[ours] / cost[peer]:.2f} of the peer's")

    yield row("A mark, beside an LTTng-UST event, each with its default clock", "lttng 1", "mark 1")
    yield row("  both with `clock_gettime`", "lttng 1", "monotonic 1")
    yield row("A mark, beside a bare timestamp", "timestamp 1", "mark 1")
    yield row("A span's begin or end, beside a bare timestamp", "timestamp 1", "span 1")
    yield Row("A mark with tracing off", "", f"{cost['off 1']:.2f} ns")
    yield row("A mark on two CPUs at once, beside one", "mark 1", "mark 2")
    # This shows how much of that comes from the machine, as when two CPUs share a core.
    yield row("  the same for a bare timestamp", "timestamp 1", "timestamp 2")
