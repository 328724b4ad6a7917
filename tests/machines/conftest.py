"""Tests on other machines, which `make test-machines` runs. docs/machines.md lists them.

A test sends short scripts to a guest, and judges the files on the host, with the helpers of tests/cli:

    def test_a_split_is_reported(boot):
        guest = boot(ARM64)  # or X86.but(cpus=32, memory="4G", arguments="clocksource=jiffies"); see guests.py
        guest.program("split.c")  # now ./split
        guest.run("ringside record ./split")
        assert share(folded("--symfs", guest.symfs), "main;parse") > 0.7

The tests of a file share one boot of each machine, so each sets the sysctls that it depends on. `with Guest(machine)`
gives a boot of its own. The current folder has the same path in the guest, where it is in memory.

Scripts run as root in busybox's shell, which prefers its applets to /usr/bin. `as_user COMMAND` or `run(user=True)`
is an ordinary user. Debian's kernels start at perf_event_paranoid=3. An x86 guest has the host's /usr, and so its perf.

To try a script by hand, in a small folder outside the checkout:

    PYTHONPATH=CHECKOUT/tests/cli python3 CHECKOUT/tests/machines/guests.py 'X86.but(cpus=4)' 'nproc' [PROGRAM.c]...
"""

import contextlib
import functools
import sys
from pathlib import Path

import pytest

sys.path += [str(Path(__file__).parents[1] / "cli"), str(Path(__file__).parents[1])]

from cli.conftest import folder, pytest_collection_modifyitems, share_of_the_host, shared_folder  # noqa: E402, F401
from guests import Guest  # noqa: E402


@pytest.fixture(scope="module")
def boot(shared_folder):  # noqa: F811
    with contextlib.ExitStack() as guests:
        yield functools.lru_cache(maxsize=None)(lambda machine: guests.enter_context(Guest(machine)))
