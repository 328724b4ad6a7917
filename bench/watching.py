"""What watching a busy machine costs."""

import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import termios
import time
from typing import Iterator

from harness import PERF, RAISED_PRIORITY, RINGSIDE, WORK, Command, Row, build

SECONDS = 10
PERIOD = 2  # perf's default


def in_terminal(command: Command) -> tuple[float, str]:
    """Lets a command run for SECONDS, and gives its CPU time and what it wrote. It is not asked to tidy up."""
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
    environment = {**os.environ, "HOME": str(WORK), "TERM": "xterm"}
    child = subprocess.Popen(list(map(str, command)), stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    start, written = time.monotonic(), b""
    while time.monotonic() - start < SECONDS:
        try:
            if select.select([ours], [], [], 0.05)[0]:
                written += os.read(ours, 1 << 16)
        except OSError:
            break
    os.kill(child.pid, signal.SIGKILL)
    _, status, usage = os.wait4(child.pid, 0)
    os.close(ours)
    child.returncode = os.waitstatus_to_exitcode(status)
    if time.monotonic() - start < SECONDS:
        raise RuntimeError(f"{command} ended early:\n{written.decode(errors='replace')}")
    return usage.ru_utime + usage.ru_stime, written.decode(errors="replace")


def top() -> Iterator[Row]:
    """Both draw their browser, and sample the whole machine at 4,000 Hz with frame pointers, into equal rings."""
    alike = ["-e", "cpu-clock", "-F", "4000", "--call-graph", "fp", "-m", "512K", "-d", str(PERIOD)]
    for paths in 10, 10_000:
        with subprocess.Popen([build("maze"), str(paths), str(4 * SECONDS)], stdout=subprocess.DEVNULL) as load:
            try:
                theirs, _ = in_terminal([*RAISED_PRIORITY, PERF, "top", "--no-bpf-event", *alike])
                ours, screen = in_terminal([*RAISED_PRIORITY, RINGSIDE, "top", *alike])
            finally:
                load.kill()
        lost = re.findall(r"samples/s, ([\d,]+) lost", screen)[-1]
        yield Row(
            f"`top` for {SECONDS} s, {paths:,} call paths: CPU time",
            f"{theirs:.2f} s",
            f"{ours:.2f} s",
            f"{ours / theirs:.2f} of perf's",
        )
        yield Row("  samples lost, by its own count", "", lost)
