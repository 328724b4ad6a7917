"""`ringside-fleet merge` and `ringside-fleet profgen`: from a slice of the table to a profile."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Optional

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from . import Failure, counted, say, tasks
from .cluster import explain
from .storage import output_place, save
from .table import Table

# Counts come to the driver in this many pieces, a partition at a time.
PIECES_OF_COUNTS = 1024


class Slice:
    def __init__(self, spark: SparkSession, path: str, where: str):
        self.table = Table(spark, path)
        self.where = where
        self.table.check()
        if not self.table.is_published():
            say("warning: an ingest is still moving its files into the table, or was killed; some may be missing")

    def rows(self, part: str) -> DataFrame:
        rows = self.table.read(part)
        try:
            return rows.where(self.where)
        except (AnalysisException, ParseException) as error:
            raise Failure(f"--where: {explain(error)}\nthe columns are: {', '.join(rows.columns)}") from error


def choose_event(rows: DataFrame, wanted: Optional[str]) -> tuple[str, int]:
    """Returns its samples too. The periods of different events do not add up."""
    events = dict(rows.groupBy("event").sum("samples").collect())
    names = ", ".join(sorted(events))
    if not events:
        raise Failure("the slice holds no samples")
    if wanted is None and len(events) > 1:
        raise Failure(f"the slice has several events; choose one with --event: {names}")
    event = next(iter(events)) if wanted is None else wanted
    if event not in events:
        raise Failure(f"the slice has no samples of the event '{event}'; it has: {names}")
    return event, events[event]


def line_of(*fields: Column) -> Column:
    return F.concat_ws("\t", *(F.coalesce(field.cast("string"), F.lit("")) for field in fields))


def spaced(numbers: str) -> Column:
    return F.array_join(F.col(numbers).cast("array<string>"), " ")


def pprof_lines(table: Table, rows: DataFrame, keys: list[str]) -> DataFrame:
    """As src/fleet/slice.h has them."""
    kept = [F.col("state"), F.col("comm"), F.col("span"), F.col("host") if "host" in keys else F.lit("")]
    for key in keys:
        kept += [] if key == "host" else [F.lit(key), F.col("labels")[key]]
    sums = (
        rows.select(line_of(*kept).alias("kept"), F.inline("stacks"))
        .groupBy("kept", "id")
        .agg(F.sum("samples").alias("samples"), F.sum("period").alias("period"))
        .join(table.read("stacks"), "id", "left")
        .cache()
    )
    samples = sums.select(F.lit(False), line_of(F.col("samples"), F.col("period"), spaced("frames"), F.col("kept")))
    frames = table.read("frames").join(sums.select(F.explode("frames").alias("id")).distinct(), "id")
    functions = F.expr("array_join(array_append(inlined, function), '\\t', '')")
    place = F.expr("int(kernel)"), F.expr("coalesce(address, 0)"), F.col("object"), F.col("build_id")
    return samples.union(frames.select(F.lit(True), line_of(F.col("id"), *place, functions)))


def merge(chosen: Slice, wanted: Optional[str], keys: list[str], path: str) -> None:
    output = output_place(chosen.table.spark, path)
    rows = chosen.rows("samples")
    event, samples = choose_event(rows, wanted)
    lines = pprof_lines(chosen.table, rows.where(F.col("event") == event), keys)
    (profile,) = lines.repartition(1).rdd.mapPartitions(partial(tasks.write_pprof, event)).collect()
    chosen.table.spark.catalog.clearCache()
    save(output, profile)
    say(f"wrote {path}, with {counted(samples, 'sample')} of {event}")


def count_lines(rows: DataFrame) -> DataFrame:
    """As src/fleet/count_reader.h has them, many to a row."""
    sums = rows.select("kind", F.inline("counts")).groupBy("kind", "offsets").agg(F.sum("count").alias("count"))
    lines = sums.select(F.concat_ws(" ", "kind", "count", spaced("offsets")).alias("line"))
    pieces = lines.groupBy(F.expr(f"pmod(hash(line), {PIECES_OF_COUNTS})"))
    return pieces.agg(F.array_join(F.collect_list("line"), "\n").alias("text"))


def profgen(chosen: Slice, build_id: str, command: list[str], path: str) -> None:
    """The executors sum the counts. They are named here, where the binary and its debug information are."""
    output = output_place(chosen.table.spark, path)
    rows = chosen.rows("counts").where(F.col("build_id") == build_id)
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "counts"), "w+b") as counts:
        for piece in count_lines(rows).toLocalIterator():
            counts.write(f"{piece.text}\n".encode())
        if not counts.tell():
            raise Failure(f"the slice holds no samples in the binary with the build ID {build_id}")
        counts.seek(0)
        draft = Path(folder, "profile")
        done = subprocess.run([*command, "--output", draft], stdin=counts, stderr=subprocess.PIPE)
        if done.returncode:
            raise Failure(tasks.message_of(done))
        save(output, draft.read_bytes())
    sys.stderr.write(done.stderr.decode(errors="replace").replace(str(draft), path))
