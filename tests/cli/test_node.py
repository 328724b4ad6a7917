"""JavaScript has names with no flags, Node leaves no file behind, and no program is harmed for that."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from tools import (
    AS_USER,
    PROGRAMS,
    ROOT,
    counts,
    folded,
    need,
    needs_root,
    perf_samples,
    record,
    ringside,
    run,
    samples,
    share,
    wait_until,
)

FLAGS = "--perf-basic-prof --interpreted-frames-native-stack"
OUR_FLAGS = "--interpreted_frames_native_stack --perf_basic_prof"
CHURNS = r";churn(;|$)"


@pytest.fixture(autouse=True)
def app(folder, monkeypatch):
    need("node")
    monkeypatch.delenv("NODE_OPTIONS", raising=False)
    shutil.copy(PROGRAMS / "tiers.js", "app.js")
    Path("elsewhere").mkdir()
    Path("elsewhere").chmod(0o777)


@pytest.fixture(params=["node", "node20", "node22", "node24"])
def node(request):
    path = (ROOT / "build" / "runtimes" / request.param / "bin" / "node").resolve()
    if request.param != "node" and not path.exists():
        pytest.skip(f"needs {request.param}; see scripts/runtimes")
    return "node" if request.param == "node" else path


def script(name, text):
    Path(name).write_text(text)
    Path(name).chmod(0o755)
    return f"./{name}"


def map_of(output):
    return Path(f"/tmp/perf-{output.split()[0]}.map")


def left_behind(output):
    return [*Path().rglob("isolate-*"), *filter(Path.exists, [map_of(output)])]


def is_named(*arguments):
    return any(re.search(CHURNS, stack) for stack in folded(*arguments))


@pytest.mark.parametrize("mode", ["main", "worker", "child"])
def test_javascript_is_named_and_no_file_is_left(node, mode):
    done = record("--", node, "app.js", mode)
    assert share(folded(), r"(;_start|;start_thread);.*anonymous@app\.js:1", among=CHURNS) > 0.9
    assert not any("JS:" in stack for stack in folded())
    assert not left_behind(done.stdout) and "no names" not in done.stderr


def test_an_ordinary_user_gets_one_row_for_each_function_and_a_file_that_perf_reads():
    done = run(*AS_USER, "ringside", "record", "-e", "cpu-clock", "--", "node", "--no-opt", "app.js")
    if "which is another user's" in done.stderr:
        pytest.skip("needs a /tmp without other users' perf maps")
    assert not left_behind(done.stdout)
    Path("app.js").unlink()
    assert "[.] churn app.js:5" in counts("symbol,srcline", "--dsos", "[javascript]")
    for inputs in ["-i", "perf.data"], ["-i", "perf.data", "-i", shutil.copy("perf.data", "copy.data")]:
        report = ringside("report", "--children", "--sort", "dso,symbol", "--percent-limit", "0", *inputs).stdout
        assert len(re.findall(r"\[javascript\] +\[\.\] churn\b", report)) == 2
    assert perf_samples() == samples()


def test_paths_and_names_may_have_spaces():
    Path("my app.mjs").write_text(
        "({ 'a b'() { const end = process.cpuUsage().user + 1e5;\n"
        "while (process.cpuUsage().user < end) for (let i = 0; i < 1e6; i++); } })['a b']()"
    )
    record("--", "node", "my app.mjs")
    assert any(re.match(r"\[\.\] a b my(%20| )app.mjs:1$", row) for row in counts("symbol,srcline"))


@pytest.mark.parametrize("how", ["line", "script", "shebang", "npm"])
def test_it_is_found_behind_a_shell_or_npm(how):
    Path("package.json").write_text('{"scripts": {"start": "node app.js"}}')
    command = {
        "line": ["sh", "-c", "cd elsewhere && node ../app.js; true"],
        "script": [script("start", "#!/bin/sh\nnode app.js\n")],
        "shebang": [script("tool", "#!/usr/bin/env node\nrequire('./app.js')\n")],
        "npm": ["npm", "--offline", "--no-update-notifier", "--silent", "start"],
    }[how]
    need(command[0])
    done = record("--", *command)
    assert is_named() and not left_behind(done.stdout)


@needs_root
def test_it_is_named_in_a_container():
    line = "mount -t tmpfs none /tmp && cd /tmp && node - && ls"
    program = Path("app.js").read_bytes()
    done = record("--", "unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", line, input=program)
    assert is_named() and ".map" not in done.stdout and "isolate" not in done.stdout


@pytest.mark.threaded
def test_top_and_a_flight_recording_name_it(start):
    top = start("ringside", "top", "--stdio", "-d", "0.2", "--", "node", "app.js", "linger")
    assert any("churn" in line for line in top.stdout)
    top.terminate()
    top.wait()
    done = record("--last", "1m", "--", "node", "app.js")
    assert is_named("-i", max(Path().glob("perf.data*"))) and not left_behind(done.stdout)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_file_is_left_when_the_recording_is_cut_short(start, number):
    recorder = start("ringside", "record", "--", "node", "app.js", "linger")
    said = recorder.stdout.readline()
    wait_until(lambda: not left_behind(said))
    recorder.send_signal(number)
    # Our own SIGKILL is no crash.
    recorder.wait()
    recorder.returncode = 0
    assert not left_behind(said) and (number == signal.SIGKILL or is_named())


def test_a_child_that_outlives_the_recording_leaves_no_file(start):
    recorder = start("ringside", "record", "--", "sh", "-c", "node app.js linger & read line")
    said = recorder.stdout.readline()
    print(file=recorder.stdin, flush=True)
    assert recorder.wait() == 0 and is_named() and not left_behind(said)
    os.kill(int(said.split()[0]), 0)


def test_the_users_options_are_kept(monkeypatch):
    monkeypatch.setenv("NODE_OPTIONS", '--title="a b"')
    assert (
        record("--", "node", "-p", "process.title + process.env.NODE_OPTIONS").stdout
        == f'a b{OUR_FLAGS} --title="a b"\n'
    )


@pytest.mark.parametrize("where", ["command", "variable", "child", "child's variable"])
def test_the_users_own_map_stays_and_keeps_its_names(where, monkeypatch):
    if where == "variable":
        monkeypatch.setenv("NODE_OPTIONS", "--perf_basic_prof")
    options = "execArgv: ['--perf-basic-prof']" if where == "child" else f"env: {{NODE_OPTIONS: '{FLAGS}'}}"
    Path("parent.js").write_text(f"require('child_process').fork('app.js', {{{options}}})")
    words = {"command": ["--perf-basic-prof", "app.js"], "variable": ["app.js"]}.get(where, ["parent.js"])
    said = record("--", "node", *words).stdout
    map_of(said).unlink()
    assert [path.name.split("-")[2] for path in Path().glob("isolate-*")] == [said.split()[0]]
    assert any(re.search(r"JS:.churn .*app\.js:5", stack) for stack in folded())


def test_the_users_own_log_stays():
    Path("isolate-0x1-1-v8.log").touch()
    said = record("--", "node", "--prof", "app.js").stdout
    assert len(list(Path().glob("isolate-*"))) == 2 and not map_of(said).exists() and is_named()


@pytest.mark.parametrize(
    "words",
    [
        ["--", "env"],
        ["--", "sh", "-c", "env"],
        ["--", "./mentions"],
        ["--no-node-options", "--", "sh", "-c", "env # node"],
    ],
)
def test_other_commands_get_no_options(words):
    script("mentions", "#!/bin/sh\n# Nothing here needs node\nenv\n")
    assert "NODE_OPTIONS" not in record(*words).stdout


def test_the_options_can_be_forced():
    assert f"NODE_OPTIONS={OUR_FLAGS}\n" in record("--node-options", "--", "env").stdout


@pytest.mark.parametrize("line", ["cd locked && exec {} node -p 1", "exec {} sh -c 'cd locked && node -p 1'"])
def test_a_read_only_folder_does_not_put_the_log_on_standard_output(line):
    Path("locked").mkdir(0o555)
    done = run(*AS_USER, "sh", "-c", line.format(f"ringside record -o {Path.cwd()}/perf.data --"))
    assert done.stdout == "1\n" and "could not write its log" in done.stderr


@needs_root
def test_a_read_only_tmp_does_not_abort_it():
    line = 'mount --bind /tmp /tmp && mount -o remount,bind,ro /tmp && exec "$@"'
    done = run("unshare", "--mount", "sh", "-c", line, "sh", "ringside", "record", "-o", "-", "--", "node", "-p", "6*7")
    assert "42\n" in done.stderr and "could not write its map" in done.stderr


@needs_root
def test_another_users_map_does_not_abort_it():
    plant = "mount -t tmpfs none /tmp && cd /tmp && for pid in $(seq 40); do : > perf-$pid.map; done"
    with open(shutil.which("ringside"), "rb") as binary:
        command = [*AS_USER, "/proc/self/fd/0", "record", "--", "node", "-p", "1"]
        namespaces = ["unshare", "--mount", "--pid", "--fork", "--mount-proc"]
        done = run(*namespaces, "sh", "-c", f'{plant} && exec "$@"', "sh", *command, stdin=binary)
    assert done.stdout == "1\n" and "another user's" in done.stderr


@pytest.mark.parametrize("name, reason", [("node", "may refuse"), ("electron", "under ./electron")])
def test_a_binary_that_may_refuse_the_flags_gets_none(name, reason):
    shutil.copy(shutil.which("env"), name)
    done = record("--", f"./{name}", "RUNTIME=node")
    assert "NODE_OPTIONS" not in done.stdout and reason in done.stderr


def test_attaching_says_which_flags_to_start_it_with(start):
    target = start("node", "-e", "console.log(); for (;;);")
    target.stdout.readline()
    wait_until(lambda: FLAGS in record("-p", target.pid, "--", "sleep", "0.2").stderr)


@pytest.mark.statistical
def test_stacks_of_the_typescript_compiler_are_whole():
    need("tsc")
    record("--", "tsc", "--project", ROOT / "src" / "view" / "web" / "page" / "jsconfig.json")
    assert share(folded(), r"\[truncated\]|\[JIT\]") < 0.015


def test_doctor_says_what_each_language_needs():
    said = ringside("doctor").stdout
    assert all(words in said for words in ["a process's memory", "3.11 to 3.14", "17, 21 and 25", FLAGS])
