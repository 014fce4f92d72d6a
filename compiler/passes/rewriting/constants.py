"""Constants in rewrites: how they are named, and when they count as equal or as a number."""

from collections.abc import Hashable

import numpy as np

from tensorglass.compiler.ir.values import Constant, Operand
from tensorglass.runtime.core.dtypes import holds_floats

# Larger constants are weights. They may be mapped from disk, so we do not read them to compare.
SMALL_BYTES = 1024
LONG_NAME = 100


def derived_name(source: Constant, step: str) -> str:
    """A name such as "fc.weight.transpose". After many steps, it stops growing."""
    return f"{source.name}.{step}" if len(source.name) < LONG_NAME else source.name


def identity_of(operand: Operand) -> Hashable:
    """Equal for operands that are sure to be equal. Bytes tell 0.0 from -0.0, and match NaNs."""
    if isinstance(operand, Constant) and operand.data.nbytes <= SMALL_BYTES:
        return operand.type, operand.data.tobytes()
    return operand


def is_number(operand: Operand, number: float) -> bool:
    """Whether `operand` is a constant with one element: `number`, rounded to its precision."""
    if not isinstance(operand, Constant) or operand.data.size != 1:
        return False
    if not holds_floats(operand.data):
        return bool(operand.data.item() == number)
    with np.errstate(over="ignore"):
        rounded = float(operand.data.dtype.type(number))
    return repr(operand.data.item()) == repr(rounded)
