"""The ringside on this machine, which is also the one that executors are sent."""

import os
import shutil
import subprocess
import sys

from . import Failure
from .tasks import PROTOCOL, fault_of, message_of

EXIT_USAGE = 2


def find() -> str:
    """The one that was installed with this program, or else the one on PATH."""
    ringside = shutil.which("ringside", path=os.path.dirname(sys.argv[0])) or shutil.which("ringside")
    if not ringside:
        raise Failure("there is no ringside beside this program, or on PATH")
    if fault := fault_of(ringside):
        raise Failure(f"{fault}; this program needs protocol {PROTOCOL}, so install the two together")
    return os.path.abspath(ringside)


def profgen_command(ringside: str, binary: str, options: list[str]) -> list[str]:
    return [ringside, "profgen", "--fleet-counts", "--binary", binary, *options]


def check_profgen(ringside: str, binary: str, options: list[str]) -> str:
    """Finds mistakes before Spark is started, and returns the binary's build ID."""
    trial = subprocess.run(profgen_command(ringside, os.devnull, options), capture_output=True)
    if trial.returncode == EXIT_USAGE:
        raise Failure(message_of(trial))
    done = subprocess.run([ringside, "fleet-task", "build-id", binary], capture_output=True)
    if done.returncode:
        raise Failure(message_of(done))
    return done.stdout.decode().strip()
