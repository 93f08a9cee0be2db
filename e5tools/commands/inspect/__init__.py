"""`inspect`: each model under a path, with the files that it names."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from e5tools.core.display import Results, html_tables
from e5tools.core.files import Paths, path_list
from e5tools.core.text import count
from e5tools.kinds.companions import Companion
from e5tools.models.model import Model
from e5tools.models.store import Loaded, SchemaSource, Store

if TYPE_CHECKING:
    from e5tools.mil.description import DescribedModel


class Inspection(NamedTuple):
    program: Loaded | DescribedModel
    companions: tuple[Companion, ...]

    def __repr__(self) -> str:
        return f"Inspection(program={self.program!r}, companions=<{count(len(self.companions), 'item')}>)"

    def _repr_html_(self) -> str:
        return html_tables(self)


def inspect(path: Paths, *, schema: SchemaSource = None) -> Results[Inspection]:
    """Give one result for a file, and for a folder or an archive one for each program in it.

    An older neural network or a compiled pipeline gives a `DescribedModel`, which has its ports.
    What a folder holds that was not read is among the warnings of its first result.
    """
    results = Results[Inspection]()
    with Store(schema) as store:
        for given in map(store.locate, path_list(path)):
            found = []
            for model in store.models(given):
                if described := described_model(model):
                    found.append(Inspection(described, ()))
                found += [Inspection(file.program, file.companions) for file in model.programs]
            if warnings := store.passed_over(given):
                program = found[0].program
                found[0] = found[0]._replace(program=replace(program, warnings=(*program.warnings, *warnings)))
            results += found
        return store.shown(results)


def described_model(model: Model) -> DescribedModel | None:
    """What an older network or a compiled pipeline says of itself. A model that cannot be read at all is an error."""
    if model.described and (description := model.described.description):
        from e5tools.mil.description import DescribedModel

        return DescribedModel(model.described.path, description, (model.problem.detail,) if model.problem else ())
    if model.problem:
        raise model.problem
    return None
