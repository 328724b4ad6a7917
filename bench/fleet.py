"""ringside-fleet on ten thousand recordings, beside plain ringside on the same files."""

import functools
import json
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Iterator, Union

from harness import CPUS, RINGSIDE, ROOT, WORK, Command, Row, Run, build, found, output_of, run, seconds_text

sys.path.append(str(ROOT / "tests" / "cli"))
import spark  # noqa: E402

RECORDINGS = 10_000
DISTINCT = 20
SERVICES = 5
FEW = RECORDINGS // 10
# What a host with one busy CPU records in a minute at 99 Hz.
SAMPLES = 6000
FOLDER = WORK / "spark"
# Each with the folders that hold its files.
SLICES = {
    "labels['service'] = 's1'": "*/s1",
    "host < 'h-01000' and labels['service'] <> 's4'": "0/s[0-3]",
    "true": "*/*",
}


def trained_maze() -> Path:
    return build("maze", "-O3", output="maze-trained")


def record_host(number: int) -> bytes:
    """The last kind of host records the branches of another build."""
    path = FOLDER / f"{number}.data"
    labels = [f"--label=service=s{number % SERVICES}", f"--label=release=r{number // 10}"]
    trains = number == DISTINCT - 1
    options = ["--pgo=software", "--burst-share=5"] if trains else ["-e", "cpu-clock", "-F", str(SAMPLES * 2)]
    maze = trained_maze() if trains else build("maze")
    run([RINGSIDE, "record", "-z", *options, *labels, "-o", path, "--", maze, str(100 + number), "0.25"])
    return path.read_bytes()


