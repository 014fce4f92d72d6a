"""The operators that read or make numbers of a small type.

Each converter takes the node, the small type of its result if it has one, and then its inputs,
already decoded.
"""

from collections.abc import Callable
from typing import Any

from tensorglass.compiler import ops
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype, clamp
from tensorglass.compiler.frontends.onnx.converters.quantization import (
    count_steps,
    dequantized,
    join_blocks,
    quantize,
)
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.small_types.coding import encode
from tensorglass.compiler.frontends.onnx.small_types.formats import SmallType
from tensorglass.compiler.frontends.onnx.tensors import dtype_of


def _cast(node: Node, small: SmallType | None, x: Tensor, *, to: int, **rounding: Any) -> Tensor:
    if small:
        return encode(node, x, small, **rounding)
    return ops.cast(x, dtype=dtype_of(to, "The result of Cast"))


def _cast_like(
    node: Node, small: SmallType | None, x: Tensor, like: Tensor, **rounding: Any
) -> Tensor:
    return encode(node, x, small, **rounding) if small else ops.cast(x, dtype=like.type.dtype)


def _quantize(
    node: Node,
    small: SmallType | None,
    x: Tensor,
    *settings: Tensor,
    output_dtype: int = 0,
    saturate: int = 1,
    **attributes: Any,
) -> Tensor:
    if small is None:  # only the scale is of a small type
        return quantize(node, x, *settings, output_dtype=output_dtype, **attributes)
    steps, zero = count_steps(node, x, *settings, **attributes)
    steps = as_dtype(steps, "f32")
    steps = ops.round(steps) if small.is_integer else steps
    steps = steps if zero is None else ops.add(steps, as_dtype(zero, "f32"))
    if small.is_integer:
        steps = node.emit(clamp(steps, int(small.limits.min), int(small.limits.max)))
    return join_blocks(encode(node, steps, small, saturate), x)


def _dequantize(node: Node, small: None, *inputs: Tensor, **attributes: Any) -> Tensor:
    return dequantized(node, *inputs, **attributes)


SMALL_CONVERTERS: dict[str, Callable[..., Tensor]] = {
    "Cast": _cast,
    "CastLike": _cast_like,
    "DequantizeLinear": _dequantize,
    "QuantizeLinear": _quantize,
}
