"""`explain`: for each numeric field that varies in a corpus, the simplest exact formula over its parameters.

cases.py       the cases                           samples.py     the numbers in each case
parameters.py  their parameters                    ties.py        parameters that moved together
groups.py      cases of one structure              solver.py      the laws and thresholds of some cases
fit.py         one field's law                     thresholds.py  steps
formula.py     formulas; spelling.py as text       simplicity.py  which formula is the simpler
search.py      the search, with roundings.py and sums.py, among terms.py, for a target.py
evidence.py    whether a fit could be chance       rivals.py      what else fits, and how to tell
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence

from e5tools.commands.explain import cases
from e5tools.commands.explain.result import ExplainedCase, Explanation, Group, Law, SkippedCase, Threshold, Value
from e5tools.commands.explain.samples import Sample, Sampler
from e5tools.core.errors import E5Error
from e5tools.core.files import StrPath
from e5tools.core.frozen import FrozenMap
from e5tools.kinds.facts import ambiguous_slots
from e5tools.models.corpus import FILE_NAME, Corpus
from e5tools.models.store import SchemaSource, Store

__all__ = ["ExplainedCase", "Explanation", "Group", "Law", "SkippedCase", "Threshold", "explain", "explain_in"]

# FlatBuffers leaves a zero out, an HWX's unknown words are named only if they are not zero, and so are counts.
_ZERO_IF_ABSENT = re.compile(r"\.(slot_[0-9]+|word_0x\w+|\w+_count)$")


def explain(
    corpus: StrPath, *, schema: SchemaSource = None, progress: Callable[[int, int | None], None] | None = None
) -> Explanation:
    """`corpus` is a `corpus.json` or a folder. `progress` is called with the cases read and their number."""
    with Store(schema) as store:
        return store.shown(explain_in(store, store.locate(corpus), progress))


def explain_in(store: Store, corpus: StrPath, progress: Callable[[int, int | None], None] | None = None) -> Explanation:
    from e5tools.commands.explain.groups import Grouping

    listed, sampler = cases.open_corpus(store, corpus), Sampler()
    reads, skipped = _read(store, listed, sampler, progress)
    if numbers := ambiguous_slots(sampler.guesses):
        sampler = Sampler(numbers)
        reads, skipped = _read(store, listed, sampler, progress)
    if not reads:
        first = f"; {skipped[0].name}: {skipped[0].reason}" if skipped else ""
        raise E5Error(f"none of its {len(listed.cases)} cases can be read{first}", path=os.fspath(corpus))
    places = [listed.folder / case.path for case in listed.cases if case.status == "ok"]
    walked = places if (listed.folder / FILE_NAME).exists() else [listed.folder]
    notes = [warning for place in walked for warning in store.passed_over(place)]
    table = FrozenMap(_columns([read.sample for read in reads], sampler))
    grouping = Grouping(listed, reads, table, sampler.categories)
    explained = tuple(
        ExplainedCase(read.case.name, FrozenMap({**read.case.params, **own}), read.sample.synthetic)
        for read, own in zip(reads, grouping.params, strict=True)
    )
    return Explanation(
        os.fspath(corpus),
        any(case.synthetic for case in explained),
        explained,
        tuple(skipped),
        tuple(grouping.laws),
        tuple(grouping.thresholds),
        tuple(dict.fromkeys(notes + grouping.notes)),
        tuple(grouping.groups),
        table,
    )


def _read(
    store: Store, corpus: Corpus, sampler: Sampler, progress: Callable[[int, int | None], None] | None
) -> tuple[list[cases.Read], list[SkippedCase]]:
    reads, skipped = [], []
    for done, case in enumerate(corpus.cases, 1):
        try:
            reads.append(cases.read_case(store, corpus, case, sampler))
        except E5Error as error:
            skipped.append(SkippedCase(case.name, str(error)))
        if progress:
            progress(done, len(corpus.cases))
    pairs = list(zip(reads, cases.lacking_parameters(reads), strict=True))
    skipped += [SkippedCase(read.case.name, f"it has no integer {', '.join(names)}") for read, names in pairs if names]
    return [read for read, names in pairs if not names], skipped


def _columns(samples: Sequence[Sample], sampler: Sampler) -> dict[str, tuple[Value, ...]]:
    fields: dict[str, object] = {}
    for sample in samples:
        fields.update(sample.numbers)
    columns = {}
    for field in fields:
        values: list[Value] = [sample.numbers.get(field) for sample in samples]
        if None in values and _ZERO_IF_ABSENT.search(field) and field.count(".slot_") <= 1:
            owner = sampler.owners.get(field)
            absent = [owner in sample.entities and field not in sample.entities for sample in samples]
            values = [0 if value is None and zero else value for value, zero in zip(values, absent, strict=True)]
        if len(set(values) - {None}) > 1:
            columns[field] = tuple(values)
    return columns
