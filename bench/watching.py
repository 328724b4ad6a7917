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
from typing import Iterator, Optional

from harness import RINGSIDE, WORK, Command, Row, build

SECONDS = 10
PERIOD = 2  # perf's default


def in_terminal(command: Command, kill_after: Optional[float]) -> tuple[float, str]:
    """Gives the command's CPU time, and what it wrote."""
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
    environment = {**os.environ, "HOME": str(WORK), "TERM": "xterm"}
    child = subprocess.Popen(list(map(str, command)), stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    start, written = time.monotonic(), b""
    while True:
        if kill_after and time.monotonic() - start > kill_after:
            # It must not be asked to tidy up, which could take it a while and would count against it.
            os.kill(child.pid, signal.SIGKILL)
            kill_after = None
        try:
            if select.select([ours], [], [], 0.05)[0]:
                written += os.read(ours, 1 << 16)
        except OSError:
            break
    os.close(ours)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if time.monotonic() - start < SECONDS - 1:
        raise RuntimeError(f"{command} ended early:\n{written.decode(errors='replace')}")
    return usage.ru_utime + usage.ru_stime, written.decode(errors="replace")


def top() -> Iterator[Row]:
    """Both draw their browser, and sample the whole machine at 4,000 Hz with frame pointers."""
    rate: Command = ["-e", "cpu-clock", "-F", "4000", "-d", str(PERIOD)]
    for paths in 10, 10_000:
        with subprocess.Popen([build("maze"), str(paths), str(4 * SECONDS)], stdout=subprocess.DEVNULL) as load:
            try:
                theirs, _ = in_terminal(["perf", "top", "-g", "--no-bpf-event", *rate], SECONDS)
                ours, screen = in_terminal(
                    [RINGSIDE, "top", "--call-graph", "fp", *rate, "--count", str(SECONDS // PERIOD)], None
                )
            finally:
                load.kill()
        lost = re.findall(r"samples/s, ([\d,]+) lost", screen)[-1]
        yield Row(
            f"`top` for {SECONDS} s, {paths:,} call paths: CPU time",
            f"{theirs:.2f} s",
            f"{ours:.2f} s",
            f"{ours / theirs:.2f} of perf's",
            "0.33",
            ours <= theirs / 3,
        )
        yield Row("  samples lost", "", lost, "", "0", lost == "0")


BENCHMARKS = [top]
