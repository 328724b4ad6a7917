"""A fleet's recordings on Spark. Only the command and the table are public: see docs/fleet.md."""

import sys


class Failure(Exception):
    """Something that the user can put right. Its text is the whole message."""


def say(message: str) -> None:
    """Names of files cannot break out of their line, or control the terminal."""
    printable = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in message)
    print(f"ringside-fleet: {printable}", file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
