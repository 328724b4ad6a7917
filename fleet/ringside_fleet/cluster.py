"""The session with Spark, and its failures as short messages."""

import atexit
import contextlib
import logging
import os
import re
import sys
from typing import Iterator, Optional

from py4j.protocol import Py4JError
from pyspark import cloudpickle
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from . import Failure, tasks

SPARK_ERRORS = (Py4JError, PySparkException)

SETTINGS = {
    # The table's format.
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.compression.codec": "zstd",
    "spark.sql.parquet.writeLegacyFormat": "false",
    # Spark's own 4 MB would give a task, and so a ringside, only 32 small files.
    "spark.sql.files.openCostInBytes": "16k",
    # Or else what is cached would keep 200 partitions, however small, and the table would get a file for each.
    "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true",
    # A plan's text would list every new file.
    "spark.sql.maxPlanStringLength": "64k",
}


def explain(error: Exception) -> str:
    """The cause, without the stacks of Java and Python around it."""
    text = str(error)
    if ours := re.search(rf"{tasks.TaskFailure.__name__}: (.*)", text):
        return ours[1]
    causes = re.findall(r"(?m)^(?:: |Caused by: )(.*)", text)
    return str(causes[-1] if causes else text.strip().split("\n\n")[0].split(";\n")[0])


@contextlib.contextmanager
def connect(master: Optional[str], ringside: str) -> Iterator[SparkSession]:
    """The session lasts until the program ends."""
    builder = SparkSession.builder.appName("ringside-fleet")
    if master:
        builder = builder.master(master)
    if not sys.stderr.isatty():
        builder = builder.config("spark.ui.showConsoleProgress", "false")
    if (master or "local").startswith("local") and "PYSPARK_GATEWAY_PORT" not in os.environ:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    # These would print each mistake in SQL a second time, as JSON.
    for logger in "SQLQueryContextLogger", "DataFrameQueryContextLogger":
        logging.getLogger(logger).disabled = True
    cloudpickle.register_pickle_by_value(tasks)
    try:
        spark = builder.getOrCreate()
        spark.sparkContext.setLogLevel(spark.sparkContext.getConf().get("spark.log.level", "OFF"))
        for key, value in SETTINGS.items():
            spark.conf.set(key, value)
        spark.sparkContext.addFile(ringside)
        atexit.register(spark.stop)
        yield spark
    except SPARK_ERRORS as error:
        raise Failure(f"Spark failed: {explain(error)}") from error
