"""usage: run.py BUILD FUZZ_BUILD LIMIT [TARGET]... LIMIT is seconds, as in 600s, or a number of runs."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import seeds

TARGETS = sorted(path.name.removesuffix("_fuzz.c") for path in Path(__file__).parent.glob("*_fuzz.c"))
# A target picks one of up to this many commands by its input's size.
PADDINGS = {"perf_data": 16, "text": 8, "pprof": 4, "pseudo_probes": 3}
# For pprof, that is a field with no effect. Its size is odd, so that each command gets its turn.
FILLERS = {"text": b"\n", "pprof": b"\x38\x80\x00"}


def plant(target):
    folder = Path("seeds", target)
    folder.mkdir(parents=True)
    for number, seed in enumerate(getattr(seeds, target)()):
        for padding in range(PADDINGS.get(target, 1)):
            (folder / f"{number}-{padding}").write_bytes(seed + FILLERS.get(target, b"\0") * padding)


def fuzz(folder, target, limit):
    """A timed run keeps what it finds for the next. A counted one starts afresh, with a fixed seed."""
    timed = limit.endswith("s")
    corpus = folder / "corpus" / target if timed else Path("found", target)
    corpus.mkdir(parents=True, exist_ok=True)
    bounds = [f"-max_total_time={limit[:-1]}"] if timed else [f"-runs={limit}", "-seed=1"]
    options = ["-close_fd_mask=3", "-timeout=20", "-max_len=65536", f"-artifact_prefix={folder}/{target}-"]
    command = [folder / f"{target}_fuzz", *bounds, *options, corpus, Path("seeds", target)]
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace")
    if done.returncode:
        report = [line for line in done.stderr.splitlines() if not re.match(r"#\d+\t", line)]
        print(f"fuzz: {target} FAILED", *report[-80:], sep="\n", flush=True)
    else:
        runs, edges = re.search(r"#(\d+)\s+DONE +cov: (\d+)", done.stderr).groups()
        print(f"fuzz: {target} passed {int(runs):,} runs, which reached {int(edges):,} edges", flush=True)
    return done.returncode == 0


def main(build, folder, limit, *targets):
    build, folder = Path(build).resolve(), Path(folder).resolve()
    if unknown := set(targets) - set(TARGETS):
        sys.exit(f"no fuzzer {' '.join(unknown)}; these are: {' '.join(TARGETS)}")
    shutil.rmtree(folder / "work", ignore_errors=True)
    (folder / "work").mkdir()
    os.chdir(folder / "work")
    os.environ |= {"PATH": f"{build}:{os.environ['PATH']}", "HOME": os.getcwd()}
    seeds.prepare(build)
    for target in targets or TARGETS:
        plant(target)
    with ThreadPoolExecutor(int(os.environ.get("JOBS", 1))) as pool:
        passed = list(pool.map(lambda target: fuzz(folder, target, limit), targets or TARGETS))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 3 else __doc__)
