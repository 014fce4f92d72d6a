"""How far apart two results are, and how far they may be."""

import numpy as np

from tensorglass.runtime.core.dtypes import HALVES, Array, dtype_name, holds_floats

# How far a float result may move, as a share of its largest value. Passes reorder sums.
TOLERANCE = 1e-4
HALF_TOLERANCE = 2e-2  # a few steps of bf16


def _is_half(array: Array) -> bool:
    return holds_floats(array) and dtype_name(array.dtype) in HALVES


def widened(*arrays: Array) -> list[Array]:
    """Halves as f32, since NumPy does little arithmetic on bf16."""
    return [each.astype(np.float32) if _is_half(each) else each for each in arrays]


def allowed_error(expected: Array) -> float:
    if not holds_floats(expected):
        return 0.0
    tolerance = HALF_TOLERANCE if _is_half(expected) else TOLERANCE
    (expected,) = widened(expected)
    return tolerance * float(np.abs(expected[np.isfinite(expected)]).max(initial=0))


def largest_error(actual: Array, expected: Array) -> float:
    """The largest absolute difference. NaN is infinitely far from all but NaN."""
    actual, expected = widened(actual, expected)
    differs = (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
    with np.errstate(all="ignore"):
        gaps = np.abs(actual[differs].astype(np.float64) - expected[differs])
    return float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0))
