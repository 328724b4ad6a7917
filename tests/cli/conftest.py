import fcntl
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import library
import pytest
import tools

CRASHES = pytest.StashKey()


def pytest_configure():
    """A shell's `&` and nohup leave these ignored. With a handler here, programs that tests start get the default."""
    for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if statistical := item.get_closest_marker("statistical"):
            item.add_marker(pytest.mark.flaky(**{"reruns": 2, "reruns_delay": 2, **statistical.kwargs}))
        if item.get_closest_marker("unsanitized") and library.sanitizer_flags():
            item.add_marker(pytest.mark.skip("a sanitizer brings its own allocator, mappings and libraries"))
        if item.get_closest_marker("slow") and library.sanitizer_flags():
            item.add_marker(pytest.mark.skip("slow, and quicker tests run the same code under the sanitizer"))


@pytest.fixture(scope="session", autouse=True)
def shared_folder():
    """Holds ringside and the built programs, where an ordinary user can reach them too."""
    with tempfile.TemporaryDirectory(prefix="ringside-tests-") as name:
        os.chmod(name, 0o755)
        tools.SHARED = Path(name)
        shutil.copy(os.environ.get("RINGSIDE", tools.ROOT / "build" / "ringside"), name)
        os.environ["PATH"] = f"{name}:{os.environ['PATH']}"
        # A sanitizer's report must not pass for one of our own exit codes.
        for sanitizer in "ASAN", "UBSAN", "TSAN":
            os.environ[f"{sanitizer}_OPTIONS"] = f"exitcode={tools.SANITIZER_STATUS}:halt_on_error=1:handle_sigbus=0"
        os.environ.pop("DEBUGINFOD_URLS", None)
        os.environ.setdefault("RUSTUP_HOME", str(Path.home() / ".rustup"))
        yield


@pytest.fixture(autouse=True)
def folder(shared_folder, monkeypatch):
    """Each test has a folder of its own, which is also its home, so perf's cache starts empty."""
    path = Path(tempfile.mkdtemp(dir=tools.SHARED))
    path.chmod(0o777)
    monkeypatch.chdir(path)
    monkeypatch.setenv("HOME", str(path))
    yield path
    shutil.rmtree(path)


@pytest.fixture(autouse=True)
def share_of_the_host(request, tmp_path_factory):
    """A test that waits to be alone holds the queue, so no other starts meanwhile."""
    for_all_workers = tmp_path_factory.getbasetemp().parent
    with open(for_all_workers / "turn", "w") as turn:
        with open(for_all_workers / "queue", "w") as queue:
            fcntl.flock(queue, fcntl.LOCK_EX)
            fcntl.flock(turn, fcntl.LOCK_EX if request.node.get_closest_marker("alone") else fcntl.LOCK_SH)
        yield


@pytest.fixture
def start(request):
    """Starts processes in the background, and ends those that still run when the test is over. None may crash."""
    started = []

    def starter(*command, **options):
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        started.append(subprocess.Popen(list(map(str, command)), **{"start_new_session": True, **pipes, **options}))
        return started[-1]

    yield starter
    statuses = [process.poll() for process in started]
    for process in started:
        try:
            os.killpg(process.pid, 9)
        except ProcessLookupError:
            pass
        with process:
            pass
    # Kept with the test, so that a crash on its first try fails a second one too.
    crashes = request.node.stash.setdefault(CRASHES, [])
    for process, status in zip(started, statuses):
        if status and tools.has_crashed(128 - status if status < 0 else status):
            crashes.append(f"{process.args} gave {status}")
    if crashes:
        raise RuntimeError(crashes)
