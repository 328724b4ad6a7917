"""Writes profiles as text, so that a test knows every count."""

from pathlib import Path


def write_folded(path, stacks):
    Path(path).write_text("".join(f"{stack} {count}\n" for stack, count in stacks.items()))
    return path


def write_script(path, *groups, event="cpu-clock", period=1_000_000):
    """Each group is (thread, stack, samples). A thread is "COMM PID/TID", and a stack "NAME in OBJECT;...;leaf"."""
    with open(path, "w") as out:
        for thread, stack, samples in groups:
            text = f"{thread} 1.000000: {period} {event}:\n"
            for frame in reversed(stack.split(";")):
                name, _, place = frame.partition(" in ")
                address = "ffffffff81000010" if "kernel" in place else "401000"
                text += f"\t{address} {name} ({place or '/bin/app'})\n"
            out.write((text + "\n") * samples)
    return path
