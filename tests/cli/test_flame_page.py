"""The flame page in each browser. test_flame.py has what the command writes, and runs under sanitizers too."""

import json
import re
from pathlib import Path

import perfdata
import pytest
import tracedata
from browser import PROGRAMS, Browser
from flames import ESCAPED, HOSTILE, LONG, MS, Recording, picture, server
from texts import write_folded, write_script
from tools import AS_USER, PARANOIA, counts, need, program, record, ringside, run

pytestmark = pytest.mark.unsanitized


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
            })))(document.getElementById("canvas"))"""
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

    def touch(self, label, clicks=0):
        box = self.boxes()[label]
        self.point((box["x"] + 10, box["y"] + 10), clicks=clicks)

    def find(self, selector, text=""):
        """The rectangle of the first such element that starts with the text."""
        return self.evaluate(
            f"""(found => (found.scrollIntoView({{ block: "nearest" }}), found.getBoundingClientRect()))(
                [...document.querySelectorAll({selector!r})].find(each => each.textContent.startsWith({text!r})))"""
        )

    def click(self, selector, text=""):
        found = self.find(selector, text)
        self.point((found["x"] + found["width"] / 2, found["y"] + found["height"] / 2), clicks=1)

    def await_search(self):
        self.wait_for("document.getElementById('matched').textContent !== 'Searching…'")

    def search(self, query):
        self.evaluate(
            f"""(field => (field.focus(), field.value = {json.dumps(query)}, field.dispatchEvent(new Event("input"))))(
                document.getElementById("search"))"""
        )
        self.await_search()
        return self.text("#matched")

    def table(self, selector="#rows"):
        rows = f"[...document.querySelectorAll('{selector} tr')]"
        return self.evaluate(f"{rows}.map(row => [...row.cells].map(cell => cell.textContent))")

    def tracks(self):
        return self.texts("#track-rows .name")

    def on_track(self, track, share, y=15):
        """The point that is so far along it."""
        found = self.find(f"#track-rows > :nth-child({track + 1}) canvas")
        return found["x"] + share * found["width"], found["y"] + y

    def track_colours(self, track, *shares):
        """The names of the colours at half of its height."""
        return self.evaluate(
            f"""(canvas => {list(shares)}.map(share => {{
                const pixel = canvas.getContext("2d").getImageData(share * canvas.width, 12, 1, 1).data.slice(0, 3);
                const colour = "#" + [...pixel].map(each => each.toString(16).padStart(2, "0")).join("");
                return ["running", "blocked", "preempted", "unusual", "marked"].find(name =>
                    getComputedStyle(document.body).getPropertyValue("--" + name).trim() === colour) ?? null;
            }}))(document.querySelectorAll("#track-rows canvas")[{track}])"""
        )

    def brightness(self):
        return int(re.search(r"\d+", self.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    def go_back(self):
        self.evaluate("new Promise(done => (addEventListener('popstate', () => done()), history.back()))")


@pytest.fixture(scope="session")
def browsers():
    started = {}
    yield started
    for each in started.values():
        each.close()


@pytest.fixture
def page(request, browsers):
    name = getattr(request, "param", "chromium")
    need(PROGRAMS[name])
    if name not in browsers:
        browsers[name] = Page(name)
    browser = browsers[name]
    browser.events.clear()
    yield browser
    assert not browser.seen("log.entryAdded")
    requests = [each["request"]["url"] for each in browser.seen("network.beforeRequestSent")]
    assert all(url.startswith(("data:", "blob:")) or "/flame.html" in url for url in requests)


# The other tests are of arithmetic, which does not depend on the browser.
in_each_browser = pytest.mark.parametrize("page", PROGRAMS, indirect=True)


def reported(*arguments):
    return json.loads(ringside("report", "--json", *arguments).stdout)["events"][0]["rows"]


def test_overloads_are_told_apart_as_in_a_report(page):
    record("--", program("overloads.cpp", compiler="g++"))
    rows = reported()
    expected = [row["self"]["percent"] for row in rows if row["symbol"] == "work"]
    page.show()
    shown = [float(row[0].rstrip("%")) for row in page.table() if row[4] == "work"]
    assert len(expected) == 2 and shown == pytest.approx(expected, abs=0.051)


@in_each_browser
def test_boxes_have_their_share_and_colour_and_a_click_zooms(page):
    page.show("-i", server())
    shares, colours = page.shares(), page.colours()
    assert [shares[name] for name in ("all", "main", "parse", "render", "page_fault")] == [1, 0.8, 0.6, 0.2, 0.2]
    assert [colours[name] for name in ("parse", "memcpy", "page_fault")] == ["program", "library", "kernel"]
    assert page.text("h1") == "app" and page.text("#whole") == "100 ms"
    page.touch("parse", clicks=1)
    assert page.shares() == {"all": 1, "main": 1, "parse": 1, "memcpy": 0.17}
    page.press("Escape")
    assert page.shares()["parse"] == 0.6


@in_each_browser
def test_a_double_click_zooms_to_the_box_that_was_under_it(page):
    page.show("-i", write_folded("stacks", {";".join(f"f{depth}" for depth in range(60)): 1, "other": 1}))
    box = page.boxes()["f9"]
    page.touch("f9", clicks=1)
    # A browser tells a double click by the clock, which a busy machine would upset.
    second = f"new MouseEvent('click', {{ detail: 2, clientX: {box['x'] + 10}, clientY: {box['y'] + 10} }})"
    page.evaluate(f"document.getElementById('graph').dispatchEvent({second})")
    assert page.text("#status").startswith("f9: ") and page.shares()["f9"] == 1


@in_each_browser
def test_a_spike_is_seen_and_selecting_it_gives_the_figures_of_report(page):
    recording = Recording()
    for names, start, end in ("main;parse", 0, 12000), ("main;render", 12000, 12300), ("main;parse", 12300, 30001):
        recording.run(7, names, start, end, 4)
    page.show("-i", recording.write())
    assert page.track_colours(0, 0.39, 0.405, 0.42) == ["running", "unusual", "running"]
    page.point(page.on_track(0, 0.405))
    assert page.texts("#tooltip dd") == ["100.0%", "render"]

    page.point(page.on_track(0, 0.397), page.on_track(0, 0.405), page.on_track(0, 0.413))
    rows = reported("--time", page.evaluate("document.getElementById('range').value"))
    for row, shown in zip(rows[:2], page.table()):
        assert shown[:2] == [f"{row['self']['percent']:.1f}%", f"{row['self']['period'] / 1e6:.0f} ms"]
    assert page.table()[0][1::3] == ["300 ms", "render"] and rows[0]["symbol"] == "render"
    assert page.shares()["render"] == pytest.approx(rows[0]["self"]["percent"] / 100, abs=0.01)

    page.press("z")
    assert page.track_colours(0, 0.02, 0.5) == ["running", "running"] and "12.1s" in page.texts("#axis span")
    page.click("#rows button", "render")
    assert page.track_colours(0, 0.02, 0.5) == ["running", "marked"]


@in_each_browser
def test_the_wheel_zooms_the_timeline_and_an_edge_of_the_range_can_be_moved(page):
    recording = Recording()
    recording.run(7, "main;parse", 0, 10001, 10)
    page.show("-i", recording.write(), fragment="#time=2s-4s")
    page.point(page.on_track(0, 0.4), page.on_track(0, 0.5), page.on_track(0, 0.6))
    start, end = page.text("#filters button").split("-")
    assert start == "2s" and float(end.rstrip("s")) == pytest.approx(6, abs=0.05)
    x, y = page.on_track(0, 0.5)
    wheel = f"new WheelEvent('wheel', {{ bubbles: true, ctrlKey: true, deltaY: -200, clientX: {x}, clientY: {y} }})"
    page.evaluate(f"document.getElementById('axis').dispatchEvent({wheel})")
    page.wait_for("location.hash.includes('window')")
    window = re.search(r"window=(.*)s-(.*)s", page.evaluate("location.hash")).groups()
    assert list(map(float, window)) == pytest.approx([2.5, 7.5], abs=0.05) and "1s" not in page.texts("#axis span")


def waiting_server():
    recording = Recording()
    recording.run(7, "main;parse", 0, 400)
    recording.wait(7, "main;parse", 400, 700)
    recording.wait(7, "main;render", 700, 1000, state=2)
    recording.wait(8, "render", 0, 1000)
    recording.span(7, b"request", 300, 800)
    recording.span(8, b"stuck", 500)
    recording.mark(8, b"full", 250)
    return recording.write(wall=True)


@in_each_browser
def test_a_wall_page_keeps_running_and_waiting_apart(page):
    page.show("-i", waiting_server())
    assert page.tracks() == ["app (7)", "app (7)", "writer (8)"] and page.colours()["[preempted]"] == "waiting"
    assert page.track_colours(1, 0.2, 0.5, 0.9) == ["running", "blocked", "preempted"]
    assert page.text("#whole-note") == "400 ms running, 1.60 s waiting" and "waiting" in page.texts("#legend li")
    assert page.texts("th")[:4] == ["Self running", "Self waiting", "Total running", "Total waiting"]
    parse, render = page.table()[:2]
    assert parse[:5] == ["20.0%", "15.0%"] * 2 + ["parse"] and render[:5] == ["", "65.0%"] * 2 + ["render"]
    page.touch("parse")
    assert page.texts("#tooltip dd") == ["35.0% · 700 ms (400 ms running, 300 ms waiting)"] * 2

    page.click("#range")
    page.press(*"350-750ms", "Enter")
    page.click("#blocked")
    rows = reported("--time", "350ms-750ms", "--state", "blocked", "--sort", "symbol")
    assert [row[0] for row in page.table()[:2]] == [f"{row['self']['percent']:.1f}%" for row in rows[:2]]
    assert [(row[1], row[4]) for row in page.table()[:2]] == [("400 ms", "render"), ("300 ms", "parse")]
    assert "without --wall" in ringside("diff", "perf.data", server(), status=2).stderr


@in_each_browser
def test_spans_and_marks_are_on_their_threads_track(page):
    page.show("-i", waiting_server())
    page.point(page.on_track(2, 0.25, 45))
    assert page.texts("#tooltip div, #tooltip dd") == ["full", "mark", "0.25s"]
    page.point(page.on_track(2, 0.9, 30))
    assert page.texts("#tooltip div, #tooltip dd") == ["stuck", "unfinished span", "0.5s", "500 ms"]
    page.point(page.on_track(1, 0.5, 30), clicks=1)
    assert page.texts("#filters button") == ["0.3s-0.8s", "app (7)"]
    assert page.text("#whole-note") == "100 ms running, 400 ms waiting, in the selection"


@in_each_browser
def test_the_address_holds_the_view(page):
    def view():
        page.await_search()
        checked = page.evaluate("[...document.querySelectorAll('#track-rows input')].map(each => each.checked)")
        return checked, page.shares(), page.table(), page.texts("#matched, #filters button, #details h2")

    page.show("-i", waiting_server())
    first = view()
    page.click("#track-rows .name", "writer")
    second = view()
    page.click("#filters button")
    page.point(page.on_track(1, 0.1), page.on_track(1, 0.8))
    page.press("i")
    page.touch("parse", clicks=1)
    page.search("ma & n|main")
    last, fragment = view(), page.evaluate("location.hash")
    for _ in range(5):
        page.go_back()
    assert view() == second and second[0] == [False, False, True]
    page.go_back()
    assert view() == first and first != last
    page.open(Path("flame.html"), fragment)
    assert view() == last
    page.open(Path("flame.html"), "#view=callers&time=9s-1s&threads=99&zoom=x.y&sort=99&state=%&function=")
    assert view() == first


@in_each_browser
def test_a_search_counts_each_sample_once_and_says_of_what(page):
    page.show("-i", server())
    assert page.search("memcpy") == "30.0% of the whole profile" and page.colours()["memcpy"] == "match"
    assert page.search("^(PARSE|parse|memcpy)$") == "80.0% of the whole profile"
    assert [row[4] for row in page.table()] == ["parse", "memcpy"]
    assert page.search("(") == "No match"
    page.click("#track-rows > :nth-child(2) .name")
    assert page.search("std::pair<int, long>") == "25.0% of the selection"


@in_each_browser
def test_no_expression_freezes_the_page(page):
    names = {f"{'std::map<int, long>, ' * 200}{n}::{'insert' if n % 2 else 'erase'}": 1 for n in range(40)}
    page.show("-i", write_folded("stacks", names | {"a" * 80: 40}))
    page.press("/", *"(a+)+b")
    page.press("Escape")
    assert page.text("#matched") == "" and page.search(".*map.*insert") == "25.0% of the whole profile"


@in_each_browser
def test_enter_goes_through_the_matches_from_the_widest(page):
    page.show("-i", write_folded("stacks", {"a;leaf": 2000, "b;leaf": 7999, "c;d;leaf": 1}))
    page.press("/", *"le.f")
    for expected in "1 of 3 · leaf: Total 80.0%", "2 of 3 · leaf: Total 20.0%", "3 of 3 · leaf: Total 0.01%":
        page.press("Enter")
        page.await_search()
        assert page.text("#status").startswith(expected) and "leaf" in page.shares()


@in_each_browser
def test_a_row_brings_its_widest_box_into_view(page):
    tower = ";".join(f"f{depth}" for depth in range(90))
    page.show("-i", write_folded("stacks", {f"{tower};hot": 50, "hot": 10, "other": 40}), width=700, height=600)
    page.click("#rows button", "hot")
    assert page.shares()["hot"] == 0.5 and 0 <= page.boxes()["hot"]["y"] < 580


@in_each_browser
def test_the_inverted_view_starts_from_self_time(page):
    page.show("-i", write_folded("stacks", {"main;a;leaf": 50, "main;b;leaf": 25, "main;c": 25}))
    page.click("#inverted")
    boxes, shares = page.boxes(), page.shares()
    assert [shares[name] for name in ("leaf", "a", "b", "c")] == [0.75, 0.5, 0.25, 0.25]
    assert boxes["all"]["y"] < boxes["leaf"]["y"] == boxes["c"]["y"] < boxes["a"]["y"]
    page.press("ArrowDown", "ArrowDown")
    assert page.text("#status").startswith("leaf: Self 75.0%")
    page.press("ArrowDown")
    assert page.text("#status").startswith("a: Self by this path 50.0%")


RECURSIVE = {"main;a;walk;walk;copy": 40, "main;b;walk;step;walk": 30, "main;b;walk;hash": 10, "main;copy": 20}


@in_each_browser
def test_a_function_has_its_callers_and_callees_merged(page):
    page.show("-i", write_folded("stacks", RECURSIVE))
    page.click("#rows button", "walk")
    assert page.texts("#details dd") == ["80.0% · 80", "30.0% · 30"]
    event = json.loads(ringside("report", "--callers", "walk", "--json", "-i", "stacks").stdout)["events"][0]
    for kind in "callers", "callees":
        assert page.table(f"#{kind}-list") == [[f"{row['total']['period']}.0%", row["symbol"]] for row in event[kind]]
    assert ["40.0%", "walk"] in page.table("#callers-list")
    page.click("#callers")
    assert page.shares() == {"walk": 1, "a": 0.5, "b": 0.5, "main": 0.5}
    page.click("#callers-list button", "b")
    page.click("#callees")
    assert page.shares() == {"b": 1, "walk": 0.75, "step": 0.75, "hash": 0.25}


def test_focus_ignore_and_hide_agree_with_report_and_recursion_folds(page):
    page.show("-i", write_folded("stacks", RECURSIVE))
    for key, option, name in ("f", "--focus", "b"), ("x", "--ignore", "hash"), ("h", "--hide", "walk"):
        page.click("#rows button", name)
        page.press(key)
        rows = reported("-i", "stacks", option, f"^{name}$")
        expected = {row["symbol"]: str(row["self"]["period"]) for row in rows if row["self"]["period"]}
        assert {row[4]: row[1] for row in page.table() if row[1]} == expected
        page.click("#filters button")
    page.press("Escape", "Escape", "r")
    assert page.texts("#labels div") == ["all", "main", "a", "b", "copy", "walk", "walk", "copy", "hash"]
    assert {row[4]: row[1] for row in page.table() if row[1]} == {"copy": "60", "walk": "30", "hash": "10"}


def test_a_function_has_its_hottest_lines_with_their_text(page):
    Path("app.c").write_text("int work(void) {\n\tsetup();\n\tloop(a < b);\n}\n")
    samples = [("", 2), ("", 3), ("", 3), ("\t1 loop (/bin/app)\n  loop.c:9\n", 3)]
    texts = [f"app 1 1.0: 1 cycles:\n{top}\t{line} work (/bin/app)\n  app.c:{line}\n\n" for top, line in samples]
    Path("stacks").write_text("".join(texts))
    page.show("-i", "stacks", "--source-dir", ".")
    page.click("#rows button", "work")
    assert page.table("#lines") == [["75.0%", "app.c:3 loop(a < b);"], ["25.0%", "app.c:2 setup();"]]


@in_each_browser
def test_the_table_sorts_and_several_threads_can_be_chosen(page):
    threads = ("app 7/7", "main;parse", 50), ("a 7/8", "save", 30), ("b 7/9", "main;load", 20)
    page.show("-i", write_script("three", *threads))
    assert page.table()[0] == ["50.0%", "50 ms", "50.0%", "50 ms", "parse", "app"]
    page.click("th button", "Total")
    assert [row[4] for row in page.table()] == ["main", "parse", "save", "load"]
    assert page.tracks() == ["app (7)", "app (7)", "a (8)", "b (9)"]
    page.click("#track-rows .name", "a (8)")
    page.click("#track-rows > :nth-child(4) input")
    assert page.shares() == {"all": 1, "save": 0.6, "main": 0.4, "load": 0.4}
    assert {row[4]: row[3] for row in page.table()} == {"save": "30 ms", "main": "20 ms", "load": "20 ms"}


def test_processes_stand_apart_and_a_crowd_of_them_can_be_filtered(page):
    page.show("-i", write_script("crowd", *((f"job{pid % 2} {pid}/{pid}", "main", 1) for pid in range(10, 410))))
    assert page.shares() == {"all": 1, "job0": 0.5, "job1": 0.5, "main": 0.5}
    page.click("#more-tracks")
    assert len(page.tracks()) == 401
    page.click("#track-filter")
    page.press(*"job1", "Enter")
    assert page.shares() == {"all": 1, "job1": 1, "main": 1} and page.texts("#filters button") == ["200 threads"]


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


def test_among_many_processes_the_busiest_of_a_range_comes_first(page):
    records = [perfdata.comm(pid, "job") for pid in range(1, 41)]
    records += [perfdata.sample(pid, 16, pid * MS, period=1000 * pid) for pid in range(1, 41)]
    perfdata.write(records)
    page.show()
    assert page.tracks()[:3] == ["All threads", "job (40)", "job (39)"]
    page.click("#range")
    page.press(*"5ms-7ms", "Enter")
    assert page.tracks()[1:4] == ["job (7)", "job (6)", "job (40)"]
    page.click("#track-order")
    assert page.tracks()[1:3] == ["job (1)", "job (2)"]


def test_it_follows_the_system_theme(page):
    page.call("emulation.setMediaFeaturesOverride", contexts=[page.context], features={"prefers-color-scheme": "dark"})
    try:
        page.show("-i", server())
        assert page.brightness() < 50 and page.colours()["parse"] == "program"
    finally:
        page.call("emulation.setMediaFeaturesOverride", contexts=[page.context], features=None)


def test_a_process_goes_by_its_command_line(page):
    records = []
    for pid, source in (1, "quick.c"), (2, "slow.c"):
        arguments = ["/usr/lib/gcc/cc1", "-quiet", "-imultiarch", "x86_64-linux-gnu", f"-DN={pid}", "-O2", source]
        records += [perfdata.comm(pid, "cc1", arguments=arguments, is_exec=True)]
        records += [perfdata.sample(pid, 16, time) for time in range(5, 5 + pid)]
    for pid in 3, 4:
        records += [perfdata.comm(pid, "worker", arguments=["server"], is_exec=True)]
        records += [perfdata.sample(pid, 16, time) for time in range(5, 5 + pid)]
    perfdata.write(records)
    page.show()
    assert page.tracks() == ["All threads", "worker (4)", "worker (3)", "cc1 slow.c …", "cc1 quick.c …"]
    page.click("#track-filter")
    page.press(*"-dn=1", "Enter")
    assert page.texts("#filters button") == ["cc1 (1)"]


@in_each_browser
def test_the_keyboard_is_enough(page):
    page.show("-i", server())
    page.press("ArrowUp", "ArrowUp", "ArrowUp", "ArrowRight")
    assert page.text("#status").startswith("render: Total 20.0%")
    page.press("Enter")
    assert page.shares()["render"] == 1
    page.press("Backspace", "/", *"fault", "Enter", "ArrowUp", "Enter")
    assert page.shares() == {"all": 1, "save": 1, "memcpy": 1, "page_fault": 1}


@in_each_browser
def test_a_narrow_diff_and_a_long_name_fit_in_light_and_dark(page):
    name = f"std::vector<{'std::pair<int,long>,' * 500}>::push_back"
    old, new = write_folded("o" * 200, {name: 10**12}), write_folded("new", {name: 10**15})
    page.show("--base", old, "-i", new, "--title", "t" * 300, width=360, height=640)
    assert page.brightness() > 200
    page.find("#graph")
    page.touch("std::vector<…>::push_back", clicks=1)
    page.press("t")
    page.touch("all")
    page.touch("std::vector<…>::push_back")
    tooltip = page.find("#tooltip")
    assert 0 < tooltip["left"] < tooltip["right"] < 360 and 0 < tooltip["top"] < tooltip["bottom"] < 640
    assert page.evaluate("document.documentElement.scrollWidth") <= 360 and page.find("th", "Function")["width"] > 100
    assert page.brightness() < 50 and page.colours()["all"] == "grew"


def test_a_base_colours_the_change(page):
    old = write_folded("old", {"v1;main;parse.isra.0": 300, "v1;main;render": 400, "v1;main;gone": 300})
    new = write_folded("new", {"v2;main;parse": 900, "v2;main;render": 420, "v2;main;gone": 0})
    page.show("--base", old, "-i", new)
    assert page.colours() == {"all": "grew", "main": "grew", "parse": "grew", "render": "other"}
    assert page.text("#whole") == "+320 (+32.0%)"
    assert [row[0] for row in page.table()[:3]] == ["+600 (+200.0%)", "−300 (gone)", "+20 noise"]
    page.press("w")
    assert page.colours()["gone"] == "shrank" and page.shares()["gone"] == 0.3


def test_one_more_heavy_sample_is_noise(page):
    for side, heavy in ("old", 4), ("new", 5):
        hits = (tracedata.hit("sched_waking", i, prio=prio) for i, prio in enumerate([1] * 4000 + [10**6] * heavy))
        Path(side).write_bytes(tracedata.stream(hits))
    page.show("--base", "old", "-i", "new", "--weight", "field:prio")
    assert set(page.colours().values()) == {"other"} and page.table()[0][0] == "+1,000,000 noise"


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


@in_each_browser
def test_hostile_names_stay_text(page):
    Path("stacks").write_bytes(b";".join(HOSTILE) + b" 1\n")
    page.show("-i", "stacks", "--title", "</title><b>")
    assert page.texts("#labels div")[1:] == ESCAPED and page.text("h1") == "</title><b>"
    page.touch(ESCAPED[0])
    assert page.text("#tooltip .name") == ESCAPED[0] and page.evaluate("window.hit") is None

    records = [perfdata.comm(1, b"</script>\n\xff"), perfdata.comm(2, "\uffff\"'"), perfdata.mmap(1, 0, 4096, "/<b>\n")]
    perfdata.write(records + [perfdata.sample(pid, 16, 5) for pid in (1, 1, 2)], path="<i>.data")
    page.show("-i", "<i>.data")
    assert page.tracks()[1] == r"</script>\x0a\xff (1)" and r"[<b>\x0a]" in page.shares()


@pytest.mark.statistical
def test_a_command_is_recorded_and_the_table_agrees_with_report(page):
    user = AS_USER if PARANOIA <= 2 else []
    run(*user, "ringside", "flame", "-e", "cpu-clock", "-F", "2000", "--", program("split.c"), 200, 3, status=3)
    page.open(Path("flame.html"))
    assert page.shares()["parse"] == pytest.approx(0.75, abs=0.1)
    sampled = counts()
    assert page.table()[0][0::4] == [f"{100 * sampled['[.] parse'] / sampled.total():.1f}%", "parse"]
    assert page.text("h1").endswith(" 200 3")


def test_nothing_to_show_is_said(page):
    assert "no sample matches" in ringside("flame", "-i", server(), "--comms", "nobody").stderr
    page.open(Path("flame.html"))
    page.press("ArrowUp", "i", "n", "c", "r", "Enter", "Backspace")
    assert "no samples" in page.text("#status")


def test_each_language_has_a_colour_and_is_in_the_legend_only_if_it_is_there(page):
    objects = {"Python": "[python]", "Java": "[java]", "JavaScript": "[javascript]", "program": "/bin/app"}
    for kinds in list(objects)[:1], list(objects):
        groups = [("app 1/1", f"main;in{kind} in {objects[kind]}", 1) for kind in kinds]
        page.show("-i", write_script("stacks", *groups))
        assert page.texts("#legend li") == ["program", "library", "kernel", *kinds[:3]]
    for _ in "light", "dark":
        colours = page.colours()
        assert [colours[f"in{kind}"] for kind in kinds] == kinds
        page.press("t")


def test_waiting_has_its_own_colour(page):
    """Waits for the disk would have boxes of the same name."""
    ringside("flame", "--wall", "--focus", "nanosleep", "--", "sh", "-c", "exec sleep 0.3")
    page.open(Path("flame.html"))
    assert page.shares()["[blocked]"] > 0.5 and "waiting" in page.text("#whole-note")
    assert page.colours()["[blocked]"] == "waiting"


def test_the_light_theme_keeps_each_kind_of_code_its_colour(page):
    page.show("-i", write_folded("stacks", {"main;parse": 1}))
    assert page.brightness() > 200 and page.colours()["parse"] == "program"
