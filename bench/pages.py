"""How fast the flame page is written and drawn."""

import re
import statistics
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Iterator

from harness import RINGSIDE, ROOT, WORK, Row, medians, seconds_text
from reading import large_input

sys.path.append(str(ROOT / "tests" / "cli"))
from browser import Browser  # noqa: E402

# Milliseconds since the browser was sent to the page, once the next frame has been painted.
AFTER_PAINT = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"


def ticks_used(browser: Browser) -> int:
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rsplit(")", 1)[1].split()
            ticks += int(fields[11]) + int(fields[12]) if int(fields[3]) == browser.process.pid else 0
    return ticks


def wait_until_idle(browser: Browser) -> None:
    """Chromium keeps both CPUs busy for seconds after it starts, whatever it shows."""
    for _ in range(60):
        before = ticks_used(browser)
        time.sleep(0.25)
        if ticks_used(browser) - before <= 1:
            return


def flame() -> Iterator[Row]:
    page = WORK / "large.html"
    ours = medians([RINGSIDE, "flame", "-i", large_input(), "-o", page], times=5)[0]
    yield Row("`flame`, large input", "", seconds_text(ours.seconds))
    size = page.stat().st_size / 1e6
    pruned = re.search(r"cut short ([\d.]+%)", ours.errors)
    note = f", {pruned[1]} of stacks cut short" if pruned else ""
    yield Row("  its page", "", f"{size:.1f} MB{note}")

    browser = Browser()
    try:
        draws = []
        for _ in range(5):
            wait_until_idle(browser)
            browser.open(page)
            draws.append(browser.evaluate(AFTER_PAINT) / 1000)
            if not browser.evaluate("document.getElementById('labels').textContent.includes('wander')"):
                raise RuntimeError(f"{page} was not drawn")
    finally:
        browser.close()
    drawn = statistics.median(draws)
    times = f"{seconds_text(drawn)} ({seconds_text(draws[0])} the first time)"
    yield Row("  loading and drawing it in a running Chromium, no GPU", "", times)
