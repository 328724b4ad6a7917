"""Builds small recordings, for what this machine cannot record."""

import struct
from pathlib import Path

from tools import run

IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD = (1 << bit for bit in range(9))
RAW, BRANCH_STACK, DATA_SRC, IDENTIFIER = 1 << 10, 1 << 11, 1 << 15, 1 << 16
USUAL = IP | TID | TIME | PERIOD
KERNEL, USER = 1, 2
CONTEXT_USER = 2**64 - 512
WRITE_BACKWARD = 1 << 27
SAMPLE_ID_ALL = 1 << 18
ROUND = struct.pack("IHH", 68, 0, 8)


def words(*values):
    return struct.pack(f"{len(values)}Q", *values)


def padded(text):
    data = text if isinstance(text, bytes) else text.encode()
    return data + bytes(8 - len(data) % 8)


def record(kind, body, misc=0):
    return struct.pack("IHH", kind, misc, 8 + len(body)) + body


def attr(sample_type=USUAL, flags=SAMPLE_ID_ALL, config=0, branch_type=0, size=128):
    fields = struct.pack("IIQQQQQ", 1, size, config, 1000, sample_type, 0, flags).ljust(72, b"\0") + words(branch_type)
    return fields.ljust(128, b"\0").ljust(size, b"\x55")


def trailer(pid, time):
    return b"" if time is None else struct.pack("iiQ", pid, pid, time)


def comm(pid, name, time=0, arguments=None, parent=0, is_exec=False, cgroup=None):
    body = struct.pack("ii", pid, pid) + padded(name)
    if arguments or cgroup:
        text = b"".join(word.encode() + b"\0" for word in arguments or [])
        body += b"RINGARGS" + struct.pack("iHH", parent, 2 if cgroup else 0, len(text)) + text + bytes(-len(text) % 8)
        body += padded(cgroup) if cgroup else b""
    return record(3, body + trailer(pid, time), is_exec << 13)


def fork(pid, parent, time, kind=7):
    return record(kind, struct.pack("iiiiQ", pid, parent, pid, parent, time) + trailer(pid, time))


def exit_of(pid, time):
    return fork(pid, 0, time, kind=4)


def mmap(pid, start, size, path, offset=0, time=0, build_id=None, misc=USER):
    identity = bytes(24)
    if build_id:
        identity = struct.pack("B3x20s", len(build_id) // 2, bytes.fromhex(build_id))
        misc |= 1 << 14
    body = struct.pack("iiQQQ", pid, pid, start, size, offset) + identity + struct.pack("II", 5, 2)
    return record(10, body + padded(str(path)) + trailer(pid, time), misc)


def sample(pid, ip, time, rest=b"", misc=USER, period=1000):
    return record(9, words(ip) + struct.pack("ii", pid, pid) + words(time, period) + rest, misc)


def chain(*addresses):
    return words(len(addresses) + 1, CONTEXT_USER, *addresses)


def pipe(records, event=None):
    return b"PERFILE2" + words(16) + record(64, event or attr()) + b"".join(records)


def extension(kind, contents):
    """One of ringside's own sections: a zstd frame of one raw block, in one piece."""
    frame = struct.pack("<IBI", 0xFD2FB528, 0xA0, len(contents)) + (len(contents) << 3 | 1).to_bytes(3, "little")
    piece = frame + contents
    first = record(65, b"RINGSIDE" + struct.pack("II", kind, len(piece)) + piece + bytes(-len(piece) % 8))
    return first + record(65, b"RINGSIDE" + struct.pack("IIQ", kind, 0, len(first) + 32))


def write(records, event=None, path="perf.data", features=None, labels=None):
    """In a list of events, the first has the id 1."""
    events, data = event if isinstance(event, list) else [event or attr()], b"".join(records)
    features = features or {3: struct.pack("I", 8) + b"far-off\0"}
    size = len(events[0]) + 16
    ids = words(*range(1, len(events) + 1)) if isinstance(event, list) else b""
    places = (words(104 + size * len(events) + 8 * i, 8) if ids else words(0, 0) for i in range(len(events)))
    attrs = b"".join(one + place for one, place in zip(events, places))
    pairs = "".join(f"{key}\0{value}\0" for key, value in (labels or {}).items())
    opening = extension(6, pairs.encode()) if labels else b""
    start = 104 + len(attrs) + len(ids) + len(opening)
    header = b"PERFILE2" + words(104, size, 104, len(attrs), start, len(data), 0, 0)
    header += sum(1 << number for number in features).to_bytes(32, "little")
    sections, offset = b"", start + len(data) + 16 * len(features)
    for number in sorted(features):
        sections += words(offset, len(features[number]))
        offset += len(features[number])
    contents = b"".join(features[number] for number in sorted(features))
    Path(path).write_bytes(header + attrs + ids + opening + data + sections + contents)
    return start


def build_id(binary):
    return run("readelf", "-n", binary).stdout.split("Build ID: ")[1].split()[0]


def symbols(binary):
    lines = (line.split() for line in run("nm", "--defined-only", binary).stdout.splitlines())
    return {name: int(address, 16) for address, _, name in lines}


def map_binary(pid, binary, base):
    """Maps a binary's code so that its own addresses start at `base`."""
    lines = [line.split() for line in run("readelf", "-lW", binary).stdout.splitlines() if "LOAD" in line]
    offset, address, _, size = (int(field, 16) for field in next(line for line in lines if "E" in line)[1:5])
    return mmap(pid, base + address, size, binary, offset, build_id=build_id(binary))


TRACE_EVENT = attr(IDENTIFIER | IP | TID | TIME | CPU | RAW, config=9)
BEGIN, END, MARK, DATA, NOTE, LOST = range(1, 7)


def traced(pid, time, kind, name=b"", depth=0, value=0, data=b""):
    """One of libringside's events, for a recording whose only event is TRACE_EVENT."""
    payload = struct.pack("=2sBBHHIq", b"RS", 1, kind, depth, len(name), len(data), value) + name + data
    payload += bytes(-(len(payload) + 4) % 8)
    return record(9, words(0, 0) + struct.pack("iiQiiI", pid, pid, time, 0, 0, len(payload)) + payload, USER)
