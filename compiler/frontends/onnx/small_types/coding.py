"""From codes to numbers and back, in ordinary operators.

The codes of a small float count its positive values in order, and its top bit is the sign. With
one bit of fraction, the codes 0, 1, 2, 3, 4, 5, 6, 7 stand for 0, 1, 2, 3, 4, 6, 8, 12 times the
smallest value. So we halve a number until it is below 4, add 2 to the code for each halving, and
then add what is left, rounded. The code after the largest number's is infinity or NaN.
"""

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype, clamp
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.small_types.formats import SmallType
from tensorglass.compiler.ir.values import Constant
from tensorglass.runtime.core.dtypes import is_float

# Only the type without a fraction has a choice. It rounds numbers from 1 to 2, so ties go up.
_ROUNDINGS = {"up": ops.ceil, "down": ops.floor, "nearest": ops.round}


def decode(node: Node, codes: Tensor, small: SmallType) -> Tensor:
    """As i8 or f32, either of which holds every value exactly."""
    table = Constant(small.name, small.values)
    return node.emit(ops.gather(table, ops.cast(codes, dtype="i32")))


def encode(
    node: Node, x: Tensor, small: SmallType, saturate: int = 1, round_mode: str = "up"
) -> Tensor:
    if small.is_integer:
        return _integer_code(node, x, small)
    number = node.emit(as_dtype(x, "f64"))  # in which all the scaling is exact
    size = node.emit(ops.abs(number))
    if small.limits.nmant == 0:
        code = _power_of_two(node, size, small, saturate, round_mode)
    else:
        code = _with_sign(node, number, _float_code(node, size, small, saturate), small)
    return ops.cast(ops.where(ops.equal(size, size), code, small.code_for(np.nan)), dtype="u8")


def _integer_code(node: Node, x: Tensor, small: SmallType) -> Tensor:
    """An integer keeps its low bits. ONNX leaves a float out of range undefined, and we follow
    ml_dtypes in making it 0."""
    whole = node.emit(as_dtype(x, "i32"))
    if is_float(x.type.dtype):
        held = clamp(whole, int(small.limits.min), int(small.limits.max))
        whole = node.emit(ops.where(ops.equal(held, whole), whole, 0))
    byte, codes = node.emit(ops.cast(whole, dtype="u8")), 2**small.limits.bits
    return ops.subtract(byte, ops.multiply(ops.divide(byte, codes), codes))


def _halved(node: Node, size: Tensor, small: SmallType) -> tuple[Tensor, Tensor]:
    """A size in steps of the smallest value, halved until it fits the fraction and its leading 1.
    Also the number of halvings, which is found one bit at a time."""
    rest = node.emit(ops.multiply(size, 1 / float(small.limits.smallest_subnormal)))
    halvings: Tensor = Constant("zero", np.zeros((), np.float64))
    for bit in reversed(range(small.limits.nexp)):
        count = 2**bit
        is_large = node.emit(ops.less_equal(2.0 ** (small.limits.nmant + count), rest))
        rest = node.emit(ops.where(is_large, ops.multiply(rest, 0.5**count), rest))
        halvings = node.emit(ops.where(is_large, ops.add(halvings, count), halvings))
    return rest, halvings


def _float_code(node: Node, size: Tensor, small: SmallType, saturate: int) -> Tensor:
    rest, halvings = _halved(node, size, small)
    code = ops.add(ops.multiply(halvings, 2**small.limits.nmant), ops.round(rest))
    return node.emit(ops.minimum(code, _highest_code(small, saturate)))


def _power_of_two(
    node: Node, size: Tensor, small: SmallType, saturate: int, round_mode: str
) -> Tensor:
    """This type has no zero: its code 0 is the smallest value."""
    node.require("round_mode", round_mode, *_ROUNDINGS)
    rest, halvings = _halved(node, size, small)
    code = ops.add(halvings, ops.subtract(_ROUNDINGS[round_mode](rest), 1))
    too_small = 0 if saturate else small.code_for(np.nan)
    return ops.where(
        ops.less(rest, 1), too_small, ops.minimum(code, _highest_code(small, saturate))
    )


def _highest_code(small: SmallType, saturate: int) -> int:
    largest = small.code_for(small.limits.max)
    can_overflow = not np.isfinite(small.values).all()
    return largest + 1 if can_overflow and not saturate else largest


def _with_sign(node: Node, number: Tensor, code: Tensor, small: SmallType) -> Tensor:
    sign_bit = 2 ** (small.limits.bits - 1)
    if np.isnan(small.values[sign_bit]):  # the code of -0 has been given to NaN
        is_number = ops.logical_and(ops.less(0, code), ops.less(code, sign_bit))
        is_negative = ops.logical_and(ops.less(number, 0), is_number)
    else:  # 1 / -0 is minus infinity
        is_negative = ops.less(ops.minimum(number, ops.divide(1, number)), 0)
    return ops.where(is_negative, ops.add(code, sign_bit), code)
