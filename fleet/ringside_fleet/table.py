"""
The table, and how rows get into it exactly once. docs/fleet.md describes the format.

A run writes its files under _staging/N-RUN, where N is the number of the next commit. It then renames a folder that
holds the one file RUN to _commits/N. Only one such rename can give the folder that name, so that is the moment at
which the run has happened. Its files are then moved to where readers look. Any run first completes the moves of the
latest commit, so nothing depends on the winner staying alive, and the next commit is worked out from all before it.
"""

import uuid

from pyspark.sql import DataFrame, SparkSession

from . import Failure
from .storage import Place

VERSION = 1
VERSION_PREFIX = "_version-"

RECORDING = "recording string, file string, host string, time timestamp"

# In the order in which they are published, so no reader finds a row before those that it refers to.
SCHEMAS = {
    "frames": "id long, function string, inlined array<string>, object string, build_id string, kernel boolean, "
    "address long",
    "stacks": "id long, leaf long, frames array<long>",
    "samples": f"{RECORDING}, labels map<string, string>, event string, comm string, span string, state string, "
    "samples long, period long, stacks array<struct<id: long, samples: long, period: long>>, day date",
    "counts": f"{RECORDING}, labels map<string, string>, build_id string, kind string, "
    "counts array<struct<offsets: array<long>, count: long>>, day date",
    "recordings": f"{RECORDING}, size long, samples long, unnamed long, lost long, day date",
    "files": "file string, size long, modified timestamp, recording string, day date",
}


def is_by_day(part: str) -> bool:
    return SCHEMAS[part].endswith("day date")


class Table:
    def __init__(self, spark: SparkSession, path: str):
        self.spark = spark
        self.root = Place(spark, path)

    def create(self) -> None:
        """Leaves a table as it is."""
        if not self.root.names():
            (self.root / f"{VERSION_PREFIX}{VERSION}").write(b"")
        self.check()
        (self.root / "_commits").make_folder()

    def check(self) -> None:
        versions = [name.removeprefix(VERSION_PREFIX) for name in self.root.names() if name.startswith(VERSION_PREFIX)]
        if not self.root.exists():
            raise Failure(f"{self.root}: there is no such table; `ringside-fleet ingest` makes one")
        if not versions:
            raise Failure(f"{self.root}: it is not a table, and only an empty folder can become one")
        if versions != [str(VERSION)]:
            raise Failure(f"{self.root}: it is a table of version {max(versions)}, which needs a later ringside-fleet")

    def read(self, part: str) -> DataFrame:
        return self.spark.read.schema(SCHEMAS[part]).parquet(*(self.root / part).patterns_if_any())

    def latest_commit(self) -> int:
        return len((self.root / "_commits").statuses())

    def winner(self, number: int) -> str:
        """The run that made a commit. The folders of those that lost have gone into it."""
        commit = self.root / f"_commits/{number:010}"
        runs = [status.getPath().getName() for status in commit.statuses() if status.isFile()]
        if len(runs) != 1:
            raise Failure(f"{commit}: the table is damaged, since this should hold one file, and it holds {len(runs)}")
        return str(runs[0])

    def staging(self, number: int, run: str) -> Place:
        return self.root / f"_staging/{number:010}-{run}"

    def is_published(self) -> bool:
        number = self.latest_commit()
        return not number or not self.staging(number, self.winner(number)).exists()

    def catch_up(self) -> int:
        """Publishes the latest commit, and returns its number."""
        number = self.latest_commit()
        if number:
            self.publish(number)
        return number

    def publish(self, number: int) -> None:
        """Any number of runs may do this at once, and again after being killed."""
        staging = self.staging(number, self.winner(number))
        for part in SCHEMAS:
            days = [name for name in (staging / part).names() if name.startswith("day=")]
            for folder in [f"{part}/{day}" for day in days] or [part]:
                move_files(staging / folder, self.root / folder)
        # No run with a number this low can commit any more.
        for name in (self.root / "_staging").names():
            if name.split("-")[0] <= f"{number:010}" and name[0].isdigit():
                (self.root / f"_staging/{name}").remove()


def move_files(source: Place, target: Place) -> None:
    names = [name for name in source.names() if name.endswith(".parquet")]
    if names:
        target.make_folder()
    for name in names:
        if not (source / name).rename(target / name) and not (target / name).exists():
            raise Failure(f"cannot move {source / name} to {target}")


class Transaction:
    """New rows for the table as it is now. They count only if no other run commits first."""

    def __init__(self, table: Table):
        self.table = table
        self.number = table.catch_up() + 1
        self.run = uuid.uuid4().hex
        self.staging = table.staging(self.number, self.run)

    def write(self, part: str, rows: DataFrame) -> None:
        columns = self.table.spark.read.schema(SCHEMAS[part]).parquet().columns
        days = ["day"] if is_by_day(part) else []
        rows.select(*columns).write.partitionBy(*days).parquet((self.staging / part).url)

    def is_overtaken(self) -> bool:
        return self.table.latest_commit() >= self.number and self.table.winner(self.number) != self.run

    def commit(self) -> bool:
        (self.staging / f"commit/{self.run}").write(b"")
        (self.staging / "commit").rename(self.table.root / f"_commits/{self.number:010}")
        return self.table.winner(self.number) == self.run

    def abandon(self) -> None:
        """Only before commit(), or once it is known to have lost."""
        self.staging.remove()
