"""Complex tensors inside a model, as in spectrograms and rotary embeddings.

The IR has no complex dtype, so each is a pair of real tensors, and its operators are written out.
"""

from collections.abc import Sequence
from typing import Any

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, product
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import size_as
from tensorglass.compiler.frontends.onnx.converters.signals import transform
from tensorglass.compiler.frontends.pytorch.converters.arithmetic import FORMULAS, atan2, scaled
from tensorglass.compiler.frontends.pytorch.converters.shapes import axis_of, moved_to_end, select
from tensorglass.compiler.frontends.pytorch.node import Node
from tensorglass.compiler.frontends.pytorch.registry import CONVERTERS, complex_converter
from tensorglass.compiler.frontends.pytorch.tensors import Complex
from tensorglass.compiler.ir.operator import Term

# These only move or add elements, so each part goes through the converter for real tensors.
_LINEAR = """
    _to_copy _unsafe_view alias clone detach expand flip index index_select lift_fresh_copy mean neg
    permute repeat select slice squeeze sum unsqueeze view
"""


def as_complex(node: Node, value: Any) -> Complex:
    if isinstance(value, Complex):
        return Complex(*(node.operand(part, node.dtype) for part in value.parts))
    if isinstance(value, Tensor):
        zeros = node.expand(node.operand(0, node.dtype), value.type.shape)
        return Complex(node.operand(value, node.dtype), zeros)
    real, imaginary = (value.real, value.imag) if isinstance(value, complex) else (value, 0)
    return Complex(node.operand(real, node.dtype), node.operand(imaginary, node.dtype))


@complex_converter(*_LINEAR.split())
def part_by_part(node: Node, z: Any, *args: Any, **kwargs: Any) -> Complex:
    convert = CONVERTERS[node.operator]
    return Complex(*(convert(node, part, *args, **kwargs) for part in as_complex(node, z).parts))


@complex_converter("_assert_tensor_metadata")
def checked_by_tracing(node: Node, *args: Any, **kwargs: Any) -> None:
    pass


@complex_converter("sym_size")
def size(node: Node, z: Complex, axis: int) -> Dim:
    return z.real.type.shape[axis]


@complex_converter("cat")
def cat(node: Node, tensors: Sequence[Any], axis: int) -> Complex:
    columns = zip(*(as_complex(node, z).parts for z in tensors), strict=True)
    return Complex(*(CONVERTERS["cat"](node, parts, axis) for parts in columns))


@complex_converter("add", "sub")
def add(node: Node, a: Any, b: Any, alpha: Any = 1) -> Complex:
    b = b if alpha == 1 else multiply(node, b, alpha)
    pairs = zip(as_complex(node, a).parts, as_complex(node, b).parts, strict=True)
    return Complex(*(CONVERTERS[node.operator](node, *pair) for pair in pairs))


@complex_converter("mul")
def multiply(node: Node, left: Any, right: Any) -> Complex:
    a, b, c, d = node.broadcast(*as_complex(node, left).parts, *as_complex(node, right).parts)
    real = ops.subtract(ops.multiply(a, c), ops.multiply(b, d))
    return Complex(real, ops.add(ops.multiply(a, d), ops.multiply(b, c)))


@complex_converter("div")
def divide(node: Node, left: Any, right: Any) -> Complex:
    divisor = as_complex(node, right)
    square = ops.add(*(ops.multiply(part, part) for part in divisor.parts))
    numerator = multiply(node, left, conjugate(node, divisor))
    return Complex(*(ops.divide(*node.broadcast(part, square)) for part in numerator.parts))


@complex_converter("_conj", "conj_physical", "_conj_physical")
def conjugate(node: Node, z: Complex) -> Complex:
    return Complex(z.real, ops.negative(z.imaginary))


@complex_converter("abs")
def magnitude(node: Node, z: Complex) -> Term:
    return FORMULAS["hypot"](*z.parts)


@complex_converter("angle")
def angle(node: Node, z: Complex) -> Term:
    return atan2(z.imaginary, z.real)


@complex_converter("complex")
def from_parts(node: Node, real: Tensor, imaginary: Tensor) -> Complex:
    return Complex(node.expand(real, node.shape), node.expand(imaginary, node.shape))


@complex_converter("polar")
def polar(node: Node, length: Tensor, turn: Tensor) -> Complex:
    length, turn = node.broadcast(length, turn)
    return Complex(ops.multiply(length, ops.cos(turn)), ops.multiply(length, ops.sin(turn)))


@complex_converter("exp")
def exponential(node: Node, z: Complex) -> Complex:
    return polar(node, ops.exp(z.real), z.imaginary)


@complex_converter("view_as_complex")
def from_pairs(node: Node, pairs: Tensor) -> Complex:
    return Complex(select(node, pairs, -1, 0), select(node, pairs, -1, 1))


@complex_converter("view_as_real")
def as_pairs(node: Node, z: Complex) -> Tensor:
    return _stacked(*z.parts)


def _stacked(*parts: Tensor) -> Tensor:
    return ops.concat(*(ops.reshape(part, shape=(*part.type.shape, 1)) for part in parts), axis=-1)


def _transform_along(
    node: Node, pairs: Tensor, axis: int, length: Dim, is_inverse: bool, is_onesided: bool
) -> Tensor:
    """`pairs` has the parts along one more axis, the last."""
    last = pairs.type.rank - 1
    moved = node.emit(moved_to_end(pairs, axis, last))
    result = transform(node, moved, length, is_inverse, is_onesided)
    return node.emit(
        ops.transpose(result, axes=(*range(axis), last - 1, *range(axis, last - 1), last))
    )


@complex_converter("_fft_r2c", "_fft_c2c", "_fft_c2r")
def fourier(
    node: Node, x: Complex | Tensor, axes: Sequence[int], normalization: int, setting: Any
) -> Complex | Tensor:
    """A real side keeps only half of the frequencies of the last of the `axes`.

    `setting` is whether it does so, whether the transform runs forwards, or that axis's length.
    """
    kind = node.operator.removeprefix("_fft_")
    parts = x.parts if isinstance(x, Complex) else (x,)
    *others, last = (axis_of(parts[0], axis) for axis in axes)
    lengths = {axis: parts[0].type.shape[axis] for axis in (*others, last)}
    if kind == "c2r":
        lengths[last] = setting
    is_inverse = kind == "c2r" or (kind == "c2c" and not setting)
    is_onesided = kind == "c2r" or (kind == "r2c" and setting)
    pairs = _stacked(*parts)
    for axis in (last, *others) if kind == "r2c" else (*others, last):
        halves = is_onesided and axis == last
        pairs = _transform_along(node, pairs, axis, lengths[axis], is_inverse, halves)
    # `normalization` counts square roots of the length. The inverse has divided by two already.
    if exponent := is_inverse - normalization / 2:
        count = size_as(product(lengths.values()), "f64")
        pairs = node.emit(scaled(node, pairs, ops.power(count, exponent)))
    return select(node, pairs, -1, 0) if kind == "c2r" else from_pairs(node, pairs)
