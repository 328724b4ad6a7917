"""Whether Java's stacks are whole and true, and what they cost. javap judges the calls. All as an ordinary user."""

import os
import re
import shutil
import signal
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator

from flight import resident_mb, start
from harness import AS_USER, RINGSIDE, ROOT, TEST_PROGRAMS, Command, Row, found, medians, output_of, run

ROOTS = {"start_thread", "__libc_start_call_main", "_start", "_dl_start"}
# The JVM links these calls itself, to code that it picks or makes.
LINKED = re.compile(r"InvokeDynamic|java/lang/invoke/(Method|Var)Handle\.")


@dataclass(frozen=True)
class Frame:
    name: str
    line: int
    is_method: bool


@dataclass
class Calls:
    """The names that each method calls, with its overloads, on each line. A star stands for any."""

    lines: dict[str, dict[int, set[str]]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(set)))

    def add_method(self, name: str, listing: str) -> None:
        table = [(int(bci), int(line)) for line, bci in re.findall(r"line (\d+): (\d+)", listing)]
        lines = self.lines[name]
        for bci, target in re.findall(r"^ +(\d+): invoke\w+ .*// (.*)", listing, re.M):
            line = max((entry for entry in table if entry[0] <= int(bci)), default=(0, 0))[1]
            lines[line].add("*" if LINKED.search(target) else found(r'([^ ."]+)"?:\(', target))

    def add_classes(self, listing: str) -> None:
        for text in listing.split("\n}\n"):
            if not (head := re.search(r"^(?:[\w-]+ )*?(?:class|interface) ([\w.$]+)", text, re.M)):
                continue
            for member in re.split(r"\n(?=  \S)", text)[1:]:
                declared = re.match(r".*?([\w.$]+)\(", member)
                name = "<clinit>" if not declared else "<init>" if declared[1] == head[1] else declared[1]
                self.add_method(f"{head[1]}.{name}", member)

    def lacks(self, caller: Frame, callee: Frame, by_line: bool) -> bool:
        if not caller.is_method or not callee.is_method or caller.name not in self.lines:
            return False
        lines = self.lines[caller.name]
        names = lines.get(caller.line, set()) if by_line else set().union(*lines.values())
        return not names & {"*", callee.name.rpartition(".")[2]}


def jdks() -> list[Path]:
    """The bin folders of the system's JDK, and of those in build/runtimes."""
    debian = sorted(Path("/usr/lib/jvm").glob("java-*-openjdk-*/bin/javac"))[:1]
    javacs = [*debian, *sorted(ROOT.glob("build/runtimes/jdk*/bin/javac"))]
    if not javacs:
        raise RuntimeError("no JDK is installed")
    return [javac.resolve().parent for javac in javacs]


def title(jdk: Path) -> str:
    return "Java " + found(r"javac (\d+)", output_of([jdk / "javac", "-version"]))


