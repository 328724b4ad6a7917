import json
import random
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import perfdata
import pytest
from browser import Browser
from texts import write_folded, write_script
from tools import AS_USER, PARANOIA, counts, need, program, record, ringside, run

SVG = "{http://www.w3.org/2000/svg}"
LONG = "std::vector<std::pair<int, long>, std::allocator<std::pair<int, long> > >::push_back"
HOSTILE = [b"</script><script>hit=1</script>", b"<!--<script>", b"<img src=x onerror=hit=1>"]
HOSTILE += [b"\"'&amp]]>`${x}\\", b"\x1b[2J\x07", b"\xff\xc0\xaf", "\u2028é".encode(), b"PROFILE_GOES_HERE"]


class Page(Browser):
    def show(self, *arguments, **window):
        ringside("flame", *arguments)
        self.open(Path("flame.html"), **window)

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({selector!r})].map(each => each.textContent)")

    def text(self, selector):
        return self.texts(selector)[0]

    def boxes(self):
        """{label: its rectangle, with its share of the width and the colour that is drawn there}"""
        return self.evaluate(
            """(canvas => Object.fromEntries([...document.querySelectorAll("#labels div")].map(label => {
                const { x, y, width } = label.getBoundingClientRect();
                const pixel = canvas.getContext("2d").getImageData(label.offsetLeft + 9, label.offsetTop + 9, 1, 1);
                return [label.textContent, { x, y, share: (width + 1) / canvas.width, colour: [...pixel.data] }];
            })))(document.querySelector("canvas"))"""
        )

    def shares(self):
        return {name: round(box["share"], 2) for name, box in self.boxes().items()}

    def colours(self):
        """{label: the name of the colour in the style sheet that its box has}"""
        known = {}
        for name in "program library kernel Python Java JavaScript waiting other match grew shrank".split():
            value = self.evaluate(f"getComputedStyle(document.body).getPropertyValue('--{name}')")
            known[name] = bytes.fromhex(value.strip("# "))
        return {
            label: min(known, key=lambda name: sum(abs(a - b) for a, b in zip(known[name], box["colour"])))
            for label, box in self.boxes().items()
        }

    def touch(self, label, click=False):
        box = self.boxes()[label]
        self.point(box["x"] + 10, box["y"] + 10, click)

    def search(self, query):
        self.evaluate("document.activeElement.blur()")
        self.press("/")
        self.call("Input.insertText", text=query)
        return self.text("#matched")

    def table(self):
        return self.evaluate("[...document.querySelectorAll('#rows tr')].map(r => [...r.cells].map(c => c.innerText))")


@pytest.fixture(scope="module")
def browser():
    need("chromium")
    started = Page()
    yield started
    started.close()


