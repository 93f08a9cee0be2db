"""A weight file for the analyses."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from e5tools.analysis.kinds import Analysis
from e5tools.store.kinds.weights import WeightsFile


class WeightsAnalysis(Analysis[WeightsFile]):
    def raw_tree(self, parser: str) -> tuple[Any, None]:
        weights = self.file.program
        return {"version": weights.version, "records": [asdict(record) for record in weights.records]}, None
