"""A product of narrow integers, two steps of the sum at a time.

One x86 instruction multiplies pairs of i16 and adds the two products of each pair into an i32. It
needs the two weights of a pair side by side: paired[k, 2 * j + p] is weights[2 * k + p, j].
"""

from typing import Any

import numpy as np

from tensorglass.compiler import te
from tensorglass.compiler.arith.dims import as_dim
from tensorglass.compiler.arith.expr import Expr, cast
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.operator import Kind
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.definition import Index, define
from tensorglass.runtime.core.dtypes import Array


def pair_rows(weights: Array) -> Array:
    """Interleave each even row of a matrix with the next."""
    rows, columns = weights.shape
    return weights.reshape(rows // 2, 2, columns).swapaxes(1, 2).reshape(rows // 2, 2 * columns)


def matmul_pairs_type(a: TensorType, paired: TensorType) -> TensorType:
    if a.rank and a.dtype == "i16" and paired.rank == 2 and paired.dtype in ("i8", "i16"):
        pairs, width = paired.shape
        if a.shape[-1] == as_dim(2 * pairs) and as_dim(width % 2) == 0:
            return TensorType((*a.shape[:-1], width // 2), "i32")
    raise ShapeError(
        f"matmul_pairs cannot take {a} and {paired}.",
        remedy="Give it i16[..., 2 * k], and i8 or i16[k, 2 * columns].",
    )


def matmul_pairs_compute(index: Index, a: te.Tensor, paired: te.Tensor) -> Expr:
    *row, column = index
    k = te.reduce_axis(paired.shape[0], "k")
    first, second = (
        cast(a[(*row, 2 * k + p)], "i32") * cast(paired[k, 2 * column + p], "i32") for p in (0, 1)
    )
    return te.sum(first + second, k)


def matmul_pairs_reference(a: Array, paired: Array) -> Any:
    a, paired = a.astype(np.int32), paired.astype(np.int32)
    return a[..., 0::2] @ paired[:, 0::2] + a[..., 1::2] @ paired[:, 1::2]


matmul_pairs = define(
    "matmul_pairs",
    Kind.CONTRACTION,
    matmul_pairs_type,
    matmul_pairs_compute,
    matmul_pairs_reference,
)
