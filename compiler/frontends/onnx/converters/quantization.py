"""Quantised operators. An integer q stands for the number (q - zero_point) * scale."""

from typing import Any

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import as_dim
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype
from tensorglass.compiler.frontends.onnx.converters.layers import matmul, per_channel
from tensorglass.compiler.frontends.onnx.converters.windows import conv
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.frontends.onnx.tensors import dtype_of
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.ops.checks import as_axis

BYTES = ("i8", "u8")


def has_whole_blocks(x: Tensor, axis: int, block_size: int) -> bool:
    return block_size > 0 and as_dim(x.type.shape[as_axis(axis, x.type.rank)] % block_size) == 0


def split_blocks(x: Tensor, axis: int, block_size: int) -> Tensor:
    """Give whole blocks an axis of their own, along which their scales can broadcast.
    Repeating the scales instead would keep constant weights from being folded."""
    if not has_whole_blocks(x, axis, block_size):
        return x
    axis, shape = as_axis(axis, x.type.rank), x.type.shape
    blocks = shape[axis] // block_size
    return ops.reshape(x, shape=(*shape[:axis], blocks, block_size, *shape[axis + 1 :]))


def join_blocks(result: Tensor, x: Tensor) -> Tensor:
    return result if result.type.shape == x.type.shape else ops.reshape(result, shape=x.type.shape)


