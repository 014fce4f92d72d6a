"""The builtins that read, compute and check sizes."""

import operator

from tensorglass.runtime.builtins.tensors import Tensor
from tensorglass.runtime.core.dtypes import is_float
from tensorglass.runtime.core.errors import (
    BadTypeError,
    BadValueError,
    DivisionByZeroError,
    OutOfRangeError,
)

_RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def dimension(tensor: Tensor, axis: int) -> int:
    if not 0 <= axis < len(tensor.shape):
        raise OutOfRangeError(f"A tensor of shape {tensor.shape} has no axis {axis}.")
    return tensor.shape[axis]


def read_size(tensor: Tensor, index: int) -> int:
    if is_float(tensor.dtype):
        raise BadTypeError(f"A size cannot be read from a tensor of {tensor.dtype}.")
    elements = tensor.numpy()
    if not 0 <= index < elements.size:
        raise OutOfRangeError(f"A tensor of shape {tensor.shape} has no element {index}.")
    return _fitting(int(elements.item(index)))


def add(left: int, right: int) -> int:
    return _fitting(left + right)


def sub(left: int, right: int) -> int:
    return _fitting(left - right)


def mul(left: int, right: int) -> int:
    return _fitting(left * right)


def floordiv(left: int, right: int) -> int:
    return _fitting(left // _divisor(right))


def mod(left: int, right: int) -> int:
    return left % _divisor(right)


def check_size(actual: int, relation: str, expected: int, message: str) -> None:
    if _RELATIONS[relation](actual, expected):
        return
    if "{actual}" not in message:
        message += f" Expected a size {relation} {expected}, but it is {actual}."
    # Not `str.format`: the message may quote a user's name that has braces in it.
    raise BadValueError(
        message.replace("{actual}", str(actual)).replace("{expected}", str(expected))
    )


def _divisor(size: int) -> int:
    if size == 0:
        raise DivisionByZeroError("A size is divided by zero.")
    return size


def _fitting(size: int) -> int:
    """Kernels take sizes as 64-bit integers."""
    if not -(2**63) <= size < 2**63:
        raise BadValueError(f"The size {size} does not fit in 64 bits.")
    return size
