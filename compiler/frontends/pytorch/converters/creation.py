"""Operators that make a tensor or a number, that copy one, or that only check something."""

import math
from typing import Any

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.pytorch.converters.arithmetic import scaled
from tensorglass.compiler.frontends.pytorch.node import Node, Number
from tensorglass.compiler.frontends.pytorch.registry import converter
from tensorglass.compiler.ir.operator import Term
from tensorglass.runtime.core.dtypes import is_float


@converter("alias", "clone", "detach", "lift_fresh", "lift_fresh_copy", "_to_copy")
@converter("scalar_tensor", "_local_scalar_dense", "sym_float", "sym_int")
@converter("prims::convert_element_type")
def same_elements(node: Node, x: Number, dtype: Any = None) -> Number:
    """Values never change, so a copy is the value itself. The importer converts its dtype."""
    return x


@converter("copy", "fill")
def overwritten(node: Node, x: Tensor, source: Number, non_blocking: bool = False) -> Term:
    return node.expand(node.operand(source, node.dtype), x.type.shape)


@converter("full", "full_like")
def full(node: Node, like: Any, value: Number) -> Term:
    return node.expand(node.operand(value, node.dtype), node.shape)


@converter("empty", "empty_strided", "new_empty_strided", "empty_permuted")
def empty(node: Node, *sizes: Any) -> Term:
    return full(node, None, 0)


@converter("arange")
def arange(node: Node, start: Number, end: Number, step: Number) -> Term:
    count = node.sizes.of(node.example.shape[0])
    if count is None:
        count = _count_from_data(node, start, end, step)
    working = "f64" if is_float(node.dtype) else "i64"
    steps = scaled(node, node.operand(ops.arange(size=count), working), step)
    is_from_zero = isinstance(start, int | float) and start == 0
    return steps if is_from_zero else ops.add(steps, node.operand(start, working))


def _count_from_data(node: Node, *numbers: Number) -> Dim:
    start, end, step = node.operands("f64", *numbers)
    return node.as_size(ops.relu(ops.ceil(ops.divide(ops.subtract(end, start), step))))


@converter("sym_size")
def size(node: Node, x: Tensor, axis: int) -> Dim:
    """Only for a size that has no formula in PyTorch's terms."""
    return x.type.shape[axis]


@converter("_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size")
def checked_by_tracing(node: Node, *args: Any, **kwargs: Any) -> None:
    """PyTorch states the ranges again as assertions."""


@converter("_assert_scalar", "_assert_async")
def require(node: Node, condition: Tensor | Dim, message: str = "") -> None:
    """The VM checks sizes, so a condition is checked as a size that must be 1."""
    if not isinstance(condition, Tensor):
        truth = condition
    else:
        truth = node.as_size(ops.reshape(node.operand(condition, "bool"), shape=()))
    if truth != 1:
        holds = node.emit(ops.arange(size=truth), node.builder.names.fresh("condition_holds"))
        node.emit(ops.match_shape(holds, shape=(1,)))


@converter("hamming_window")
def hamming_window(
    node: Node, length: int, is_periodic: bool = True, alpha: float = 0.54, beta: float = 0.46
) -> Term:
    if length <= 1:
        return full(node, None, 1)
    step = 2 * math.pi / (length if is_periodic else length - 1)
    angles = ops.multiply(node.operand(ops.arange(size=length), "f64"), step)
    return ops.subtract(alpha, ops.multiply(ops.cos(angles), beta))
