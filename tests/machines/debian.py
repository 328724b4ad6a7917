"""Debian's packages of any suite and architecture, unpacked into a cache that several checkouts may share."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from tools import ROOT

CACHE = Path(os.environ.get("MACHINES_CACHE") or ROOT / "build" / "machines").resolve()

LIBRARIES = tuple(
    """libc6-dev libelf-dev libdw-dev libiberty-dev libzstd-dev zlib1g-dev libdeflate-dev liblzma-dev libtraceevent-dev
    libpfm4-dev libxxhash-dev libzydis-dev libcapstone-dev libmd-dev libncurses-dev libprotobuf-c-dev""".split()
)


def call(*command, **options):
    """For downloads and builds, which have no time limit."""
    pipes = dict(stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    done = subprocess.run(list(map(str, command)), text=True, errors="replace", **pipes, **options)
    if done.returncode:
        raise RuntimeError(f"{done.args} gave {done.returncode}:\n{done.stdout[-20000:]}")
    return done.stdout


@contextlib.contextmanager
def locked(name, *inputs):
    """The path in the cache of what is made from these inputs. No other process has it meanwhile."""
    path = CACHE / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:8]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield path


def cached(name, inputs, fill):
    """A folder that fill() makes once. One that was interrupted is begun again."""
    with locked(name, inputs) as path:
        if not path.exists():
            draft = Path(f"{path}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            fill(draft)
            draft.rename(path)
        return path


def unpacked(suite, arch, *packages, only=""):
    """A root that holds these packages and what they depend on, or those of them that match `only`."""

    def fill(root):
        with locked(f"apt-{suite}-{arch}") as state:
            script = ROOT / "scripts" / "unpack-debian"
            call(script, state, suite, arch, root, *packages, env={**os.environ, "ONLY": only})

    return cached(f"{suite}-{arch}", (sorted(packages), only), fill)
