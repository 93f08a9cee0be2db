"""How long a report takes to write and to use, on large inputs.

    python benchmarks/report_speed.py

Each target is a ratio: to the analysis that a report shows, or to the same thing on a tenth of the input.
The browser's part needs playwright and Chromium. It exits with 1 if a target is missed.
"""

import importlib.util
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.speed.measure import seconds
from e5tools.commands.report import write_report
from e5tools.commands.report.gather import gather
from e5tools.models.store import Store
from tests import builders, cache_trees, reports
from tests.support import write

OVER_ANALYSIS, GROWTH, KEY_GROWTH = 3.0, 12.0, 3.0
# This presses an arrow key and makes the browser lay the page out again, as happens when a key is held.
PRESS = """selector => {
    const pane = document.querySelector(selector), start = performance.now();
    for (let count = 0; count < 30; count++) {
        pane.dispatchEvent(new KeyboardEvent("keydown", {key: count % 2 ? "ArrowDown" : "ArrowRight"}));
        document.body.offsetHeight;
    }
    return (performance.now() - start) / 30;
}"""


def e5(folder: Path, scale: int) -> Path:
    return write(folder / "long.e5", reports.chain(175 * scale))


def hwx(folder: Path, scale: int) -> Path:
    return write(folder / "large.hwx", builders.hwx(tasks=300 * scale) + bytes(range(256)) * 40_000 * scale)


def mil(folder: Path, scale: int) -> Path:
    """A chain in which every tenth operation is refused, so that placement has much to list."""
    shape, length = builders.fp16(4, 8), 1000 * scale
    calls = (f"{shape} t{n + 1} = {'relu' if n % 10 else 'cumsum'}(x = t{n});\n" for n in range(length))
    text = f"func main<ios18>({shape} t0) {{\n{''.join(calls)}}} -> (t{length});"
    return write(folder / "model.mil", builders.program(text))


def corpus(folder: Path, scale: int) -> Path:
    return reports.grid(folder, range(1, 1 + 4 * scale), range(7, 7 + 25 * 13, 13))


def cache(folder: Path, scale: int) -> Path:
    for number in range(100 * scale):
        data = cache_trees.e5(f"/models/{number}/model.mil", width=number // 2 + 1)
        cache_trees.add_entry(folder, number, data, owner=f"com.example.app{number % 17}")
    return folder


WORK = (
    ("E5, 1,750 operations", e5, ".hex"),
    ("HWX, 3,000 tasks, 100 MB", hwx, ".hex"),
    ("MIL, 10,000 operations", mil, ".graph"),
    ("corpus, 1,000 cases", corpus, ".plot"),
    ("cache, 1,000 entries", cache, None),
)


def ratio(label: str, found: float, most: float) -> bool:
    print(f"    {label:<44}{found:6.1f}   at most {most:g}{'' if found <= most else '   MISSED'}")
    return found <= most


def writing(label: str, sources: list[Path], outputs: list[Path]) -> list[bool]:
    writers = (partial(write_report, source, output) for source, output in zip(sources, outputs, strict=True))
    small, large, analysis = seconds(*writers, lambda: gather(Store(), [str(sources[1])]), rounds=5)
    size = outputs[1].stat().st_size / 1e6
    print(f"{label}: written in {large:.2f} s, {size:.1f} MB")
    return [
        ratio("writing, to the analysis alone", large / analysis, OVER_ANALYSIS),
        ratio("writing, to a tenth of the input", large / small, GROWTH),
    ]


def using(page: Any, label: str, outputs: list[Path], pane: str | None) -> list[bool]:
    opens, keys = [], []
    for output in outputs:
        times = []
        for _ in range(2):
            page.goto(output.as_uri())
            times.append(page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart"))
        opens.append(min(times))
        keys += [min(page.evaluate(PRESS, pane) for _ in range(2))] if pane else []
    elements = page.evaluate("document.querySelectorAll('*').length")
    print(f"{label}: opens in {opens[1]:.0f} ms, {elements:,} elements" + (f", {keys[1]:.0f} ms a key" if keys else ""))
    met = [ratio("opening, to a tenth of the input", opens[1] / opens[0], GROWTH)]
    if pane == ".hex":
        met.append(ratio("a key, to a tenth of the input", keys[1] / keys[0], KEY_GROWTH))
    return met


def main() -> int:
    met, written = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for label, make, pane in WORK:
            sources = [make(Path(scratch, f"{make.__name__}{scale}"), scale) for scale in (1, 10)]
            outputs = [Path(scratch, f"{make.__name__}{scale}.html") for scale in (1, 10)]
            met += writing(label, sources, outputs)
            written.append((label, outputs, pane))
        if importlib.util.find_spec("playwright") and reports.chromium_path():
            with reports.chromium() as browser:
                page = browser.new_page()
                met += [ok for work in written for ok in using(page, *work)]
        else:
            print("The browser's part is left out: it needs playwright and Chromium.")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
