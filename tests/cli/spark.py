"""Spark for tests and benchmarks. It is slow to start, so one process runs ringside-fleet many times."""

import contextlib
import io
import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, Callable, ContextManager, Union
from unittest import mock

ROOT = Path(__file__).resolve().parents[2]
RUNTIME = ROOT / "build" / "runtimes" / "spark"
KILLED = -signal.SIGKILL
PATIENCE = 900

# These JVMs are too short-lived for the optimising compiler to pay.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
JAVA_OPTIONS += " -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "512m",
    "spark.master.rest.enabled": "false",
    "spark.locality.wait": "0",
    "spark.network.timeout": "600s",
}


def environment(folder: Path) -> dict[str, str]:
    """Spark keeps to the loopback address, and to this folder."""
    (folder / "spark-defaults.conf").write_text("".join(f"{key} {value}\n" for key, value in SETTINGS.items()))
    # Workers write under Spark's home.
    (folder / "home").mkdir()
    for name in "bin", "jars", "python":
        (folder / "home" / name).symlink_to(next(RUNTIME.glob("lib/python3*/site-packages/pyspark")) / name)
    return {
        **os.environ,
        "PATH": f"{RUNTIME / 'bin'}:{os.environ['PATH']}",
        "JAVA_HOME": str(RUNTIME / "lib" / "jvm"),
        "JAVA_TOOL_OPTIONS": f"{JAVA_OPTIONS} -Djava.io.tmpdir={folder}",
        "SPARK_CONF_DIR": str(folder),
        "SPARK_HOME": str(folder / "home"),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "TMPDIR": str(folder),
    }


class Cluster(contextlib.AbstractContextManager["Cluster"]):
    """A driver, and executors of one core each in processes of their own."""

    def __init__(self, folder: Path, ringside: Path, executors: int = 2):
        self.log = folder / "log"
        settings = environment(folder)
        settings["PATH"] = f"{ringside.parent}:{settings['PATH']}"
        with self.log.open("w") as log:
            self.driver = subprocess.Popen(
                [RUNTIME / "bin" / "python", __file__, f"local-cluster[{executors},1,1024]"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=settings,
                start_new_session=True,
            )
        self.pid = self.driver.pid

    def run(self, *arguments: object, fault: Union[None, str, list[str]] = None) -> tuple[int, str]:
        """The exit status and the messages. A fault that is a list is another run, which commits first."""
        assert self.driver.stdin and self.driver.stdout
        print(json.dumps([fault, *map(str, arguments)]), file=self.driver.stdin, flush=True)
        answer = select.select([self.driver.stdout], [], [], PATIENCE)[0] and self.driver.stdout.readline()
        if not answer:
            raise RuntimeError(f"ringside-fleet {arguments} has stalled or crashed:\n{self.log.read_text()}")
        status, said = json.loads(answer)
        return status, said

    def __exit__(self, *_: object) -> None:
        """The executors' Pythons have groups of their own, and end when their input does."""
        os.killpg(self.pid, signal.SIGKILL)
        self.driver.communicate()


class Killed(BaseException):
    pass


def before(owner: object, name: str, call: int, action: Callable[[], object]) -> ContextManager[object]:
    """Does something just before a function is called for that time."""
    function, calls = getattr(owner, name), []

    def patched(*arguments: object) -> Any:
        calls.append(arguments)
        if len(calls) == call:
            action()
        return function(*arguments)

    return mock.patch.object(owner, name, patched)


def serve(master: str) -> None:
    sys.path.insert(0, str(ROOT / "fleet"))
    from ringside_fleet import cli, table

    def kill() -> None:
        raise Killed

    for line in sys.stdin:
        fault, *arguments = json.loads(line)
        patch: ContextManager[object] = contextlib.nullcontext()
        if fault == "killed while publishing":
            patch = before(table, "move_files", 4, kill)
        elif fault:
            patch = before(table.Transaction, "commit", 1, lambda: cli.main(fault))
        with patch, contextlib.redirect_stderr(io.StringIO()) as said:
            try:
                status = cli.main(["--master", master, *arguments])
            except Killed:
                status = KILLED
        print(json.dumps([status, said.getvalue()]), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
