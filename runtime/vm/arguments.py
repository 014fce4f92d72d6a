"""The checks at entry. Kernels trust shapes and dtypes, so nothing runs until these have passed."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorglass.runtime.builtins.tensors import Tensor, borrow
from tensorglass.runtime.core.dtypes import Array, is_float, is_integer, to_numpy
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.runtime.executable import Function, Spec, TensorSpec, TupleSpec


def check_arguments(
    function: Function, positional: Sequence[object], named: Mapping[str, object]
) -> list[Any]:
    """Return the values of the function's first registers."""
    if named or len(positional) != len(function.parameters):
        positional = _in_order(function, positional, named)
    checker = _Checker(function)
    return [
        checker.check(value, parameter.spec, repr(parameter.name))
        for value, parameter in zip(positional, function.parameters, strict=True)
    ]


def _in_order(
    function: Function, positional: Sequence[object], named: Mapping[str, object]
) -> list[object]:
    """Keywords claim their parameters, and positional arguments fill the rest in order."""
    names = [parameter.name for parameter in function.parameters]
    unclaimed = [name for name in names if name not in named]
    unknown = ", ".join(repr(name) for name in named if name not in names)
    if len(positional) != len(unclaimed):
        given = len(names) - len(unclaimed) + len(positional)
        cause = f"{function.name} takes {_count(len(names), 'argument')}, but got {given}."
        if given < len(names):
            cause += f" Missing: {', '.join(map(repr, unclaimed[len(positional) :]))}."
        if unknown:
            cause += f" It has no parameter {unknown}."
        parameters = ", ".join(f"{each.name}: {each.spec}" for each in function.parameters)
        raise BadTypeError(cause, remedy=f"Call it as {function.name}({parameters}).")
    if unknown:
        # Level 4 is the user's call, above this, `check_arguments` and the machine.
        warnings.warn(f"{function.name} has no parameter {unknown}; ignored.", stacklevel=4)
    values = {**named, **dict(zip(unclaimed, positional, strict=True))}
    return [values[name] for name in names]


class _Checker:
    """Checks one call's arguments. A `path` names a parameter, or a field of one."""

    def __init__(self, function: Function) -> None:
        self.function = function
        # Each symbol's value, and the path and the axis where it first appeared.
        self.symbols: dict[str, tuple[int, str, int]] = {}

    def check(self, value: object, spec: Spec, path: str) -> Tensor | tuple[Any, ...]:
        if isinstance(spec, TupleSpec):
            return self.check_tuple(value, spec, path)
        array = self.as_array(value, spec, path)
        self.check_dtype(array, spec, path)
        self.check_shape(array.shape, spec, path)
        return borrow(array, spec.dtype)

    def subject(self, path: str) -> str:
        return f"Parameter {path} of {self.function.name}"

    def check_tuple(self, value: object, spec: TupleSpec, path: str) -> tuple[Any, ...]:
        if not isinstance(value, tuple | list) or len(value) != len(spec.fields):
            length = f" of {len(value)}" if isinstance(value, tuple | list) else ""
            raise BadTypeError(
                f"{self.subject(path)} must be a tuple of {len(spec.fields)}, "
                f"but got {type(value).__name__}{length}.",
                remedy=f"Pass a {spec}.",
            )
        return tuple(
            self.check(value[index], field, f"{path}[{index}]")
            for index, field in enumerate(spec.fields)
        )

    def as_array(self, value: object, spec: TensorSpec, path: str) -> Array:
        if type(value) is np.ndarray:
            return value
        problem = ""
        try:
            if hasattr(value, "__array__"):
                return np.asarray(value)
            if _is_number_for(value, spec.dtype):
                return np.array(value, to_numpy(spec.dtype))
        except (OverflowError, RuntimeError, TypeError, ValueError) as error:
            problem = str(error)
        raise BadTypeError(
            f"{self.subject(path)} must be an array, {spec}, but got {type(value).__name__}.",
            remedy=problem or f"Pass a NumPy array of {to_numpy(spec.dtype).name}.",
        )

    def check_dtype(self, array: Array, spec: TensorSpec, path: str) -> None:
        expected, actual = to_numpy(spec.dtype), array.dtype
        if (actual.kind, actual.itemsize) != (expected.kind, expected.itemsize):
            raise BadTypeError(
                f"{self.subject(path)} must have dtype {expected.name} ({spec.dtype}), "
                f"but has {actual.name}.",
                remedy=f"Convert it with .astype(np.{expected.name}).",
            )

    def check_shape(self, shape: tuple[int, ...], spec: TensorSpec, path: str) -> None:
        problem = self.shape_problem(shape, spec, path)
        if problem is not None:
            expected = str(spec.shape).replace("'", "").replace("None", "?")
            raise BadValueError(
                f"{self.subject(path)} {problem}.",
                remedy=f"Expected shape {expected}, but got {shape}.",
            )

    def shape_problem(self, shape: tuple[int, ...], spec: TensorSpec, path: str) -> str | None:
        if len(shape) != len(spec.shape):
            return f"must have rank {len(spec.shape)}, but has rank {len(shape)}"
        for axis, (size, expected) in enumerate(zip(shape, spec.shape, strict=True)):
            if isinstance(expected, str):
                requirement = self.bind(expected, size, path, axis)
            else:
                requirement = None if expected in (size, None) else str(expected)
            if requirement is not None:
                return f"has size {size} on axis {axis}, but must have {requirement}"
        return None

    def bind(self, symbol: str, size: int, path: str, axis: int) -> str | None:
        """Give a symbol a value. Return the requirement that this breaks, if any."""
        first_size, first_path, first_axis = self.symbols.setdefault(symbol, (size, path, axis))
        if size != first_size:
            return f"{symbol} = {first_size}, as on axis {first_axis} of {first_path}"
        for bound in self.function.bounds:
            too_large = bound.upper is not None and size > bound.upper
            if bound.symbol == symbol and (size < bound.lower or too_large):
                return str(bound)
        return None


def _is_number_for(value: object, dtype: str) -> bool:
    """A Python number has no dtype of its own, so it takes that of a parameter of its kind."""
    if isinstance(value, bool):
        return dtype == "bool"
    if isinstance(value, int):
        return is_integer(dtype) or is_float(dtype)
    return isinstance(value, float) and is_float(dtype)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
