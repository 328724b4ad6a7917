"""How fast the flame page is written, drawn, and redrawn for a range of time."""

import shutil
import statistics
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Iterator

from harness import RINGSIDE, ROOT, WORK, Row, medians, seconds_text
from reading import large_input

sys.path.append(str(ROOT / "tests" / "cli"))
from browser import PROGRAMS, Browser  # noqa: E402

# Milliseconds since the browser was sent to the page, once the next frame has been painted.
AFTER_PAINT = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"

# From a third of a second to nearly all of the large input.
RANGES = "0.5s-25s", "3s-3.3s", "10s-20s", "1s-24s", "5s-7s"


def ticks_used(browser: Browser) -> int:
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rsplit(")", 1)[1].split()
            ticks += int(fields[11]) + int(fields[12]) if int(fields[3]) == browser.process.pid else 0
    return ticks


def wait_until_idle(browser: Browser) -> None:
    """A browser keeps both CPUs busy for seconds after it starts, whatever it shows."""
    for _ in range(60):
        before = ticks_used(browser)
        time.sleep(0.25)
        if ticks_used(browser) - before <= 1:
            return


def redraw(browser: Browser, text: str) -> float:
    """The seconds from entering a range until the graph and the table have been painted for it."""
    before = browser.evaluate("document.getElementById('whole').textContent")
    milliseconds: float = browser.evaluate(
        f"""(async (field, start) => {{
            field.value = {text!r};
            field.dispatchEvent(new Event("change"));
            return await {AFTER_PAINT} - start;
        }})(document.getElementById("range"), performance.now())"""
    )
    if browser.evaluate("document.getElementById('whole').textContent") == before:
        raise RuntimeError(f"the page was not redrawn for {text}")
    return milliseconds / 1000


def in_browser(name: str, page: Path) -> Iterator[Row]:
    browser = Browser(name)
    try:
        draws, redraws = [], []
        for _ in range(5):
            wait_until_idle(browser)
            browser.open(page)
            draws.append(browser.evaluate(AFTER_PAINT) / 1000)
            if not browser.evaluate("document.getElementById('labels').textContent.includes('wander')"):
                raise RuntimeError(f"{page} was not drawn")
            wait_until_idle(browser)
            redraws.append([redraw(browser, text) for text in RANGES])
    finally:
        browser.close()
    times = f"{seconds_text(statistics.median(draws))} ({seconds_text(draws[0])} the first time)"
    yield Row(f"  loading and drawing it in a running {name.title()}, no GPU", "", times)
    by_range = [statistics.median(each) for each in zip(*redraws)]
    yield Row("  redrawing it for a range", "", f"{seconds_text(min(by_range))} to {seconds_text(max(by_range))}")


def flame() -> Iterator[Row]:
    page = WORK / "large.html"
    ours = medians([RINGSIDE, "flame", "-i", large_input(), "-o", page], times=5)[0]
    yield Row("`flame`, large input", "", seconds_text(ours.seconds))
    kept = "thinned" if "--max-size" in ours.errors else "with every sample and stack"
    yield Row("  its page", "", f"{page.stat().st_size / 1e6:.1f} MB, {kept}")
    for name, program in PROGRAMS.items():
        if shutil.which(program):
            yield from in_browser(name, page)
        else:
            yield Row(f"  in {name.title()}", "", f"skipped: no {program}")
