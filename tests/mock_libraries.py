"""Builds the libraries in `tests/mocks`, which stand in for Apple's, and points the backends at them."""

import functools
import os
import select
import subprocess
import sys
import time
from typing import NamedTuple

from e5tools.apple.synthetic import Synthetic
from e5tools.commands.sweep import run_sweep
from e5tools.commands.sweep.template import Template
from tests import builders
from tests.support import ROOT, require, tool, write

# The ports are declared against the order of their names, and no row is a multiple of 64 bytes.
# Apple's compiler gets it too, in test_mac.py, so it has the buildInfo and the names of MIL that is known to compile.
TWO_INPUTS = """\
program(1.3) [buildInfo = dict<string, string>({{"coremlc-component-MIL", "3520.4.1"}, \
{"coremlc-version", "3520.5.1"}})]
{
    func main<ios18>(tensor<fp16, [3, 77]> z, tensor<fp16, [3, 5]> b) {
        tensor<fp16, [5, 77]> w = const()[name = string("w"), val = tensor<fp16, [5, 77]>(\
BLOBFILE(path = string("@model_path/weights/weight.bin"), offset = uint64($offset)))];
        tensor<fp16, [3, 5]> product = matmul(transpose_x = bool(false), transpose_y = bool(true), x = z, y = w)\
[name = string("product")];
        tensor<fp16, [3, 5]> file = sub(x = product, y = b)[name = string("file")];
    } -> (product, file);
}
"""

_GNUSTEP = "/usr/include/GNUstep"
_OBJECTIVE_C = ("-std=gnu11", f"-I{_GNUSTEP}", "-fconstant-string-class=NSConstantString", "-lgnustep-base", "-lobjc")


@functools.cache
def _has_gnustep():
    compiler = subprocess.run([tool("cc"), "-print-prog-name=cc1obj"], capture_output=True, text=True).stdout.strip()
    return os.path.isfile(f"{_GNUSTEP}/Foundation/Foundation.h") and os.path.isabs(compiler)  # noqa: PTH113, PTH117


@functools.cache
def _built(folder, name, *flags):
    library, more = folder / f"lib{name}{''.join(flags)}.so", _OBJECTIVE_C if name.endswith(".m") else ()
    source = ROOT / "tests" / "mocks" / name
    subprocess.run([tool("cc"), "-shared", "-fPIC", *flags, "-o", library, source, *more, "-lm"], check=True)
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
        self.daemon = self._folder / "daemon"
        self.daemon.mkdir()
        self.set(log=self._folder / "log", bundles=self.bundles, daemon=self.daemon, hwx=self._folder / "hwx", units=3)
        for variable in ("TMPDIR", "TMP", "TEMP"):
            monkeypatch.setenv(variable, str(self.temporary))
        monkeypatch.setattr("tempfile.tempdir", str(self.temporary))
        # Hundreds of child processes start, and would each compile their modules where no bytecode is written.
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(self._libraries / "bytecode"))
        monkeypatch.setenv("HOME", str(self._folder))
        # Never Apple's own libraries, even on a Mac.
        monkeypatch.setattr("e5tools.apple.host.is_mac", lambda: False)
        for variable in ("E5TOOLS_ESPRESSO", "E5TOOLS_ANE"):
            monkeypatch.delenv(variable, raising=False)

    def set(self, **settings):
        for name, value in settings.items():
            self._monkeypatch.setenv(f"MOCK_{name.upper()}", str(value))

    def espresso(self, shapes, *flags, op="matmul"):
        """It compiles `op` at each of `shapes` to the bundle that the synthetic backend gives."""
        for dims in shapes:
            run_sweep(op, dims, self.bundles, backend="synthetic")
        self._monkeypatch.setenv("E5TOOLS_ESPRESSO", str(_built(self._libraries, "espresso.c", *flags)))

    def ane(self, *flags):
        require(_has_gnustep(), "Debian's gobjc and libgnustep-base-dev")
        self._monkeypatch.setenv("E5TOOLS_ANE", str(_built(self._libraries, "ane.m", *flags)))

    def model(self, text, name="Model.mlmodelc"):
        """An `.mlmodelc` of this template, which the libraries can compile, and which any package compiles to."""
        source, folder, case = Template(text).source({}), self._folder / name, self.bundles / name
        for place in (folder, case):
            place.mkdir(parents=True)
            source.write(place, seed=0)
        Synthetic().compile(case, source)
        write(folder / "coremldata.bin", "made up")
        self.set(compiled=folder)
        return folder

    def hwx(self, **subtypes):
        """The targets that compile, each to a made-up HWX with ports of 3 rows of 77."""
        for target, subtype in subtypes.items():
            write(self._folder / "hwx" / f"{target}.hwx", builders.hwx(subtype=subtype))

    @property
    def litter(self):
        """What is left in the temporary folder and in the daemon's cache."""
        return [path for folder in (self.temporary, self.daemon) for path in folder.rglob("*") if path.is_file()]

    @property
    def compiles(self):
        log = self._folder / "log"
        return [Compile(*line.split("\t")) for line in log.read_text().splitlines()] if log.exists() else []


def started(*arguments):
    # A shell that runs the tests in the background has them ignore SIGINT.
    code = "import signal, e5tools.cli as m; signal.signal(signal.SIGINT, signal.default_int_handler); m.main()"
    # It imports far more than a child does, so it uses the bytecode that is installed.
    command = [sys.executable, "-B", "-X", "pycache_prefix=", "-c", code, *arguments]
    return subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE)


def has_ended(pid):
    if not hasattr(os, "pidfd_open"):  # macOS, where launchd reaps an orphan at once
        return any(subprocess.run(["kill", "-0", pid]).returncode or time.sleep(0.1) for _ in range(300))
    try:
        descriptor = os.pidfd_open(int(pid))
    except ProcessLookupError:
        return True
    with os.fdopen(descriptor) as process:
        return bool(select.select([process], [], [], 30)[0])
