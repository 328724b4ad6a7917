"""libringside as programs and the recorder meet it. tests/lib tests it from inside."""

import os
import re
import resource
import signal
from collections import Counter
from pathlib import Path

import pytest
from library import BUILD, runtime_flags, build_setting, sanitizer_flags, traced_program
from tools import AS_USER, ROOT, counts, folded, need, perf, record, ringside, run, samples, share
from tools import needs_root, program, table, wait_for_recording, wait_for_samples, wait_until

EXAMPLES = ROOT / "examples"
RELEASE = "797e89cde1e02e0db14fd6fef415ff8a5575a315"
USERS = [pytest.param([], id="self"), pytest.param(AS_USER, id="ordinary")]


@pytest.fixture
def traced():
    return traced_program("traced.c")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Two threads serve eight requests each."""
    path = tmp_path_factory.mktemp("served") / "perf.data"
    done = record("-o", path, "-F", 4000, "--", traced_program("traced.c"), "serve", 8)
    assert "112 trace events, 0 lost" in done.stderr
    return path


def events(*arguments):
    """(tid, nanoseconds, kind, text) for each trace event."""
    text = ringside("script", "-G", "--ns", *arguments).stdout
    found = re.findall(r" (\d+) \[[-\d ]+\] +(\d+)\.(\d+): +ringside:(\w+): (.*)", text)
    return [(int(tid), int(whole + part), kind, rest) for tid, whole, part, kind, rest in found]


def texts(*arguments):
    return [text for _, _, _, text in events(*arguments)]


def assert_split_by_span(*arguments):
    rows = counts("span,symbol", *arguments)
    assert share(rows, "^parsing", among="] parse$") == 1
    assert share(rows, "^rendering", among="] render$") == 1
    return rows


def assert_served_in_order(found, requests):
    request = "begin request,mark number value={},begin parsing,end parsing,begin rendering,end rendering,end request"
    expected = ",".join(request.format(number) for number in range(requests)).split(",")
    threads = {tid for tid, *_ in found}
    assert len(threads) == 2
    for thread in threads:
        assert [f"{kind} {text.split(' ns=')[0]}" for tid, _, kind, text in found if tid == thread] == expected
    assert all(int(text.split("ns=")[1]) >= 15e6 for *_, text in found if text.startswith("parsing ns="))


@pytest.mark.threaded
def test_script_shows_each_threads_events_in_order(served):
    assert_served_in_order(events("-i", served), 8)


def test_the_released_header_and_library_mix_with_todays(folder):
    need("git")
    archive = ["archive", "-o", folder / "release.tar", RELEASE, "include", "src/trace", "src/base"]
    if run("git", "-C", ROOT, *archive, status=None).returncode:
        pytest.skip("needs the release in git's history")
    run("tar", "xf", "release.tar")
    sources = Path("src/trace").glob("*.c")
    run("gcc", "-O1", "-D_GNU_SOURCE", "-Iinclude", "-iquotesrc", "-shared", "-fPIC", *sources, "-o", "libringside.so")
    for header, library in (folder, BUILD), (ROOT, folder), (folder, folder):
        linking = [f"-L{library}", f"-Wl,-rpath,{library}", "-Wl,--no-as-needed", *runtime_flags(), "-lringside"]
        record("--", program("traced.c", f"-I{header}/include", *linking), "serve", 2)
        assert_served_in_order(events(), 2)


@pytest.mark.statistical
def test_a_span_gets_its_share_of_the_samples(traced):
    record("--", traced, "serve", 40)
    assert share(counts("span,symbol"), "^parsing") == pytest.approx(0.75, abs=0.06)


def test_reports_split_samples_by_span(served):
    assert_split_by_span("-i", served)
    assert share(folded("-i", served, "--span", "rendering"), ";render") > 0.97
    inside = counts("span", "-i", served, "--span", "request")
    assert {"parsing", "rendering"} <= set(inside) <= {"parsing", "rendering", "request"}


def test_perf_reads_the_file_and_takes_no_event_for_cpu_time(served):
    kinds = Counter(perf("script", "-f", "-G", "-F", "event", "-i", served).stdout.split())
    assert kinds == {"cpu-clock:" if "cpu-clock:" in kinds else "cpu-clock:u:": samples(served), "dummy:u:": 112}
    assert "parse" in perf("report", "-f", "--stdio", "-i", served).stdout


def test_a_recording_without_spans_is_not_split_by_them():
    record("--", "true")
    assert "has no spans" in ringside("report", "--sort", "span", status=1).stderr


@pytest.mark.parametrize("options", [["-o", "-"], ["-z"], ["--threads"]], ids=lambda options: options[-1])
def test_spans_survive_every_form_of_recording(traced, options):
    done = record(*options, "--", traced, "serve", 3)
    if done.raw:
        assert share(counts_from_pipe(done.raw), "^parsing", among="] parse$") == 1
    else:
        assert_split_by_span()


def counts_from_pipe(data):
    text = ringside("report", "-i", "-", "--no-children", "-n", "--sort", "span,symbol", input=data).stdout
    return table(text)


def test_spans_survive_a_killed_recorder(traced, start):
    recorder = start("ringside", "record", "-e", "cpu-clock", "--", traced, "serve", 10000)
    wait_for_samples(150)
    os.killpg(recorder.pid, signal.SIGKILL)
    recorder.wait()
    rows = counts("span,symbol")
    assert share(rows, "^parsing", among="] parse$") > 0.5
    assert not {"rendering [.] parse", "parsing [.] render"} & set(rows)


@pytest.mark.parametrize("clock", ["best", "monotonic"])
def test_events_are_on_the_samples_clock(traced, clock):
    record("--", traced, "times", env={**os.environ, "RINGSIDE_CLOCK": clock})
    marks = [(time, int(text.split("=")[1])) for _, time, _, text in events()]
    errors = sorted(time - before for time, before in marks)
    assert len(errors) == 20 and errors[0] > -2000 and errors[10] < 5000


@pytest.mark.parametrize("user", USERS)
def test_the_trace_is_found_after_exec_and_no_span_outlives_it(traced, user):
    run(*user, "ringside", "record", "--", "sh", "-c", f"{traced} exec {traced} serve 1; true")
    assert texts()[0] == "replaced" and len(texts()) == 15
    assert not [row for row in counts("symbol", "--span", "replaced") if re.search("] (parse|render)$", row)]


def tell(subject, number):
    """Has `traced obey` mark a number, and returns whether tracing was on."""
    print(number, file=subject.stdin, flush=True)
    return {"0\n": False, "1\n": True}[subject.stdout.readline()]


def test_the_trace_is_found_in_a_cleared_environment(traced, start):
    recorder = start("ringside", "record", "-e", "cpu-clock", "--", "env", "-i", traced, "obey")
    assert recorder.stdout.readline() == "ready\n"
    wait_until(lambda: tell(recorder, 1))
    assert tell(recorder, 2)
    recorder.communicate()
    assert recorder.returncode == 0 and texts()[-2:] == ["parent value=2", "child value=2"]


@pytest.mark.parametrize("user", USERS)
def test_attaching_turns_tracing_on_for_a_process_and_its_children_and_off_again(traced, start, user):
    subject = start(*user, traced, "obey")
    assert subject.stdout.readline() == "ready\n" and not tell(subject, 1)
    recorder = start(*user, "ringside", "record", "-p", subject.pid)
    wait_for_recording()
    assert tell(subject, 2)
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait() == 0
    assert not tell(subject, 3)
    marks = [(tid == subject.pid, text) for tid, _, _, text in events()]
    assert marks == [(True, "parent value=2"), (False, "child value=2")]


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL])
@pytest.mark.parametrize("user", USERS)
def test_the_last_committed_event_outlives_the_program(traced, user, number):
    run(*user, "ringside", "record", "--", traced, "die", int(number), status=128 + number)
    assert texts() == [f"step value={step}" for step in range(1000)] + ["last value=42"]


def test_a_flood_is_recorded_in_order_or_counted_as_lost(traced):
    done = record("-m", "16", "--call-graph", "none", "--", traced, "flood", 300000)
    expected = 0
    for _, _, kind, text in events():
        number = int(text.split("=")[1])
        assert kind == "lost" or number == expected
        expected += number if kind == "lost" else 1
    assert expected == 300000
    assert sum(map(int, re.search(r"(\d+) trace events, (\d+) lost", done.stderr).groups())) == 300000


def test_a_program_that_overwrites_its_trace_harms_neither_itself_nor_the_recorder(traced):
    done = record("--", traced, "scribble")
    assert "damaged" in done.stderr and "corrupt" in done.stderr
    assert set(texts()) - {"first value=0"} <= {text for text in texts() if text.startswith("events=")}


@pytest.mark.unsanitized
def test_the_shared_library_links_only_libc_and_exports_only_its_headers():
    need("readelf", "nm")
    assert re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", BUILD / "libringside.so").stdout) == ["libc.so.6"]
    headers = "".join(path.read_text() for path in (ROOT / "include" / "ringside").iterdir())
    declared = set(re.findall(r"^(?!static)\w.*[ *](ringside_\w+)[(;]", headers, re.M)) - {
        "ringside_reader",
        "ringside_sampler",
    }
    exported = re.findall(r" [TDB] (\w+)@@RINGSIDE", run("nm", "-D", BUILD / "libringside.so").stdout)
    archived = re.findall(r" [A-TV-Z] (\w+)", run("nm", BUILD / "libringside.a").stdout)
    assert set(exported) == set(archived) == declared
    manual = "".join(path.read_text() for path in (ROOT / "man").glob("ringside_*.3"))
    assert {name for name in declared if name not in manual} == {"ringside_trace_gate"}


CMAKE_PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(user CXX)
find_package(ringside 0.1 REQUIRED)
add_library(code OBJECT user.cpp)
target_link_libraries(code ringside::ringside)
foreach(kind ringside static)
    add_executable(with_${kind} $<TARGET_OBJECTS:code>)
    target_link_libraries(with_${kind} ringside::${kind})
endforeach()
"""

