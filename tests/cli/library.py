"""Building programs against the libringside that was built with the ringside under test."""

import functools
import os
import re
from pathlib import Path

import tools

BUILD = Path(os.environ.get("RINGSIDE", tools.ROOT / "build" / "ringside")).resolve().parent


@functools.lru_cache(maxsize=None)
def build_setting(name):
    return re.search(rf"^RINGSIDE_{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]


def sanitizer_flags():
    return [f"-fsanitize={build_setting('SANITIZE')}"] if build_setting("SANITIZE") else []


def runtime_flags():
    """A library that was built with a sanitizer, or to count its lines, needs that runtime."""
    return sanitizer_flags() + (["-lgcov"] if build_setting("COVERAGE") == "ON" else [])


def traced_program(source, *flags, **options):
    """Linked statically, so that it runs for any user."""
    archive = ["-Wl,--whole-archive", BUILD / "libringside.a", "-Wl,--no-whole-archive"]
    return tools.program(source, f"-I{tools.ROOT / 'include'}", *flags, *archive, *runtime_flags(), **options)
