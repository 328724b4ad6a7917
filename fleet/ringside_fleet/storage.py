"""Files and folders wherever Spark can reach them, through Hadoop's FileSystem."""

import re
import uuid
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from . import Failure


class Place:
    def __init__(self, spark: SparkSession, path: str):
        if not path:
            raise Failure("a path is empty")
        self.spark = spark
        self.path = spark._jvm.org.apache.hadoop.fs.Path(path)
        self.system = self.path.getFileSystem(spark._jsc.hadoopConfiguration())
        self.path = self.system.makeQualified(self.path)
        self.url = str(self.path.toString())
        self.is_local = self.url.startswith("file:")
        if self.is_local:
            # The other would put a file of checksums beside each.
            self.system = self.system.getRawFileSystem()

    def __truediv__(self, name: str) -> "Place":
        return Place(self.spark, f"{self.url}/{name}")

    def __str__(self) -> str:
        return self.url.removeprefix("file:")

    @property
    def pattern(self) -> str:
        """For Spark's readers, which take any path for a glob."""
        return re.sub(r"[][{}*?\\]", r"\\\g<0>", self.url)

    def patterns_if_any(self) -> list[str]:
        """From no paths at all, a reader gives no rows."""
        return [self.pattern] if self.exists() else []

    def exists(self) -> bool:
        return bool(self.system.exists(self.path))

    def statuses(self) -> Any:
        try:
            return self.system.listStatus(self.path)
        except Py4JJavaError as error:
            if error.java_exception.getClass().getName() != "java.io.FileNotFoundException":
                raise
            return []

    def names(self) -> list[str]:
        """A folder that is not there has none."""
        return [status.getPath().getName() for status in self.statuses()]

    def make_folder(self) -> None:
        if not self.system.mkdirs(self.path):
            raise Failure(f"cannot make the folder {self}")

    def write(self, contents: bytes) -> None:
        stream = self.system.create(self.path, True)
        stream.write(bytearray(contents))
        stream.close()

    def rename(self, target: "Place") -> bool:
        """If the target is a folder, this goes into it."""
        try:
            return bool(self.system.rename(self.path, target.path))
        except Py4JJavaError:
            if self.exists():
                raise
            return False

    def remove(self) -> None:
        self.system.delete(self.path, True)


def output_place(spark: SparkSession, path: str) -> Place:
    """Where a result may go: a new file, or a regular one."""
    place = Place(spark, path)
    if place.is_local:
        file = place.system.pathToFile(place.path)
        is_regular = file.isFile()
        place = Place(spark, f"file:{file.getCanonicalPath()}") if is_regular else place
    else:
        is_regular = place.exists() and place.system.getFileStatus(place.path).isFile()
    if path == "-" or (place.exists() and not is_regular):
        raise Failure(f"-o {path}: it takes the name of a regular file")
    return place


def save(place: Place, contents: bytes) -> None:
    """What was there stays until the new contents are complete."""
    draft = Place(place.spark, f"{place.url}.{uuid.uuid4().hex}")
    try:
        draft.write(contents)
        if draft.rename(place):
            return
        # HDFS renames over nothing.
        place.remove()
        if not draft.rename(place):
            raise Failure(f"cannot write {place}")
    finally:
        draft.remove()
