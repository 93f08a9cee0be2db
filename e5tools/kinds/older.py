"""The files of a compiled Core ML model that hold no MIL: an Espresso network, and the model's description."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from e5tools.core.errors import E5Error
from e5tools.kinds.companions import METADATA, locate
from e5tools.kinds.file import File, derived

if TYPE_CHECKING:
    from e5tools.mil.description import Description

_COMPANION_DEPTH = 4
_COMPANION = "this is an Espresso network, the CPU's part of a compiled bundle; inspect the bundle's E5"


class EspressoFile(File[NoReturn]):
    """A `model.espresso.net`. It is not read, but it is named as what it is."""

    title, suffixes = "an Espresso network", (".espresso.net",)

    @derived
    def older_model(self) -> str | None:
        from e5tools.mil.package.wire import NEXT_STEP

        what = "this is an Espresso network, the compiled form of Core ML's older neural networks, which has no MIL"
        return None if self._is_companion() else f"{what}; {NEXT_STEP}"

    def _is_companion(self) -> bool:
        path = Path(self.path or "").absolute()
        if "_classic_cpu" in path.parent.name:
            return True
        # An app's resources lie in a `.bundle` too, so only an E5 shows that a folder is a compiled bundle.
        for folder in path.parents[:_COMPANION_DEPTH]:
            if folder.suffix == ".mlmodelc":
                break
            with suppress(OSError, E5Error):
                for e5 in (self.store.file(e.path) for e in self.store.listing(str(folder)) if e.name.endswith(".e5")):
                    if e5.bundle or any(locate(e5.path or "", name) == path for name in e5.named_files()):
                        return True
        return False

    def parse(self) -> NoReturn:
        _ = self.content
        raise E5Error(self.older_model or _COMPANION)


class MetadataFile(File[NoReturn]):
    """The `metadata.json` in which a compiled model describes its ports."""

    title, suffixes = "a compiled model's description", (METADATA,)

    @derived
    def description(self) -> Description:
        from e5tools.mil.description import parse_metadata

        return parse_metadata(self.content)

    def parse(self) -> NoReturn:
        raise E5Error("this file only describes a model; name the model's folder")
