"""What NumPy lacks, or does differently, for computing scalar operations on whole arrays."""

import math
from functools import cache

import numpy as np
import numpy.typing as npt

from tensorglass.runtime.core.dtypes import (
    HALVES,
    Array,
    dtype_name,
    holds_floats,
    is_integer,
    to_numpy,
)

_ERF_LIMIT = 6  # from here on, erf is 1 to the last bit of an f64
_ERF_STEPS = 512  # table entries per unit of x
_ERF_DEGREE = 5
_ERF_BLOCK = 1 << 14  # elements handled at a time, so that they stay in the cache


def erf(values: npt.ArrayLike) -> Array:
    """The error function, accurate to f64. The result has the dtype of a float input."""
    array = np.asarray(values)
    flat = array.reshape(-1)
    result = np.empty(flat.shape, array.dtype if holds_floats(array) else np.float64)
    for start in range(0, flat.size, _ERF_BLOCK):
        block = slice(start, start + _ERF_BLOCK)
        result[block] = _erf_of_block(flat[block].astype(np.float64))
    return result.reshape(array.shape)


def _erf_of_block(x: Array) -> Array:
    """Sum the Taylor series around the nearest point of a table."""
    size = np.minimum(np.abs(x), _ERF_LIMIT)
    nearest = np.rint(np.fmin(size, _ERF_LIMIT) * _ERF_STEPS)  # `fmin` finds NaN a place too
    offset = size - nearest / _ERF_STEPS
    entry = nearest.astype(np.intp)
    total = np.zeros_like(x)
    for coefficients in reversed(_erf_series()):
        total = total * offset + coefficients[entry]
    signed: Array = np.copysign(total, x)
    return signed


@cache
def _erf_series() -> list[Array]:
    """Row k holds the k-th Taylor coefficient at each point of the table."""
    x = np.arange(_ERF_LIMIT * _ERF_STEPS + 1) / _ERF_STEPS
    rows = [np.array([math.erf(point) for point in x]), 2 / math.sqrt(math.pi) * np.exp(-x * x)]
    for k in range(2, _ERF_DEGREE + 1):
        # This follows from erf''(x) = -2 x erf'(x).
        rows.append(-2 * ((k - 1) * x * rows[k - 1] + (k - 2) * rows[k - 2]) / (k * (k - 1)))
    return rows


def convert(values: npt.ArrayLike, dtype: str) -> Array:
    """Cast as `Cast` does: floats become integers by rounding to zero and saturating."""
    array, target = np.asarray(values), to_numpy(dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        if dtype in HALVES or dtype_name(array.dtype) in HALVES:
            array = array.astype(np.float32, copy=False)
        converted = array.astype(target)
    if not holds_floats(array) or not is_integer(dtype):
        return converted
    limits = np.iinfo(target)
    # One past the largest integer is a power of two, which f32 and f64 hold exactly.
    converted[array >= float(limits.max + 1)] = limits.max
    converted[array <= float(limits.min)] = limits.min
    converted[np.isnan(array)] = 0
    return converted
