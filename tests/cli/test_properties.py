"""What holds for any recording, tried on seeded random ones. tests/recording has those of the file format."""

import random
import struct
from collections import Counter
from pathlib import Path

import perfdata
import pytest
from perfdata import CALLCHAIN, ROUND, USUAL, words
from tools import folded, ringside, squeezed

EXEC = 1 << 13
PAGE = 0x1000


def task(kind, pid, tid, parent, time):
    return perfdata.record(kind, struct.pack("4iQ", pid, parent[0], tid, parent[1], time) + perfdata.trailer(pid, time))


class Machine:
    """The naive model: a name for each thread and a file for each page, copied whole at a fork."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.threads, self.pages = {1: (1, "init")}, {1: {}}
        self.records, self.lines, self.stacks = [perfdata.comm(1, "init")], [], Counter()

    def step(self, time):
        chance, threads = self.chance, self.threads
        tid = chance.choice(sorted(threads))
        pid, name = threads[tid]
        new, kind = chance.randrange(2, 30), chance.choice("ftxcemmm" + "s" * 12)
        if kind in "ft" and new not in threads and new not in {pid for pid, _ in threads.values()}:
            threads[new] = (new if kind == "f" else pid, name)
            self.pages[new] = dict(self.pages[pid])
            return task(7, threads[new][0], new, (pid, tid), time)
        if kind == "x" and tid != 1:
            del threads[tid]
            return task(4, pid, tid, (pid, tid), time)
        if kind == "c" or (kind == "e" and tid == pid):
            threads[tid] = (pid, f"name{new}")
            self.pages[pid] = {} if kind == "e" else self.pages[pid]
            body = struct.pack("ii", pid, tid) + perfdata.padded(f"name{new}") + perfdata.trailer(pid, time)
            return perfdata.record(3, body, EXEC * (kind == "e"))
        if kind == "m":
            first, count = chance.randrange(1, 9), chance.randrange(1, 5)
            self.pages[pid].update({page: f"lib{new}" for page in range(first, first + count)})
            return perfdata.mmap(pid, first * PAGE, count * PAGE, f"/absent/lib{new}", time=time)
        return self.sample(pid, tid, name, time)

    def sample(self, pid, tid, name, time):
        pages = [self.chance.randrange(1, 12) for _ in range(self.chance.randrange(1, 30))]
        files = [self.pages[pid].get(page) for page in pages]
        self.lines.append(
            f"{name} {pid}/{tid} {pages[0] * PAGE + 8:x} ({f'/absent/{files[0]}' if files[0] else '[unknown]'})"
        )
        self.stacks[";".join([name, *(f"[{file or 'unknown'}]" for file in reversed(files))])] += 1
        chain = perfdata.chain(*(page * PAGE + 8 for page in pages))
        return perfdata.record(9, words(pages[0] * PAGE + 8) + struct.pack("ii", pid, tid) + words(time, 7) + chain, 2)

    def write(self, steps):
        """As several rings would give it: each round's records in any order."""
        for first in range(1, steps, 200):
            batch = [self.step(time * 10**7) for time in range(first, first + 200)]
            self.records += [*self.chance.sample(batch, len(batch)), ROUND]
        perfdata.write(self.records, perfdata.attr(USUAL | CALLCHAIN))
        return self


@pytest.mark.parametrize("seed", range(4))
def test_threads_and_mappings_agree_with_a_naive_model(seed):
    machine = Machine(seed).write(5000)
    assert squeezed(ringside("script", "-G", "-F", "comm,pid,tid,ip,dso").stdout) == machine.lines
    assert folded() == machine.stacks


@pytest.mark.threaded
def test_any_number_of_jobs_gives_the_same_bytes():
    Machine(9).write(12000)
    exports = ["folded", "pprof", "trace", "jsonl", "jsonl --rows samples"]
    for command in ["report -g", "report --json --sort tid,dso", "script", *(f"export --format {f}" for f in exports)]:
        assert len({ringside(*command.split(), "--jobs", jobs).raw for jobs in (1, 5)}) == 1, command


@pytest.mark.threaded
def test_events_of_text_keep_its_order_on_any_number_of_jobs():
    """Each event first shows at the end of a block, and the next one at the start of the next."""
    events = [f"event{number // 9000}" for number in range(60000)]
    Path("text").write_text(
        "".join(f"job 1 1.0: 5 {event}: 10 a_function_with_a_name (/bin/job)\n" for event in events)
    )
    titles = [line.split(":")[0] for line in ringside("report", "-i", "text", "--jobs", 8).stdout.splitlines()]
    assert [title for title in titles if title.startswith("event")] == sorted(set(events))


def test_text_that_is_written_reads_back_as_itself():
    Machine(5).write(3000)
    for command in "script", "export":
        text = ringside(command).raw
        assert ringside(command, input=text).raw == text


def test_a_prefix_of_text_gives_a_prefix_of_its_samples_or_an_error():
    Machine(6).write(200)
    text, chance = ringside("script").raw, random.Random(6)
    whole = ringside("script", "-F", "tid,time", input=text).stdout
    for length in chance.sample(range(1, len(text)), 30):
        done = ringside("script", "-F", "tid,time", input=text[:length], status=None)
        # The last sample may be cut anywhere.
        kept = "".join(done.stdout.splitlines(True)[:-1])
        assert whole.startswith(kept) if done.returncode == 0 else done.returncode == 1 and ": line " in done.stderr
        assert done.returncode or kept.count("\n") >= text[:length].count(b"\n\n") - 1
