"""Following the elements of small tensors at compile time, even where they are symbolic sizes.

Exported models compute their shapes as data:

    s = shape_of(x)           [n, 8]
    b = gather(s, [0])        [n]
    t = concat(b, [2, 4])     [n, 2, 4]

The importer reads a reshape's target from `t`, and shape folding replaces the chain with `sizes`.
Known elements are held in NumPy arrays of objects, so NumPy moves them about for us.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import Const, Expr, apply
from tensorglass.compiler.arith.simplifier import simplify
from tensorglass.compiler.ir.attrs import Attrs
from tensorglass.compiler.ir.graph import Binding
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.values import Constant, Operand, TensorType
from tensorglass.compiler.ops import (
    devices,
    elementwise,
    index_maps,
    reductions,
    selection,
    shapes,
    slicing,
)
from tensorglass.compiler.ops.checks import is_nonnegative
from tensorglass.runtime.core.dtypes import Array, to_numpy
from tensorglass.runtime.core.errors import Error

MOST_ELEMENTS = 64  # enough for a (before, after) pair on each axis of the highest rank
LARGEST_FACTOR = 2**31  # beyond this, i64 data might wrap around where sizes are assumed not to


class SymbolicValues:
    """What is known of each value in a function. Give it the bindings in order."""

    def __init__(self) -> None:
        self._known: dict[Operand, Array] = {}

    def of(self, operand: Operand) -> Array | None:
        """The elements, as Python numbers and (in i64 tensors only) symbolic sizes, or None."""
        if isinstance(operand, Constant) and is_small(operand.type):
            return operand.data.astype(object)
        return self._known.get(operand)

    def track(self, binding: Binding) -> None:
        if isinstance(binding.op, Operator) and is_small(binding.result.type):
            known_args = [self.of(arg) for arg in binding.args]
            types = [arg.type for arg in binding.args]
            known = symbolic_value(binding.op, known_args, binding.attrs, types)
            if known is not None:
                self._known[binding.result] = known


def is_small(type_: TensorType) -> bool:
    return type_.is_static and isinstance(size := type_.size, int) and size <= MOST_ELEMENTS


def is_symbolic(known: Array) -> bool:
    return any(isinstance(element, Expr) for element in known.flat)


def symbolic_value(
    op: Operator, known_args: Sequence[Array | None], attrs: Attrs, types: Sequence[TensorType]
) -> Array | None:
    """The elements of a call's result, given those of its arguments. None stands for unknown."""
    if op is shapes.shape_of:
        return np.array(types[0].shape, object)
    if op is shapes.sizes:
        return np.array(attrs["values"], object).reshape(attrs["shape"])
    args = [arg for arg in known_args if arg is not None]
    if len(args) < len(known_args) or attrs.symbols or op.has_effects or op.reference is None:
        return None
    try:
        if any(map(is_symbolic, args)):
            return _with_symbols(op, args, attrs)
        numbers = [arg.astype(to_numpy(t.dtype)) for arg, t in zip(args, types, strict=True)]
        return op.reference(*numbers, **attrs).astype(object)
    except Error:
        return None  # an index out of range, say: the program reports that when it runs


def _with_symbols(op: Operator, args: Sequence[Array], attrs: Mapping[str, Any]) -> Array | None:
    assert op.reference is not None
    if op in _MOVERS:
        return op.reference(*args, **attrs).astype(object)
    if op is selection.gather and not is_symbolic(args[1]):
        return op.reference(*args, **attrs).astype(object)
    if op is elementwise.cast and attrs["dtype"] == "i64":
        return args[0]
    if op is reductions.prod:
        product = np.multiply.reduce(args[0], axis=None, keepdims=attrs["keepdims"])
        is_whole = len(attrs["axes"]) == args[0].ndim and all(map(_is_moderate, args[0].flat))
        return _each(as_dim, np.array(product, object)) if is_whole else None
    if op in _FORMULAS and all(_is_moderate(element) for arg in args for element in arg.flat):
        return _each(_FORMULAS[op], *args)
    return None


def _each(formula: Callable[..., Any], *args: Array) -> Array | None:
    together = np.broadcast(*args)
    columns = [np.broadcast_to(arg, together.shape).flat for arg in args]
    elements = list(map(formula, *columns))
    return None if None in elements else np.array(elements, object).reshape(together.shape)


def _is_moderate(element: Dim) -> bool:
    return isinstance(element, Expr) or abs(element) <= LARGEST_FACTOR


def _arithmetic(op: str) -> Callable[[Dim, Dim], Dim]:
    return lambda a, b: as_dim(apply(op, a, b))


def _comparison(op: str) -> Callable[[Dim, Dim], bool | None]:
    def decide(a: Dim, b: Dim) -> bool | None:
        outcome = simplify(apply(op, a, b))
        return bool(outcome.value) if isinstance(outcome, Const) else None

    return decide


def _divide(a: Dim, b: Dim) -> Dim | None:
    """Data rounds to zero and sizes round down, which agree only where nothing is negative."""
    return as_dim(a // b) if b != 0 and is_nonnegative(a) and is_nonnegative(b) else None


_MOVERS = (
    devices.device_copy,
    index_maps.reshape,
    index_maps.transpose,
    index_maps.broadcast_to,
    slicing.slice_,
    selection.concat,
    elementwise.where,
)

_FORMULAS: dict[Operator, Callable[..., Any]] = {
    elementwise.add: _arithmetic("add"),
    elementwise.subtract: _arithmetic("sub"),
    elementwise.multiply: _arithmetic("mul"),
    elementwise.divide: _divide,
    elementwise.minimum: _arithmetic("min"),
    elementwise.maximum: _arithmetic("max"),
    elementwise.negative: lambda a: as_dim(0 - a),
    elementwise.abs_: lambda a: as_dim(apply("max", a, 0 - a)),
    elementwise.equal: _comparison("eq"),
    elementwise.less: _comparison("lt"),
    elementwise.less_equal: _comparison("le"),
}
