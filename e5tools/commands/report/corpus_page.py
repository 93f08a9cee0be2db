"""The data of a corpus's page."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

from e5tools.commands.explain import Explanation, Law
from e5tools.commands.explain.result import is_timing
from e5tools.commands.explain.text import address_fields, params_text, sharing_a_law
from e5tools.commands.report.pages import WRITTEN_BY_US, CorpusPage
from e5tools.core.text import count, figure
from e5tools.kinds.facts import UNKNOWN

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "//", ast.Mod: "%"}


def corpus_data(page: CorpusPage, *, redact: bool) -> dict[str, Any]:
    result = page.explanation
    parameters = _parameters(result)
    # The values of an unknown field that follows no law may be the letters of a path.
    withheld = {law.field for law in result.laws if redact and law.category == UNKNOWN and not law.formula}
    addresses = address_fields(result.laws)
    alike = sharing_a_law(law for law in result.laws if law.field not in withheld)
    alike.sort(key=lambda laws: (all(law.field in addresses for law in laws), _dullness(laws[0])))
    marked = sum(case.synthetic for case in result.cases)
    which = "Every case was" if marked == len(result.cases) else f"{marked:,} of {len(result.cases):,} cases were"
    notices = [("warning", f"left out {case.name}: {case.reason}") for case in result.skipped]
    notices += [("info", note) for note in result.notes]
    notices += [("info", f"group {group.name}: {count(len(group.cases), 'case')}") for group in result.groups]
    if withheld:
        notices.append(
            ("info", f"redacted, as unknown fields with no law: the values of {', '.join(sorted(withheld))}")
        )
    return {
        "label": page.label,
        "badge": "Corpus",
        "mark": f"{which} {WRITTEN_BY_US}. These laws are ours, not Apple's." if marked else None,
        "figures": [
            figure(len(result.cases), "case"),
            figure(len(parameters), "parameter varies", "parameters vary"),
            figure(len(result.table), "field varies", "fields vary"),
            ("with a law", f"{len({law.field for law in result.laws if law.formula}):,}"),
        ],
        "facts": [("corpus", result.path)],
        "notices": [{"severity": severity, "text": text} for severity, text in notices],
        "data": {
            "cases": [case.name for case in result.cases],
            "parameters": [{"name": name, "values": values} for name, values in parameters.items()],
            "laws": [_law(laws, list(parameters)) for laws in alike],
            "thresholds": [
                (
                    f"{step.field} in {step.group}" if step.group else step.field,
                    f"{step.before} up to {step.parameter} = {step.below}",
                    f"{step.after} from {step.at}",
                )
                for step in result.thresholds
                if step.field not in withheld
            ],
        },
    }


def _dullness(law: Law) -> tuple[bool, ...]:
    """A key for sorting: times come first, then laws, then those that only repeat a parameter, and then the rest."""
    formula = law.formula or law.where_present
    return not is_timing(law.field, law.category), formula is None, formula is not None and formula.isidentifier()


def _parameters(result: Explanation) -> dict[str, tuple[object, ...]]:
    """The parameters that vary. If formulas use another name for one, it is listed only under that name."""
    names = dict.fromkeys(name for case in result.cases for name in case.params)
    columns = {name: tuple(case.params.get(name) for case in result.cases) for name in names}
    usable = {values for name, values in columns.items() if name.isidentifier()}
    return {
        n: values
        for n, values in columns.items()
        if len(set(values)) > 1 and (n.isidentifier() or values not in usable)
    }


def _law(laws: Sequence[Law], names: list[str]) -> dict[str, Any]:
    """Fields with the same value in every case share a law, and so a plot."""
    law = laws[0]
    formula = law.formula or law.where_present
    timed = is_timing(law.field, law.category)
    notes = [law.note] if law.note and not timed else []
    if law.alternatives:
        rivals = f"Also fits: {'; '.join(law.alternatives)}."
        notes.append(rivals + (f" To tell them apart, add {params_text(law.next_case)}." if law.next_case else ""))
    return {
        "fields": [law.field for law in laws],
        "values": law.values,
        "formula": formula,
        "tree": formula and formula_tree(formula, names),
        "support": law.support,
        "notes": notes,
        "timed": timed,
        "group": law.group,
    }


def formula_tree(formula: str, names: list[str]) -> Any:
    """Parse a formula for the page, whose policy forbids it to evaluate text.

    A node is a number, or a dict with the operator in `role` and its operands in `of`.
    """
    spelled = [ast.unparse(ast.parse(name)) if name.isidentifier() and not name.isascii() else name for name in names]

    def tree(node: ast.expr) -> Any:
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name):
            return {"role": "parameter", "of": [spelled.index(node.id)]}
        if isinstance(node, ast.UnaryOp):
            return {"role": "-", "of": [0, tree(node.operand)]}
        if isinstance(node, ast.BinOp):
            return {"role": _OPERATORS[type(node.op)], "of": [tree(node.left), tree(node.right)]}
        assert isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        return {"role": node.func.id, "of": [tree(argument) for argument in node.args]}

    return tree(ast.parse(formula, mode="eval").body)