def make_fleet() -> Path:
    """Twenty recordings, each copied under 500 names of hosts, in ten folders. They are kept between runs."""
    fleet, draft = FOLDER / "recordings", FOLDER / "draft"
    if fleet.exists():
        return fleet
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    own = os.uname().nodename.encode().ljust(64, b"\0")
    originals = [record_host(number) for number in range(DISTINCT)]
    for number in range(RECORDINGS):
        path = draft / str(number // FEW) / f"s{number % SERVICES}" / f"{number}.data"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(originals[number % DISTINCT].replace(own, f"h-{number:05}".encode().ljust(64, b"\0"), 1))
    draft.rename(fleet)
    os.sync()
    return fleet


def processes_of(session: int) -> Iterator[tuple[int, list[str]]]:
    """Each pid, with the fields of its stat from the state on."""
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = path.read_text().rsplit(")", 1)[1].split()
        except OSError:
            continue
        if int(fields[3]) == session:
            yield int(path.parent.name), fields


def cpu_seconds(cluster: spark.Cluster) -> float:
    """Of the driver, the executors, their Pythons, and each ringside that those have waited for."""
    ticks = sum(int(field) for _, fields in processes_of(cluster.pid) for field in fields[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


def driver_mb(cluster: spark.Cluster) -> float:
    """The peaks of its Python and its JVM."""
    pids = [pid for pid, fields in processes_of(cluster.pid) if cluster.pid in (pid, int(fields[1]))]
    return sum(int(found(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())) for pid in pids) * 1024 / 1e6


def timed(cluster: spark.Cluster, *arguments: object) -> tuple[float, float]:
    """Seconds, and seconds of CPU time."""
    start, used = time.perf_counter(), cpu_seconds(cluster)
    status, said = cluster.run(*arguments)
    if status:
        raise RuntimeError(f"ringside-fleet {arguments} exited with {status}:\n{said}")
    return time.perf_counter() - start, cpu_seconds(cluster) - used


def inputs_of(fleet: Path, pattern: str) -> Command:
    return [f"--input={folder}" for folder in sorted(fleet.glob(pattern))]


def size_mb(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


@functools.lru_cache(maxsize=None)
def report_on(*inputs: Union[str, Path]) -> Run:
    """The one that is timed also serves to check the whole table."""
    return run([RINGSIDE, "report", "--json", *inputs], keep_output=True)


def contents_of(inputs: Command) -> tuple[object, ...]:
    """`report`'s totals and rows, and each stack's samples. As in any pprof file, namesakes are one function."""
    (event,) = json.loads(report_on(*inputs).output)["events"]
    rows: Counter[tuple[str, ...]] = Counter()
    for row in event["rows"]:
        rows[row["comm"], row["dso"], row["symbol"]] += row["self"]["period"]
    return event["samples"], event["period"], +rows, output_of([RINGSIDE, "export", *inputs])


def check_answers(cluster: spark.Cluster, fleet: Path, table: Path) -> Iterator[Row]:
    binaries = {"addresses": build("maze"), "branches": trained_maze()}
    plain, profile = table.parent / "plain", table.parent / "fleet.prof"
    options: Command = [*(f"--binary={binary}" for binary in binaries.values()), "--format=text", "-o", plain]
    with ThreadPoolExecutor() as pool:
        profiles = pool.submit(run, [RINGSIDE, "profgen", *options, *inputs_of(fleet, "*/*")])
        expected = list(pool.map(contents_of, (inputs_of(fleet, pattern) for pattern in SLICES.values())))
    profiles.result()

    for number, (where, theirs) in enumerate(zip(SLICES, expected)):
        merged = table.parent / f"{number}.pb.gz"
        seconds, _ = timed(cluster, "merge", table, "--where", where, "-o", merged)
        if contents_of(["-i", merged]) != theirs:
            raise RuntimeError(f"the slice {where} differs from the report on its files")
        job = f'`ringside-fleet merge --where "{where}"`, beside `report` on the same files'
        yield Row(job, f"{theirs[0]:,} samples", f"the same stacks and totals, {seconds_text(seconds)}")
    for kind, binary in binaries.items():
        seconds, _ = timed(cluster, "profgen", table, "--binary", binary, "--format=text", "-o", profile)
        if profile.read_bytes() != (plain / f"{binary.name}.prof").read_bytes():
            raise RuntimeError(f"the profile from {kind} differs from profgen's")
        job = f"`ringside-fleet profgen` from {kind}, beside `profgen` on all the files"
        yield Row(job, f"{profile.stat().st_size:,} bytes", f"the same bytes, {seconds_text(seconds)}")


def measure(cluster: spark.Cluster, fleet: Path, table: Path) -> Iterator[Row]:
    first, _ = timed(cluster, "ingest", fleet / "0", table.parent / "few")
    few_mb = driver_mb(cluster)
    seconds, cpu = timed(cluster, "ingest", fleet, table)
    all_mb = driver_mb(cluster)
    plain = report_on(*inputs_of(fleet, "*/*"))
    theirs, ours = (RECORDINGS / time / len(CPUS) for time in (plain.seconds, seconds))
    samples = json.loads(plain.output)["events"][0]["samples"] // RECORDINGS
    yield Row(
        f"`ringside-fleet ingest` of {RECORDINGS:,} recordings of {samples:,} samples, beside `report`",
        f"{theirs:.0f} a second for each core",
        f"{ours:.0f} a second for each core",
        f"{theirs / ours:.1f}× as long ({cpu / plain.cpu_seconds:.1f}× in CPU time)",
    )
    yield Row(f"Starting Spark, and ingesting the first {FEW:,}", "", seconds_text(first))
    job = f"The driver's memory, after {FEW:,} recordings and after {RECORDINGS:,}"
    yield Row(job, "", f"{few_mb:.0f} MB, {all_mb:.0f} MB", f"{all_mb / few_mb:.2f}×")


def compare_sizes(cluster: spark.Cluster, fleet: Path, table: Path) -> Iterator[Row]:
    """Copies compress to almost nothing, so the figure to plan by is that of the originals."""
    originals = table.parent / "originals"
    timed(cluster, "ingest", FOLDER / "*.data", originals)
    theirs = sum(path.stat().st_size for path in FOLDER.glob("*.data")) / 1e6
    for job, before, after, count in [
        (f"The table of all {RECORDINGS:,}", size_mb(fleet), size_mb(table), RECORDINGS),
        (f"The table of the {DISTINCT} that differ", theirs, size_mb(originals), DISTINCT),
    ]:
        each = [f"{size * 1000 / count:.1f} kB each" for size in (before, after)]
        yield Row(f"{job}, beside those recordings", each[0], each[1], f"{before / after:.0f}× smaller")
    shared = size_mb(originals / "stacks") + size_mb(originals / "frames")
    yield Row("  without its stacks and frames", "", f"{(size_mb(originals) - shared) * 1000 / DISTINCT:.1f} kB each")


def fleet_table() -> Iterator[Row]:
    if not spark.RUNTIME.exists():
        yield Row("fleet_table: skipped, since it needs Spark from `scripts/runtimes`", "", "")
        return
    fleet = make_fleet()
    with tempfile.TemporaryDirectory(dir=FOLDER) as name, spark.Cluster(Path(name), RINGSIDE, len(CPUS)) as cluster:
        for step in measure, compare_sizes, check_answers:
            yield from step(cluster, fleet, Path(name, "table"))
