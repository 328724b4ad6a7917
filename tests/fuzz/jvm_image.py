"""A small made-up JVM for java_memory_fuzz.c: a stub, called by a compiled method, called by an interpreted one."""

import re
import struct
from pathlib import Path

START = 0x10000
SOURCE = Path(__file__).resolve().parents[2] / "src" / "unwind" / "runtime" / "java" / "hotspot.c"
WANTED = re.findall(r'\{"([^"]+)", (?:"([^"]+)"|NULL), AT\((\w+)\)', SOURCE.read_text())

# The members of struct hotspot_layout, by the structure that they are in. Each gets a word.
STRUCTURES = """array_length array_data; space_low space_boundary; heap_memory _ heap_segment_map heap_segment_bits;
    block_used; queue_buffer queue_end; codelet_size codelet_description; const_method; collections; loader_is_for_one;
    constants total_size flags code_size name_index; pool_holder source_index; class_name class_loader;
    symbol_length symbol_body; blob_name blob_size blob_frame_size blob_data blob_code method compile_id verified_entry
    osr_entry stubs original_pc deopt deopt_method_handle metadata pcs scopes dependencies mutable_data mutable_size
    relocation_size immutable_data immutable_size"""
OFFSETS = {name: 8 * index for names in STRUCTURES.split(";") for index, name in enumerate(names.split())}
SIZES = dict(block_size=8, const_method_size=40, pool_size=16, loader_size=16)
SEGMENT, CODE = 512, 192


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def structure(**fields):
    values = {OFFSETS[name]: value for name, value in fields.items()}
    return words(*(values.get(offset, 0) for offset in range(0, max(values) + 8, 8)))


def build(version):
    image = bytearray(256)

    def add(data):
        image.extend(bytes(-len(image) % 8) + data)
        return START + len(image) - len(data)

    def text(string):
        return add(string.encode() + b"\0")

    def symbol(string):
        return add(words(len(string)) + string.encode())

    def numbers(*values):
        return bytes(value + (version > 17) for value in values)

    holder = add(structure(class_name=symbol("a/B$$Lambda$1+0x1"), class_loader=add(words(0, 1))))
    pool = add(structure(pool_holder=holder, source_index=2) + words(0, symbol("run"), symbol("B.java")))
    header = structure(constants=pool, total_size=7, flags=1, code_size=8, name_index=1)
    const_method = add(header + bytes(8) + b"\xff" + numbers(0, 20) + b"\x21\0\0\0\0")
    method = add(words(const_method))

    heap = add(bytes(4 * SEGMENT))
    interpreter, compiled, stub, adapter = (heap + 8 + SEGMENT * index + CODE for index in range(4))

    def blob(code_start, name, code, **more):
        start = code_start - CODE
        place = dict(blob_code=code_start if version < 25 else CODE, blob_data=CODE + 128, blob_size=SEGMENT - 8)
        data = words(1) + structure(blob_name=text(name), **place, **more).ljust(CODE, b"\0") + code
        image[start - 8 - START : start - 8 - START + len(data)] = data

    codelets = words(32, text("method entry")) + bytes.fromhex("5055488bec").ljust(16, b"\x90")
    blob(interpreter, "Interpreter", codelets + words(32, text("ireturn")) + bytes.fromhex("c9415d488be341ffe5"))
    # Its prologue, a call and its epilogue. After the code come the metadata, the scopes and the PcDescs.
    code = bytes.fromhex("554883ec10e8000000004883c4105dc3").ljust(128, b"\xf4")
    scopes = (b"\xff" + numbers(0, 1, 2) + numbers(1, 1, 3)).ljust(8, b"\0")
    pcs = struct.pack("<8i", -1, 0, 0, 0, 10, 4, 0, 0)
    nmethod = dict(method=method, compile_id=1, blob_frame_size=4, stubs=CODE + 100)
    if version < 25:
        nmethod |= dict(verified_entry=compiled, metadata=CODE + 128, scopes=compiled + 136)
        nmethod |= dict(pcs=CODE + 144, dependencies=CODE + 176)
    else:
        nmethod |= dict(mutable_data=compiled + 128, mutable_size=8)
        nmethod |= dict(immutable_data=add(pcs + scopes), scopes=32, immutable_size=40)
    blob(compiled, "nmethod", code + words(method) + scopes + pcs, **nmethod)
    blob(stub, "StubRoutines", bytes.fromhex("55488bece800000000c9c3"))
    blob(adapter, "I2C/C2I adapters", b"\x90")

    sp = add(b"")
    fp = sp + 40 + 72
    add(words(compiled + 10, 0, 0, fp, interpreter + 48))
    add(words(0, const_method + 41, 0, 0, 0, 0, method, sp, fp + 16, fp + 16, stub + 9, 0, 0x500000))

    code_heap = add(words(heap, heap + 4 * SEGMENT, add(bytes(4)), 9))
    statics = dict(
        version=version,
        heaps=add(words(1, add(words(code_heap)))),
        interpreter=add(words(interpreter, 64)),
        call_stub_return=stub + 9,
        java_heap=add(words(0)),
        object_class=holder,
    )
    fields = types = b""
    for type_name, field, member in WANTED:
        if not field:
            types += words(text(type_name), 0, 0, 0, SIZES[member])
        elif member in statics:
            fields += words(text(type_name), text(field), 0, 1, 0, add(words(statics[member])))
        else:
            fields += words(text(type_name), text(field), 0, 0, OFFSETS[member], 0)
    stubs = add(words(0, 0, text("copy"), stub, stub + 11))
    start = words(add(fields + bytes(48)), add(types + bytes(40)), stubs, 0)
    samples = [(stub, sp), (adapter, sp), (compiled + 1, sp + 24), (compiled + 5, sp + 8), (compiled + 15, sp + 32)]
    samples += [(interpreter + 16, sp), (interpreter + 48, sp + 40), (interpreter + 49, sp)]
    image[:256] = start + b"".join(struct.pack("<7I", pc, top, fp, 0, method, sp + 8, 1) for pc, top in samples)
    return bytes(image)
