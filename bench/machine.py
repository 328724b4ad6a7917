"""The line that says where the figures come from."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from harness import CPUS, IS_ROOT, PERF, RINGSIDE, Command

VERSIONS: dict[str, Command] = {
    "ringside": [RINGSIDE, "--version"],
    "perf": [PERF, "--version"],
    "gcc": ["gcc", "-dumpfullversion"],
    "LLVM": ["clang-19", "-dumpversion"],
    "LTTng": ["lttng", "--version"],
}


def version(name: str) -> str:
    with suppress(OSError):
        if match := re.search(r"\d+(\.\d+)+", subprocess.run(VERSIONS[name], capture_output=True, text=True).stdout):
            return f"{name} {match[0]}"
    return f"no {name}"


def description() -> str:
    system, cpuinfo = os.uname(), Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpuinfo)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    kind = "A virtual machine" if "hypervisor" in cpuinfo else "A machine"
    has_counters = any(Path("/sys/bus/event_source/devices").glob("*/events/instructions"))
    return (
        f"{kind} with {len(CPUS)} CPUs ({model[1] if model else system.machine}), {memory:.0f} GB of memory and "
        f"{'' if has_counters else 'no '}hardware counters, as {'root' if IS_ROOT else 'an ordinary user'}.\n"
        f"Linux {system.release.split('-')[0]}, {', '.join(map(version, VERSIONS))}."
    )
