"""Builds the C libraries in `tests/mocks`, which stand in for Apple's, and points the backends at them."""

import functools
import subprocess
from typing import NamedTuple

from e5tools.sweep.run import run_sweep
from tests.support import ROOT, tool


@functools.cache
def _built(folder, name, *flags):
    library = folder / f"lib{name}{''.join(flags)}.so"
    source = ROOT / "tests" / "mocks" / f"{name}.c"
    subprocess.run([tool("cc"), "-shared", "-fPIC", "-Wall", *flags, "-o", library, source], check=True)
    return library


class Compile(NamedTuple):
    mil: str
    cache: str
    mask: str
    forced: str
    segmenter: str
    custom: str
    pid: str


class Mocks:
    def __init__(self, monkeypatch, tmp_path, tmp_path_factory):
        self._monkeypatch = monkeypatch
        self._folder = tmp_path / "mocks"
        self._libraries = tmp_path_factory.getbasetemp()
        self.temporary = self._folder / "temporary"
        self.temporary.mkdir(parents=True)
        self.bundles = self._folder / "bundles"
        self.set(log=self._folder / "log", bundles=self.bundles, temporary=self.temporary)
        monkeypatch.setenv("HOME", str(self._folder))
        # Never Apple's own libraries, even on a Mac.
        monkeypatch.setattr("e5tools.sweep.host.is_mac", lambda: False)
        for variable in ("E5TOOLS_ESPRESSO", "E5TOOLS_ANE"):
            monkeypatch.delenv(variable, raising=False)

    def set(self, **settings):
        for name, value in settings.items():
            self._monkeypatch.setenv(f"MOCK_{name.upper()}", str(value))

    def espresso(self, shapes, *flags):
        """It compiles a matmul of each of `shapes` to the bundle that the synthetic backend gives."""
        for dims in shapes:
            run_sweep("matmul", dims, self.bundles, backend="synthetic")
        self._monkeypatch.setenv("E5TOOLS_ESPRESSO", str(_built(self._libraries, "espresso", *flags)))

    def ane(self):
        self._monkeypatch.setenv("E5TOOLS_ANE", str(_built(self._libraries, "ane")))

    @property
    def compiles(self):
        log = self._folder / "log"
        return [Compile(*line.split("\t")) for line in log.read_text().splitlines()] if log.exists() else []
