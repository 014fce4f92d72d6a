"""Tensors defined by a formula for one element. They say what to compute, not in which order."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import Const, Expr, ExprLike, Var, as_expr, cast, const
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.compiler.ir.values import TensorType
from tensorglass.runtime.core.dtypes import INDEX, is_float, to_numpy
from tensorglass.runtime.core.once import cached_property

_serial_numbers = itertools.count()


@dataclass(frozen=True, eq=False, repr=False)
class Axis(Var):
    """An index that runs over range(extent). Two axes differ even if their names are the same."""

    extent: Dim
    serial_number: int


@dataclass(frozen=True, eq=False)
class Reduce(Expr):
    """`body` folded with "add", "mul", "min" or "max" over every value of `axes`."""

    op: str
    body: Expr
    axes: tuple[Axis, ...]

    @property
    def dtype(self) -> str:
        return self.body.dtype

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (self.body,)

    def with_operands(self, operands: tuple[Expr, ...]) -> Expr:
        return Reduce(self.op, operands[0], self.axes)

    @cached_property
    def variables(self) -> frozenset[Var]:
        return self.body.variables.difference(self.axes)


@dataclass(frozen=True, eq=False, repr=False)
class Tensor(Buffer):
    """From `placeholder` or `compute`. Index it to use one of its elements in a formula.

    An input (with no `body`), or the tensor whose element at `axes` is `body`.
    """

    axes: tuple[Axis, ...] = ()
    body: Expr | None = None
    inline: bool = True  # False keeps it in a buffer of its own, so that it is computed only once
    origins: Origins = ()

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, self.dtype)

    def __repr__(self) -> str:
        return f"Tensor({self.name}: {self.type})"


def placeholder(shape: Sequence[Dim | str], dtype: str = "f32", name: str = "x") -> Tensor:
    """An input. A string in the shape names a symbolic size."""
    type_ = TensorType(shape, dtype)
    return Tensor(name, type_.shape, type_.dtype)


def reduce_axis(extent: Dim | str, name: str = "k") -> Axis:
    """An index from 0 up to `extent`, for `sum` and the other reductions to run over."""
    return Axis(name, as_dim(extent), next(_serial_numbers))


def compute(
    shape: Sequence[Dim | str],
    element: Callable[..., ExprLike],
    name: str = "y",
    *,
    inline: bool = True,
) -> Tensor:
    """The tensor whose element at (i, j, ...) is `element(i, j, ...)`.

    Its loops are named after the parameters of `element`.
    """
    dims = TensorType(shape, "f32").shape
    axes = tuple(map(reduce_axis, dims, _axis_names(element, len(dims))))
    body = as_expr(element(*axes))
    if body.dtype == INDEX:
        body = cast(body, "i64")
    return Tensor(name, dims, body.dtype, axes=axes, body=body, inline=inline)


def _axis_names(element: Callable[..., ExprLike], rank: int) -> list[str]:
    signature = inspect.signature(element)
    try:
        named = signature.bind(*range(rank)).arguments
    except TypeError:
        raise ShapeError(
            f"The shape has {rank} axes, but the formula takes {signature}.",
            remedy="Give the formula one parameter for each axis.",
        ) from None
    names = [name for name, value in named.items() if isinstance(value, int)]
    return names + [f"i{axis}" for axis in range(len(names), rank)]


def reduce(op: str, body: ExprLike, axis: Axis | Sequence[Axis]) -> Expr:
    axes = tuple(axis) if isinstance(axis, Sequence) else (axis,)
    if not all(isinstance(each, Axis) for each in axes):
        raise ShapeError("A reduction runs over axes.", remedy="Make them with te.reduce_axis(n).")
    return Reduce(op, as_expr(body), axes) if axes else as_expr(body)


def identity_of(op: str, dtype: str) -> Const:
    """The result of a reduction over nothing."""
    if op in ("add", "mul"):
        return const(int(op == "mul"), dtype)
    if dtype == "bool":
        return const(op == "min", dtype)
    if is_float(dtype):
        return const(np.inf if op == "min" else -np.inf, dtype)
    limits = np.iinfo(to_numpy(dtype))
    return const(limits.max if op == "min" else limits.min, dtype)
