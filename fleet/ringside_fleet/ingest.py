"""`ringside-fleet ingest`: from files to rows of the table, a batch at a time."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Optional

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from . import Failure, counted, say, tasks
from .cluster import SPARK_ERRORS
from .listing import Listing
from .table import RECORDING, SCHEMAS, Table, Transaction

EXIT_SKIPPED = 3
FILES_IN_A_COMMIT = 50_000
MAX_WARNINGS = 10

# What tasks.read_recordings() says of each file.
OUTCOME = (
    "source long, file string, size long, modified long, id string, host string, microseconds long, samples long, "
    "unnamed long, lost long, error string, warnings array<string>"
)


@dataclass
class Tally:
    added: int = 0
    samples: int = 0
    unnamed: int = 0
    repeated: int = 0
    others: int = 0
    skipped: int = 0
    warnings: set[str] = field(default_factory=set)


class Batch:
    """
    Files are read once, and all that comes of them is staged as text by one job, whose tasks Spark commits once each.
    So the table's parts agree with each other even if a task is run again and finds a file changed.
    """

    def __init__(self, transaction: Transaction, files: DataFrame, search: list[str]):
        self.transaction = transaction
        self.table = transaction.table
        self.text = transaction.staging / "text"
        pieces = files.rdd.mapPartitions(partial(tasks.read_recordings, search)).toDF("kind string, value string")
        pieces.write.partitionBy("kind").text(self.text.url)
        self.outcomes = self.rows("recordings", OUTCOME).cache()
        self.summary = self.outcomes.selectExpr(
            "collect_list(source) AS sources",
            "collect_list(if(error IS NULL, NULL, array(file, error))) AS errors",
            "count(id) AS recordings",
            "count_if(id IS NULL AND error IS NULL) AS others",
            "count_if(id IS NOT NULL AND microseconds IS NULL) AS undated",
            "min(microseconds) AS earliest",
            "array_distinct(flatten(collect_set(if(error IS NULL, warnings, NULL)))) AS warnings",
        ).first()

    def rows(self, kind: str, schema: str) -> DataFrame:
        folder = self.text / f"kind={kind}"
        return self.table.spark.read.schema(schema).json(folder.patterns_if_any(), mode="FAILFAST")

    def new_recordings(self) -> DataFrame:
        """One of each set of files with equal contents, unless the table has those."""
        known = self.table.read("recordings")
        # A recording without the time of day is dated by its file, so a copy may be of any day.
        if self.summary.recordings and not self.summary.undated:
            known = known.where(f"day >= to_date(timestamp_micros({self.summary.earliest}))")
        firsts = (
            self.outcomes.where("id IS NOT NULL")
            .withColumnRenamed("id", "recording")
            .withColumn("rank", F.expr("row_number() OVER (PARTITION BY recording ORDER BY file, source)"))
            .where("rank = 1")
            .withColumn("time", F.expr("timestamp_micros(coalesce(microseconds, modified))"))
            .withColumn("day", F.to_date("time"))
        )
        return firsts.join(known, "recording", "left_anti")

    def stage(self, recordings: DataFrame) -> None:
        shared = F.broadcast(recordings.select("source", "recording", "file", "host", "time", "day"))
        parts = {"recordings": recordings}
        for part in "samples", "counts":
            schema = SCHEMAS[part].removeprefix(RECORDING).removesuffix(", day date")
            parts[part] = self.rows(part, f"source long{schema}").join(shared, "source")
        for part in "stacks", "frames":
            rows = self.rows(part, SCHEMAS[part]).join(self.table.read(part), "id", "left_anti")
            parts[part] = rows.dropDuplicates(["id"])
        parts["files"] = self.outcomes.where("error IS NULL").selectExpr(
            "file",
            "size",
            "timestamp_micros(modified) AS modified",
            "id AS recording",
            "to_date(timestamp_micros(modified)) AS day",
        )
        with ThreadPoolExecutor(len(parts)) as jobs:
            list(jobs.map(self.transaction.write, parts, parts.values()))


def add_batch(transaction: Transaction, listing: Listing, sources: list[int], search: list[str]) -> Optional[Tally]:
    """Returns nothing if another run committed first."""
    batch = Batch(transaction, listing.contents(sources), search)
    summary = batch.summary
    tally = Tally(others=summary.others, warnings=set(summary.warnings))
    errors = summary.errors + listing.explain_unread(set(sources) - set(summary.sources))
    if summary.recordings or summary.others:
        recordings = batch.new_recordings().cache()
        sums = recordings.selectExpr("count(*)", "coalesce(sum(samples), 0)", "coalesce(sum(unnamed), 0)").first()
        tally.added, tally.samples, tally.unnamed = sums
        tally.repeated = summary.recordings - tally.added
        batch.stage(recordings)
        if not transaction.commit():
            return None
    else:
        transaction.abandon()
    for file, error in sorted(errors):
        say(f"skipped {file.removeprefix('file:')}: {error}")
    tally.skipped = len(errors)
    return tally


def add_batches(table: Table, listing: Listing, search: list[str]) -> list[Tally]:
    tallies: list[Tally] = []
    after = -1
    while True:
        transaction = Transaction(table)
        try:
            sources = listing.new_sources(table.read("files"), after, FILES_IN_A_COMMIT)
            tally = add_batch(transaction, listing, sources, search) if sources else Tally()
        except (Failure, *SPARK_ERRORS):
            # The winner removes what the others have staged.
            if not transaction.is_overtaken():
                raise
            tally = None
        finally:
            table.spark.catalog.clearCache()
        if tally is None:
            say("another ingest has added to the table meanwhile, so this one starts again")
            continue
        tallies.append(tally)
        if len(sources) < FILES_IN_A_COMMIT:
            table.catch_up()
            return tallies
        after = sources[-1]


def say_totals(tallies: list[Tally], skipped: int) -> None:
    warnings = sorted(set().union(*(tally.warnings for tally in tallies)))
    for warning in warnings[:MAX_WARNINGS]:
        say(f"warning: {warning}")
    if len(warnings) > MAX_WARNINGS:
        say(f"and {counted(len(warnings) - MAX_WARNINGS, 'more warning')}")
    samples, unnamed = sum(tally.samples for tally in tallies), sum(tally.unnamed for tally in tallies)
    if unnamed:
        say(
            f"{unnamed:,} of the {counted(samples, 'sample')} fell in code without a name. "
            "ringside's recordings carry their names; for perf's, executors need the binaries, or --symfs"
        )
    parts = [f"added {counted(sum(tally.added for tally in tallies), 'recording')} with {counted(samples, 'sample')}"]
    if repeated := sum(tally.repeated for tally in tallies):
        parts.append(f"{counted(repeated, 'file')} repeated a recording")
    if others := sum(tally.others for tally in tallies):
        parts.append(f"passed over {counted(others, 'other file')}")
    if skipped:
        parts.append(f"skipped {counted(skipped, 'file')}, which the next run tries again")
    say("; ".join(parts))


def ingest(spark: SparkSession, recordings: list[str], path: str, search: list[str]) -> int:
    table = Table(spark, path)
    listing = Listing(spark, recordings, table.root)
    table.create()
    for file in listing.empty_recordings:
        say(f"skipped {file.removeprefix('file:')}: it is empty")
    tallies = add_batches(table, listing, search)
    skipped = len(listing.empty_recordings) + sum(tally.skipped for tally in tallies)
    say_totals(tallies, skipped)
    return EXIT_SKIPPED if skipped else 0
