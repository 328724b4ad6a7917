import os
import re
import shlex
import signal
import time
from pathlib import Path

import perfdata
import pytest
from tools import AS_USER, counts, need, needs_paranoia_2, needs_root, perf, program, record, ringside, run, wait_until

QUICKLY = ["-e", "cpu-clock", "-d", "0.1"]


class Terminal:
    """A shell in a tmux server of its own."""

    def __init__(self):
        self.tmux("new-session", "-d", "-x", 120, "-y", 30, "env HISTFILE= PS1='ready> ' LC_ALL=C.UTF-8 bash --norc")

    def tmux(self, *arguments):
        environment = {**os.environ, "TMUX_TMPDIR": os.getcwd()}
        return run("tmux", "-u", "-f", "/dev/null", "-L", "test", *arguments, env=environment).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def start(self, *command, after=""):
        self.press("clear; " + shlex.join(map(str, command)) + after, "Enter")

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def wait_for(self, pattern):
        deadline = time.monotonic() + 30
        while not (found := re.search(pattern, screen := self.screen(), re.M)):
            assert time.monotonic() < deadline, f"no {pattern!r} in:\n{screen}"
            time.sleep(0.02)
        return found

    def wait_for_none(self, text):
        """A large change reaches the terminal in pieces, so the end of the last screen may still show."""
        self.wait_for(rf"(?s)\A(?!.*{re.escape(text)})")

    def wait_for_first(self, name):
        return self.wait_for(rf"Self .*\n +([\d.]+)% .* {name}( |$)")

    def is_restored(self):
        return self.tmux("display", "-p", "#{alternate_on}#{cursor_flag}#{keypad_cursor_flag}") == "010\n"


@pytest.fixture
def terminal(folder):
    need("tmux")
    terminal = Terminal()
    yield terminal
    terminal.tmux("kill-server")


def start_phases(start, *arguments):
    process = start(program("phases.c"), *arguments)
    assert process.stdout.readline().startswith("started")
    return process


@pytest.mark.threaded
def test_the_hot_function_comes_first_and_a_change_of_phase_is_followed(terminal, start):
    phases = start_phases(start)
    roomy_rings = ["-F", 250, "-m", "8M"]
    terminal.start("ringside", "top", *QUICKLY, *roomy_rings, "-p", phases.pid, after="; echo status $?")
    terminal.wait_for_first("early")
    terminal.wait_for(rf"cpu-clock(:u)? of process {phases.pid} +[1-9][\d,]* samples/s, 0 lost")

    terminal.press("p")
    terminal.wait_for("PAUSED")
    frozen = terminal.screen()
    phases.send_signal(signal.SIGUSR1)
    time.sleep(0.4)
    assert terminal.screen() == frozen and " late " not in frozen
    terminal.press("p")
    terminal.wait_for_first("late")

    terminal.press("q")
    terminal.wait_for("status 0")
    assert terminal.is_restored() and phases.poll() is None


