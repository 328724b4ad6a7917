"""What `flame` writes. test_flame_page.py has how the page behaves in a browser."""

import random
import shutil
import struct
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import perfdata
import pytest
from flames import ESCAPED, HOSTILE, MS, SVG, Recording, page_data, page_stacks, picture, server
from texts import write_folded, write_script
from tools import ringside


def maze(count):
    rng = random.Random(1)
    return {"main;" + ";".join(f"f{rng.randrange(200)}" for _ in range(60)) + ";leaf": 1 for _ in range(count)}


@pytest.mark.threaded
def test_the_page_has_every_stack_and_the_picture_says_what_it_prunes():
    stacks = {**maze(6000), "main;hot": 6000}
    assert ringside("flame", "-i", write_folded("maze", stacks)).stderr.count("\n") == 1
    assert page_stacks(page_data()) == stacks and not page_data()["notes"]
    picture("-i", "maze")
    assert "cuts short 50.0%" in Path("flame.svg").read_text()


def test_past_its_size_a_page_is_thinned_evenly_and_says_so():
    said = ringside("flame", "-i", write_folded("maze", {**maze(6000), "main;hot": 6000}), "--max-size", "300K").stderr
    data = page_data()
    stacks = page_stacks(data)
    assert 200_000 < Path("flame.html").stat().st_size <= 300 * 1024
    assert f"keeps {len(stacks):,} of 6,001 stacks" in data["notes"][0] and data["notes"][0] in said
    assert sum(stacks.values()) == 12000 and stacks["main;hot"] == 6000
    early = sum(weight for stack, weight in stacks.items() if stack.startswith("main;f1"))
    assert early == pytest.approx(sum(stack.startswith("main;f1") for stack in maze(6000)), abs=10)


def test_a_flood_of_names_still_fits():
    rng = random.Random(1)
    ringside(
        "flame", "-i", write_folded("names", {rng.randbytes(500).hex(): 1 for _ in range(2000)}), "--max-size=500K"
    )
    assert Path("flame.html").stat().st_size <= 500 * 1024 and sum(page_stacks(page_data()).values()) == 2000


@pytest.mark.threaded
def test_the_page_does_not_depend_on_how_threads_shared_the_reading():
    recording = Recording()
    recording.run(7, "main;parse", 0, 20000)
    for time in range(0, 20000, 4):
        recording.wait(8, "main;render", time, time + 3)
        recording.span(8, b"request", time, time + 4)
    pages = [ringside("flame", "-i", recording.write(wall=True), "--jobs", jobs, "-o", "-").stdout for jobs in (1, 3)]
    assert pages[0] == pages[1]
    Path("flame.html").write_text(pages[0])
    assert page_stacks(page_data()) == {"main;parse": 20000 * MS, "main;render;[blocked]": 15000 * MS}
    assert Counter(page_data()["columns"]["spanKinds"]) == {0: 5000}


def test_a_flood_of_spans_keeps_the_longest_and_the_unfinished():
    recording = Recording()
    recording.run(7, "main;parse", 0, 6000, 1000)
    for time in range(5000):
        recording.span(7, b"slow" if time == 4990 else b"quick", time, time + (0.9 if time == 4990 else 0.1))
        recording.mark(8, b"tick", time)
    recording.span(8, b"stuck", 4000)
    said = ringside("flame", "-i", recording.write(), "--max-size", "256K").stderr
    data = page_data()
    names = Counter(data["spanNames"][name] for name in data["columns"]["spanNames"])
    assert names == {"quick": 4094, "slow": 1, "stuck": 1, "tick": 2500} and "6,596 of 10,001 spans and marks" in said


def test_clones_and_versions_are_their_function():
    stacks = {"main;f": 1, "main;f.constprop.0": 2, "main;f;f.part.0;g.isra.0": 4, "main;f;f.cold": 8, "main;f;f": 16}
    stacks |= {"memcpy@@GLIBC_2.14": 1, "memcpy@GLIBC_2.2.5": 2, "SSL_read@OPENSSL_3.0.0": 1, "memcpy@plt": 4}
    stacks |= {"ns::h(int) [clone .isra.0]": 1, "ns::h(int);ns::h(int) [clone .cold]": 2, "main.func1.2": 1}
    ringside("flame", "-i", write_folded("stacks", stacks))
    joined = {"main;f": 11, "main;f;g": 4, "main;f;f": 16, "memcpy": 3, "SSL_read": 1, "memcpy@plt": 4}
    assert page_stacks(page_data()) == joined | {"ns::h(int)": 3, "main.func1.2": 1}
    assert len(page_data()["functions"]) == 8 and "memcpy (3, 6.98%)" in picture("-i", "stacks")


@pytest.mark.parametrize(
    "words, title",
    [
        ("perf record -g -- ./server --port 80", "./server --port 80"),
        ("perf record -o out -F 99 /bin/server -a", "/bin/server -a"),
        ("perf record -ga -- sleep 5", "server"),
        ("perf record --pid=1 sleep 5", "server"),
    ],
)
def test_the_heading_is_the_command_and_not_its_busiest_thread(words, title):
    strings = [struct.pack("I", len(perfdata.padded(word))) + perfdata.padded(word) for word in words.split()]
    worker = perfdata.record(3, struct.pack("ii", 1, 2) + perfdata.padded("worker") + perfdata.trailer(1, 0))
    busy = perfdata.record(9, perfdata.words(16) + struct.pack("ii", 1, 2) + perfdata.words(5, 9000), perfdata.USER)
    records = [perfdata.comm(1, "server"), perfdata.comm(3, "sleep"), worker, perfdata.sample(1, 16, 5), busy]
    perfdata.write(records, features={11: struct.pack("I", len(strings)) + b"".join(strings)})
    ringside("flame")
    assert page_data()["title"] == title