@pytest.fixture
def page(browser):
    yield browser
    assert not browser.seen("Runtime.exceptionThrown")
    assert not [each for each in browser.seen("Log.entryAdded") if each["entry"]["level"] == "error"]
    requests = [each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")]
    assert all(url.startswith("data:") or url.endswith("/flame.html") for url in requests)


def server(path="server", parsing=50):
    return write_script(
        path,
        ("app 7/7", "main;parse", parsing),
        ("app 7/7", "main;parse;memcpy in /lib/libc.so.6", 10),
        ("app 7/7", f"main;render;{LONG}", 20),
        ("writer 7/8", "save;memcpy in /lib/libc.so.6;page_fault in [kernel.kallsyms]", 20),
    )


def picture(*arguments):
    """{tooltip: rectangle}"""
    ringside("flame", "-o", "flame.svg", *arguments)
    boxes = ElementTree.parse("flame.svg").iter(SVG + "rect")
    return {box[0].text: box for box in boxes if len(box)}


def test_overloads_are_told_apart_as_in_a_report(page):
    record("--", program("overloads.cpp", compiler="g++"))
    rows = json.loads(ringside("report", "--json").stdout)["events"][0]["rows"]
    expected = [row["self"]["percent"] for row in rows if row["symbol"] == "work"]
    page.show()
    shown = [float(row[0].rstrip("%")) for row in page.table() if row[4] == "work"]
    assert len(expected) == 2 and shown == pytest.approx(expected, abs=0.051)


def test_boxes_have_their_share_and_colour(page):
    page.show("-i", server())
    shares, colours = page.shares(), page.colours()
    assert [shares[name] for name in ("all", "main", "parse", "render", "page_fault")] == [1, 0.8, 0.6, 0.2, 0.2]
    assert [colours[name] for name in ("parse", "memcpy", "page_fault")] == ["program", "library", "kernel"]
    assert page.text("h1") == "app" and page.text("#whole") == "100 ms"
    assert page.evaluate("document.getElementById('pruned').hidden")


def test_a_click_zooms(page):
    page.show("-i", server())
    page.touch("parse", click=True)
    assert page.shares() == {"all": 1, "main": 1, "parse": 1, "memcpy": 0.17}
    page.press("Escape")
    assert page.shares()["parse"] == 0.6


def test_a_search_counts_each_sample_once(page):
    page.show("-i", server())
    assert page.search("memcpy") == "30.0% matched" and page.colours()["memcpy"] == "match"
    assert page.search("^(PARSE|parse|memcpy)$") == "80.0% matched"
    assert [row[4] for row in page.table()] == ["parse", "memcpy"]
    assert page.search("std::pair<int, long>") == "20.0% matched"
    assert page.search("(") == "No match"


def test_the_inverted_view_starts_from_the_leaves(page):
    page.show("-i", write_folded("stacks", {"main;a;leaf": 50, "main;b;leaf": 25, "main;c": 25}))
    page.press("i")
    boxes = page.boxes()
    assert [page.shares()[name] for name in ("leaf", "a", "b", "c")] == [0.75, 0.5, 0.25, 0.25]
    assert boxes["all"]["y"] < boxes["leaf"]["y"] == boxes["c"]["y"] < boxes["a"]["y"]


def test_the_table_sorts_and_the_thread_filter_applies_to_everything(page):
    page.show("-i", server())
    assert page.table()[0] == ["50.0%", "50 ms", "60.0%", "60 ms", "parse", "app"]
    page.evaluate("document.querySelectorAll('th button')[2].click()")
    assert [row[4] for row in page.table()[:3]] == ["main", "parse", "memcpy"]
    assert page.texts("option") == ["All threads", "app (7)", "writer (8)"]
    page.evaluate("document.getElementById('thread').focus()")
    page.press("ArrowDown", "ArrowDown")
    assert page.shares() == {"all": 1, "save": 1, "memcpy": 1, "page_fault": 1}
    assert {row[4]: row[3] for row in page.table()} == dict.fromkeys(["save", "memcpy", "page_fault"], "20 ms")


def test_processes_stand_apart_and_a_crowd_of_threads_goes_by_name(page):
    page.show("-i", write_script("crowd", *((f"job{pid % 2} {pid}/{pid}", "main", 1) for pid in range(10, 410))))
    assert page.texts("option") == ["All threads", "job0", "job1"]
    assert page.shares() == {"all": 1, "job0": 0.5, "job1": 0.5, "main": 0.5}


def test_long_names_are_short_until_hovered(page):
    names = {
        LONG: "std::vector<…>::push_back",
        "(anonymous namespace)::Table<int>::operator<<(std::ostream&) const": "Table<…>::operator<<(…) const",
        "run(int, char**)::{lambda(int)#1}::operator()": "run(…)::{lambda(…)#1}::operator()",
        "<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop": "<alloc::vec::Vec<…> as core::ops::drop::Drop>::drop",
        "net/http.(*persistConn).readLoop.func1": "net/http.(*persistConn).readLoop.func1",
    }
    page.show("-i", write_folded("stacks", {";".join(names): 1}))
    assert page.texts("#labels div")[1:] == list(names.values())
    page.touch(names[LONG])
    assert page.text("#tooltip .name") == LONG


def test_the_keyboard_is_enough(page):
    page.show("-i", server())
    page.press("ArrowUp", "ArrowUp", "ArrowUp", "ArrowRight")
    assert page.text("#status").startswith("render: Total 20.0%")
    page.press("Enter")
    assert page.shares()["render"] == 1
    page.press("Backspace", "/", *"fault", "Enter", "Enter")
    assert page.shares() == {"all": 1, "save": 1, "memcpy": 1, "page_fault": 1}


def test_it_follows_the_system_theme_and_fits_a_phone(page):
    def brightness():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    page.show("-i", server(), scheme="dark", width=360)
    assert brightness() < 50 and page.colours()["parse"] == "program"
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.press("t")
    assert brightness() > 200 and page.colours()["parse"] == "program"


def test_a_base_colours_the_change(page):
    old = write_folded("old", {"v1;main;parse.isra.0": 300, "v1;main;render": 400, "v1;main;gone": 300})
    new = write_folded("new", {"v2;main;parse": 900, "v2;main;render": 420, "v2;main;gone": 0})
    page.show("--base", old, "-i", new)
    assert page.colours() == {"all": "grew", "main": "grew", "parse": "grew", "render": "other"}
    assert page.text("#whole") == "+320 (+32.0%)"
    assert [row[0] for row in page.table()[:3]] == ["+600 (+200.0%)", "−300 (gone)", "+20 noise"]
    page.press("w")
    assert page.colours()["gone"] == "shrank" and page.shares()["gone"] == 0.3
    boxes = picture("--base", old, "-i", new)
    assert boxes["parse (300 to 900: +600 (+200.0%), slower)"].get("class") == "grew"
    assert boxes["render (400 to 420: +20 (+5.0%), within noise)"].get("class") == "other"


def test_a_base_of_several_runs_is_compared_as_diff_does(page):
    for side, steady, erratic in ("old", 5000, (2000, 5000, 8000)), ("new", 6000, (4000, 8000)):
        Path(side).mkdir()
        for count in erratic:
            write_folded(f"{side}/{count}.folded", {"main;steady": steady, "main;erratic": count})
    page.show("--base", "old", "-i", "new")
    assert page.colours() == {"all": "other", "main": "other", "steady": "grew", "erratic": "other"}
    assert page.text("#whole") == "+2,000 (+20.0%)" and "3 runs, whose mean" in page.text("#sources")
    assert [row[0] for row in page.table()[:2]] == ["+1,000 (+20.0%)", "+1,000 noise"]
    boxes = picture("--base", "old", "-i", "new")
    assert boxes["steady (5,000 to 6,000: +1,000 (+20.0%), slower)"].get("class") == "grew"
    assert boxes["erratic (5,000 to 6,000: +1,000 (+20.0%), within noise)"].get("class") == "other"


@pytest.mark.threaded
def test_pruning_is_told_and_leaves_totals_exact(page):
    rng = random.Random(1)
    stacks = {"main;" + ";".join(f"f{rng.randrange(200)}" for _ in range(60)) + ";leaf": 1 for _ in range(6000)}
    said = ringside("flame", "-i", write_folded("maze", {**stacks, "main;hot": 6000})).stderr
    page.open(Path("flame.html"))
    assert "cut short 50.0%" in said and "50.0% of the profile" in page.text("#pruned")
    assert page.shares()["hot"] == 0.5 and page.search("leaf") == "50.0% matched"
    assert page.search("^f1?$|^f2$").startswith("At least")
    picture("-i", "maze")
    assert "cuts short 50.0%" in Path("flame.svg").read_text()


def test_a_flood_of_names_still_fits():
    ringside("flame", "-i", write_folded("names", {f"main;{'x' * 2000}{n}": 1 + n % 5 for n in range(6000)}))
    assert 1e6 < Path("flame.html").stat().st_size < 10e6


def test_hostile_names_stay_text(page):
    Path("stacks").write_bytes(b";".join(HOSTILE) + b" 1\n")
    escaped = [re.sub(b"\x1b|\x07|\xe2\x80\xa8", lambda c: b"\\x%02x" * len(c[0]) % tuple(c[0]), n) for n in HOSTILE]
    expected = [name.decode(errors="backslashreplace") for name in escaped]
    page.show("-i", "stacks", "--title", "</title><b>")
    assert page.texts("#labels div")[1:] == expected and page.text("h1") == "</title><b>"
    page.touch(expected[0])
    assert page.text("#tooltip .name") == expected[0] and page.evaluate("window.hit") is None
    assert list(picture("-i", "stacks"))[1:] == [f"{name} (1, 100.00%)" for name in expected]

    records = [perfdata.comm(1, b"</script>\n\xff"), perfdata.comm(2, "\uffff\"'"), perfdata.mmap(1, 0, 4096, "/<b>\n")]
    perfdata.write(records + [perfdata.sample(pid, 16, 5) for pid in (1, 1, 2)], path="<i>.data")
    page.show("-i", "<i>.data")
    assert page.texts("option")[1] == r"</script>\x0a\xff (1)" and r"[<b>\x0a]" in page.shares()
    assert any(name.startswith(r"\xef\xbf\xbf") for name in picture("-i", "<i>.data"))


@pytest.mark.statistical
def test_a_command_is_recorded_and_the_table_agrees_with_report(page):
    user = AS_USER if PARANOIA <= 2 else []
    run(*user, "ringside", "flame", "-e", "cpu-clock", "-F", "2000", "--", program("split.c"), 200, 3, status=3)
    page.open(Path("flame.html"))
    assert page.shares()["parse"] == pytest.approx(0.75, abs=0.1)
    reported = counts()
    assert page.table()[0][0::4] == [f"{100 * reported['[.] parse'] / reported.total():.1f}%", "parse"]


def test_waiting_has_its_own_colour(page):
    ringside("flame", "--wall", "--", "sh", "-c", "exec sleep 0.3")
    page.open(Path("flame.html"))
    assert page.shares()["[blocked]"] > 0.5 and page.text("#whole-note") == "running and waiting"
    assert "waiting" in page.texts("#legend li")
    assert page.colours()["[blocked]"] == "waiting"
    assert "without --wall" in ringside("diff", "perf.data", server(), status=2).stderr


def test_the_picture_takes_filters_and_standard_input():
    boxes = picture("-i", server(), "--comms", "app")
    assert float(boxes["parse (app, 60 ms, 75.00%)"].get("width")) == pytest.approx(0.75 * 1168, abs=1)
    assert boxes["memcpy (libc.so.6, 10 ms, 12.50%)"].get("class") == "library"
    assert not any("save" in name for name in boxes)
    assert '"piped"' in ringside("flame", "-o", "-", input=b"main;piped 1\n").stdout


def test_nothing_to_show_is_said(page):
    assert "no sample matches" in ringside("flame", "-i", server(), "--comms", "nobody").stderr
    page.open(Path("flame.html"))
    page.press("ArrowUp", "i", "n")
    assert "no samples" in page.text("#status") and not picture("-i", "server", "--comms", "nobody")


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
        (["server"], 2, "give an input with -i"),
        (["--base", "absent", "--", "touch", "ran"], 1, "absent"),
        (["--", "./absent"], 127, "absent"),
    ]:
        assert message in ringside("flame", *arguments, status=status).stderr
    assert Path("flame.html").read_text() == "earlier" and not Path("ran").exists()
    assert Path("server").read_text() == Path("other").read_text()


def test_each_language_has_a_colour_and_is_in_the_legend_only_if_it_is_there(page):
    objects = {"Python": "[python]", "Java": "[java]", "JavaScript": "[javascript]", "program": "/bin/app"}
    stacks = [
        f"app 1 1.0: 1 cpu-clock:\n\t1 in{kind} ({path})\n\t2 main (/bin/app)\n\n" for kind, path in objects.items()
    ]
    for count in 1, len(objects):
        Path("stacks.txt").write_text("".join(stacks[:count]))
        kinds = list(objects)[:count]
        legend = ["program", "library", "kernel", *kinds[:3]]
        for scheme in "light", "dark":
            page.show("-i", "stacks.txt", scheme=scheme)
            assert [page.colours()[f"in{kind}"] for kind in kinds] == kinds
            assert page.texts("#legend li") == legend
        ringside("flame", "-i", "stacks.txt", "-o", "flame.svg")
        boxes = list(ElementTree.parse("flame.svg").iter(f"{SVG}rect"))
        assert [box.get("class") for box in boxes if box.get("width") == "10"] == legend
        assert set(kinds) <= {box.get("class") for box in boxes if len(box)}
