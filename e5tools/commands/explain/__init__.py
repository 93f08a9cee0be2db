"""`explain` finds the simplest exact formula, or law, for each numeric field that varies in a corpus.

Each of these files uses only those below it:

    groups.py                   divides the cases into groups of one structure, and chooses their parameters
    laws.py                     finds the laws and thresholds of one group
    cases.py                    reads the numbers in each case
    evidence.py                 says whether a fit could be chance, and what else fits
    search.py                   searches for formulas, with the solvers in roundings.py and sums.py
    terms.py                    lists the terms that formulas are made of
    simplicity.py, formula.py   the description length of a formula; its form, its values and its text
"""

from __future__ import annotations

import os

from e5tools.commands.explain.cases import LoadedCorpus
from e5tools.commands.explain.result import ExplainedCase, Explanation, Group, Law, SkippedCase, Threshold
from e5tools.core.files import Progress, StrPath
from e5tools.core.frozen import FrozenMap
from e5tools.models.store import SchemaSource, Store

__all__ = ["ExplainedCase", "Explanation", "Group", "Law", "SkippedCase", "Threshold", "explain", "explain_in"]


def explain(corpus: StrPath, *, schema: SchemaSource = None, progress: Progress | None = None) -> Explanation:
    """Explain a `corpus.json`, a folder or an archive. `progress` is told how many cases are read, and their total."""
    with Store(schema) as store:
        return store.shown(explain_in(store, store.locate(corpus), progress))


def explain_in(store: Store, corpus: StrPath, progress: Progress | None = None) -> Explanation:
    """Explain a corpus with the files that another command has already opened."""
    from e5tools.commands.explain.groups import Grouping  # It imports numpy, which is slow to load.

    loaded = LoadedCorpus(store, corpus, progress)
    grouping = Grouping(loaded)
    cases = tuple(
        ExplainedCase(read.case.name, FrozenMap({**read.case.params, **own}), read.sample.synthetic)
        for read, own in zip(loaded.cases, grouping.params, strict=True)
    )
    return Explanation(
        path=os.fspath(corpus),
        synthetic=any(case.synthetic for case in cases),
        cases=cases,
        skipped=tuple(loaded.skipped),
        laws=tuple(grouping.laws),
        thresholds=tuple(grouping.thresholds),
        notes=tuple(dict.fromkeys(loaded.notes + grouping.notes)),
        groups=tuple(grouping.groups),
        table=FrozenMap(loaded.table),
    )
