"""Takes each model's answer from the compiler's report, its bundle, a compute plan, or else a prediction."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from e5tools.commands.placement.answers import OtherProgram, plan_alone, plan_answer, report_answers
from e5tools.commands.placement.assess import Located
from e5tools.commands.placement.bundles import bundle_answers
from e5tools.commands.placement.plan_files import model_beside, models_under, plans_beside, plans_under
from e5tools.commands.placement.plans import Plan
from e5tools.commands.placement.predict import predict_case, weight_size
from e5tools.commands.placement.result import FIXED, PREDICTED, REFUSED
from e5tools.commands.placement.rules import chip_named, limits
from e5tools.commands.placement.shapes import Case, cases, default_case, undeclared
from e5tools.commands.placement.sources import is_newer, why_uncompiled
from e5tools.commands.placement.workload import Workload
from e5tools.core.errors import E5Error
from e5tools.core.text import size_text
from e5tools.kinds.companions import ANALYTICS
from e5tools.kinds.e5 import E5File
from e5tools.kinds.file import File
from e5tools.kinds.mil import MilFile
from e5tools.mil.program import Extents, Function
from e5tools.models.model import Model
from e5tools.models.sources import find_source
from e5tools.models.store import Source, Store


def _maker(plan: Plan) -> str | None:
    """The chip that made a plan, if the plan names one that we know."""
    with suppress(E5Error):
        return chip_named(plan.chip) if plan.chip else None
    return None


class Run:
    """Finds the place of each operation of every model under one path. The verdicts are given afterwards."""

    def __init__(self, store: Store, chip: str | None, predict: bool, shapes: Mapping[str, Extents]) -> None:
        self._store, self._chip_given, self._predict, self._shapes = store, bool(chip), predict, shapes
        self.chip = chip_named(chip)
        self.located: list[Located] = []
        self.warnings: list[str] = []
        self.problems: list[E5Error] = []
        """An error for each model that got no answer."""
        self.synthetic: set[str | None] = set()
        """The paths of the files that e5tools wrote."""

    def read(self, path: Source) -> None:
        store = self._store
        place = store.locate(path)
        plans = plans_under(store, place)
        models = models_under(store, place, plans)
        for model in models:
            try:
                own = self._add(model, plans)
                plans = [plan for plan in plans if plan not in own]
            except E5Error as error:
                self.problems.append(error.in_file(model.path))
            self.problems += filter(None, [model.problem])
        for plan in plans:
            try:
                self._add_plan(plan, look_beside=not models)
            except E5Error as error:
                self.problems.append(error.in_file(plan.path))
        if self._chip_given and any(item.function.source != PREDICTED for item in self.located):
            said = "the compiler's answer is for the Mac that wrote it"
            self.warnings.append(f"{said}; add --predict for a prediction for {self.chip}")
        self.warnings += store.passed_over(place)
        self.problems += store.dead_links(place)

    def _add(self, model: Model, found: Sequence[Plan]) -> list[Plan]:
        """Add one model, and return those of its plans that need no entry of their own."""
        for file in model.compiled:
            self._add_compiled(file, model)
        for file in model.reports:
            if not isinstance(file, MilFile):
                raise file.not_one_of("MIL, a Core ML package, a compiled program or a compute plan")
            self._add_mil(file)
        plans = plans_beside(self._store, model, found) if model.sources else []
        used = [plan for plan in plans if self._predict or not self._is_for_chip(plan)]  # These are set aside.
        answered = model.reports or [f for f in model.compiled if f.analytics or (f.kind == "e5" and not self._predict)]
        seen = []
        for source in model.sources:
            if answered and (reason := why_uncompiled(source, model)):
                self.warnings.append(f"{source.path} is predicted apart: {reason}")
            elif answered:
                self._compare_bundles(model, source)
                continue
            # A package and the model that was compiled from it get one entry, unless their answers differ.
            outline = self._outline(source) if model.source_forms[1:] else None
            if outline is None or outline not in seen:
                fitting = [plan for plan in plans if plan not in used and self._add_joined(plan, source)]
                used = [*used, *fitting]
                self._add_mil(source, planned=bool(fitting))
            seen.append(outline)
        return used

    def _outline(self, source: MilFile) -> list[object]:
        """What two forms of a model must share to be judged as one: their shapes, and each operation's prediction."""
        outline: list[object] = []
        size = weight_size(source.program)
        for function in source.program.functions:
            own = cases(function, self._shapes)
            first = predict_case(Workload(function), own[0], self.chip, size).function
            places = [(item.name, item.kind, item.status, item.flops) for item in first.operations]
            outline.append((function.name, own, first.shapes, places))
        return outline

    def _add_plan(self, plan: Plan, look_beside: bool) -> None:
        """Add a plan that the user named, or that lies in the folder without a model that it fits."""
        source = model_beside(self._store, plan) if look_beside else None
        if self._predict and source:
            self._add_mil(source)
        elif self._predict:
            raise E5Error(f"--predict needs the model, and no {plan.model_name}.mlmodelc lies beside this plan")
        elif plan.problem:
            raise plan.problem
        elif not source or not self._add_joined(plan, source):
            self.located.append(plan_alone(plan, self._chip_of(plan)))
            self.warnings += plan.warnings
        elif self.located[-1].function.shape_source != FIXED:
            self.warnings.append(f"the plan is for the default shape only; name {source.path} to judge the others too")

    def _add_joined(self, plan: Plan, source: MilFile) -> bool:
        """Add a plan together with its model, and say whether it could be used for that model."""
        if plan.problem:
            self.warnings.append(f"{plan.problem}; it is not used for {source.path}")
            return False
        try:
            self.located.append(answer := plan_answer(plan, source, self._chip_of(plan)))
        except OtherProgram as error:
            self.warnings.append(f"{plan.path} is not a plan of {source.path}: {error}")
            return False
        if answer.function.disagreements and is_newer(source.path, plan.path):
            self.warnings.append(f"{source.path} is newer than its plan, which may be out of date; see --predict")
        self.warnings += plan.warnings
        return True

    def _is_for_chip(self, plan: Plan) -> bool:
        """Whether a plan answers for the chip that the user asks about. With no `--chip`, any chip will do."""
        return not self._chip_given or _maker(plan) == self.chip

    def _chip_of(self, plan: Plan) -> str:
        return _maker(plan) or self.chip

    def _add_compiled(self, file: File[Any], model: Model) -> None:
        if isinstance(file, E5File) and not self._predict:
            report = file.analytics
            self.located += (reported := report_answers(report, self.chip) if isinstance(report, MilFile) else [])
            self.located += bundle_answers(file, reported)
            self.synthetic |= {file.path} if file.synthetic else set()
            if not report:
                self.warnings.append(f"{file.path} has no {ANALYTICS}, so it names only whole runs of operations")
        elif isinstance(file.analytics, MilFile):
            self._add_mil(file.analytics)
        elif not model.sources:
            _ = file.program
            found = find_source(file)
            if not found or not isinstance(source := file.store.file(found.path), MilFile):
                message = f"it has no {ANALYTICS} beside it, and no MIL source was found to predict from"
                raise E5Error(f"{message}; `e5dump inspect` shows where its compiled parts run", path=file.path)
            self.warnings.append(f"this is a prediction from the source of {file.path}, found {found.how}")
            self._add_mil(source)

    def _compare_bundles(self, model: Model, source: MilFile) -> None:
        """Warn where an E5 without a report disagrees with our prediction. Only whole functions can be compared."""
        paths = {file.path for file in model.compiled}
        answers = {item.function.name: item.function for item in self.located if item.function.path in paths}
        for function in (function for function in source.program.functions if function.name in answers):
            predicted = predict_case(Workload(function), default_case(function), self.chip).function.operations
            refused = next((item for item in predicted if item.status == REFUSED and item.kind != "cast"), None)
            is_off = any(item.is_off for item in answers[function.name].operations)
            ours = f"our prediction for an {self.chip}"
            if is_off and refused:
                self.warnings.append(f"--predict gives the likely reasons why {function.name} leaves the Neural Engine")
            elif refused:
                self.warnings.append(f"{ours} disagrees: it refuses {refused.kind} {refused.name}; please report this")
            elif is_off and all(item.ane is not None for item in predicted):
                said = f"it refuses nothing in {function.name}, which may be too small to be worth moving"
                self.warnings.append(f"{ours} disagrees: {said}")

    def _add_mil(self, file: MilFile, planned: bool = False) -> None:
        """Add the functions of a MIL file. If it is `planned`, a plan has answered for `main` at its default shape."""
        program = file.program
        answers = {} if self._predict else {item.function.name: item for item in report_answers(file, self.chip)}
        size, predicted = weight_size(program), []
        for function in program.functions:
            if function.name in answers:
                self.located.append(answers[function.name])
            elif own := cases(function, self._shapes)[1 if planned and function.name == "main" else 0 :]:
                self.located += self._predicted(function, own, file, size)
                predicted.append(function)
        self.synthetic |= {file.path} if file.synthetic else set()
        self.warnings += [warning for warning in program.warnings if warning not in program.unread]
        self.problems += [E5Error(message, path=file.path) for message in program.unread]
        if not program.functions and not program.unread:
            raise E5Error("the program has no function")
        if predicted and size > (limit := limits().weight_bytes.get(self.chip, size)):
            said = f"on an {self.chip}, Core ML is reported to run such a model on the CPU"
            self.warnings.append(f"the weights of {file.path or 'the model'} are over {size_text(limit)}: {said}")

    def _predicted(self, function: Function, own: Sequence[Case], file: MilFile, weight_bytes: int) -> list[Located]:
        workload = Workload(function, file.path, file.program.form == "text")
        if undefined := next(iter(workload.graph.undefined.items()), None):
            raise E5Error(f"{undefined[0].name} is used, but not defined; `e5dump check` says more", line=undefined[1])
        located = []
        for case in own:
            try:
                located.append(predict_case(workload, case, self.chip, weight_bytes))
            except E5Error as error:  # The other shapes are still judged.
                self.problems.append(error)
        self.warnings += undeclared(function, self._shapes)
        if unsized := [name for item in located for name, shape in item.function.shapes.items() if None in shape]:
            self.warnings.append(f"{function.name} does not state the shape of {unsized[0]}; give it with --shape")
        return located
