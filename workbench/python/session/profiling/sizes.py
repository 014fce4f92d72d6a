"""Inputs of other sizes, for a sweep: the given ones, cut short or repeated."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.executable import Executable, Function, TensorSpec

_SCALES = (0.25, 0.5, 1, 2, 4)


def main_function(executable: Executable) -> Function:
    for function in executable.functions:
        if function.name == "main":
            return function
    raise BadValueError('The program has no "main".', remedy="Use vm.profile(name, *inputs).")


def symbolic_axes(main: Function) -> list[tuple[str, int, int]]:
    """Each axis of main's inputs whose size is a symbol: its name, the input and the axis."""
    return [
        (size, position, axis)
        for position, parameter in enumerate(main.parameters)
        if isinstance(parameter.spec, TensorSpec)
        for axis, size in enumerate(parameter.spec.shape)
        if isinstance(size, str)
    ]


def sizes_to_try(main: Function, inputs: Sequence[Any], symbol: str) -> list[int]:
    sizes = [np.shape(inputs[at])[axis] for name, at, axis in symbolic_axes(main) if name == symbol]
    if not sizes or not sizes[0]:
        raise BadValueError(f"No input has elements along {symbol!r}.", remedy="Vary the threads.")
    values = {max(round(scale * max(sizes[0], 4)), 1) for scale in _SCALES}
    for bound in main.bounds:
        if bound.symbol == symbol:
            values = {min(max(each, bound.lower), bound.upper or each) for each in values}
    return sorted(values)


def resized(main: Function, inputs: Sequence[Any], symbol: str, size: int) -> list[Any]:
    arrays = list(inputs)
    for name, position, axis in symbolic_axes(main):
        if name == symbol:
            arrays[position] = np.take(arrays[position], range(size), axis, mode="wrap")
    return arrays
