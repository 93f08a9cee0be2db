"""Where a model's stored bytes go: by encoding, and by tensor."""

from __future__ import annotations

from typing import Any

from e5tools.analysis.weights import Weights
from e5tools.text import count, shape_text, size_text

_MAX_TENSORS, _SHOWN_USERS = 20_000, 3


def weights_data(weights: Weights) -> dict[str, Any]:
    whole, largest = weights.stored_bytes or 1, weights.tensors[0].stored_bytes or 1
    return {
        "total": f"{size_text(weights.stored_bytes)} in {count(len(weights.tensors), 'tensor')}",
        "encodings": [
            {
                "name": total.encoding,
                "about": f"{count(total.count, 'tensor')}, {size_text(total.dense_bytes)} when decompressed",
                "size": size_text(total.stored_bytes),
                "share": round(100 * total.stored_bytes / whole, 1),
            }
            for total in weights.encodings
        ],
        "tensors": [
            {
                "name": tensor.name,
                "type": f"{tensor.dtype or 'unknown type'} {shape_text(tensor.shape[:16])}",
                "encoding": tensor.encoding,
                "size": size_text(tensor.stored_bytes),
                "share": round(100 * tensor.stored_bytes / largest, 1),
                "users": [*tensor.used_by[:_SHOWN_USERS], *["…"] * (len(tensor.used_by) > _SHOWN_USERS)],
                "note": tensor.note,
            }
            for tensor in weights.tensors[:_MAX_TENSORS]
        ],
    }
