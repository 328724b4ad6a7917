"""A recorder stays small while its target's code comes and goes, and what it keeps has the right names."""

import os
import re
from pathlib import Path

import pytest
from tools import need, program, ringside, run

pytestmark = pytest.mark.unsanitized

SAMPLING = ["-e", "cpu-clock:u", "-m", "2M"]
PLUGINS = 200
MIB = 1024  # in the KiB of /proc


def plugin():
    """A megabyte, with a build ID and a function's name that the host changes for each build."""
    flags = ["-shared", "-fPIC", "-DWORK=work_00000", "-Wl,--build-id=0x123456789abcdef0123456789abcdef1"]
    return program("plugin.c", *flags, "-DPADDING=1000000")


def growth(command, flags, *steps):
    """Of the recorder's peak and present memory, its mappings and its descriptors."""
    host = [program("reloader.c"), "own", 100, "weigh", *steps, "shed", LEFT * MIB, 100, 4]
    done = ringside(*command.split(), *SAMPLING, *flags.split(), "--", *host)
    return map(int, re.search(r"(?m)^(\d+) (-?\d+) (-?\d+) (-?\d+)$", done.stdout).groups())


def script(fields):
    return "".join(ringside("script", "-G", "-F", fields, "-i", path).stdout for path in Path().glob("perf.data*"))


# In MiB. A recorder may come to hold every plug-in before it collects any, but copies at most 128 MiB of them. One
# that never collected its garbage would be left with all of that, or under --max-memory with a mapping of each.
LEFT = 80
BOUNDS = {
    "--overwrite": 160,
    "--switch-output": 160,
    "--switch-output=2s": 200,
    "--last 1h --max-memory 16M --embed-lines": 72,
}


@pytest.mark.parametrize("flags", BOUNDS)
def test_unloaded_plugins_leave_only_their_names(flags):
    peak, left, mappings, descriptors = growth("record", flags, "plugins", PLUGINS, plugin())
    assert peak < BOUNDS[flags] * MIB and left < LEFT * MIB and mappings < 100 and descriptors < 4
    rows = re.findall(r"(\S+) \(\S*/build_(\d+)\.so", script("ip,sym,dso"))
    assert not [name for name, build in rows if name.startswith("work_") and name != f"work_{build}"]
    assert len({name for name, _ in rows if name.startswith("work_")}) > 0.9 * PLUGINS
    assert sum(name == "[unknown]" for name, _ in rows) < len(rows) / 100
    if "--embed-lines" in flags:
        assert len(re.findall(r"spin\.h:\d+", script("ip,srcline"))) > PLUGINS


@pytest.mark.parametrize("command", ["top --stdio", "latency span"])
def test_other_commands_forget_unloaded_plugins_too(command):
    peak, left, mappings, descriptors = growth(command, "", "plugins", PLUGINS, plugin())
    assert peak < 180 * MIB and left < LEFT * MIB and mappings < 100 and descriptors < 4


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="generates x86-64 code")
def test_discarded_jit_code_is_forgotten_and_a_long_map_is_read_only_for_what_was_sampled():
    need("/usr/bin/time")
    host = [program("reloader.c"), "jit", 150_000]
    flags = ["--call-graph", "fp", "--last", "500ms", "--max-memory", "4M"]
    done = run("/usr/bin/time", "-f", "%M", "ringside", "record", *SAMPLING, *flags, "--", *host)
    assert int(done.stderr.split()[-1]) * 1024 < os.stat(done.stdout.strip()).st_size
    os.unlink(done.stdout.strip())
    rows = re.findall(r"(\w+) (\S+) \(/tmp/perf-", script("ip,sym,dso"))
    assert len(rows) > 5 and all(name.startswith(f"code_{int(ip, 16) & ~4095:x}_") for ip, name in rows)
