"""How far apart two results are, and how far they may be."""

import numpy as np

from tensorglass.runtime.core.dtypes import Array

# How far a float result may move, as a share of its largest value. Passes reorder sums.
TOLERANCE = 1e-4


def allowed_error(expected: Array) -> float:
    if expected.dtype.kind != "f":
        return 0.0
    return TOLERANCE * float(np.abs(expected[np.isfinite(expected)]).max(initial=0))


def largest_error(actual: Array, expected: Array) -> float:
    """The largest absolute difference. NaN is infinitely far from all but NaN."""
    differs = (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
    with np.errstate(all="ignore"):
        gaps = np.abs(actual[differs].astype(np.float64) - expected[differs])
    return float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0))
