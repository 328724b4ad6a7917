"""The files that `ingest` was given. Spark lists them once, and reads only those that are new."""

import re
from typing import Collection
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from . import Failure
from .storage import Place

# What Spark can hold as one value.
MAX_SIZE = 2**31 - 1024

# A number for a file as it was listed. A filter on these fields alone keeps Spark from opening the others.
SOURCE = "shiftrightunsigned(xxhash64(_metadata.file_path, _metadata.file_size, _metadata.file_modification_time), 1)"
COLUMNS = (
    f"{SOURCE} AS source",
    "path AS file",
    "_metadata.file_size AS size",
    "unix_micros(_metadata.file_modification_time) AS modified",
)


class Listing:
    def __init__(self, spark: SparkSession, paths: list[str], table: Place):
        places = [Place(spark, path) for path in paths]
        # Those that cannot be read are found by their absence, and reported.
        options = {"recursiveFileLookup": "true", "ignoreMissingFiles": "true", "ignoreCorruptFiles": "true"}
        if all(place.is_local for place in places):
            # The one with checksums cannot open a file that has a colon in its name.
            options["fs.file.impl"] = "org.apache.hadoop.fs.RawLocalFileSystem"
            options["fs.file.impl.disable.cache"] = "true"
        patterns = [place.pattern if place.exists() else place.url for place in places]
        try:
            self.all = spark.read.format("binaryFile").options(**options).load(patterns)
        except AnalysisException as error:
            raise Failure(re.sub(r"^\[\w+\] | SQLSTATE.*", "", str(error))) from error
        self.files = self.all.select(*map(F.expr, COLUMNS)).where(~F.col("file").startswith(f"{table.url}/"))
        count, self.first_day = self.all.selectExpr(
            "count(*)", "string(min(to_date(_metadata.file_modification_time)))"
        ).first()
        self.empty_recordings = self.find_empty_recordings(count)

    def find_empty_recordings(self, others: int) -> list[str]:
        """Spark lists empty files, but gives them no row."""
        if len(self.all._jdf.inputFiles()) == others:
            return []
        listed = {re.sub("^file:/+", "file:/", url) for url in self.all.inputFiles()}
        listed.difference_update(row[0] for row in self.all.select("_metadata.file_path").toLocalIterator())
        named = [unquote(url) for url in listed if re.search(r"\.data(\.\d+)?(\.gz)?$", url)]
        return sorted(path for path in named if Place(self.all.sparkSession, path).exists())

    def new_sources(self, known: DataFrame, after: int, limit: int) -> list[int]:
        """The lowest numbers above one, of the files that the table's `files` lacks."""
        if not self.first_day:
            return []
        known = known.where(f"day >= DATE '{self.first_day}'").withColumn("modified", F.unix_micros("modified"))
        new = self.files.join(known, ["file", "size", "modified"], "left_anti").where(f"source > {after}")
        return sorted({row.source for row in new.select("source").orderBy("source").limit(limit).collect()})

    def contents(self, sources: Collection[int]) -> DataFrame:
        chosen = f"{SOURCE} IN ({', '.join(map(str, sources))}) AND _metadata.file_size <= {MAX_SIZE}"
        return self.all.where(chosen).selectExpr(*COLUMNS, "content")

    def explain_unread(self, sources: Collection[int]) -> list[list[str]]:
        """Each file with the cause. One that has gone since it was listed is not among them."""
        if not sources:
            return []
        unread = self.files.where(f"source IN ({', '.join(map(str, sources))})").collect()
        return [[row.file, "it is over 2 GB" if row.size > MAX_SIZE else "it cannot be read"] for row in unread]
