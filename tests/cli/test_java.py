"""Java's frames, on the system's JDK and on each one in build/runtimes."""

import functools
import platform
import re
import shutil
import signal
from pathlib import Path

import pytest
import tools
from tools import (
    AS_USER,
    PROGRAMS,
    ROOT,
    counts,
    folded,
    need,
    needs_root,
    perf_samples,
    program,
    record,
    ringside,
    run,
    samples,
    share,
    wait_for_recording,
    wait_for_samples,
    wait_until,
)

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="Java's frames are read only on x86-64")

each_jdk = pytest.mark.parametrize("jdk", ["system", "jdk21", "jdk25"])
MAIN = r"^java;[^[].*;JavaMain;.*;call_stub;"
# How a method gets to a lambda's body.
REPEAT = r"Tricks\.main;Tricks\.repeat;Tricks\$\$Lambda\.run;"
WRONG_GUEST = r"host1;Tricks\$Guest2|host2;Tricks\$Guest1"


def bin_folder(jdk):
    debian = sorted(Path("/usr/lib/jvm").glob("java-*-openjdk-*/bin/javac"))
    system = debian[0] if debian else shutil.which("javac")
    javac = system if jdk == "system" else ROOT / "build" / "runtimes" / jdk / "bin" / "javac"
    if not javac or not Path(javac).exists():
        pytest.skip("needs javac" if jdk == "system" else f"needs build/runtimes/{jdk}")
    return Path(javac).resolve().parent


@functools.lru_cache(maxsize=None)
def classes():
    folder = tools.SHARED / "classes"
    sources = PROGRAMS / "Shares.java", PROGRAMS / "Tricks.java"
    run(bin_folder("system") / "javac", "-J-XX:TieredStopAtLevel=1", "--release", 17, "-d", folder, *sources)
    shutil.copy(program("tricks.c", "-shared", "-fPIC"), folder / "libtricks.so")
    return folder


def java(jdk, *arguments):
    """It lingers, so that a recorder on a busy machine gets to read it. If killed, it leaves no counters in /tmp."""
    return [
        bin_folder(jdk) / "java",
        "-XX:-UsePerfData",
        "-Dlinger=700",
        f"-Djava.library.path={classes()}",
        "-cp",
        classes(),
        *arguments,
    ]


def place(source, comment):
    lines = (PROGRAMS / source).read_text().splitlines()
    return f"{source}:{next(number for number, line in enumerate(lines, 1) if line.endswith(comment))}"


def lines_of(caller, callee):
    """Where the one was, in each stack in which it calls the other."""
    script = ringside("script", "-F", "ip,sym,srcline").stdout
    return set(re.findall(rf" {re.escape(callee)}\n.*\n.* {re.escape(caller)}\n +(\S+)", script))


def started(start, *command):
    jvm = start(*command)
    assert jvm.stdout.readline() == "ready\n"
    return jvm


def record_attached(start, pid, *options):
    recorder = start("ringside", "record", "-e", "cpu-clock", *options, "-p", pid)
    wait_for_samples(200)
    recorder.send_signal(signal.SIGINT)
    return recorder.communicate()[1]


@each_jdk
@pytest.mark.parametrize(
    "mode, rounds", [("-Xint", 30), ("-XX:TieredStopAtLevel=1", 150), ("-XX:-TieredCompilation", 250)]
)
def test_methods_and_lines_are_named_however_they_run(jdk, mode, rounds):
    done = run(*AS_USER, "ringside", "record", "-e", "cpu-clock", "--", *java(jdk, mode, "Shares", rounds))
    assert "JIT code" not in done.stderr and "no Java frames" not in done.stderr
    stacks = folded()
    through_lambda = r"emit;Shares\$\$Lambda\.applyAsLong;Shares\.lambda\$emit\$\d"
    assert share(stacks, rf"{MAIN}Shares\.main;Shares\.(parse|{through_lambda});Shares\.work", r"Shares\.work") > 0.95
    assert lines_of("Shares.main", "Shares.parse") == {place("Shares.java", "the call in main")}
    assert lines_of("Shares.parse", "Shares.work") == {place("Shares.java", "the call in parse")}
    assert place("Shares.java", "the call in work") in lines_of("Shares.work", "Shares.mix")
    assert not any(re.search(r"Lambda[$+/]\d", stack) for stack in stacks)


@pytest.mark.statistical
def test_shares_are_right_in_a_child_and_perf_reads_them():
    record("--", "sh", "-c", '"$@"; true', "sh", *java("system", "-Dlinger=0", "Shares", 800))
    stacks = folded()
    assert share(stacks, r"\[truncated\]|\[unknown", "^java;") < 0.03
    assert 0.68 < share(stacks, r"Shares\.parse", r"Shares\.work") < 0.82
    assert share(stacks, r"^[^;]*;[^[].*CompileBroker::compiler_thread_loop", r"^C\d") > 0.9
    assert share(counts("dso"), r"\[java\]") > 0.3
    assert place("Shares.java", "the call in mix") in counts("srcline")
    assert perf_samples() == samples()


@each_jdk
def test_native_code_lies_between_its_java_caller_and_callee(jdk):
    record("--", *java(jdk, "Tricks", "jni", 300))
    stacks, native = folded(), rf"{MAIN}{REPEAT}Tricks\.throughC;Java_Tricks_throughC"
    assert share(stacks, native, "Java_Tricks_throughC") > 0.95
    assert share(stacks, rf"{native};jni_CallStaticVoidMethod;.*;call_stub;Tricks\.spin", r"Tricks\.spin") > 0.95


