"""suppress_overlaps: the heart of non-maximum suppression.

Each row of boxes is taken in order, best first. A candidate is kept unless it overlaps one that is
already kept, or the row has its `limit`. A box is (low y, low x, high y, high x), and two overlap
if their intersection is more than `threshold` of their union.
"""

import numpy as np

from tensorglass.compiler.arith.dims import product
from tensorglass.compiler.arith.scalar_ops import FLOATS
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.operator import Kind, Loops
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.checks import common_dtype
from tensorglass.compiler.ops.definition import define
from tensorglass.runtime.core.dtypes import Array

SUPPRESS = """
@kernel
def suppress_overlaps(
    boxes: {dtype}[rows, n, 4], candidates: bool[rows, n], threshold: {dtype}, limit: i64,
    y: Out[bool[rows, n]],
):
    for row in range(rows):
        kept = alloc({dtype}[n, 4])
        count: index = 0
        for i in range(n):
            is_kept = candidates[row, i] and i64(count) < limit
            top = boxes[row, i, 0]
            left = boxes[row, i, 1]
            bottom = boxes[row, i, 2]
            right = boxes[row, i, 3]
            for k in range(count if is_kept else 0):
                height = max(min(bottom, kept[k, 2]) - max(top, kept[k, 0]), 0)
                width = max(min(right, kept[k, 3]) - max(left, kept[k, 1]), 0)
                other = (kept[k, 2] - kept[k, 0]) * (kept[k, 3] - kept[k, 1])
                union = (bottom - top) * (right - left) + other - height * width
                if height * width / union > threshold:
                    is_kept = False
            y[row, i] = is_kept
            if is_kept:
                for corner in range(4):
                    kept[count, corner] = boxes[row, i, corner]
                count += 1
"""


def suppress_overlaps_type(
    boxes: TensorType, candidates: TensorType, threshold: TensorType, limit: TensorType
) -> TensorType:
    common_dtype("suppress_overlaps", [boxes, threshold], FLOATS)
    has_rows = candidates.rank > 0 and boxes.shape == (*candidates.shape, 4)
    has_numbers = threshold.rank == 0 and limit == TensorType((), "i64")
    if not (has_rows and has_numbers and candidates.dtype == "bool"):
        raise ShapeError(
            f"suppress_overlaps cannot take {boxes}, {candidates}, {threshold} and {limit}.",
            remedy="Give boxes [..., n, 4], candidates bool[..., n], one float and one i64.",
        )
    return candidates


def suppress_overlaps_loops(boxes: TensorType, candidates: TensorType, *_: TensorType) -> Loops:
    rows = (product(candidates.shape[:-1]), candidates.shape[-1])
    return Loops(SUPPRESS.format(dtype=boxes.dtype), [(*rows, 4), rows, (), ()])


def suppress_overlaps_reference(
    boxes: Array, candidates: Array, threshold: Array, limit: Array
) -> Array:
    result = np.zeros_like(candidates)
    for row in np.ndindex(candidates.shape[:-1]):
        lows, highs, waiting = boxes[row][:, :2], boxes[row][:, 2:], candidates[row].copy()
        areas = (highs - lows).prod(1)
        while waiting.any() and result[row].sum() < limit:
            best = waiting.argmax()
            result[row][best], waiting[best] = True, False
            sides = np.minimum(highs, highs[best]) - np.maximum(lows, lows[best])
            shared = np.maximum(sides, 0).prod(1)
            waiting &= ~(shared / (areas + areas[best] - shared) > threshold)
    return result


suppress_overlaps = define(
    "suppress_overlaps",
    Kind.OPAQUE,
    suppress_overlaps_type,
    None,
    suppress_overlaps_reference,
    loops=suppress_overlaps_loops,
)