@pytest.fixture(scope="module")
def recording(shared_folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("top") / "phases.data"
    record("-e", "cpu-clock:u", "-F", 2000, "-o", path, "--", "timeout", 0.5, program("phases.c"), status=124)
    return path


def test_a_function_is_annotated_from_the_browser_as_by_annotate(terminal, recording):
    shares = re.findall(r"(?m)^ *([\d.]+)%", ringside("annotate", "-i", recording, "early").stdout)
    terminal.start("ringside", "report", "--tui", "-i", recording)
    terminal.wait_for_first("early")
    terminal.press("a")
    terminal.wait_for(rf"(?s)^ *{max(shares, key=float)}%.*Esc back  Tab next hottest")
    terminal.press("Tab", "End", "Right", "Left", "Left")
    terminal.wait_for_first("early")
    terminal.press("2", "a")
    terminal.wait_for("Only a function can be annotated")


def test_keys_sort_search_zoom_and_open_calls_in_a_recording(terminal, recording):
    by_symbol = counts("symbol", "-i", recording)
    terminal.start("ringside", "report", "--tui", "-i", recording)
    share = float(terminal.wait_for_first("early")[1])
    assert share == pytest.approx(100 * by_symbol["[.] early"] / sum(by_symbol.values()), abs=0.01)

    terminal.press("Enter")
    terminal.wait_for(r"Callers\n.* step .*\n\n Callees\n.* spin \(inlined\)")
    terminal.press("Down", "Enter")
    terminal.wait_for(r"Callers\n.* main .*\n\n Callees\n.* early ")
    terminal.press("Left", "Left", "s")
    terminal.wait_for(r"Self .*\n +0\.00% +[\d.]+% ")
    terminal.press("s", "s", "/", "CHO", "Enter")
    terminal.wait_for(r"Search: CHO\n.*\n.* chore .*\n\n")
    terminal.press("t", "Left")
    terminal.wait_for(r"Thread: helper \(\d+\), [\d.]+% of all$")
    terminal.wait_for_none(" early ")
    terminal.press("Left", "2", "/", "libc", "Enter", "Enter")
    terminal.wait_for(r"Library: libc.so.6\n.*\n(.* libc.so.6 .*\n){3}")
    terminal.wait_for_none(" chore ")
    terminal.press("d", "5")
    terminal.wait_for_first(r"phases \(\d+\)")
    terminal.press("?")
    terminal.wait_for("zoom to this row's library")


def test_it_fits_any_size(terminal, recording):
    terminal.start("ringside", "report", "--tui", "-i", recording)
    terminal.wait_for_first("early")
    for columns, lines in (1, 1), (5, 2), (300, 80), (12, 3):
        terminal.tmux("resize-window", "-x", columns, "-y", lines)
        terminal.press("?", "Down", "q", "Enter", "End", "Left", "Home")
    terminal.tmux("resize-window", "-x", 30, "-y", 6)
    terminal.wait_for(r"Self +Function\n +[\d.]+% +early\n.*\n.*\n \? help")


def test_the_terminal_is_restored_on_ctrl_z_and_on_signals(terminal, recording):
    terminal.start("ringside", "top", *QUICKLY, "--", program("phases.c"))
    terminal.wait_for_first("early")
    assert "started as" not in terminal.screen()
    terminal.press("C-z")
    terminal.wait_for("Stopped")
    assert terminal.is_restored()
    terminal.press("fg", "Enter")
    terminal.wait_for_first("early")
    terminal.press("C-c")
    command = terminal.wait_for(r"started as (\d+)")[1]
    assert terminal.is_restored() and not Path("/proc", command).exists()

    for number in signal.SIGTERM, signal.SIGUSR1:
        script = 'stty -g > before; sh -c \'echo $$ > pid; exec "$@"\' sh "$@"; stty -g > after; echo ended $?'
        terminal.start("sh", "-c", script, "sh", "ringside", "report", "--tui", "-i", recording)
        terminal.wait_for_first("early")
        os.kill(int(Path("pid").read_text()), number)
        terminal.wait_for("^ended 0")
        assert terminal.is_restored() and Path("before").read_text() == Path("after").read_text()


def test_hostile_names_stay_text(terminal):
    names = [b"\x1b[2J\x1b]0;x\x07", b"a\nb\xff", "漢字漢字".encode(), "x\u202ey".encode()]
    records = [perfdata.comm(pid, name) for pid, name in enumerate(names, 1)]
    perfdata.write(records + [perfdata.sample(pid, 0x1000, 5) for pid in range(1, 5)])
    terminal.start("ringside", "report", "--tui", "--sort", "comm")
    terminal.wait_for("漢字漢字")
    for shown in r"\x1b[2J\x1b]0;x\x07", r"a\x0ab\xff", r"x\xe2\x80\xaey":
        terminal.wait_for(re.escape(shown))
    terminal.tmux("resize-window", "-x", 16, "-y", 10)
    terminal.wait_for("^  25.00%  漢…字$")


def tables(text):
    return [block.splitlines() for block in text.strip().split("\n\n")]


def test_plain_refreshes_stop_after_a_count(start):
    phases = start_phases(start, "a\x1b[2J\nb")
    done = ringside("top", "--stdio", "-e", "cpu-clock", "-d", 0.2, "--count", 3, "-E", 50, "-p", phases.pid)
    assert len(tables(done.stdout)) == 3 and "\x1b" not in done.stdout
    assert re.fullmatch(r" +[\d.]+% +[\d.]+% +phases +phases +\[\.\] early", tables(done.stdout)[-1][2])
    assert re.search(r"a\\x1b\[2J\\x0ab +phases +\[\.\] chore", done.stdout)


def test_inlined_functions_are_shown_unless_left_out():
    command = ["-e", "cpu-clock", "-d", 60, "-E", 50, "--", program("split.c"), 100, 0]
    assert re.search(r"^ +0\.00% +[1-9]\d+\.\d+% .* spin \(inlined\)$", ringside("top", *command).stdout, re.M)
    without = ringside("top", "--no-inline", *command).stdout
    assert "parse" in without and "(inlined)" not in without


def test_a_command_that_ends_gives_its_last_table_and_its_status():
    done = run(*AS_USER, "ringside", "top", "-e", "cpu-clock", "-d", 60, "--", program("split.c"), 100, 7, status=7)
    assert [row.split()[-1] for row in tables(done.stdout)[0][2:4]] == ["parse", "render"]


def test_jit_code_is_named_as_its_map_grows(start):
    code = """if True:
        import ctypes, mmap, os, sys
        page = mmap.mmap(-1, 4096, prot=7, flags=mmap.MAP_PRIVATE)
        page.write(bytes.fromhex("b900001000ffc975fcc3").ljust(16) * 2)
        base, path = ctypes.addressof(ctypes.c_char.from_buffer(page)), f"/tmp/perf-{os.getpid()}.map"
        for address, name in (base, "first"), (base + 16, "second"):
            with open(path, "a") as names:
                names.write(f"{address:x} 10 {name}\\n")
            while not os.path.exists(name):
                ctypes.CFUNCTYPE(None)(address)()
        os.unlink(path)
    """
    if os.uname().machine != "x86_64":
        pytest.skip("needs x86-64")
    top = start("ringside", "top", *QUICKLY, "-E", 1, "--", "/usr/bin/python3", "-c", code)
    for name in "first", "second":
        wait_until(lambda: top.stdout.readline().endswith(f"[.] {name}\n"))
        Path(name).touch()
    assert top.wait(30) == 0


def test_lost_samples_are_counted(start):
    phases = start_phases(start)
    top = start("ringside", "top", *QUICKLY, "-F", 10000, "-m", 1, "--call-graph", "fp", "-p", phases.pid)
    top.stdout.readline()
    top.send_signal(signal.SIGSTOP)
    time.sleep(0.2)
    top.send_signal(signal.SIGCONT)
    wait_until(lambda: re.search(r", [1-9][\d,]* lost", top.stdout.readline()))


@needs_root
def test_without_a_target_it_shows_the_whole_machine(start):
    phases = start_phases(start)
    done = ringside("top", *QUICKLY, "--call-graph", "none", "--count", 3, "--sort", "tgid", "-E", 1000)
    assert "of the whole machine" in done.stdout and f"phases ({phases.pid})" in done.stdout


@needs_paranoia_2
def test_a_user_who_may_not_see_the_machine_is_told_what_to_do():
    done = run(*AS_USER, "ringside", "top", status=1)
    assert "perf_event_paranoid" in done.stderr and "ringside top -p PID" in done.stderr


def test_what_it_cannot_do_is_refused(recording):
    assert "-d needs" in ringside("top", "-d", 0, status=2).stderr
    assert "--sort cpu is not supported" in ringside("top", "--sort", "cpu", status=2).stderr
    assert "needs a terminal" in ringside("report", "--tui", "-i", recording, status=1).stderr


ASKS = ["-g", "-e", "syscalls:sys_enter_getppid"]


def top_rows(*flags):
    """The share and the samples of each function's own time. The only table is the last, so nothing has faded."""
    text = ringside("top", "-n", "-d", 1000, "--no-children", *flags, "--", program("asker.c")).stdout
    return {
        name: (float(share), int(count))
        for share, count, name in re.findall(r"(?m)^ +([\d.]+)% +([1-9]\d*) .* (\S+)$", text)
    }


def report_rows(tool, *flags):
    text = tool("report", "--stdio", "-n", "--no-children", "-g", "none", "--sort", "symbol", *flags).stdout
    return {
        name: (float(share), int(count))
        for share, count, name in re.findall(r"(?m)^ +([\d.]+)% +(\d+) +\[.\] (\S+)", text)
    }


@needs_root
def test_filters_choose_what_they_do_in_a_report():
    record(*ASKS, program("asker.c"))
    perfs = ["--comms", "asker", "--dsos", "libc.so.6", "--symbols", "syscall,main"]
    assert top_rows(*ASKS, *perfs) == report_rows(perf, *perfs) == {"syscall": (30, 3)}
    for flags in "--comms other", "--focus asker.c --ignore by_number", "--focus renamed --hide libc":
        assert top_rows(*ASKS, *flags.split()) == report_rows(ringside, *flags.split()), flags
    assert "main" not in ringside("top", "-d", 1000, *ASKS, "--max-stack", 2, program("asker.c")).stdout


@needs_root
def test_samples_in_the_kernel_or_in_user_code_are_hidden():
    events = ["-e", "syscalls:sys_enter_getppid,task:task_rename", "--call-graph", "none"]
    record(*events, program("asker.c"))
    in_user_code, in_kernel = top_rows(*events, "-K"), top_rows(*events, "--hide_user_symbols")
    assert sorted(in_user_code.values()) == [(30, 3), (70, 7)]
    assert [share for share, _ in in_kernel.values()] == [100]
    assert in_user_code | in_kernel == report_rows(perf)
    assert "every sample" in ringside("top", "-K", "-U", "true", status=2).stderr


@needs_root
def test_u_shows_the_processes_of_one_user(start):
    uid = 4_000_000 + os.getpid()
    theirs = start("setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", program("phases.c"))
    theirs.stdout.readline()
    start_phases(start)
    top = start("ringside", "top", *QUICKLY, "--call-graph", "none", "-u", uid, "--sort", "tgid")
    lines = []
    wait_until(lambda: lines.append(top.stdout.readline()) or "phases (" in lines[-1], pause=0)
    assert re.match(rf" +100.00% .*phases \({theirs.pid}\)", lines[-1]) and f"of user {uid}" in "".join(lines)
