"""Operators on the bits of integers. With `bitwise_and`, wrapping arithmetic gives the rest."""

from collections.abc import Callable

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.frontends.emitter import Emitter, Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype, broadcasting
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.frontends.onnx.tensors import dtype_of
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Operand
from tensorglass.runtime.core.dtypes import is_float, is_integer, is_signed, size_in_bytes, to_numpy


def bitwise_or(a: Tensor, b: Tensor) -> Term:
    return ops.subtract(ops.add(a, b), ops.bitwise_and(a, b))


def bitwise_not(x: Tensor) -> Tensor:
    return ops.subtract(ops.negative(x), 1)


FORMULAS: dict[str, Callable[..., Term]] = {
    "BitwiseAnd": ops.bitwise_and,
    "BitwiseNot": bitwise_not,
    "BitwiseOr": bitwise_or,
    "BitwiseXor": lambda a, b: ops.subtract(bitwise_or(a, b), ops.bitwise_and(a, b)),
}

for op_type, formula in FORMULAS.items():
    converter(op_type)(broadcasting(formula))


@converter("BitShift")
def bit_shift(node: Emitter, x: Tensor, count: Tensor, *, direction: str) -> Term:
    """Multiply or divide by a power of two. A count out of range shifts every bit out."""
    node.require("direction", direction, "LEFT", "RIGHT")
    dtype = x.type.dtype
    if not is_integer(dtype) or count.type.dtype != dtype:
        raise node.invalid(f"needs integers of one dtype, but got {x.type} and {count.type}")
    x, count = node.broadcast(x, count)
    bits = 8 * size_in_bytes(dtype)
    is_in_range = ops.logical_and(ops.less_equal(0, count), ops.less(count, bits))
    powers = (np.uint64(1) << np.arange(bits, dtype=np.uint64)).astype(to_numpy(dtype))
    factor = ops.gather(powers, ops.where(is_in_range, count, 0))
    if direction == "LEFT":
        return ops.where(is_in_range, ops.multiply(x, factor), 0)
    if not is_signed(dtype):
        return ops.where(is_in_range, ops.divide(x, factor), 0)
    # Division shifts zeros in. To shift ones in, invert the bits before and after.
    is_negative = ops.less(x, 0)
    positive = ops.where(is_negative, bitwise_not(x), x)
    shifted = ops.where(is_in_range, ops.divide(positive, factor), 0)
    return ops.where(is_negative, bitwise_not(shifted), shifted)


@converter("BitCast")
def bit_cast(node: Node, x: Operand, *, to: int) -> Term:
    """Between integers of one width, a cast keeps the bits."""
    source, target = x.type.dtype, dtype_of(to, "The result of BitCast")
    if size_in_bytes(source) != size_in_bytes(target):
        raise node.invalid(f"cannot read the bits of {source} as {target}")
    if source != target and (is_float(source) or is_float(target)):
        raise node.unsupported("floats")
    return as_dtype(x, target)