CPP_USER = """
#include <ringside/sampler.h>
#include <ringside/trace.h>
int main() { RINGSIDE_BEGIN("c++"); ringside_sampler_close(nullptr); RINGSIDE_MARK("answer", 42); RINGSIDE_END(); }
"""


def test_an_installed_library_is_found_by_pkg_config_and_cmake(folder):
    need("cmake", "pkg-config", "gcc", "g++")
    run("cmake", "--install", BUILD, "--prefix", folder / "prefix")
    libraries = next((folder / "prefix").rglob("libringside.so")).parent
    found = {**os.environ, "PKG_CONFIG_PATH": f"{libraries}/pkgconfig", "LD_LIBRARY_PATH": str(libraries)}
    flags = run("pkg-config", "--cflags", "--libs", "ringside", env=found).stdout.split()
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", *sanitizer_flags()]
    if build_setting("COVERAGE") == "ON":
        strict.append("--coverage")
    run("gcc", "-std=gnu99", *strict, EXAMPLES / "worst_span.c", *flags, "-o", "worst_span")
    printed = run("./worst_span", env=found).stdout
    assert float(re.search(r"# latency: ([\d.]+) us", printed)[1]) >= 900000
    assert re.findall(r"mark number = (\d+)", printed) == ["6174"] and "begin cache miss" in printed

    Path("CMakeLists.txt").write_text(CMAKE_PROJECT)
    Path("user.cpp").write_text(CPP_USER)
    run("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={folder}/prefix", f"-DCMAKE_CXX_FLAGS={' '.join(strict)}")
    run("cmake", "--build", "out")
    record("--", "sh", "-c", "out/with_ringside && out/with_static")
    assert texts().count("answer value=42") == 2


