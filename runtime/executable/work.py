"""What a kernel does, as the compiler read it from the final loops. The profiler adds it up.

A kernel serves every size, so its work is kept as loops with formulas for their extents:

    for i in range(n):              Nest(extents=[["var", 0], 8],
        for k in range(8):               conditions=[["lt", ["var", 2], ["var", 1]]],
            if k < i:                    flops=2, ...)
                y[i] = y[i] + x[k] * 2.0

The variables are numbered: first the kernel's sizes, then the counters of the nest.
"""

import operator
import reprlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from tensorglass.runtime.core.errors import BadValueError

# A number, ["var", number], or [operation, *formulas].
Formula = int | list[Any]

OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod", "neg")},
    **{name: getattr(operator, name) for name in ("lt", "le", "eq", "ne")},
    "min": np.minimum,
    "max": np.maximum,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
}

_MOST_POINTS = 1 << 20  # Beyond this many combinations of counters, a sample stands for them all.


@dataclass(frozen=True)
class Nest:
    """The stores within the same loops and conditions, and what one pass over them does."""

    extents: list[Formula]
    conditions: list[Formula]
    flops: int
    scalar_steps: int  # operations, loads and stores on single elements
    vector_steps: int  # the same on vectors, each lane counted
    traffic: list[int]  # the bytes loaded or stored, for each of the kernel's tensors

    def passes(self, sizes: Sequence[int]) -> int:
        """How often the stores run. Only the counters that something depends on are listed."""
        tested = set(_variables([*self.extents, *self.conditions]))
        values: list[Any] = [np.int64(size) for size in sizes]
        weight = np.ones((), float)
        with np.errstate(all="ignore"):
            for formula in self.extents:
                extent = np.maximum(_evaluate(formula, values), 0)
                if len(values) in tested and (most := int(extent.max(initial=0))):
                    stride = -(-most // max(_MOST_POINTS // weight.size, 1))
                    counter = np.arange(0, most, stride).reshape(-1, *[1] * weight.ndim)
                    weight = weight * np.clip(extent - counter, 0, stride)
                    values.append(counter)
                else:
                    weight = weight * extent
                    values.append(np.int64(0))
            for formula in self.conditions:
                weight = weight * _evaluate(formula, values)
        return round(float(weight.sum()))


def evaluate_formula(formula: Formula, sizes: Sequence[int]) -> int:
    with np.errstate(all="ignore"):
        return int(_evaluate(formula, [np.int64(size) for size in sizes]))


def check_formula(formula: Formula, variable_count: float = inf) -> None:
    match formula:
        case int() if -(2**63) <= formula < 2**63:
            return
        case ["var", int(number)] if 0 <= number < variable_count:
            return
        case [str(name), *operands] if name in OPERATIONS:
            if len(operands) == (1 if name in ("neg", "not") else 2):
                for operand in operands:
                    check_formula(operand, variable_count)
                return
    raise BadValueError(f"{reprlib.repr(formula)} is not a formula of a kernel's sizes.")


def _evaluate(formula: Formula, values: Sequence[Any]) -> Any:
    if isinstance(formula, int):
        return np.int64(formula)
    name, *operands = formula
    if name == "var":
        return values[operands[0]]
    return OPERATIONS[name](*(_evaluate(each, values) for each in operands))


def _variables(formulas: Sequence[Formula]) -> Iterator[int]:
    for formula in formulas:
        if isinstance(formula, list):
            yield from formula[1:] if formula[0] == "var" else _variables(formula[1:])
