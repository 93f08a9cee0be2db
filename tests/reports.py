"""What the tests and the benchmark of `report` share: inputs, a reader of the file, and a browser."""

import base64
import json
import shutil
from contextlib import contextmanager
from html.parser import HTMLParser

from e5tools.e5.writer import FunctionSpec, OperationSpec
from tests import builders, cache_trees

KINDS = ("AneInference", "Cast", "BnnsCpuInference")
MARKUP = '</script><img src=x onerror="window.ran=1"><!--{{7*7}}'
CONTROLS = "a\x1b[31m\u202eb\x00\u2028"


def chain(operations):
    """An E5 of about 650 bytes for each operation."""
    tensors = [builders.tensor(f"t{number}", 2, 1 + number % 200) for number in range(operations + 1)]
    steps = tuple(OperationSpec(KINDS[n % 3], (f"t{n}",), (f"t{n + 1}",)) for n in range(operations))
    return builders.e5(FunctionSpec("main", (tensors[0],), (tensors[-1],), steps, (), tuple(tensors[1:-1])))


def grid(folder, rows, columns):
    cases = [({"M": m, "K": k}, builders.matmul(m, k)) for m in rows for k in columns]
    return builders.corpus(folder, cases)


def small_cache(home):
    """Two owners. The larger has one program twice, and an abandoned compile."""
    files = {"main/main_ane/model.anehash": 5000}
    for label in ("one", "two"):
        data = cache_trees.e5(f"/models/{label}.mlmodelc/model.mil")
        entry = cache_trees.add_entry(home, label, data, files, owner="com.example.large")
    cache_trees.add_temporary(entry, cache_trees.DEAD_PID, 3000)
    cache_trees.add_entry(home, "three", cache_trees.e5(width=9), owner="com.example.small")
    return home


def hostile(folder):
    """A case with markup and control characters in a folder's, a function's and two tensors' names."""
    ports = [builders.tensor(MARKUP, 2, 3)], [builders.tensor(CONTROLS, 2, 3)]
    return builders.case(folder / "<b>&amp;\u202e", builders.e5(builders.function(*ports, name=MARKUP), source=MARKUP))


class Parsed(HTMLParser):
    """A report as a browser without scripts sees it, with each page's data."""

    def __init__(self, path):
        super().__init__()
        self.html = path.read_text(encoding="utf-8")
        self.tags, self.data, self.code, self.text = [], [], {}, ""
        self._inside = None
        self.feed(self.html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        self._inside = dict(attrs).get("type", tag) if tag in ("script", "style") else None

    def handle_endtag(self, tag):
        self._inside = None

    def handle_data(self, data):
        if self._inside == "application/json":
            self.data.append(json.loads(data))
        elif self._inside:
            self.code[self._inside] = data
        else:
            self.text += data

    @property
    def views(self):
        return [attributes["data-view"] for tag, attributes in self.tags if tag == "article"]

    def content(self, page=0):
        return base64.b64decode(self.data[page]["bytes"]["base64"])


def chromium_path():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium_path(), args=["--disable-gpu"])
        try:
            yield browser
        finally:
            browser.close()
