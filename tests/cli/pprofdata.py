"""Writes and reads pprof's format, so that a test knows every value."""

import gzip
from collections import Counter, defaultdict

CPU = [("samples", "count"), ("cpu", "nanoseconds")]


def varint(value):
    value &= (1 << 64) - 1
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def message(*values):
    """Its fields are numbered from 1."""
    return b"".join(field(number, value) for number, value in enumerate(values, 1))


def encode(samples, types=CPU, mappings=(), extra=b"", strings_first=False):
    """
    A sample is (stack, values, labels), and a stack is a tuple of locations from the leaf. A location is (mapping's
    id, address, lines), a line is (function, file, number), and a mapping (start, offset, path, build ID).
    """
    strings, functions, locations = {"": 0}, {}, {}

    def string(text):
        return strings.setdefault(text, len(strings))

    def label(key, value):
        return message(string(key), 0, value) if isinstance(value, int) else message(string(key), string(value))

    out = b"".join(field(1, message(string(name), string(unit))) for name, unit in types)
    for stack, values, labels in samples:
        ids = b"".join(varint(locations.setdefault(location, 7 * len(locations) + 3)) for location in stack)
        body = field(1, ids) + b"".join(field(2, value) for value in values)
        out += field(2, body + b"".join(field(3, label(*item)) for item in labels.items()))
    for number, (start, offset, path, build_id) in enumerate(mappings, 1):
        out += field(3, message(number, start, start + (1 << 24), offset, string(path), string(build_id)))
    for (mapping, address, lines), number in locations.items():
        ids = [functions.setdefault((name, file), len(functions) + 1) for name, file, _ in lines]
        body = b"".join(field(4, message(function, line[2])) for function, line in zip(ids, lines))
        out += field(4, message(number, mapping, address) + body)
    for (name, file), number in functions.items():
        out += field(5, message(number, string(name), 0, string(file)))
    table = b"".join(field(6, text.encode()) for text in strings)
    return table + out + extra if strings_first else out + extra + table


def named(stack):
    """The locations of "root;...;leaf"."""
    return tuple((0, 0, ((name, "", 0),)) for name in reversed(stack.split(";")))


def take_varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at


def fields(data):
    found, at = defaultdict(list), 0
    while at < len(data):
        tag, at = take_varint(data, at)
        value, at = take_varint(data, at)
        if tag & 7:
            value, at = data[at : at + value], at + value
        found[tag >> 3].append(value)
    return found


def unpack(data):
    at = 0
    while at < len(data):
        value, at = take_varint(data, at)
        yield value


def decode(packed):
    """For ringside's export: {(type, stack, labels): value}, with (path, build ID, lines) for each location."""
    profile = fields(gzip.decompress(packed))
    strings = [text.decode() for text in profile[6]]

    def number(found, key):
        return found[key][0] if found[key] else 0

    def text(found, key):
        return strings[number(found, key)]

    def by_id(key):
        return defaultdict(lambda: fields(b""), {number(found, 1): found for found in map(fields, profile[key])})

    mappings, locations, functions = by_id(3), by_id(4), by_id(5)

    def line(found):
        function = functions[number(found, 1)]
        return text(function, 2), text(function, 4), number(found, 2)

    def location(found):
        mapping = mappings[number(found, 2)]
        return text(mapping, 5), text(mapping, 6), tuple(line(fields(each)) for each in found[4])

    types = [(text(found, 1), text(found, 2)) for found in map(fields, profile[1])]
    totals = Counter()
    for sample in map(fields, profile[2]):
        stack = tuple(location(locations[each]) for each in unpack(sample[1][0]))
        labels = frozenset((text(found, 1), text(found, 2) or number(found, 3)) for found in map(fields, sample[3]))
        for kind, value in zip(types, unpack(sample[2][0])):
            totals[kind, stack, labels] += value
    return totals
