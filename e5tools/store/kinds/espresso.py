"""A `model.espresso.net`. It is not read, but it is named as what it is."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from e5tools.errors import E5Error
from e5tools.store.companions import locate
from e5tools.store.file import File, derived

_COMPANION_DEPTH = 4
_COMPANION = "this is an Espresso network, the CPU's part of a compiled bundle; inspect the bundle's E5"


class EspressoFile(File[NoReturn]):
    title, suffixes = "an Espresso network", (".espresso.net",)

    @property
    def is_program(self) -> bool:
        return False

    @derived
    def older_model(self) -> str | None:
        from e5tools.mil.package.wire import NEXT_STEP

        what = "this is an Espresso network, the compiled form of Core ML's older neural networks, which has no MIL"
        return None if self._is_companion() else f"{what}; {NEXT_STEP}"

    def _is_companion(self) -> bool:
        path = Path(self.path or "").absolute()
        if "_classic_cpu" in path.parent.name:
            return True
        # An app's resources lie in a `.bundle` too, so it takes an E5 to make one of ours.
        for folder in path.parents[:_COMPANION_DEPTH]:
            if folder.suffix == ".mlmodelc":
                break
            with suppress(OSError, E5Error):
                for entry in self.store.listing(str(folder)):
                    if entry.name.endswith(".e5"):
                        e5 = self.store.file(folder / entry.name)
                        if e5.bundle or any(
                            locate(str(folder / entry.name), name) == path for name in e5.named_files()
                        ):
                            return True
        return False

    def parse(self) -> NoReturn:
        _ = self.content
        raise E5Error(self.older_model or _COMPANION)
