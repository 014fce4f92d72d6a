"""argsort: the order that sorts an axis. Equal elements keep theirs, and NaN is the largest."""

from typing import Any

import numpy as np

from tensorglass.compiler.ir.operator import Kind, Loops
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.checks import as_axis, as_flag
from tensorglass.compiler.ops.definition import define
from tensorglass.compiler.ops.scans import around_axis
from tensorglass.runtime.core.dtypes import Array

# Each pass merges pairs of sorted runs from one row of `order` into the other. A kernel has no
# `while`, so there are passes enough for any length, and the spare ones do nothing.
MERGE_SORT = """
@kernel
def argsort(x: {dtype}[outer, n, inner], y: Out[i64[outer, n, inner]]):
    for i in range(outer):
        for j in range(inner):
            order = alloc(i64[2, n])
            for k in range(n):
                order[0, k] = k
            row: index = 0
            width: index = 1
            for merging_pass in range(56):
                if width < n:
                    left: index = 0
                    right: index = 0
                    middle: index = 0
                    end: index = 0
                    for k in range(n):
                        if k == end:
                            left = k
                            middle = min(k + width, n)
                            right = middle
                            end = min(middle + width, n)
                        takes_right = left == middle
                        if left < middle and right < end:
                            a = x[i, order[row, left], j]
                            b = x[i, order[row, right], j]
                            takes_right = {b_comes_first}
                        if takes_right:
                            order[1 - row, k] = order[row, right]
                            right += 1
                        else:
                            order[1 - row, k] = order[row, left]
                            left += 1
                    row = 1 - row
                    width *= 2
            for k in range(n):
                y[i, k, j] = order[row, k]
"""


def argsort_attrs(x: TensorType, *, axis: object, descending: object) -> dict[str, Any]:
    return {"axis": as_axis(axis, x.rank), "descending": as_flag("descending", descending)}


def argsort_type(x: TensorType, *, axis: int = -1, descending: bool = False) -> TensorType:
    return TensorType(x.shape, "i64")


def argsort_loops(x: TensorType, *, axis: int, descending: bool) -> Loops:
    test = "a < b or (b != b and a == a)" if descending else "b < a or (a != a and b == b)"
    return Loops(MERGE_SORT.format(dtype=x.dtype, b_comes_first=test), [around_axis(x, axis)])


def argsort_reference(x: Array, *, axis: int, descending: bool) -> Array:
    if not descending:
        return np.argsort(x, axis, kind="stable")
    backwards = np.argsort(np.flip(x, axis), axis, kind="stable")
    return np.flip(np.int64(x.shape[axis] - 1) - backwards, axis)


argsort = define(
    "argsort",
    Kind.OPAQUE,
    argsort_type,
    None,
    argsort_reference,
    canonical_attrs=argsort_attrs,
    loops=argsort_loops,
)
