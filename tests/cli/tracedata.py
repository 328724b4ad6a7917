"""Builds recordings of tracepoints, as a pipe stream, for what this kernel cannot record or cannot be made to do."""

import struct

import perfdata
from perfdata import CPU, IDENTIFIER, IP, KERNEL, RAW, SAMPLE_ID_ALL, TID, TIME, record, words

SECOND = 10**9
TYPES = {"B": "unsigned char", "H": "unsigned short", "i": "int", "I": "unsigned int", "q": "long"}
COMMON = {"common_type": "H", "common_flags": "B", "common_preempt_count": "B", "common_pid": "i"}
CALLERS = {"caller_offs": "i", "parent_offs": "i"}
TASK = {"comm": "16s", "pid": "i", "prio": "i"}
SWITCH = {f"prev_{name}": code for name, code in TASK.items()}
SWITCH.update(prev_state="q", **{f"next_{name}": code for name, code in TASK.items()})
TRACEPOINTS = {
    "preemptirq:irq_disable": CALLERS,
    "preemptirq:irq_enable": CALLERS,
    "preemptirq:preempt_disable": CALLERS,
    "preemptirq:preempt_enable": CALLERS,
    "power:cpu_idle": {"state": "I"},
    "irq:irq_handler_entry": {"irq": "i", "name": "8s"},
    "irq:irq_handler_exit": {"irq": "i"},
    "irq:softirq_entry": {"vec": "I"},
    "irq:softirq_exit": {"vec": "I"},
    "sched:sched_waking": {**TASK, "target_cpu": "i"},
    "sched:sched_wakeup": TASK,
    "sched:sched_migrate_task": {"pid": "i", "orig_cpu": "i", "dest_cpu": "i"},
    "sched:sched_switch": SWITCH,
    "probe_app:work": {},
    "probe_app:work__return": {},
    "raw_syscalls:sys_enter": {"id": "q", "fd": "q"},
    "raw_syscalls:sys_exit": {"id": "q", "ret": "q"},
    "sdt_app:submit": {"job": "q", "queue": "8s"},
    "sdt_app:complete": {"number": "i", "queue": "8s"},
}
IDS = {name.split(":")[1]: number for number, name in enumerate(TRACEPOINTS, 1)}
FIELDS = {name.split(":")[1]: {**COMMON, **fields} for name, fields in TRACEPOINTS.items()}


def sized(data):
    return words(len(data)) + data


def format_of(name):
    lines, offset = [], 0
    for field, code in FIELDS[name].items():
        size = struct.calcsize(code)
        declared = f"char {field}[{size}]" if code.endswith("s") else f"{TYPES[code]} {field}"
        lines.append(f"\tfield:{declared};\toffset:{offset};\tsize:{size};\tsigned:{int(code in 'iq')};\n")
        lines += ["\n"] if field == "common_pid" else []
        offset += size
    own = {field: "%s" if code.endswith("s") else "%d" for field, code in FIELDS[name].items() if field not in COMMON}
    shown = " ".join(f"{field}={how}" for field, how in own.items())
    values = "".join(f", REC->{field}" for field in own)
    return f'name: {name}\nID: {IDS[name]}\nformat:\n{"".join(lines)}\nprint fmt: "{shown}"{values}\n'.encode()


def tracing_data(names):
    data = b"\x17\x08\x44tracing0.6\0\0\x08" + struct.pack("I", 4096)
    data += b"header_page\0" + sized(b"") + b"header_event\0" + sized(b"") + struct.pack("II", 0, len(names))
    for system, name in (whole.split(":") for whole in names):
        data += system.encode() + b"\0" + struct.pack("I", 1) + sized(format_of(name))
    data = perfdata.padded(data + bytes(16))
    return record(66, struct.pack("II", len(data), 0)) + data


def trailer(pid, microseconds, cpu):
    return struct.pack("iiQiiQ", pid, pid, SECOND + int(microseconds * 1000), cpu, 0, 0)


def hit(name, microseconds, /, cpu=0, task=7, flags=0, depth=0, seen_as=None, **values):
    """`seen_as` is the task's id in the recorder's pid namespace."""
    values.update(common_type=IDS[name], common_flags=flags, common_preempt_count=depth, common_pid=task)
    raw = b"".join(
        struct.pack(code, values.get(field, "").encode() if code.endswith("s") else values.get(field, 0))
        for field, code in FIELDS[name].items()
    )
    raw += bytes(-(len(raw) + 4) % 8)
    identity = trailer(task if seen_as is None else seen_as, microseconds, cpu)[:-8]
    return record(9, words(IDS[name], 0) + identity + struct.pack("I", len(raw)) + raw, KERNEL)


def lost(microseconds, cpu=0):
    return record(2, words(0, 5) + trailer(0, microseconds, cpu))


def comm(pid, name):
    return record(3, struct.pack("ii", pid, pid) + perfdata.padded(name) + trailer(pid, 0, 0))


def kernel(start):
    body = struct.pack("iiQQQ", -1, 0, start, 1 << 24, start) + perfdata.padded("[kernel.kallsyms]_stext")
    return record(1, body + trailer(0, 0, 0), KERNEL)


def stream(records, systems=("preemptirq", "power", "irq", "sched", "probe_app"), period=1, flags=0):
    names = [name for name in TRACEPOINTS if name.split(":")[0] in systems]
    fields = IDENTIFIER | IP | TID | TIME | CPU | RAW
    numbers = [IDS[name.split(":")[1]] for name in names]
    attrs = (
        struct.pack("IIQQQQQ", 2, 128, n, period, fields, 0, SAMPLE_ID_ALL | flags).ljust(128, b"\0") for n in numbers
    )
    header = b"".join(record(64, attr + words(number)) for attr, number in zip(attrs, numbers))
    return b"PERFILE2" + words(16) + header + tracing_data(names) + b"".join(records)
