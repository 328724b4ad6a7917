"""Inputs for the tests of `flame`, and readers of what it writes."""

import base64
import itertools
import json
import re
import struct
import zlib
from pathlib import Path
from xml.etree import ElementTree

import perfdata
from texts import write_script
from tools import program, ringside

SVG = "{http://www.w3.org/2000/svg}"
LONG = "std::vector<std::pair<int, long>, std::allocator<std::pair<int, long> > >::push_back"
HOSTILE = [b"</script><script>hit=1</script>", b"<!--<script>", b"<img src=x onerror=hit=1>"]
HOSTILE += [b"\"'&amp]]>`${x}\\", b"\x1b[2J\x07", b"\xff\xc0\xaf", "\u2028é".encode(), b"PROFILE_GOES_HERE"]
ESCAPED = [re.sub(b"\x1b|\x07|\xe2\x80\xa8", lambda c: b"\\x%02x" * len(c[0]) % tuple(c[0]), n) for n in HOSTILE]
ESCAPED = [name.decode(errors="backslashreplace") for name in ESCAPED]
MS, START, BASE = 10**6, 5 * 10**9, 0x10000000


def server(path="server", parsing=50):
    return write_script(
        path,
        ("app 7/7", "main;parse", parsing),
        ("app 7/7", "main;parse;memcpy in /lib/libc.so.6", 10),
        ("app 7/7", f"main;render;{LONG}", 20),
        ("writer 7/8", "save;memcpy in /lib/libc.so.6;page_fault in [kernel.kallsyms]", 20),
    )


def picture(*arguments):
    """{tooltip: rectangle}"""
    ringside("flame", "-o", "flame.svg", *arguments)
    boxes = ElementTree.parse("flame.svg").iter(SVG + "rect")
    return {box[0].text: box for box in boxes if len(box)}


def page_data(path="flame.html"):
    """What src/view/web/page/types.d.ts describes, with the tables and columns unpacked into it."""

    def inflate(text):
        return zlib.decompress(base64.b64decode(text + "=="))

    data = json.loads(re.search(r'id="profile" type="application/json">(.*)</script>', Path(path).read_text())[1])
    for name, column in data["columns"].items():
        planes = inflate(column["data"])
        count = len(planes) // column["width"]
        data["columns"][name] = [int.from_bytes(planes[i::count], "little") for i in range(count)]
    return data | json.loads(inflate(data["tables"]))


def page_stacks(data):
    """{"root;leaf": weight}"""
    columns, path, stacks, sums = data["columns"], [], [], {}
    frames = (data["functions"][data["locations"][frame][0]][0] for frame in columns["frames"])
    for shared, added in zip(columns["shared"], columns["added"]):
        path[shared:] = [next(frames) for _ in range(added)]
        stacks.append(";".join(path))
    samples = zip(columns["stacks"], columns["weights"])
    for *_, count in data["lanes"]:
        stack = 0
        for step, weight in itertools.islice(samples, count):
            stack += step
            sums[stacks[stack]] = sums.get(stacks[stack], 0) + weight
    return sums


class Recording:
    """Builds one of split.c, in which process 7 has threads 7 and 8. Times are in milliseconds."""

    def __init__(self):
        self.binary = program("split.c")
        self.symbols = perfdata.symbols(self.binary)
        self.records = []

    def add(self, event, tid, time, ip, rest):
        identity = perfdata.words(event, ip) + struct.pack("iiQii", 7, tid, START + round(time * MS), 0, 0)
        self.records.append((time, perfdata.record(9, identity + rest, perfdata.USER)))

    def stack(self, names):
        return [BASE + self.symbols[name] + 1 for name in reversed(names.split(";"))]

    def payload(self, kind, depth, value, name=b"", data=b""):
        payload = struct.pack("=2sBBHHIq", b"RS", 1, kind, depth, len(name), len(data), value) + name + data
        payload += bytes(-(len(payload) + 4) % 8)
        return struct.pack("I", len(payload)) + payload

    def run(self, tid, names, start, end, period=1):
        stack = self.stack(names)
        for time in range(start, end, period):
            self.add(1, tid, time, stack[0], perfdata.words(period * MS) + perfdata.chain(*stack))

    def wait(self, tid, names, start, end, state=1):
        stack, payload = self.stack(names), self.payload(7, state, 0, data=bytes(8))
        self.add(2, tid, end, stack[0], perfdata.words((end - start) * MS) + perfdata.chain(*stack) + payload)

    def span(self, tid, name, start, end=None, depth=0):
        self.add(3, tid, start, 0, self.payload(perfdata.BEGIN, depth, 0, name))
        if end is not None:
            self.add(3, tid, end, 0, self.payload(perfdata.END, depth, round((end - start) * MS), name))

    def mark(self, tid, name, time):
        self.add(3, tid, time, 0, self.payload(perfdata.MARK, 0, 0, name))

    def write(self, wall=False):
        common = perfdata.IDENTIFIER | perfdata.IP | perfdata.TID | perfdata.TIME | perfdata.CPU
        stacks = common | perfdata.PERIOD | perfdata.CALLCHAIN
        events = {1: perfdata.attr(stacks, 0), 3: perfdata.attr(common | perfdata.RAW, 0, config=9)}
        if wall:
            events[2] = perfdata.attr(stacks | perfdata.RAW, 0, config=9)
        header = [perfdata.record(64, attr + perfdata.words(number)) for number, attr in events.items()]
        names = [(7, "app"), (8, "writer")]
        threads = [perfdata.record(3, struct.pack("ii", 7, tid) + perfdata.padded(name)) for tid, name in names]
        start = [*header, *threads, perfdata.map_binary(7, self.binary, BASE)]
        records = [record for _, record in sorted(self.records, key=lambda timed: timed[0])]
        Path("perf.data").write_bytes(b"PERFILE2" + perfdata.words(16) + b"".join(start + records))
        return "perf.data"
