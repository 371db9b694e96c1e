"""One tab in Chromium or in Firefox, with the same few real inputs for both.

Playwright drives Debian's Chromium. It needs a patched Firefox, so Debian's is driven through WebDriver BiDi.
"""

import json
import os
import subprocess
import time
from base64 import b64decode
from contextlib import contextmanager
from itertools import count

from playwright.sync_api import sync_playwright
from websockets.sync.client import connect

from tests.reports.phantom import program

PAPER_CM = {"A4": (21.0, 29.7), "Letter": (21.59, 27.94)}
_SETTLED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done(0))))"
_LOADED = """new Promise(function wait(done) {
  document.querySelector("[aria-busy]") ? setTimeout(wait, 20, done) : done(0);
})"""
_KEYS = {"Tab": 4, "Enter": 6, "Shift": 8, "Control": 9, "End": 16, "Home": 17}
_KEYS |= {"ArrowLeft": 18, "ArrowUp": 19, "ArrowRight": 20, "ArrowDown": 21}
_FIREFOX_OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "fission.autostart": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "dom.w3c_touch_events.enabled": 1,
}


class Tab:
    """``faults`` gathers script errors, console messages and requests for anything but the page itself."""

    def __init__(self):
        self.faults, self.address = [], ""

    def open(self, path, size=(1366, 768)):
        self.address = path.as_uri()
        self._open(*size)
        self.js(f"Promise.race([{_LOADED}, new Promise((_, fail) => setTimeout(fail, 120000, 'never loaded'))])")
        return self

    def settle(self):
        self.js(_SETTLED)

    def _requested(self, address):
        if not address.startswith(("data:", "blob:", self.address)):
            self.faults.append(address)


class Chromium(Tab):
    def __init__(self, page):
        super().__init__()
        self.page, self.session = page, page.context.new_cdp_session(page)
        page.on("pageerror", self.faults.append)
        page.on("console", lambda message: self.faults.append(message.text))
        page.on("request", lambda request: self._requested(request.url))

    def _open(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})
        self.page.goto(self.address, timeout=120_000)

    def js(self, expression):
        return self.page.evaluate(expression)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def click(self, x, y):
        self.page.mouse.click(x, y)

    def wheel(self, x, y, deltas, *, control=False):
        # Stamped 16 ms apart, as a trackpad sends them, however busy the machine is.
        start = time.time()
        for number, delta in enumerate(deltas):
            event = {"type": "mouseWheel", "x": x, "y": y, "deltaX": 0, "deltaY": delta, "modifiers": 2 * control}
            self.session.send("Input.dispatchMouseEvent", event | {"timestamp": start + 0.016 * number})
        self.settle()

    def touch(self, *fingers):
        for number, points in enumerate([*zip(*fingers, strict=True), []]):
            kind = "touchStart" if number == 0 else "touchMove" if points else "touchEnd"
            touches = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(points)]
            self.session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
        self.settle()

    def pdf(self, paper):
        return self.page.pdf(format=paper)

    def screenshot(self):
        return self.page.screenshot()


class Firefox(Tab):
    def __init__(self, socket):
        super().__init__()
        self.socket, self.numbers = socket, count(1)
        self._ask("session.new", capabilities={})
        self.context = self._ask("browsingContext.create", type="tab")["context"]
        self._ask("session.subscribe", events=["log.entryAdded", "network.beforeRequestSent"], contexts=[self.context])

    def _ask(self, method, **params):
        self.socket.send(json.dumps({"id": next(self.numbers), "method": method, "params": params}))
        while (answer := json.loads(self.socket.recv(timeout=180)))["type"] == "event":
            if answer["method"] == "log.entryAdded":
                self.faults.append(answer["params"]["text"])
            else:
                self._requested(answer["params"]["request"]["url"])
        assert answer["type"] == "success", answer
        return answer["result"]

    def _open(self, width, height):
        self._ask("browsingContext.setViewport", context=self.context, viewport={"width": width, "height": height})
        self._ask("browsingContext.navigate", context=self.context, url=self.address, wait="complete")
        self.js("scrollTo(0, 0)")

    def js(self, expression):
        expression = f"Promise.resolve({expression}).then((value) => JSON.stringify(value ?? null))"
        done = self._ask("script.evaluate", expression=expression, target={"context": self.context}, awaitPromise=True)
        assert done["type"] == "success", done
        return json.loads(done["result"]["value"])

    def _act(self, *sources):
        self._ask("input.performActions", context=self.context, actions=sources)

    def _keys(self, kind, names):
        actions = [{"type": kind, "value": chr(0xE000 + _KEYS[name]) if name in _KEYS else name} for name in names]
        return {"type": "key", "id": "keys", "actions": actions}

    def _pointer(self, name, kind, points):
        first, *moves = ({"type": "pointerMove", "x": round(x), "y": round(y)} for x, y in points)
        actions = [first, {"type": "pointerDown", "button": 0}, *moves, {"type": "pointerUp", "button": 0}]
        return {"type": "pointer", "id": name, "parameters": {"pointerType": kind}, "actions": actions}

    def press(self, *keys):
        for names in ([key] if key == "+" else key.split("+") for key in keys):
            self._act(self._keys("keyDown", names))
            self._act(self._keys("keyUp", names))

    def click(self, x, y):
        self._act(self._pointer("mouse", "mouse", [(x, y)]))

    def wheel(self, x, y, deltas, *, control=False):
        turns = [{"type": "scroll", "x": round(x), "y": round(y), "deltaX": 0, "deltaY": delta} for delta in deltas]
        self._act(self._keys("keyDown", ["Control"] * control))
        self._act({"type": "wheel", "id": "wheel", "actions": turns})
        self._act(self._keys("keyUp", ["Control"] * control))
        self.settle()

    def touch(self, *fingers):
        self._act(*(self._pointer(f"finger {number}", "touch", points) for number, points in enumerate(fingers)))
        self.settle()

    def pdf(self, paper):
        size = dict(zip(("width", "height"), PAPER_CM[paper], strict=True))
        return b64decode(self._ask("browsingContext.print", context=self.context, page=size, shrinkToFit=False)["data"])

    def screenshot(self):
        return b64decode(self._ask("browsingContext.captureScreenshot", context=self.context)["data"])


@contextmanager
def chromium(_folder):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        yield Chromium(browser.new_page(offline=True, has_touch=True))
        browser.close()


@contextmanager
def firefox(folder):
    """It listens on loopback, on a port of its own choice, and writes that into its profile."""
    preferences = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _FIREFOX_OFFLINE.items())
    (folder / "user.js").write_text("".join(preferences))
    command = [program("firefox-esr"), "--headless", "--no-remote", "--profile", folder, "--remote-debugging-port", "0"]
    environment = os.environ | {"HOME": str(folder), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    server = folder / "WebDriverBiDiServer.json"
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 180
            while not (server.exists() and server.stat().st_size):
                assert process.poll() is None and time.monotonic() < deadline, "Firefox did not start"
                time.sleep(0.1)
            address = f"ws://127.0.0.1:{json.loads(server.read_text())['ws_port']}/session"
            with connect(address, proxy=None, max_size=None, open_timeout=120, ping_interval=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()
