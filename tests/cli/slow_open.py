"""Makes files slow to open for one process, by fanotify's permission events. That takes root."""

import ctypes
import os
import select
import struct
import threading
from contextlib import ExitStack
from pathlib import Path

FAN_CLOEXEC, FAN_CLASS_CONTENT, FAN_MARK_ADD, FAN_OPEN_PERM, FAN_ALLOW = 1, 4, 1, 0x10000, 1
AT_FDCWD = -100
EVENT = struct.Struct("IBBHQii")

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"fanotify: {os.strerror(ctypes.get_errno())}")
    return result


class Gate:
    """Holds the opens of one file by processes of one name, until it is opened."""

    def __init__(self, path: Path, name: str) -> None:
        self.name = name
        self.holds = threading.Event()
        self.is_open = threading.Event()
        self.group = checked(libc.fanotify_init(FAN_CLOEXEC | FAN_CLASS_CONTENT, os.O_RDONLY))
        checked(libc.fanotify_mark(self.group, FAN_MARK_ADD, ctypes.c_uint64(FAN_OPEN_PERM), AT_FDCWD, bytes(path)))
        self.thread = threading.Thread(target=self.answer)
        self.thread.start()

    def answer(self) -> None:
        """Closing the group lets every open that is held go on."""
        with ExitStack() as held:
            held.callback(os.close, self.group)
            while not self.is_open.is_set():
                if not select.select([self.group], [], [], 0.01)[0]:
                    continue
                *_, file, pid = EVENT.unpack(os.read(self.group, EVENT.size))
                held.callback(os.close, file)
                if Path(f"/proc/{pid}/comm").read_text().strip() == self.name:
                    self.holds.set()
                else:
                    os.write(self.group, struct.pack("iI", file, FAN_ALLOW))

    def open(self) -> None:
        self.is_open.set()
        self.thread.join()
