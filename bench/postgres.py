"""A private PostgreSQL cluster in a folder, which listens only on a Unix socket there."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Sequence

from harness import AS_USER, IS_ROOT, Command, run

NOBODY = 65534
USUAL_LOAD = ("--client=4", "--transactions=2000")


def tool(name: str) -> Command:
    """Debian keeps the server's programs off PATH, in a folder for each version."""
    newest = max(Path("/usr/lib/postgresql").glob("*/bin/postgres"), key=lambda path: float(path.parts[-3]))
    return [*AS_USER, newest.with_name(name)]


def pgbench(folder: Path, *options: str) -> None:
    run([*tool("pgbench"), "-h", folder, *options, "postgres"])


def stop(folder: Path) -> None:
    if (folder / "data/postmaster.pid").exists():
        run([*tool("pg_ctl"), "-D", folder / "data", "stop"])


def create_cluster(folder: Path) -> Command:
    """Fills pgbench's tables, and gives the command that runs the server."""
    if IS_ROOT:
        os.chown(folder, NOBODY, NOBODY)
    data = folder / "data"
    run([*tool("initdb"), "--no-sync", "--no-locale", "-D", data])
    with open(data / "postgresql.conf", "a") as settings:
        settings.write(f"listen_addresses = ''\nunix_socket_directories = '{folder}'\n")
    try:
        run([*tool("pg_ctl"), "-D", data, "-l", folder / "log", "start"])
        pgbench(folder, "--initialize", "--scale=4")
    finally:
        stop(folder)
    return [*tool("postgres"), "-D", data]


def is_ready(folder: Path) -> bool:
    try:
        return "ready" in (folder / "data/postmaster.pid").read_text().split()
    except FileNotFoundError:
        return False


def serve_pgbench(folder: Path, server: Command, load: Sequence[str] = USUAL_LOAD) -> None:
    """Runs the server for as long as pgbench takes. pgbench is not its child, so a recorder of one misses the other."""
    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(run, server)
        try:
            while not serving.done() and not is_ready(folder):
                time.sleep(0.05)
            if not serving.done():
                pgbench(folder, *load)
        finally:
            stop(folder)
        serving.result()