@each_jdk
def test_a_frame_that_awaits_deoptimization_keeps_its_line(jdk):
    record("--", *java(jdk, "-Xbatch", "Tricks", "deoptimize", 200))
    assert share(folded(), rf"{MAIN}Tricks\.main;Tricks\.deoptimize;Tricks\.trusting;", r"Tricks\.spin") > 0.95
    assert lines_of("Tricks.trusting", "Tricks$$Lambda.run") == {place("Tricks.java", "the call in trusting")}


@each_jdk
def test_an_unloaded_class_does_not_lend_its_name_to_the_next(jdk):
    record("--", *java(jdk, "-Xmx16m", "-XX:+UseSerialGC", "Tricks", "unload", 500))
    stacks = folded()
    assert share(stacks, WRONG_GUEST) == 0
    assert share(stacks, rf"{MAIN}{REPEAT}Tricks\.unload;Tricks\.host\d") > 0


@each_jdk
def test_a_recorder_that_falls_behind_names_no_class_wrongly(jdk, start):
    """Classes are unloaded before its first look, between two looks, and after its last."""
    jvm = started(start, *java(jdk, "-Dlinger=0", "-Xmx16m", "-XX:+UseSerialGC", "Tricks", "step", 100))
    recorder = start("ringside", "record", "-e", "cpu-clock", "-p", jvm.pid)
    wait_for_recording()

    def unload():
        print(file=jvm.stdin, flush=True)
        assert jvm.stdout.readline() == "ready\n"

    for is_last in False, False, True:
        recorder.send_signal(signal.SIGSTOP)
        unload()
        if is_last:
            jvm.communicate()
        recorder.send_signal(signal.SIGCONT)
        if not is_last:
            unload()
    assert recorder.wait() == 0
    assert samples() > 100
    assert share(folded(), WRONG_GUEST) == 0


def test_a_thread_that_was_already_waiting_has_its_java_frames(start):
    """Though classes were unloaded before the recorder came."""
    jvm = started(start, *java("system", "-Xmx16m", "-XX:+UseSerialGC", "Tricks", "step", 20))
    print(file=jvm.stdin, flush=True)
    assert jvm.stdout.readline() == "ready\n"
    wait_until(lambda: all(") S " in stat.read_text() for stat in Path(f"/proc/{jvm.pid}").glob("task/*/stat")))
    record("--wall", "-p", jvm.pid, "--", "sleep", 0.2)
    assert share(folded(), rf"{MAIN}Tricks\.main;Tricks\.step;java\.io\.BufferedInputStream\.read") > 0


@pytest.mark.parametrize("jdk", ["jdk21", "jdk25"])
def test_a_virtual_thread_is_shown_on_its_carrier(jdk):
    record("--", *java(jdk, "Tricks", "virtual", 3000))
    carried = r"^[^;]*;[^[].*ForkJoinWorkerThread\.run;.*Continuation\.enter;.*VirtualThread\.run;.*Tricks\.descend"
    stacks = folded()
    assert share(stacks, carried, r"descend;Tricks\.spin") > 0.9
    # Once it has yielded, its outer frames may be in the heap, and then the stack is cut.
    callers = r"(Tricks\$\$Lambda\.run;)?(Tricks\.lambda\$virtual\$\d;)?"
    resumed = rf";(\[truncated\]|java\.lang\.VirtualThread\.runWith);{callers}Tricks\.resumed"
    assert share(stacks, resumed, r"resumed;Tricks\.spin") > 0.9


def test_recursion_keeps_every_frame():
    record("--", *java("system", "Tricks", "deep", 300))
    assert share(folded(), rf"{MAIN}{REPEAT}[^;]*;(Tricks\.descend;){{301}}Tricks\.spin", r"Tricks\.spin") > 0.9


@each_jdk
def test_a_running_jvm_is_read(jdk, start):
    record_attached(start, started(start, *java(jdk, "Tricks", "spin", 60000)).pid)
    assert share(folded(), rf"{MAIN}{REPEAT}Tricks\.spin", r"Tricks\.spin") > 0.95


@needs_root
def test_a_jvm_in_a_container_is_read():
    need("unshare")
    jdk, inside = bin_folder("system").parent, Path("jdk").resolve()
    inside.mkdir()
    script = f'mount --bind {jdk} {inside} && exec {inside}/bin/java "$@"'
    container = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", script, "sh"]
    record("--", *container, *java("system", "Tricks", "spin", 400)[1:])
    assert share(folded(), rf"{MAIN}{REPEAT}Tricks\.spin", r"Tricks\.spin") > 0.95


def test_a_wait_has_its_java_frames():
    record("--wall", "--", *java("system", "Tricks", "nap", 400))
    assert share(folded(), rf"{MAIN}Tricks\.main;Tricks\.nap;java\.lang\.Thread\.sleep", r"Tricks\.nap") > 0.9


def test_a_flight_recording_keeps_names():
    record("--last", "10s", "--", *java("system", "Tricks", "spin", 300))
    path = next(Path().glob("perf.data*"))
    assert share(folded("-i", path), rf"{MAIN}{REPEAT}Tricks\.spin", r"Tricks\.spin") > 0.95


def test_top_names_methods(start):
    jvm = started(start, *java("system", "Tricks", "spin", 60000))
    top = start("ringside", "top", "--stdio", "-e", "cpu-clock", "-d", 1, "-p", jvm.pid)
    assert any("Tricks.spin" in line for line, _ in zip(top.stdout, range(200)))


def test_an_unknown_version_is_named_and_gets_native_stacks(start):
    said = record_attached(start, started(start, *java("system", "Tricks", "future", 60000)).pid)
    assert "Java 99 is not known" in said
    assert not any("Tricks" in stack for stack in folded())
