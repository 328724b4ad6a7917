"""Reading what `ringside latency` prints."""

import re

UNITS = {"ns": 1e-3, "us": 1, "ms": 1e3, "s": 1e6}


def microseconds(text):
    number, unit = text.split()
    return round(float(number) * UNITS[unit], 3)


def count(text):
    return int(re.search(r": ([\d,]+) interval", text)[1].replace(",", ""))


def figure(text, name):
    return microseconds(re.search(rf"^  {re.escape(name)} +(.*)$", text, re.M)[1])


def left_out(text, why):
    found = re.search(rf"([\d,]+) left out: {why}", text)
    return int(found[1].replace(",", "")) if found else 0


def still_open(text):
    found = re.search(r"([\d,]+) still open, and", text)
    return int(found[1].replace(",", "")) if found else 0


def is_open(trace):
    return "still open" in trace.splitlines()[0]


def traces(text):
    return re.split(r"^# \w+ latency trace .*\n", text, flags=re.M)[1:]


def length(trace):
    return microseconds(re.search(r"^# latency: ([^,]*),", trace, re.M)[1])


def lengths(text):
    return [length(trace) for trace in traces(text)]
