"""Builds caches for the tests and the benchmark. Every E5 made here is synthetic."""

import hashlib
import os
import time
from pathlib import Path

from e5tools.core.files import CACHE_FOLDER
from e5tools.e5.writer import FunctionSpec, OperationSpec, TensorSpec, companion_path, write_e5

BUILD = "25G83"
DEAD_PID = 2**22 + 1
"""Above the highest pid of Linux and of macOS."""


def digest(label):
    return hashlib.sha256(str(label).encode()).hexdigest()


def e5(
    source="/models/A.mlmodelc/model.mil", *, width=64, kinds=("AneInference",), chip=0x8103, function="main", **info
):
    """A chain of one operation of each of `kinds`."""
    tensors = [TensorSpec(f"t{n}", "fp16", (1, width), (2 * width, 2), 2 * width) for n in range(len(kinds) + 1)]
    operations = tuple(OperationSpec(kind, (f"t{n}",), (f"t{n + 1}",)) for n, kind in enumerate(kinds))
    spec = FunctionSpec(function, (tensors[0],), (tensors[-1],), operations, (), tuple(tensors[1:-1]))
    recorded = {"espressoc-version": info.pop("compiler", "3525.1.1"), "input-file-path": str(source)}
    return write_e5([spec], chip, recorded | info)


def put(path, content=b""):
    """`content` is bytes, or the size of a sparse file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as stream:
        stream.truncate(content) if isinstance(content, int) else stream.write(content)
    return path


def entry_path(home, label, owner="com.example.app", build=BUILD):
    return Path(home, "Library/Caches", owner, CACHE_FOLDER, build, digest(label))


def add_bundle(entry, data, files=None, name="H13G", label="bundle"):
    """Return the E5's path. `files` are its companions: by default the one of a Neural Engine operation."""
    folder = entry / f"{digest(label)}.bundle" / f"{name}.bundle"
    usual = {companion_path("main", "AneInference"): f"{digest(1)}_{digest(2)}".encode()}
    for path, content in (usual if files is None else files).items():
        put(folder / path, content)
    return put(folder / f"{name}.e5", data)


def add_entry(home, label, data=None, files=None, **place):
    entry = entry_path(home, label, **place)
    add_bundle(entry, e5(width=len(str(label))) if data is None else data, files)
    return entry


def add_temporary(entry, pid, size=1000, age=2 * 86400):
    """By default it is old enough to count as abandoned in a copied tree."""
    folder = put(entry / f"{digest('tmp')}.tmp.{pid}_7.bundle/H13G.bundle/weights.bin", size).parent.parent
    set_time(folder, time.time() - age)
    return folder


def set_time(folder, moment):
    for path in (folder, *folder.rglob("*")):
        os.utime(path, (moment, moment))


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}