def spread(node: Node, values: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """Scales or zero points, shaped to broadcast to `x` after `split_blocks`.
    There is one in all, or one for each slice, or one for each block."""
    if values.type.size == 1 and not (block_size and values.type.rank):
        return ops.reshape(values, shape=())
    axis = as_axis(axis, x.type.rank)
    length, shape = x.type.shape[axis], list(x.type.shape)
    if block_size > 0:
        shape[axis] = as_dim((length + block_size - 1) // block_size)
        values = node.fit(values, dict(enumerate(shape)))
        if list(values.type.shape) == shape:
            if has_whole_blocks(x, axis, block_size):
                return ops.reshape(values, shape=(*shape[: axis + 1], 1, *shape[axis + 1 :]))
            return ops.gather(values, ops.divide(ops.arange(size=length), block_size), axis=axis)
    elif block_size == 0 and (values := node.fit(values, {0: length})).type.shape == (length,):
        return ops.reshape(values, shape=(length, *[1] * (x.type.rank - axis - 1)))
    blocks = f" in blocks of {block_size}" if block_size else ""
    raise node.invalid(f"cannot spread {values.type} along axis {axis} of {x.type}{blocks}")


def to_integers(steps: Tensor, zero_point: Tensor | None, dtype: str) -> Tensor:
    """Round a number of steps, and count them from the zero point. The cast saturates."""
    whole = ops.round(as_dtype(steps, "f32"))
    shifted = whole if zero_point is None else ops.add(whole, as_dtype(zero_point, "f32"))
    return ops.cast(shifted, dtype=dtype)


def centred(x: Tensor, zero_point: Tensor | None) -> Tensor:
    """`x - zero_point` as i32. The difference of two bytes is taken in i16, where it fits,
    so that the pass InterleaveIntegers can see how narrow it is."""
    x = as_dtype(x, "i16")
    x = x if zero_point is None else ops.subtract(x, as_dtype(zero_point, "i16"))
    return as_dtype(x, "i32")


def require_integers(node: Node, x: Tensor, zero_point: Tensor | None, *dtypes: str) -> None:
    node.require("elements", x.type.dtype, *dtypes)
    if zero_point is not None and zero_point.type.dtype != x.type.dtype:
        raise node.invalid(f"has the zero point {zero_point.type} for {x.type}")


def count_steps(
    node: Node,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    precision: int = 0,
) -> tuple[Tensor, Tensor | None]:
    """`x / scale` with its blocks split, and the zero point in a shape to match."""
    working = dtype_of(precision, "The division") if precision else scale.type.dtype
    node.require("a division in dtype", working, "f32", "f16", "bf16")
    divisor = as_dtype(spread(node, scale, x, axis, block_size), working)
    zero = zero_point and spread(node, zero_point, x, axis, block_size)
    return ops.divide(as_dtype(split_blocks(x, axis, block_size), working), divisor), zero


# `saturate` concerns only 8-bit floats, which have a converter in `small_types`.
@converter("QuantizeLinear")
def quantize(
    node: Node, x: Tensor, *settings: Tensor, output_dtype: int = 0, saturate: int = 1, **how: Any
) -> Tensor:
    steps, zero = count_steps(node, x, *settings, **how)
    dtype = "u8" if zero is None else zero.type.dtype
    dtype = dtype_of(output_dtype, "The result of QuantizeLinear") if output_dtype else dtype
    result = join_blocks(to_integers(steps, zero, dtype), x)
    require_integers(node, result, zero, *BYTES, "i16", "u16")
    return result


def dequantized(
    node: Node,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    dtype = scale.type.dtype
    dtype = dtype_of(output_dtype, "The result of DequantizeLinear") if output_dtype else dtype
    factor = as_dtype(spread(node, scale, x, axis, block_size), "f32")
    steps = as_dtype(split_blocks(x, axis, block_size), "f32")
    if zero_point is not None:
        steps = ops.subtract(steps, as_dtype(spread(node, zero_point, x, axis, block_size), "f32"))
    return as_dtype(join_blocks(ops.multiply(steps, factor), x), dtype)


@converter("DequantizeLinear")
def dequantize(
    node: Node, x: Tensor, scale: Tensor, zero_point: Tensor | None = None, **how: Any
) -> Tensor:
    require_integers(node, x, zero_point, *BYTES, "i16", "u16", "i32")
    return dequantized(node, x, scale, zero_point, **how)


@converter("DynamicQuantizeLinear")
def dynamic_quantize(node: Node, x: Operand) -> list[Term]:
    """The 255 steps of a u8 span the values of `x`, and zero."""
    node.require("elements", x.type.dtype, "f32")
    lowest = node.emit(ops.minimum(ops.min(x), 0))
    span = node.emit(ops.subtract(ops.maximum(ops.max(x), 0), lowest))
    scale = node.emit(ops.where(ops.equal(span, 0), 1, ops.divide(span, 255)))
    zero_point = node.emit(to_integers(ops.divide(ops.negative(lowest), scale), None, "u8"))
    return [to_integers(ops.divide(x, scale), zero_point, "u8"), scale, zero_point]


def per_line(node: Node, values: Tensor, x: Tensor, axis: int) -> Tensor:
    """For each row or column of a matrix. Those for a batch have their shape already."""
    if values.type.rank < 2 or values.type.size == 1:
        return spread(node, values, x, axis)
    summed = -1 if axis == -2 else -2
    if values.type.rank > x.type.rank or values.type.shape[summed] != 1:
        raise node.invalid(f"cannot spread {values.type} over {x.type}")
    return node.fit_broadcast(values, x.type.shape)


@converter("MatMulInteger")
def matmul_integer(
    node: Node, a: Operand, b: Operand, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    require_integers(node, a, a_zero, *BYTES)
    require_integers(node, b, b_zero, *BYTES)
    left = centred(a, a_zero and per_line(node, a_zero, a, -2))
    return matmul(node, left, centred(b, b_zero and per_line(node, b_zero, b, -1)))


@converter("ConvInteger")
def conv_integer(
    node: Node,
    x: Operand,
    w: Operand,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    """Centring comes first, so that the padding stands for zero."""
    require_integers(node, x, x_zero, *BYTES)
    require_integers(node, w, w_zero, *BYTES)
    image = centred(x, x_zero and ops.reshape(x_zero, shape=()))
    filters = node.emit(centred(w, w_zero and spread(node, w_zero, w, 0)))
    return node.emit(conv(node, image, filters, **attributes))


def requantized(node: Node, sums: Tensor, scales: list[Tensor], zero_point: Tensor) -> Term:
    """`scales` are those of the two factors, and that of the result."""
    left, right, own = (as_dtype(scale, "f32") for scale in scales)
    node.require("a result of dtype", zero_point.type.dtype, *BYTES)
    factor = ops.divide(ops.multiply(left, right), ops.reshape(own, shape=()))
    steps = ops.multiply(as_dtype(sums, "f32"), factor)
    return to_integers(steps, ops.reshape(zero_point, shape=()), zero_point.type.dtype)


@converter("QLinearMatMul")
def quantized_matmul(node: Node, *inputs: Operand) -> Term:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = inputs
    sums = matmul_integer(node, a, b, a_zero, b_zero)
    scales = [per_line(node, a_scale, a, -2), per_line(node, b_scale, b, -1), y_scale]
    if min(a.type.rank, b.type.rank) == 1 and any(each.type.rank > 1 for each in scales):
        raise node.unsupported("a vector operand and a scale for each row")
    return requantized(node, sums, scales, y_zero)


@converter("QLinearConv")
def quantized_conv(node: Node, *inputs: Operand, **attributes: Any) -> Term:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *optional = inputs
    sums = conv_integer(node, x, w, x_zero, w_zero, **attributes)
    for bias in filter(None, optional):
        sums = ops.add(sums, per_channel(node, bias, sums))
    scales = [ops.reshape(x_scale, shape=()), spread(node, w_scale, sums, 1), y_scale]
    return requantized(node, sums, scales, y_zero)
