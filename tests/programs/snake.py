"""usage: snake.py WORKLOAD AMOUNT. Python programs whose stacks are known."""

import sys
import time
import zlib

TURN = 200e-6
DATA = bytes(number * number % 251 for number in range(4000))
COMPRESSOR = zlib.compressobj()


def spin(seconds: float) -> None:
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        for _ in range(20000):
            pass


def count(rounds: int) -> None:
    for _ in range(rounds):
        pass


def squeeze(rounds: int) -> None:
    for _ in range(rounds):
        COMPRESSOR.compress(DATA)
        COMPRESSOR.flush(zlib.Z_FULL_FLUSH)


def rounds_in_a_turn(function) -> int:
    rounds, took = 1, 0.0
    while took < 0.002:
        rounds, start = 2 * rounds, time.thread_time()
        function(rounds)
        took = time.thread_time() - start
    return max(1, round(rounds * TURN / took))


def alternate(seconds: float) -> None:
    """Prints the share of its time that is in squeeze(). Turns in which it lost its CPU are left out."""
    counts, squeezes = rounds_in_a_turn(count), rounds_in_a_turn(squeeze)
    counting = squeezing = 0.0
    for _ in range(int(seconds / TURN / 2)):
        start = time.perf_counter()
        count(counts)
        middle = time.perf_counter()
        squeeze(squeezes)
        end = time.perf_counter()
        if end - start < 6 * TURN:
            counting, squeezing = counting + middle - start, squeezing + end - middle
    print(squeezing / (counting + squeezing))


def steady(turns: float) -> None:
    """Does a fixed amount of work, and prints how long that took."""
    start = time.perf_counter()
    for _ in range(int(turns)):
        count(10000)
        squeeze(4)
    print(time.perf_counter() - start)


class Shape:
    def __init__(self, seconds: float) -> None:
        self.größe(seconds)

    def größe(self, seconds: float) -> None:
        spin(seconds)  # the line of größe


def produce(seconds: float):
    yield spin(seconds)


def callback(seconds: float) -> None:
    import ctypes

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def compare(*_) -> int:
        spin(seconds)
        return 0

    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, compare)


def descend(depth: int, seconds: float) -> None:
    list(map(descend, [depth - 1], [seconds])) if depth else spin(seconds)


def in_child(seconds: float) -> None:
    spin(seconds)


def in_thread(seconds: float) -> None:
    spin(seconds)


async def in_task(seconds: float) -> None:
    spin(seconds)


def everything(seconds: float) -> None:
    import asyncio
    import multiprocessing
    import threading

    for _ in range(100):
        Shape(seconds / 100)
    list(produce(seconds))
    callback(seconds)
    descend(150, seconds)
    asyncio.run(in_task(seconds))
    child = multiprocessing.get_context("fork").Process(target=in_child, args=[seconds])
    for worker in child, threading.Thread(target=in_thread, args=[seconds]):
        worker.start()
        worker.join()


def reuse(seconds: float) -> None:
    """Each function takes the addresses of the last. Even ones are called by even(), and odd ones by odd()."""

    def even(function) -> None:
        function()

    def odd(function) -> None:
        function()

    for number in range(int(seconds * 200)):
        names = {"spin": spin}
        exec(f"def made_{number:04}(): spin(0.005)", names)
        (odd if number % 2 else even)(names.pop(f"made_{number:04}"))


def nap(seconds: float) -> None:
    time.sleep(seconds)


def wait(seconds: float) -> None:
    import threading

    sleeper = threading.Thread(target=nap, args=[seconds])
    sleeper.start()
    spin(seconds / 4)
    sleeper.join()


def announce(seconds: float) -> None:
    print("ready", flush=True)
    spin(seconds)


def serve(seconds: float) -> None:
    """Threads send requests to an asyncio server, which compresses each in a pool."""
    import asyncio
    import json
    import socket
    import tempfile

    async def handle(reader, writer) -> None:
        while line := await reader.readline():
            count(sum(json.loads(line)))
            await asyncio.to_thread(squeeze, 4)
            writer.write(b"\n")
        writer.close()

    def ask(path: str) -> None:
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(path)
            while time.process_time() < seconds:
                client.sendall(json.dumps(list(range(150))).encode() + b"\n")
                client.recv(1)

    async def main(path: str) -> None:
        async with await asyncio.start_unix_server(handle, path):
            await asyncio.gather(*(asyncio.to_thread(ask, path) for _ in range(3)))

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(f"{folder}/socket"))


if __name__ == "__main__":
    globals()[sys.argv[1]](float(sys.argv[2]))
