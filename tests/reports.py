"""What the tests and the benchmark of `report` share: inputs, a reader of the file, and a browser."""

import base64
import json
import os
import shutil
from contextlib import contextmanager
from html.parser import HTMLParser

from e5tools.e5.writer import FunctionSpec, OperationSpec
from tests import builders, cache_trees, hwx_programs
from tests.support import SAMPLES, write

BEFORE, AFTER = SAMPLES / "models/Before.mlpackage", SAMPLES / "models/After.mlpackage"
KINDS = ("AneInference", "Cast", "BnnsCpuInference")
MARKUP = '</script><img src=x onerror="window.ran=1"><!--{{7*7}}'
CONTROLS = "a\x1b[31m\u202eb\x00\u2028"
PADDED = builders.program("""func main<ios18>(tensor_buffer<fp16, shape=[2, 3], strides=[32, 1]> x) {
tensor<fp16, [2, 3]> y = tensor_buffer_to_tensor(input = x);
} -> (y);""")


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


def hwx_case(folder, kind):
    """An HWX that adds its two inputs, beside a source that calls the operation `kind` on them."""
    shape = builders.fp16(1, 4, 8, 8)
    body = f"{shape} y = {kind}(x = x, y = z);"
    write(folder / "model.mil", builders.program(f"func main<ios18>({shape} x, {shape} z) {{ {body} }} -> (y);"))
    registers = hwx_programs.ADD | hwx_programs.PORTS | {0x1130: 64, 0x1134: 512}
    write(folder / "model.hwx", hwx_programs.h14(registers, shapes=hwx_programs.THREE_PORTS))
    return folder


def overflowing(path, name, comment=""):
    """MIL in which a value called `name` overflows, and is then taken by an operation that the Neural Engine lacks."""
    shape = builders.fp16(4, 8)
    calls = f"{shape} big = mul(x = x, y = fp16(1000));", f"{shape} {name} = square(x = big);"
    last = f'{shape} y = cumsum(x = {name}, axis = int32(1))[name = string("{comment}")];'
    return write(path, builders.program(f"func main<ios18>({shape} x) {{ {' '.join(calls)} {last} }} -> (y);"))


def text_of(cell):
    """The text of a cell in a page's data."""
    if isinstance(cell, list):
        return "".join(map(text_of, cell))
    return text_of(cell.get("parts") or cell["text"]) if isinstance(cell, dict) else cell or ""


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
        # Chromium's sandbox does not start under root.
        options = {"args": ["--disable-gpu"], "chromium_sandbox": os.geteuid() != 0}
        browser = driver.chromium.launch(executable_path=chromium_path(), **options)
        try:
            yield browser
        finally:
            browser.close()
