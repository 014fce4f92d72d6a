"""Operators that walk along an axis, where each step needs the one before: no formula gives one
element of theirs cheaply, so their kernels are written out.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorglass.compiler.arith.dims import Dim, product
from tensorglass.compiler.arith.scalar_ops import BOOLEANS, NUMBERS
from tensorglass.compiler.ir.operator import Kind, Loops, Operator
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.checks import as_axis, as_size, common_dtype
from tensorglass.compiler.ops.definition import define
from tensorglass.runtime.core.dtypes import Array

RUNNING = """
@kernel
def {name}(x: {dtype}[outer, n, inner], y: Out[{dtype}[outer, n, inner]]):
    for i in range(outer):
        for k in range(n):
            for j in range(inner):
                y[i, k, j] = y[i, k - 1, j] {symbol} x[i, k, j] if k > 0 else x[i, k, j]
"""

NONZERO = """
@kernel
def nonzero(x: bool[n], y: Out[i64[size]], *, size: index):
    for i in range(size):
        y[i] = -1
    found: index = 0
    for i in range(n):
        if x[i] and found < size:
            y[found] = i
            found += 1
"""


def around_axis(x: TensorType, axis: int) -> tuple[Dim, Dim, Dim]:
    """Seen like this, a tensor of any rank suits one kernel."""
    return product(x.shape[:axis]), x.shape[axis], product(x.shape[axis + 1 :])


def running(name: str, symbol: str, accumulate: Callable[..., Array]) -> Operator:
    def attrs(x: TensorType, *, axis: object) -> dict[str, Any]:
        return {"axis": as_axis(axis, x.rank)}

    def type_rule(x: TensorType, *, axis: int = -1) -> TensorType:
        common_dtype(name, [x], NUMBERS)
        return x

    def loops(x: TensorType, *, axis: int) -> Loops:
        text = RUNNING.format(name=name, symbol=symbol, dtype=x.dtype)
        return Loops(text, [around_axis(x, axis)])

    def reference(x: Array, *, axis: int) -> Array:
        return accumulate(x, axis, x.dtype)

    return define(name, Kind.OPAQUE, type_rule, None, reference, canonical_attrs=attrs, loops=loops)


cumsum = running("cumsum", "+", np.cumsum)
cumprod = running("cumprod", "*", np.cumprod)


def nonzero_attrs(x: TensorType, *, size: object) -> dict[str, Any]:
    return {"size": as_size("size", size)}


def nonzero_type(x: TensorType, *, size: Dim) -> TensorType:
    common_dtype("nonzero", [x], BOOLEANS)
    return TensorType((size,), "i64")


def nonzero_loops(x: TensorType, *, size: Dim) -> Loops:
    return Loops(NONZERO, [(x.size,)], {"size": size})


def nonzero_reference(x: Array, *, size: int) -> Array:
    found = np.flatnonzero(x)[:size]
    return np.pad(found, (0, size - found.size), constant_values=-1).astype(np.int64)


nonzero = define(
    "nonzero",
    Kind.OPAQUE,
    nonzero_type,
    None,
    nonzero_reference,
    canonical_attrs=nonzero_attrs,
    loops=nonzero_loops,
)
