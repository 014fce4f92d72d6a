"""The operators that draw random numbers.

No generator's state passes from one element to the next. Each element is a hash of its position,
the node's seed and the number of this draw, so these compile to ordinary elementwise kernels.
"""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, product
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype, size_as
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.frontends.onnx.tensors import dtype_of
from tensorglass.compiler.ir.values import Operand
from tensorglass.runtime.core.dtypes import is_float

HALF = np.uint64(2**32)
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio: its multiples lie far apart
KEY = np.uint64(0xD7A3E5B1C96F482B)  # odd, and no hex digit repeats within a half


def random_bits(node: Node, counter: Tensor) -> Tensor:
    """32 bits by Widynski's "Squares": square, add, swap the halves of the word, and repeat."""
    x = first = node.emit(ops.multiply(counter, KEY))
    second = ops.add(first, KEY)
    for addend in (first, second, first):
        word = ops.add(ops.multiply(x, x), addend)
        x = node.emit(ops.add(ops.divide(word, HALF), ops.multiply(word, HALF)))
    return ops.divide(ops.add(ops.multiply(x, x), second), HALF)


def uniform(node: Node, shape: Sequence[Dim], dtype: str, seed: float | None) -> Tensor:
    """In [0, 1), as f64 if `dtype` is, and otherwise as f32."""
    draw = node.new_size("draw")
    node.emit(ops.tick(shape=(draw,)))
    salt = np.frombuffer(hashlib.sha256(repr(seed).encode()).digest(), "<u8")[0]
    start = ops.add(ops.multiply(size_as(draw, "u64"), GOLDEN), salt)
    position = ops.reshape(ops.arange(size=product(shape)), shape=shape)
    bits = random_bits(node, ops.add(as_dtype(position, "u64"), start))
    if dtype == "f64":
        return ops.multiply(as_dtype(bits, "f64"), 2.0**-32)
    # An f32 holds only 24 bits, and more might round up to 1.
    return ops.multiply(as_dtype(as_dtype(ops.divide(bits, 2**8), "i32"), "f32"), 2.0**-24)


def between(
    node: Node,
    shape: Sequence[Dim],
    dtype: str,
    seed: float | None = None,
    low: float = 0.0,
    high: float = 1.0,
) -> Tensor:
    return ops.add(ops.multiply(uniform(node, shape, dtype, seed), high - low), low)


def normal(
    node: Node,
    shape: Sequence[Dim],
    dtype: str,
    seed: float | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
) -> Tensor:
    """Box and Muller's transform: one coordinate of a point with a random radius and angle."""
    radius = ops.sqrt(ops.multiply(ops.log(ops.subtract(1, uniform(node, shape, dtype, seed))), -2))
    angle = ops.multiply(uniform(node, shape, dtype, seed), 2 * math.pi)
    return ops.add(ops.multiply(ops.multiply(radius, ops.cos(angle)), scale), mean)


def register(name: str, distribution: Callable[..., Tensor]) -> None:
    def draw(node: Node, shape: Sequence[Dim], dtype: str, attributes: dict[str, Any]) -> Tensor:
        if not is_float(dtype):
            raise node.invalid(f"cannot give elements of {dtype}")
        return as_dtype(distribution(node, shape, dtype, **attributes), dtype)

    @converter(name)
    def of_shape(
        node: Node, *, shape: Sequence[int], dtype: int = TensorProto.FLOAT, **attributes: Any
    ) -> Tensor:
        return draw(node, shape, dtype_of(dtype, f"The result of {name}"), attributes)

    @converter(f"{name}Like")
    def like(node: Node, x: Operand, *, dtype: int | None = None, **attributes: Any) -> Tensor:
        return draw(node, x.type.shape, result_dtype(node, x, dtype), attributes)


register("RandomNormal", normal)
register("RandomUniform", between)


def result_dtype(node: Node, x: Operand, code: int | None) -> str:
    return x.type.dtype if code is None else dtype_of(code, f"The result of {node.proto.op_type}")


@converter("Bernoulli")
def bernoulli(
    node: Node, chance: Operand, *, dtype: int | None = None, seed: float | None = None
) -> Tensor:
    drawn = uniform(node, chance.type.shape, chance.type.dtype, seed)
    is_hit = ops.less(drawn, as_dtype(chance, drawn.type.dtype))
    return as_dtype(is_hit, result_dtype(node, chance, dtype))


@converter("Multinomial")
def multinomial(
    node: Node,
    logits: Operand,
    *,
    dtype: int = TensorProto.INT32,
    sample_size: int = 1,
    seed: float | None = None,
) -> Tensor:
    """Lay the chances end to end, and count those that end before a random point."""
    node.require("dtype", dtype, TensorProto.INT32, TensorProto.INT64)
    if logits.type.rank != 2:
        raise node.invalid(f"needs a row of logits for each example, but got {logits.type}")
    batch, classes = logits.type.shape
    chances = ops.softmax(as_dtype(logits, "f64"))
    ends = node.emit(ops.reshape(ops.cumsum(chances), shape=(batch, 1, classes)))
    total = ops.max(ends, axes=2, keepdims=True)  # after rounding, not quite 1
    points = ops.multiply(uniform(node, (batch, sample_size, 1), "f64", seed), total)
    return ops.sum(
        as_dtype(ops.less_equal(ends, points), result_dtype(node, logits, dtype)), axes=2
    )
