"""`placement`: where each operation of a model runs, and why.

answer.py     reads the compiler's own answer from an `analytics.mil`
predict.py    predicts one for plain MIL, by `rules.py` and `measures.py`
groups.py     gathers operations that have a like reason
faults.py     for `check --require-ane`
facts.py      for `diff`
"""

from __future__ import annotations

from e5tools.mil.analytics import Placement
from e5tools.models.store import Source, Store


def placement(path: Source, *, chip: str | None = None, predict: bool = False) -> Placement:
    """The compiler's answer where `path` has an `analytics.mil`; else, or with `predict`, a prediction for `chip`.

    `path` is MIL, a package, a compiled program, or a folder such as a bundle or a cache entry. The default chip is M4.
    """
    from e5tools.commands.placement.models import Run

    with Store() as store:
        run = Run(chip, predict)
        for model in store.models(place := store.locate(path)):
            run.add(model)
        return store.shown(run.result(store.passed_over(place), store.dead_links(place)))
