"""Non-maximum suppression. A box is its centre's x and y, its width and its height."""

from __future__ import annotations

from typing import Any

import numpy as np

from e5tools.mil.arrays import Array
from e5tools.mil.operations.definition import operation
from e5tools.mil.operations.shapes import UNKNOWN, Tensor, has_shape


def _chosen(boxes: Array, scores: Array, overlap: float, least: float, most: int, per_class: bool) -> list[int]:
    """The boxes of one image that survive, the best first. If none reaches the least score, Core ML gives the best."""
    best, classes = scores.max(1), scores.argmax(1) if per_class else np.zeros(len(scores))
    low, high = boxes[:, :2] - np.abs(boxes[:, 2:]) / 2, boxes[:, :2] + np.abs(boxes[:, 2:]) / 2
    areas, order = (high - low).prod(1), np.argsort(-best, kind="stable")
    waiting, chosen = order[best[order] >= least], list[int]()
    while waiting.size and len(chosen) < most:
        top, waiting = waiting[0], waiting[1:]
        chosen.append(top)
        shared = (np.minimum(high[top], high[waiting]) - np.maximum(low[top], low[waiting])).clip(0).prod(1)
        overlaps = shared / (areas[top] + areas[waiting] - shared) > overlap
        waiting = waiting[~(overlaps & (classes[waiting] == classes[top]))]
    return chosen or order[: min(1, most)].tolist()


def _results_ios15(a: Any) -> list[Tensor]:
    has_shape((UNKNOWN, UNKNOWN, 4), boxes=a.boxes)
    has_shape((*a.boxes.shape[:2], UNKNOWN), scores=a.scores)
    indices = Tensor("int32", (a.boxes.shape[0], a.max_boxes))
    return [a.boxes.along(1, a.max_boxes), a.scores.along(1, a.max_boxes), indices, indices.along(1)]


@operation(_results_ios15, "non_maximum_suppression")
def _suppress(
    boxes: Array,
    scores: Array,
    iou_threshold: float,
    score_threshold: float,
    max_boxes: int,
    per_class_suppression: bool = False,
) -> list[Array]:
    """The boxes, their scores, their indices and their number. Unused places hold zeros, and the index -1."""
    kept = [np.zeros((len(boxes), max_boxes, part.shape[2]), part.dtype) for part in (boxes, scores)]
    indices = np.full((len(boxes), max_boxes), -1)
    for image, parts in enumerate(zip(boxes, scores, strict=True)):
        chosen = _chosen(*parts, iou_threshold, score_threshold, max_boxes, per_class_suppression)
        indices[image, : len(chosen)] = chosen
        for into, part in zip(kept, parts, strict=True):
            into[image, : len(chosen)] = part[chosen]
    return [*kept, indices, (indices >= 0).sum(1)]


def _results(a: Any) -> list[Tensor]:
    has_shape((UNKNOWN, 4, UNKNOWN), boxes=a.boxes)
    has_shape(a.boxes.along(1, UNKNOWN).shape, scores=a.scores)
    indices = Tensor("int32", (a.boxes.shape[0], a.max_boxes))
    return [a.boxes.along(2, a.max_boxes), a.scores.along(2, a.max_boxes), indices]


@operation(_results, since=17)
def non_maximum_suppression(
    boxes: Array, scores: Array, iou_threshold: float, max_boxes: int, per_class_suppression: bool = False
) -> list[Array]:
    """From ios17 on the boxes lie along the last axis."""
    parts = boxes.swapaxes(1, 2), scores.swapaxes(1, 2)
    boxes, scores, indices, _ = _suppress(*parts, iou_threshold, -np.inf, max_boxes, per_class_suppression)
    return [boxes.swapaxes(1, 2), scores.swapaxes(1, 2), indices]
