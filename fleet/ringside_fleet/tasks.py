"""What runs on executors. It is sent to them whole, so it imports nothing else of ours."""

import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterable, Iterator, NamedTuple

# As in src/fleet/rows.h.
PROTOCOL = "1"

# One ringside reads this much, so it loads each binary once for many files and its memory is still bounded.
BYTES_AT_ONCE = 128 << 20
FILES_AT_ONCE = 5000

# Rows go to Spark as pieces of text, which it cuts into lines.
PIECE = 1 << 20
KINDS_WITH_SOURCES = ("samples", "stacks", "frames", "counts")


class TaskFailure(Exception):
    """The driver finds this name in Spark's account of the failure, and shows only what follows."""


class File(NamedTuple):
    """What is left of a file once its contents are in the task's folder."""

    name: str
    source: int
    path: str
    size: int
    modified: int


def message_of(done: "subprocess.CompletedProcess[bytes]") -> str:
    lines = done.stderr.decode(errors="replace").strip().splitlines()
    text = "; ".join(line.strip().removeprefix("ringside: ") for line in lines)
    return text or f"ringside ended with status {done.returncode}"


def fault_of(ringside: str) -> str:
    """Why a program cannot serve, or nothing."""
    try:
        done = subprocess.run([ringside, "fleet-task", "version"], stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        return f"{ringside}: {error.strerror}"
    if done.returncode:
        return message_of(done)
    return "" if done.stdout.decode().strip() == PROTOCOL else f"{ringside} is of another version"


def choose_ringside() -> str:
    """The driver's, unless it lacks its libraries here or is for another architecture."""
    from pyspark import SparkFiles

    sent = str(Path(SparkFiles.get("ringside")).absolute())
    fault = fault_of(sent)
    if not fault:
        return sent
    if not fault_of("ringside"):
        return "ringside"
    raise TaskFailure(
        f"an executor cannot run the ringside that it was sent ({fault}). "
        "Install ringside's package of this version on each, which brings its libraries"
    )


def pieces_of(path: Path) -> Iterator[str]:
    with open(path, encoding="utf-8", newline="\n") as rows:
        while piece := rows.read(PIECE) + rows.readline():
            yield piece[:-1]


def describe(file: File, outcome: dict[str, Any]) -> tuple[str, str]:
    known = {"source": file.source, "file": file.path, "size": file.size, "modified": file.modified}
    return "recordings", json.dumps({**outcome, **known})


def read_files(command: list[str], folder: Path, files: list[File]) -> Iterator[tuple[str, str]]:
    names = [file.name for file in files]
    done = subprocess.run([*command, *names], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode > 0:
        raise TaskFailure(f"on an executor: {message_of(done)}")
    if done.returncode == 0:
        for file, line in zip(files, (folder / "recordings").read_bytes().splitlines()):
            yield describe(file, json.loads(line))
        for kind in KINDS_WITH_SOURCES:
            yield from ((kind, piece) for piece in pieces_of(folder / kind))
    elif len(files) == 1:
        yield describe(files[0], {"error": f"ringside was ended by signal {-done.returncode} while reading it"})
    else:
        # A file that is too much for ringside, or for the memory here, must not cost the others their place.
        yield from read_files(command, folder, files[: len(files) // 2])
        yield from read_files(command, folder, files[len(files) // 2 :])


def save_some(rows: Iterator[Any], folder: Path) -> list[File]:
    files: list[File] = []
    total = 0
    for source, path, size, modified, content in rows:
        # ringside goes by how a name ends.
        name = f"{source}-{re.sub('[^.a-z0-9]', '_', path[-100:])}"
        (folder / name).write_bytes(content)
        files.append(File(name, source, path, size, modified))
        total += size
        if total >= BYTES_AT_ONCE or len(files) == FILES_AT_ONCE:
            break
    return files


def read_recordings(search: list[str], partition: Iterable[Any]) -> Iterator[tuple[str, str]]:
    """From files with their contents to the kind and the JSON Lines of their rows."""
    command = [choose_ringside(), "fleet-task", *search, "ingest"]
    rows = iter(partition)
    while True:
        with tempfile.TemporaryDirectory(dir=scratch()) as folder:
            files = save_some(rows, Path(folder))
            if not files:
                return
            yield from read_files(command, Path(folder), files)


def scratch() -> str:
    """Spark removes this folder, even after an executor was killed."""
    from pyspark import SparkFiles

    return str(SparkFiles.getRootDirectory())


def write_pprof(event: str, lines: Iterable[Any]) -> Iterator[bytes]:
    """From the lines of src/fleet/slice.h, each with whether it is a frame's."""
    with tempfile.TemporaryDirectory(dir=scratch()) as folder:
        with open(Path(folder, "frames"), "wb") as frames, open(Path(folder, "samples"), "wb") as samples:
            for is_frame, line in lines:
                (frames if is_frame else samples).write(f"{line}\n".encode())
        done = subprocess.run([choose_ringside(), "fleet-task", "pprof", event], cwd=folder, capture_output=True)
    if done.returncode:
        raise TaskFailure(message_of(done))
    yield done.stdout
