"""Drives Chromium or Firefox through WebDriver BiDi. bench/pages.py uses this too."""

import base64
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import websocket  # type: ignore

PROGRAMS = {"chromium": "chromedriver", "firefox": "firefox-esr"}
CHROMIUM_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync""".split()
KEYS = {"Backspace": 3, "Tab": 4, "Enter": 6, "Shift": 8, "Control": 9, "Escape": 0xC}
KEYS |= {"ArrowLeft": 0x12, "ArrowUp": 0x13, "ArrowRight": 0x14, "ArrowDown": 0x15}
PATIENCE = 60

Point = tuple[float, float]


class Browser:
    def __init__(self, name: str) -> None:
        self.name = name
        self.home = tempfile.TemporaryDirectory(prefix="ringside-browser-", ignore_cleanup_errors=True)
        self.calls = 0
        self.events: list[dict[str, Any]] = []
        try:
            self.connect()
        except BaseException:
            self.close()
            raise

    def connect(self) -> None:
        home = Path(self.home.name)
        if self.name == "firefox":
            (home / "user.js").write_text('user_pref("network.dns.disabled", true);')
            arguments = ["--headless", "--no-remote", "--profile", str(home), "--remote-debugging-port", "0"]
            capabilities = {}
        else:
            flags = [*CHROMIUM_FLAGS, f"--user-data-dir={home}/data", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
            arguments = ["--port=0"]
            capabilities = {"goog:chromeOptions": {"args": flags}}
        with open(home / "log", "w") as log:
            self.process = subprocess.Popen(
                [PROGRAMS[self.name], *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=home,
                env={**os.environ, "HOME": str(home), "TMPDIR": str(home)},
                start_new_session=True,
            )
        deadline = time.monotonic() + PATIENCE
        while not (port := re.search(r"(?:ws://\S+:|successfully on port )(\d+)\D", (home / "log").read_text())):
            assert self.process.poll() is None and time.monotonic() < deadline, (home / "log").read_text()
            time.sleep(0.05)
        self.socket = websocket.create_connection(
            f"ws://127.0.0.1:{port[1]}/session", PATIENCE, suppress_origin=True, http_no_proxy=["127.0.0.1"]
        )
        self.call("session.new", capabilities={"alwaysMatch": capabilities})
        self.context = self.call("browsingContext.create", type="tab")["context"]
        self.call("session.subscribe", events=["log.entryAdded", "network.beforeRequestSent"], contexts=[self.context])

    def close(self) -> None:
        with self.home, self.process:
            os.killpg(self.process.pid, 9)

    def call(self, method: str, **parameters: Any) -> Any:
        self.calls += 1
        self.socket.send(json.dumps({"id": self.calls, "method": method, "params": parameters}))
        while (message := json.loads(self.socket.recv())).get("id") != self.calls:
            self.events.append(message)
        assert "result" in message, message
        return message["result"]

    def seen(self, method: str) -> list[Any]:
        """The events of one kind so far."""
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path: Path, fragment: str = "", width: int = 1280, height: int = 800) -> None:
        """Returns once the page has drawn its profile."""
        self.call("browsingContext.setViewport", context=self.context, viewport={"width": width, "height": height})
        # Without a new query, an address that differs only in its fragment would not be loaded again.
        url = f"{path.resolve().as_uri()}?{self.calls}{fragment}"
        self.call("browsingContext.navigate", context=self.context, url=url, wait="complete")
        self.wait_for("!document.body.hasAttribute('aria-busy')")

    def evaluate(self, expression: str) -> Any:
        answer = self.call(
            "script.evaluate",
            expression=f"Promise.resolve({expression}).then(value => JSON.stringify(value ?? null))",
            target={"context": self.context},
            awaitPromise=True,
        )
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def wait_for(self, condition: str) -> None:
        poll = f"function poll(done) {{ ({condition}) ? done() : setTimeout(poll, 5, done) }}"
        self.evaluate(f"new Promise({poll})")

    def act(self, kind: str, actions: list[dict[str, Any]]) -> None:
        self.call(
            "input.performActions", context=self.context, actions=[{"type": kind, "id": kind, "actions": actions}]
        )

    def press(self, *keys: str) -> None:
        """Each is a character, or a name such as "ArrowUp"."""
        values = [chr(0xE000 + KEYS[key]) if key in KEYS else key for key in keys]
        self.act("key", [{"type": kind, "value": value} for value in values for kind in ("keyDown", "keyUp")])

    def point(self, *path: Point, clicks: int = 0) -> None:
        """Moves to the first point. With more, it drags through them."""
        first, *rest = [{"type": "pointerMove", "x": round(x), "y": round(y)} for x, y in path]
        down, up = {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}
        self.act("pointer", [first, *([down, *rest, up] if rest else [down, up] * clicks)])
        # Otherwise a later click could count as this one's second.
        if clicks:
            self.call("input.releaseActions", context=self.context)

    def screenshot(self) -> bytes:
        return base64.b64decode(self.call("browsingContext.captureScreenshot", context=self.context)["data"])