def test_source_is_embedded_only_if_asked_and_only_its_sampled_lines():
    recording = Recording()
    recording.run(7, "main;parse", 0, 10)
    ringside("flame", "-i", recording.write())
    assert {len(location) for location in page_data()["locations"]} == {3}
    ringside("flame", "--source")
    data = page_data()
    for _, file, line, text in data["locations"]:
        assert text == Path(data["files"][file]).read_text().splitlines()[line - 1].strip()


def test_several_inputs_keep_their_hosts_apart():
    for host in b"one", b"two":
        records = [perfdata.comm(1, "app"), perfdata.sample(1, 16, 5), perfdata.sample(1, 16, 9)]
        perfdata.write(records, path=host.decode(), features={3: struct.pack("I", 8) + perfdata.padded(host)})
    ringside("flame", "-i", "one", "-i", "two")
    assert [process["name"] for process in page_data()["processes"]] == ["app (1) on one", "app (1) on two"]
    assert page_data()["extent"] == [0, 5]
    ringside("flame", "-i", "one", "-i", "one")
    assert page_data()["columns"]["weights"] == [1000] * 4


def test_a_base_colours_the_picture():
    old = write_folded("old", {"v1;main;parse.isra.0": 300, "v1;main;render": 400, "v1;main;gone": 300})
    boxes = picture("--base", old, "-i", write_folded("new", {"v2;main;parse": 900, "v2;main;render": 420}))
    assert boxes["parse (300 to 900: +600 (+200.0%), slower)"].get("class") == "grew"
    assert boxes["render (400 to 420: +20 (+5.0%), within noise)"].get("class") == "other"


def test_hostile_names_stay_text_in_the_picture_and_the_data():
    Path("stacks").write_bytes(b";".join(HOSTILE) + b" 1\n")
    assert list(picture("-i", "stacks"))[1:] == [f"{name} (1, 100.00%)" for name in ESCAPED]
    ringside("flame", "-i", "stacks", "--title", "</script>")
    assert page_stacks(page_data()) == {";".join(ESCAPED): 1} and page_data()["title"] == "</script>"
    perfdata.write([perfdata.comm(1, "a"), perfdata.comm(2, "\uffff\"'"), *(perfdata.sample(n, 16, 5) for n in (1, 2))])
    assert any(name.startswith(r"\xef\xbf\xbf") for name in picture())


def test_the_picture_takes_filters_and_standard_input():
    boxes = picture("-i", server(), "--comms", "app")
    assert float(boxes["parse (app, 60 ms, 75.00%)"].get("width")) == pytest.approx(0.75 * 1168, abs=1)
    assert boxes["memcpy (libc.so.6, 10 ms, 12.50%)"].get("class") == "library"
    assert not any("save" in name for name in boxes)
    assert not picture("-i", "server", "--comms", "nobody")
    Path("flame.html").write_text(ringside("flame", "-o", "-", input=b"main;piped 1\n").stdout)
    assert page_stacks(page_data()) == {"main;piped": 1}


def test_mistakes_are_refused_and_lose_nothing():
    shutil.copy(server(), "other")
    Path("flame.html").write_text("earlier")
    for arguments, status, message in [
        (["-i", "absent"], 1, "absent"),
        (["-i", "server", "-o", "server"], 1, "will not write over"),
        (["-i", "server", "--base", "other", "-o", "other"], 2, "will not write over"),
        (["-i", "server", "-o", "absent/flame.html"], 1, "cannot create"),
        (["-i", "server", "-o", "flame.png"], 2, ".html and .svg"),
        (["-i", "server", "-F", "99"], 2, "needs a command"),
        (["-i", "server", "--", "true"], 2, "not both"),
        (["-i", "server", "--source", "-o", "flame.svg"], 2, "--source is for a page"),
        (["-i", "server", "--source", "--base", "other"], 2, "does not go with --base"),
        (["-i", "server", "--source-dir", "absent"], 2, "--source-dir absent"),
        (["-i", "server", "--max-size", "20"], 2, "256K or more"),
        (["server"], 2, "give an input with -i"),
        (["--base", "absent", "--", "touch", "ran"], 1, "absent"),
        (["--", "./absent"], 127, "absent"),
    ]:
        assert message in ringside("flame", *arguments, status=status).stderr
    assert Path("flame.html").read_text() == "earlier" and not Path("ran").exists()
    assert Path("server").read_text() == Path("other").read_text()


def test_the_picture_lists_only_the_languages_that_it_has():
    write_script("stacks", ("app 1/1", "main;inPython in [python]", 1))
    ringside("flame", "-i", "stacks", "-o", "flame.svg")
    boxes = list(ElementTree.parse("flame.svg").iter(f"{SVG}rect"))
    assert [box.get("class") for box in boxes if box.get("width") == "10"] == ["program", "library", "kernel", "Python"]
    assert [box.get("class") for box in boxes if len(box)] == ["other", "program", "Python"]


def test_no_cmdline_keeps_arguments_out_of_a_page_whether_or_not_the_recording_has_them():
    def has_secret(*arguments):
        ringside("flame", *arguments)
        return "hunter2" in str(page_data()) + Path("flame.html").read_text()

    perfdata.write([perfdata.comm(7, "app", arguments=["app", "hunter2"], is_exec=True), perfdata.sample(7, 16, 5)])
    assert has_secret() and not has_secret("--no-cmdline")
    command = "--", "sh", "-c", "i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done", "hunter2"
    assert has_secret("-e", "cpu-clock", *command) and not has_secret("--no-cmdline")
    ringside("flame", "--no-cmdline", "-e", "cpu-clock", *command)
    assert b"hunter2" not in Path("perf.data").read_bytes()
