"""Finds compute plans, and pairs each with the model that has its name and lies beside it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from e5tools.commands.placement.accepting import is_saved_result
from e5tools.commands.placement.plans import PLAN_SUFFIX, Plan, is_coreml_cli, is_json, parse_document, read_plans
from e5tools.core.errors import E5Error, FormatError, naming
from e5tools.core.files import absolute, is_file, is_folder
from e5tools.kinds.file import File
from e5tools.kinds.mil import MilFile
from e5tools.mil.operations import DEFINITIONS
from e5tools.models.model import Model
from e5tools.models.store import Source, Store

_MODEL_SUFFIXES = (".mlmodelc", ".mlpackage", ".mlmodel", ".mil")


def plans_under(store: Store, place: Source) -> list[Plan]:
    """The plans in the file that the user named, or below the folder. A damaged one in a folder has a `problem`."""
    if isinstance(place, str | os.PathLike) and is_folder(place):
        return [plan for path in store.files_below(place) for plan in _plans_in(store, path)]
    file = store.file(place)
    is_plan = (file.path or "").lower().endswith(".json") or (not file.problem and is_json(file.data))
    return _read(file) if is_plan else []


def models_under(store: Store, place: Source, plans: Sequence[Plan]) -> list[Model]:
    """The models under a path. That there are none is an error only if there are no plans either."""
    if not plans:
        return store.models(place)
    return store.folder(place).models if isinstance(place, str | os.PathLike) and is_folder(place) else []


def plans_beside(store: Store, model: Model, found: Sequence[Plan]) -> list[Plan]:
    """A model's plans: those of its name among the ones `found`, or else whisperkittools' file beside it."""
    place = absolute(model.place)
    for folder in place.parents[:4] if is_file(place) else ():  # The user named a file inside the model.
        place = folder.with_suffix("") if folder.suffix.lower() in _MODEL_SUFFIXES else place
    if own := [plan for plan in found if absolute(plan.path or "").parent / plan.model_name == place]:
        return own
    path = Path(f"{place}{PLAN_SUFFIX}")
    shown = path if Path(model.path).is_absolute() else Path(os.path.relpath(path))
    return _plans_in(store, shown) if is_file(path) else []


def model_beside(store: Store, plan: Plan) -> MilFile | None:
    """The program of the model that has a plan's name, in the plan's folder."""
    if plan.path is None or "/" in plan.model_name or "\0" in plan.model_name:
        return None
    for suffix in _MODEL_SUFFIXES:
        if os.path.lexists(path := Path(plan.path).parent / f"{plan.model_name}{suffix}"):
            sources = [source for model in store.models(path) for source in model.sources]
            if len(sources) == 1:
                return sources[0]
    return None


def _plans_in(store: Store, path: Path) -> list[Plan]:
    """The plans in a file that the user did not name, if its name or its start shows that it holds some."""
    name = path.name.lower()
    if not name.endswith(".json"):
        return []
    file = store.file(path)
    try:
        return _read(file) if name.endswith(PLAN_SUFFIX) or (not file.problem and is_coreml_cli(file.data)) else []
    except E5Error as error:
        return [Plan(file.path, path.name[: -len(PLAN_SUFFIX)], problem=error)]


def _read(file: File[object]) -> list[Plan]:
    with naming(file.path):
        document = parse_document(file.content)
        if is_saved_result(document):
            raise FormatError("expected a model or a compute plan, found JSON of e5dump's own; --baseline takes that")
        return read_plans(document, file.path, DEFINITIONS)
