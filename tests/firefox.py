"""Drives Firefox through WebDriver BiDi, with the few methods of Playwright that the report's tests use.

Playwright itself needs a Firefox that it has patched. Clicks and keys go through the browser's real input.
"""

import itertools
import json
import shutil
import subprocess
import time
from contextlib import contextmanager

_TIMEOUT = 60
# A test needs no network, so Firefox is kept from calling home.
_PREFERENCES = {"network.dns.disabled": True, "network.proxy.type": 0}
_KEYS = {
    "Tab": "\ue004", "Enter": "\ue006", "Shift": "\ue008", "PageUp": "\ue00e", "PageDown": "\ue00f", "End": "\ue010",
    "Home": "\ue011", "ArrowLeft": "\ue012", "ArrowUp": "\ue013", "ArrowRight": "\ue014", "ArrowDown": "\ue015",
}  # fmt: skip
_MIDDLE = """node => {
    const middle = () => (box => [box.x + box.width / 2, box.y + box.height / 2])(node.getBoundingClientRect());
    if (!node.contains(document.elementFromPoint(...middle()))) node.scrollIntoView({block: "center"});
    return middle().map(Math.round);
}"""


def firefox_path():
    return next(filter(None, map(shutil.which, ("firefox-esr", "firefox"))), None)


def _until(action, what):
    deadline = time.monotonic() + _TIMEOUT
    while not (result := action()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


@contextmanager
def firefox(profile, faults):
    """Start Firefox with a new profile, and give its tab. Errors and logs of a page's script are added to `faults`."""
    from websockets.sync.client import connect

    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [firefox_path(), "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            announced = profile / "WebDriverBiDiServer.json"
            server = json.loads(_until(lambda: announced.exists() and announced.read_text(), "Firefox to start"))
            with connect(f"ws://127.0.0.1:{server['ws_port']}/session", proxy=None, open_timeout=_TIMEOUT) as socket:
                yield Tab(socket, faults)
        finally:
            process.terminate()


class Tab:
    def __init__(self, socket, faults):
        self._socket, self._faults, self._ids = socket, faults, itertools.count()
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._context = self._send("browsingContext.create", type="tab")["context"]
        self.keyboard = self

    def _send(self, method, **parameters):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": parameters}))
        while (message := json.loads(self._socket.recv(_TIMEOUT)))["type"] == "event":
            self._faults.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def set_viewport_size(self, size):
        self._send("browsingContext.setViewport", context=self._context, viewport=size)

    def goto(self, url):
        self._send("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def go_back(self):
        self._send("browsingContext.traverseHistory", context=self._context, delta=-1)

    def evaluate(self, expression):
        target, text = {"context": self._context}, f"JSON.stringify(({expression}) ?? null)"
        answer = self._send("script.evaluate", expression=text, target=target, awaitPromise=False)
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return json.loads(answer["result"]["value"])

    def wait_for_function(self, function):
        _until(lambda: self.evaluate(f"({function})()"), function)

    def perform(self, kind, actions):
        self._send(
            "input.performActions", context=self._context, actions=[{"type": kind, "id": kind, "actions": actions}]
        )

    def press(self, chord):
        keys = [_KEYS.get(key, key) for key in chord.split("+")]
        steps = [("keyDown", key) for key in keys] + [("keyUp", key) for key in reversed(keys)]
        self.perform("key", [{"type": step, "value": key} for step, key in steps])

    def locator(self, selector, has_text=""):
        return Locator(self, "[document.documentElement]").locator(selector, has_text)


class Locator:
    """`nodes` is a JavaScript expression for a list of elements, which is evaluated anew at each use."""

    def __init__(self, tab, nodes):
        self._tab, self._nodes = tab, nodes

    def _then(self, code):
        return Locator(self._tab, self._nodes + code)

    def locator(self, selector, has_text=""):
        found = self._then(f".flatMap(node => [...node.querySelectorAll({json.dumps(selector)})])")
        return found._then(f".filter(node => node.textContent.includes({json.dumps(has_text)}))")

    def get_by_role(self, role, name=""):
        assert role == "button"
        test = f"(node.ariaLabel ?? node.textContent).includes({json.dumps(name)})"
        return self.locator("button")._then(f".filter(node => node.checkVisibility() && {test})")

    def nth(self, index):
        return self._then(f".slice({index}).slice(0, 1)")

    @property
    def first(self):
        return self.nth(0)

    @property
    def last(self):
        return self.nth(-1)

    def evaluate_all(self, function):
        return self._tab.evaluate(f"({function})({self._nodes})")

    def count(self):
        return self.evaluate_all("nodes => nodes.length")

    def wait_for(self):
        assert _until(self.count, self._nodes) == 1, f"several elements match {self._nodes}"

    def evaluate(self, function, argument=None):
        self.wait_for()
        return self.evaluate_all(f"nodes => ({function})(nodes[0], {json.dumps(argument)})")

    def inner_text(self):
        return self.evaluate("node => node.innerText")

    def all_inner_texts(self):
        return self.evaluate_all("nodes => nodes.map(node => node.innerText)")

    def get_attribute(self, name):
        return self.evaluate("(node, name) => node.getAttribute(name)", name)

    def bounding_box(self):
        return self.evaluate("node => node.getBoundingClientRect()")

    def click(self):
        x, y = self.evaluate(_MIDDLE)
        clicks = [{"type": step, "button": 0} for step in ("pointerDown", "pointerUp")]
        self._tab.perform("pointer", [{"type": "pointerMove", "x": x, "y": y}, *clicks])

    def press(self, chord):
        self.evaluate("node => node.focus()")
        self._tab.press(chord)

    def fill(self, text):
        self.evaluate("(node, text) => (node.value = text, node.dispatchEvent(new Event('input')))", text)

    def select_option(self, *, index):
        self.evaluate("(node, index) => (node.selectedIndex = index, node.dispatchEvent(new Event('change')))", index)