@contextmanager
def workshop(jdk: Path) -> Iterator[Path]:
    """A folder that any user may use, with ringside, the test programs, and sources for javac in Big.java."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        shutil.copy(RINGSIDE, folder / "ringside")
        run([jdk / "javac", "-d", folder, TEST_PROGRAMS / "Shares.java", TEST_PROGRAMS / "Tricks.java"])
        sources = [(TEST_PROGRAMS / source).read_text() for source in ("Shares.java", "Tricks.java")]
        imports = re.findall(r"^import .*\n", "".join(sources), re.M)
        body = re.sub(r"^import .*\n|^public ", "", "".join(sources), flags=re.M)
        copies = (re.sub(r"\b(Shares|Tricks)\b", rf"\g<1>{number}", body) for number in range(300))
        (folder / "Big.java").write_text("".join([*imports, *copies]))
        yield folder


def programs(jdk: Path, folder: Path) -> dict[str, Command]:
    return {
        "javac": [jdk / "javac", "-d", folder / "out", folder / "Big.java"],
        "a program with known shares": [jdk / "java", "-cp", folder, "Shares", "5000"],
    }


def recorded(folder: Path, command: Command) -> Command:
    return [*AS_USER, folder / "ringside", "record", "-q", "-F", "999", "-o", folder / "perf.data", "--", *command]


def read_stacks(path: Path) -> Counter[tuple[Frame, ...]]:
    """Each starts with its innermost frame."""
    stacks: Counter[tuple[Frame, ...]] = Counter()
    for sample in output_of([RINGSIDE, "script", "-F", "ip,sym,dso,srcline", "-i", path]).strip().split("\n\n"):
        frames = re.findall(r"^\s+[0-9a-f]+ (.*) \((.*)\)$(?:\n  \S.*:(\d+))?", sample, re.M)
        stack = (Frame(name, int(line or 0), dso == "[java]" and "." in name) for name, dso, line in frames)
        stacks[tuple(stack)] += 1
    return stacks


def read_calls(jdk: Path, folder: Path, stacks: Counter[tuple[Frame, ...]]) -> Calls:
    """javap cannot show the classes that the JVM made, and fails for them once it has shown the rest."""
    classes = {frame.name.rpartition(".")[0] for stack in stacks for frame in stack if frame.is_method}
    calls = Calls()
    javap: Command = [jdk / "javap", "-p", "-c", "-l", "-cp", folder, *sorted(classes)]
    calls.add_classes(output_of(["sh", "-c", '"$@" || true', "sh", *javap]))
    if len(calls.lines) < len(classes):
        raise RuntimeError("javap showed too few methods")
    return calls


def judge(job: str, jdk: Path, folder: Path) -> Iterator[Row]:
    stacks = read_stacks(folder / "perf.data")
    calls = read_calls(jdk, folder, stacks)
    in_java = Counter({stack: count for stack, count in stacks.items() if any(frame.is_method for frame in stack)})

    def whole(among: Counter[tuple[Frame, ...]]) -> str:
        count = sum(count for stack, count in among.items() if any(frame.name in ROOTS for frame in stack))
        return f"{count / among.total():.1%} of {among.total():,}"

    def wrong(by_line: bool) -> str:
        pairs = ((zip(stack[1:], stack), count) for stack, count in in_java.items())
        count = sum(count for each, count in pairs if any(calls.lacks(*pair, by_line) for pair in each))
        return f"{count / in_java.total():.2%}"

    yield Row(f"{job}: whole stacks (target 99%)", "", whole(stacks))
    yield Row("  of those with a Java method", "", whole(in_java))
    yield Row("  of those, with a call that `javap` does not show (target 0.5%)", "", wrong(False))
    yield Row("  or does not show on that line", "", wrong(True))
    under = Counter(frame.name for stack in stacks.elements() for frame in stack)
    if parse := under["Shares.parse"]:
        yield Row("  under `parse`, which does 75% of the work", "", f"{parse / (parse + under['Shares.emit']):.1%}")


def java_stacks() -> Iterator[Row]:
    for jdk in jdks():
        with workshop(jdk) as folder:
            for name, command in programs(jdk, folder).items():
                run(recorded(folder, command))
                yield from judge(f"{title(jdk)}, {name}", jdk, folder)


def java_cost() -> Iterator[Row]:
    jdk = jdks()[-1]
    with workshop(jdk) as folder:
        for name, command in programs(jdk, folder).items():
            # The program's own time, without that of finishing the recording.
            timed: Command = ["/usr/bin/time", "-f", "took %e", *command]
            rounds = [medians([*AS_USER, *timed], recorded(folder, timed), times=1) for _ in range(9)]
            alone, ours = (
                statistics.median(float(found(r"took (\S+)", each.errors)) for each in runs) for runs in zip(*rounds)
            )
            job = f"{title(jdk)}, {name}: alone, and recorded at 999 Hz (target 3%)"
            yield Row(job, f"{alone:.2f} s", f"{ours:.2f} s", f"{ours / alone - 1:+.1%}")


def java_memory(minutes: int = 10) -> Iterator[Row]:
    """With a snapshot in each minute. The first fifth of the time is for filling the history and the caches."""
    jdk = jdks()[0]
    with workshop(jdk) as folder:
        jvm = start([*AS_USER, jdk / "java", "-Xmx32m", "-cp", folder, "Tricks", "unload", "100000000"], piped=True)
        assert jvm.stdout
        jvm.stdout.readline()
        flight: Command = ["record", "-q", "--last", "10s", "-o", folder / "perf.data", "-p", str(jvm.pid)]
        recorder = start([*AS_USER, folder / "ringside", *flight])
        sizes = []
        try:
            for second in range(60 * minutes):
                time.sleep(1)
                sizes.append(resident_mb(recorder.pid))
                if second % 60 == 30:
                    recorder.send_signal(signal.SIGUSR2)
        finally:
            os.killpg(jvm.pid, signal.SIGKILL)
            jvm.communicate()
            recorder.wait()
    tenth = len(sizes) // 10
    early, late = statistics.median(sizes[2 * tenth : 3 * tenth]), statistics.median(sizes[-tenth:])
    job = f"`--last 10s`: memory early and late in {minutes} minutes of a JVM that keeps recompiling"
    yield Row(job, "", f"{early:.1f} and {late:.1f} MB", f"{late / early - 1:+.0%}")