@pytest.mark.parametrize(
    "example, expected",
    [("own_events.c", "99900 orders worth 49950000 cents, 0 dropped"), ("page_faults.c", "page 15 ")],
)
def test_the_other_examples_do_what_they_say(example, expected):
    assert expected in run(*AS_USER, traced_program(EXAMPLES / example)).stdout


@pytest.mark.statistical
def test_64_threads_of_an_ordinary_user_profile_themselves():
    if "-fsanitize=thread" in sanitizer_flags():
        pytest.skip("ThreadSanitizer delays signals")
    printed = run(*AS_USER, traced_program(EXAMPLES / "self_profile.c")).stdout
    assert float(re.search(r"parse ([\d.]+)%", printed)[1]) == pytest.approx(75, abs=3)
    blocked, slept = (float(re.search(rf"{word} ([\d.]+) ms", printed)[1]) for word in ("blocked", "slept"))
    assert 99 <= blocked < slept + 10


def lane_cost(*command):
    """The resident kB of each thread's lane, and the page faults that its events took after the first."""
    done = run(*command)
    assert "ringside" not in command or "8008 trace events, 0 lost" in done.stderr
    return tuple(map(int, done.stdout.split()))


@needs_root
@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "options, words, mebibytes",
    [
        ("", "early", 1),
        ("", "early close", 1),
        ("", "early swap", 2),
        ("", "early start swap", 2),
        ("", "late", 8),
        ("", "late start", 8),
        ("-m 4M", "early", 4),
    ],
)
def test_a_program_that_locks_its_memory_pays_for_the_buffers_that_it_uses(options, words, mebibytes):
    cost, faults = lane_cost("ringside", "record", *options.split(), "--", traced_program("pinned.c"), *words.split())
    assert 0 <= cost - 1024 * mebibytes <= 80 and faults == 0


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "recorder, words, kilobytes",
    [("ringside record --", "early", 1024), ("ringside record --", "late", 64), ("", "early start swap", 2048)],
)
def test_tracing_leaves_a_user_room_under_the_locked_memory_limit(recorder, words, kilobytes):
    limit = 8 << 20
    if 0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] < limit:
        pytest.skip("needs a locked-memory limit of 8 MiB")
    limited = ["prlimit", f"--memlock={limit}", *AS_USER]
    cost, faults = lane_cost(*limited, *recorder.split(), traced_program("pinned.c"), *words.split())
    assert 0 <= cost - kilobytes <= 80 and faults == 0


def test_a_recorder_reads_a_spare_buffer_that_a_swap_mapped():
    assert "8008 trace events, 0 lost" in record("--", traced_program("pinned.c"), "swap").stderr


@pytest.mark.unsanitized  # cancellation unwinds past a sanitizer's records of the stack
@pytest.mark.parametrize("case", ["print", "reset", "sampler", "read", "fork"])
def test_a_cancelled_thread_leaves_nothing_behind(case):
    left = run(traced_program("cancelled.c"), case).stdout
    assert left == f"cancelled=1 returned={int(case != 'print')} swap=0 reset=0 dropped=0 leaked=0\n"
