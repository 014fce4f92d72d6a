"""scatter: a copy of `x` in which `x[indices[i]]` has met `updates[i]`, for each i in order."""

from typing import Any

import numpy as np

from tensorglass.compiler.arith.dims import product
from tensorglass.compiler.arith.scalar_ops import ANYTHING, INTEGERS, NUMBERS
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.operator import Kind, Loops
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.checks import as_axis, bad_attribute, common_dtype
from tensorglass.compiler.ops.definition import define
from tensorglass.runtime.core.dtypes import Array, is_signed
from tensorglass.runtime.core.errors import OutOfRangeError

SCATTER = """
@kernel
def scatter(
    x: {dtype}[n, inner], indices: {index_dtype}[m], updates: {dtype}[m, inner],
    y: Out[{dtype}[n, inner]],
):
    for i in range(n):
        for j in range(inner):
            y[i, j] = x[i, j]
    for i in range(m):
        given = index(indices[i])
        row = checked({row}, n)
        for j in range(inner):
            y[row, j] = {combined}
"""

COMBINED = {
    "replace": "updates[i, j]",
    "add": "y[row, j] + updates[i, j]",
    "multiply": "y[row, j] * updates[i, j]",
    "maximum": "max(y[row, j], updates[i, j])",
    "minimum": "min(y[row, j], updates[i, j])",
}


def scatter_attrs(x: TensorType, *_: TensorType, reduction: object) -> dict[str, Any]:
    as_axis(0, x.rank)
    if not isinstance(reduction, str) or reduction not in COMBINED:
        raise bad_attribute("reduction", reduction, " or ".join(map(repr, COMBINED)))
    return {}


def scatter_type(
    x: TensorType, indices: TensorType, updates: TensorType, *, reduction: str = "replace"
) -> TensorType:
    common_dtype("The index tensor of scatter", [indices], INTEGERS)
    common_dtype("scatter", [x, updates], NUMBERS if reduction in ("add", "multiply") else ANYTHING)
    expected = TensorType((*indices.shape, *x.shape[1:]), x.dtype)
    if updates != expected:
        cause = f"scatter into {x} at {indices} needs the updates {expected}, but got {updates}."
        raise ShapeError(cause, remedy="Give one row of updates for each index.")
    return x


def scatter_loops(
    x: TensorType, indices: TensorType, updates: TensorType, *, reduction: str
) -> Loops:
    row = "given + n if given < 0 else given" if is_signed(indices.dtype) else "given"
    text = SCATTER.format(
        dtype=x.dtype, index_dtype=indices.dtype, row=row, combined=COMBINED[reduction]
    )
    inner = product(x.shape[1:])
    return Loops(text, [(x.shape[0], inner), (indices.size,), (indices.size, inner)])


def scatter_reference(x: Array, indices: Array, updates: Array, *, reduction: str) -> Array:
    for extreme in (int(indices.min()), int(indices.max())) if indices.size else ():
        if not -len(x) <= extreme < len(x):
            raise OutOfRangeError(
                f"The index {extreme} is out of range for an axis of size {len(x)}.",
                remedy="Check the indices given to scatter.",
            )
    result, rows = x.copy(), indices.astype(np.int64).ravel()
    updates = updates.reshape(rows.size, *x.shape[1:])
    if reduction == "replace":
        result[rows] = updates
    else:
        getattr(np, reduction).at(result, rows, updates)
    return result


scatter = define(
    "scatter",
    Kind.OPAQUE,
    scatter_type,
    None,
    scatter_reference,
    canonical_attrs=scatter_attrs,
    loops=scatter_loops,
)
