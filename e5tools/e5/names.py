"""What the numbers and names in an E5 stand for: chips, element types and backends."""

from __future__ import annotations

import re

from e5tools.core.files import Buffer

SYNTHETIC_KEY = "e5tools-synthetic"
"""This key is in the build info of every file that our writer makes for a user."""
_SYNTHETIC_STRING = len(SYNTHETIC_KEY).to_bytes(4, "little") + SYNTHETIC_KEY.encode() + b"\0"
SOURCE_KEY = "input-file-path"
INNER_SYMBOL = re.compile(r"__block_[0-9]+\Z|__arg_frame\Z")
"""Matches the symbol of a block or an argument frame. It points into a record, and may have any symbol type."""

# The first three have been seen in real files. The rest are Asahi Linux's numbers for those SoCs.
OBSERVED_CHIPS = {0x8103: "M1", 0x6002: "M1 Ultra", 0x6021: "M2 Max"}
CHIPS = OBSERVED_CHIPS | {
    0x6000: "M1 Pro", 0x6001: "M1 Max", 0x8112: "M2", 0x6020: "M2 Pro", 0x6022: "M2 Ultra",
    0x8122: "M3", 0x6030: "M3 Pro", 0x6031: "M3 Max", 0x6032: "M3 Ultra",
    0x8132: "M4", 0x6040: "M4 Pro", 0x6041: "M4 Max", 0x8142: "M5",
}  # fmt: skip

# The keys are (component type, component pack). `DataType` in the schema says how well each is known.
TESTED_DTYPES = {(4, 3): "fp16", (4, 6): "fp32", (1, 6): "int32"}
DTYPES = TESTED_DTYPES | {
    (1, 0): "int8", (1, 3): "int16", (0, 0): "uint8", (0, 3): "uint16", (0, 6): "uint32",
}  # fmt: skip

FLEXIBLE = frozenset(((1 << 31) - 1, (1 << 32) - 1, (1 << 63) - 1, 1 << 63, (1 << 64) - 1))
"""Extents that are taken to mean "flexible", being too large to be real. How an E5 really marks one is unknown."""

BACKENDS = {
    "AneInference": "ane",
    "BnnsCpuInference": "cpu", "CpuInference": "cpu", "EirInference": "cpu",
    "MlcCpuInference": "cpu", "E5MinimalCpu": "cpu",
    "MpsGraphInference": "gpu",
    # These convert or order what enters and leaves a graph; they are no part of the model's compute.
    "Cast": "glue", "Quant": "glue", "Dequant": "glue", "Barrier": "glue",
}  # fmt: skip
"""Where each kind of operation runs. Any other kind has the backend `unknown`."""


def has_synthetic_mark(data: Buffer) -> bool:
    """Whether our writer made the file. It searches the bytes, so it works on a damaged file and with any schema."""
    return data.find(_SYNTHETIC_STRING) >= 0


def chip_text(platform: int) -> str:
    """A chip's name and number. The name is marked as inferred unless that number has been seen in a real file."""
    if platform not in CHIPS:
        return f"unknown ({platform:#x})"
    return f"{CHIPS[platform]} ({platform:#x}{'' if platform in OBSERVED_CHIPS else ', name inferred'})"
