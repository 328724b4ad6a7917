"""Names come from programs that we do not control, and stay text in every output."""

import gzip
import json
import os
import re
import struct
from pathlib import Path

import perfdata
import pytest
from perfdata import BEGIN, CALLCHAIN, END, IDENTIFIER, MARK, TRACE_EVENT, USUAL, words
from tools import program, ringside, run

VALID = "</script><!--\"'\\;\r\n\x1b[2J\x07\x7f\u009b\u2028\u202e é%s%n"
NAME = VALID.encode() + b"\xff\xc0\x80"
IN_JSON = VALID + r"\xff\xc0\x80"
SHOWN = r"""</script><!--"'\;\x0d\x0a\x1b[2J\x07\x7f\xc2\x9b\xe2\x80\xa8\xe2\x80\xae é%s%n\xff\xc0\x80"""
FILE_NAME = NAME.replace(b"/", b"_")
BASE = 0x400000


@pytest.fixture(autouse=True)
def hostile():
    """The name is that of a host, an event, a thread, a span, a mark, a function, a binary and the recording."""
    binary = Path(os.fsdecode(FILE_NAME + b".bin")).resolve()
    run("objcopy", "--redefine-sym", os.fsdecode(b"parse=" + NAME), program("split.c"), binary)
    mapping = perfdata.map_binary(1, program("split.c"), BASE)[8:72] + perfdata.padded(bytes(binary))
    address = BASE + perfdata.symbols(program("split.c"))["parse"]

    def with_identity(kind, body, misc=2):
        return perfdata.record(kind, body + struct.pack("iiQQ", 1, 1, 0, 1), misc)

    def traced(time, kind):
        record = perfdata.traced(1, time, kind, NAME)
        return record[:8] + words(2) + record[16:]

    records = [
        perfdata.record(64, TRACE_EVENT + words(2)),
        perfdata.record(78, words(2, 1) + perfdata.padded(NAME)),
        perfdata.record(80, words(3) + struct.pack("I", len(perfdata.padded(NAME))) + perfdata.padded(NAME)),
        with_identity(3, struct.pack("ii", 1, 1) + perfdata.padded(NAME)),
        with_identity(10, mapping, 2 | 1 << 14),
        traced(1, BEGIN),
        traced(2, MARK),
        perfdata.record(9, words(1, address, 1 | 1 << 32, 3, 1000) + perfdata.chain(address), 2),
        traced(4, END),
    ]
    os.mkdir("all")
    stream = perfdata.pipe(records, perfdata.attr(USUAL | IDENTIFIER | CALLCHAIN) + words(1))
    Path("all", os.fsdecode(FILE_NAME)).write_bytes(stream)
    return binary


def printed(command, **options):
    done = ringside(*command.split(), "-i", "all", **options)
    text = done.raw.decode() + done.stderr
    assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u202e\ufffd]", text)
    return text


@pytest.mark.parametrize(
    "command, times",
    [
        ("report --sort comm,symbol,span,host,dso,file", 5),
        ("report -g --header", 5),
        ("report --stats", 1),
        ("script -F +span --show-task-events --show-mmap-events", 12),
    ],
)
def test_text_for_the_terminal(command, times):
    assert printed(command).count(SHOWN) >= times


def test_folded_stacks_keep_one_line_and_their_fields():
    word = SHOWN.replace(";", ":")
    assert printed("export") == f"{word};{word} 1\n"


def test_messages(hostile):
    hostile.unlink()
    Path("all", os.fsdecode(FILE_NAME + b".old")).touch()
    assert printed("report").count(SHOWN.replace("/", "_")) >= 2
    assert f"it has: {SHOWN}" in printed("export -e other", status=1)


def test_json():
    def load(command):
        text = printed(command)
        assert "<" not in text
        return json.loads(text)

    (event,) = load("report --json --sort comm,symbol,span,host")["events"]
    assert {event["event"], *(event["rows"][0][key] for key in ("comm", "symbol", "span", "host"))} == {IN_JSON}
    for rows in "stacks", "samples":
        row = load(f"export --format jsonl --rows {rows}")
        assert {row[key] for key in ("host", "event", "comm", "span", "function")} == {IN_JSON}
        assert IN_JSON.replace("/", "_") in row["file"] and IN_JSON.replace("/", "_") in row["object"]
    events = load("export --format trace")["traceEvents"][1:]
    assert [event["args"].get("name", event["name"]) for event in events] == [IN_JSON] * 5


def test_pprof():
    message = gzip.decompress(ringside("export", "--format", "pprof", "-i", "all").raw)
    assert SHOWN.encode() in message and b"\x1b[2J" not in message
