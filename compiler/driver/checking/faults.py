"""The ways in which a step can go wrong, and when two of them count as the same."""

import re
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tensorglass.compiler.ir.values import TensorType
from tensorglass.runtime.core.closeness import allowed_error, largest_error, widened
from tensorglass.runtime.core.dtypes import Array, dtype_name, holds_floats
from tensorglass.runtime.core.errors import Error

Kind = Literal["wrong value", "wrong type", "raises", "invalid IR", "fails when run"]


@dataclass(frozen=True)
class Fault:
    kind: Kind
    message: str
    # What must stay the same, beside the kind, for a smaller program to show this very fault.
    fingerprint: tuple[object, ...] = ()

    def is_same_as(self, other: "Fault") -> bool:
        return (self.kind, self.fingerprint) == (other.kind, other.fingerprint)


def fault_of(kind: Kind, error: BaseException) -> Fault:
    """Errors are the same if one line raises them in the same words. Numbers may differ."""
    cause = error.cause if isinstance(error, Error) else str(error)
    places = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    fingerprint = (type(error), re.sub(r"[-_]?\d+", "", cause), *places[-1:])
    return Fault(kind, f"{type(error).__name__}: {cause}".removesuffix(": "), fingerprint)


def compare(actual: Sequence[Array], expected: Sequence[Array]) -> Fault | None:
    """How the results of one run differ from those of another, if they do."""
    got, wanted = _types(actual), _types(expected)
    if got != wanted:
        return Fault("wrong type", f"The result is {got}, but should be {wanted}.")
    for position, pair in enumerate(zip(actual, expected, strict=True)):
        if count := int(wrong_elements(*pair).sum()):
            where = f" in result {position}" if len(actual) > 1 else ""
            size, error = pair[0].size, largest_error(*pair)
            amount = f"by up to {error:.3g}" if np.isfinite(error) else "some as NaN or infinity"
            share = f"{count:,} of {size:,} values" if size > 1 else "The one value"
            verb = "differs" if count == 1 else "differ"
            return Fault("wrong value", f"{share}{where} {verb}, {amount}.")
    return None


def wrong_elements(actual: Array, expected: Array) -> Array:
    if not holds_floats(expected):
        return np.asarray(actual != expected)
    slack = allowed_error(expected)
    actual, expected = widened(actual, expected)
    with np.errstate(all="ignore"):
        close = np.isclose(actual, expected, rtol=0, atol=slack, equal_nan=True)
    return np.asarray(~close)


def _types(arrays: Sequence[Array]) -> str:
    return ", ".join(str(TensorType(each.shape, dtype_name(each.dtype))) for each in arrays) or "()"
