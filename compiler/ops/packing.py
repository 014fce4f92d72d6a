"""Weights stored in panels, in the order in which a register tile reads them.

A tile works on a few dozen columns at a time. In a row-major matrix those lie in short pieces,
a whole row apart. Packing cuts the last axis into panels of that width, and stores each panel
in one piece: packed[p, ..., c] is weights[..., p * width + c]. In a batch of matrices, each has
panels of its own, so p is not the first axis.
"""

import numpy as np

from tensorglass.compiler import te
from tensorglass.compiler.arith.expr import Expr, const
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.operator import Kind
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.checks import as_integer
from tensorglass.compiler.ops.definition import Index, define
from tensorglass.runtime.core.allocators import aligned_empty
from tensorglass.runtime.core.dtypes import Array, dtype_name


def pack_panels_type(x: TensorType, *, width: int, axis: int = 0) -> TensorType:
    as_integer("width", width, lowest=1)
    as_integer("axis", axis, 0, x.rank - 1)
    *others, columns = x.shape
    panels = (columns + width - 1) // width
    return TensorType((*others[:axis], panels, *others[axis:], width), x.dtype)


def pack_panels_compute(index: Index, x: te.Tensor, *, width: int, axis: int) -> Expr:
    column = index[axis] * width + index[-1]
    element = x[(*index[:axis], *index[axis + 1 : -1], column)]
    return te.if_else(column < x.shape[-1], element, const(0, x.dtype))


def pack_panels_reference(x: Array, *, width: int, axis: int) -> Array:
    """The last panel is filled up with zeros."""
    *others, columns = x.shape
    whole, rest = divmod(columns, width)
    shape = (*others[:axis], whole + (rest > 0), *others[axis:], width)
    packed = aligned_empty(shape, dtype_name(x.dtype))
    panels = np.moveaxis(packed, axis, -2)  # a view, shaped as (*others, panels, width)
    panels[..., :whole, :] = x[..., : whole * width].reshape(*others, whole, width)
    if rest:
        panels[..., whole, :rest] = x[..., whole * width :]
        panels[..., whole, rest:] = 0
    return packed


# Not an index map, which fusion would fold away: here the copy is the point.
pack_panels = define(
    "pack_panels", Kind.SELECTION, pack_panels_type, pack_panels_compute, pack_panels_reference
)


def unpack_panels_type(packed: TensorType, *, columns: int, axis: int = 0) -> TensorType:
    columns = as_integer("columns", columns, lowest=1)
    match packed.shape[as_integer("axis", axis, lowest=0) :]:
        case (int(panels), *depth, int(width)) if columns <= panels * width:
            return TensorType((*packed.shape[:axis], *depth, columns), packed.dtype)
    raise ShapeError(
        f"{packed} does not hold {columns} columns in panels along axis {axis}.",
        remedy="Shape it as (..., panels, ..., width), with both sizes known.",
    )


def unpack_panels_compute(index: Index, packed: te.Tensor, *, columns: int, axis: int) -> Expr:
    *others, column = index
    width = packed.shape[-1]
    return packed[(*others[:axis], column // width, *others[axis:], column % width)]


def unpack_panels_reference(packed: Array, *, columns: int, axis: int) -> Array:
    return np.concatenate(list(np.moveaxis(packed, axis, 0)), axis=-1)[..., :columns]


unpack_panels = define(
    "unpack_panels",
    Kind.INDEX_MAP,
    unpack_panels_type,
    unpack_panels_compute,
    unpack_panels_reference,
)
