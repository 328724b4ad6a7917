"""Building programs against the libringside that was built with the ringside under test."""

import functools
import os
import re
from pathlib import Path

import tools

BUILD = Path(os.environ.get("RINGSIDE", tools.ROOT / "build" / "ringside")).resolve().parent


@functools.lru_cache(maxsize=None)
def sanitizer_flags():
    """A library that was built with a sanitizer needs its runtime."""
    found = re.search(r"^RINGSIDE_SANITIZE:\w+=(.+)$", (BUILD / "CMakeCache.txt").read_text(), re.M)
    return (f"-fsanitize={found[1]}",) if found else ()


def traced_program(source, *flags, **options):
    """Linked statically, so that it runs for any user."""
    archive = ["-Wl,--whole-archive", BUILD / "libringside.a", "-Wl,--no-whole-archive"]
    return tools.program(source, f"-I{tools.ROOT / 'include'}", *flags, *sanitizer_flags(), *archive, **options)
