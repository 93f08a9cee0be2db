"""How often `explain` finds a planted law, how often it is sure and wrong, and what that costs.

    python -m benchmarks.law_accuracy [--first SEED] [--corpora N]

A formula is right if it equals the law on 300 other shapes within the range of the cases, and sure if it has
neither a rival nor a note. The search is tuned on seeds below 2,000, so measure with higher ones.
The exit code is 1 if a target is missed.
"""

import argparse
import json
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import e5tools
from benchmarks.speed import inputs
from benchmarks.speed.measure import seconds
from tests import planted_laws

FOUND, WRONG, TIMES_LOADING = 0.9, 0.02, 5
Point = Mapping[str, int]


def evaluate(formula: str, points: Sequence[Point]) -> list[int]:
    code = compile(formula, "<law>", "eval")
    return [planted_laws.value(code, point) for point in points]


def score(folder: Path, seed: int, design: str) -> Counter[str]:
    points, laws, others = planted_laws.corpus(seed, design)
    fields = {form: evaluate(law, points) for form, law in laws.items()}
    fields |= planted_laws.noise(random.Random(seed), points)
    cases = [
        {"path": ".", "params": point, "measurements": {field: values[index] for field, values in fields.items()}}
        for index, point in enumerate(points)
    ]
    (folder / "corpus.json").write_text(json.dumps({"cases": cases}))
    counts: Counter[str] = Counter()
    for law in e5tools.explain(folder).laws:
        if law.field not in laws:
            counts.update(noise=1, lawful_noise=bool(law.formula))
            continue
        is_right = law.formula is not None and evaluate(law.formula, others) == evaluate(laws[law.field], others)
        is_sure = bool(law.formula) and not law.alternatives and not law.note
        counts.update(laws=1, right=is_right, sure=is_sure, wrong=is_sure and not is_right)
    return counts


def times_loading(folder: Path, seed: int) -> float:
    """The time to explain 1,000 E5 files, with planted laws and noise added, over the time to load them."""
    files = inputs.corpus(folder, 1000)
    listing = json.loads((folder / "corpus.json").read_text())
    points = [case["params"] for case in listing["cases"]]
    laws = planted_laws.Laws(random.Random(seed), dict.fromkeys("MKN", 200))
    fields = {form: evaluate(getattr(laws, form)(), points) for form in planted_laws.FORMS}
    fields |= list(planted_laws.noise(random.Random(seed), points).items())[::3]
    for index, case in enumerate(listing["cases"]):
        case["measurements"] = {field: values[index] for field, values in fields.items()}
    (folder / "corpus.json").write_text(json.dumps(listing))
    ours, loading = seconds(lambda: e5tools.explain(folder), lambda: [e5tools.load(file) for file in files], rounds=4)
    return ours / loading


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=2000, help="the first seed")
    parser.add_argument("--corpora", type=int, default=50, help="for each design; each has a law of every form")
    options = parser.parse_args()
    seeds, scores = range(options.first, options.first + options.corpora), []
    with tempfile.TemporaryDirectory() as folder:
        for design in planted_laws.DESIGNS:
            counts = sum((score(Path(folder), seed, design) for seed in seeds), Counter[str]())
            scores.append(counts)
            print(
                f"{design:<21} right {counts['right'] / counts['laws']:6.1%} of {counts['laws']:<5,}"
                f" sure and wrong {counts['wrong']} of {counts['sure']:<5,}"
                f" laws in noise {counts['lawful_noise']} of {counts['noise']:,}",
                flush=True,
            )
        ratio = times_loading(Path(folder, "sweep"), options.first)
    print(f"1,000 cases with 28 fields: {ratio:.1f} times their loading (target: at most {TIMES_LOADING})")
    sparse = sum(scores[1:], Counter[str]())
    is_honest = all(
        counts["wrong"] <= WRONG * counts["sure"] and not counts["lawful_noise"] for counts in (scores[0], sparse)
    )
    return scores[0]["right"] >= FOUND * scores[0]["laws"] and is_honest and ratio <= TIMES_LOADING


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
