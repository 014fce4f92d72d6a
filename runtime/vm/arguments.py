"""The checks at entry. Kernels trust shapes and dtypes, so nothing runs until these have passed."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from tensorglass.runtime.builtins.tensors import Memory, Tensor, borrow, borrow_on_gpu
from tensorglass.runtime.core.devices import HOST, Device, Location
from tensorglass.runtime.core.dtypes import (
    Array,
    is_array_of,
    is_float,
    is_integer,
    numpy_spelling,
    to_numpy,
)
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.runtime.core.wording import counted
from tensorglass.runtime.cuda.arrays import as_cupy, cuda_device_of
from tensorglass.runtime.executable import (
    Function,
    Parameter,
    PlainSpec,
    Spec,
    TensorSpec,
    TupleSpec,
)
from tensorglass.runtime.vm.device_tensor import DeviceTensor


def check_arguments(
    function: Function,
    positional: Sequence[object],
    named: Mapping[str, object],
    memory: Memory | None = None,
    captured: Sequence[Any] = (),
) -> list[Any]:
    """Return the values of the function's first registers, which a closure's `captured` lead."""
    checker = _Checker(function, memory)
    if captured:
        for value, parameter in zip(captured, function.parameters, strict=False):
            checker.learn(value, parameter.spec, parameter.name)
        function = replace(function, parameters=function.parameters[len(captured) :])
    if named or len(positional) != len(function.parameters):
        positional = in_order(function, positional, named)
    pairs = zip(positional, function.parameters, strict=True)
    return [*captured, *(checker.check(value, each, each.spec, "") for value, each in pairs)]


def in_order(
    function: Function, positional: Sequence[object], named: Mapping[str, object]
) -> list[object]:
    """Keywords claim their parameters, and positional arguments fill the rest in order."""
    names = [parameter.name for parameter in function.parameters]
    unclaimed = [name for name in names if name not in named]
    unknown = ", ".join(repr(name) for name in named if name not in names)
    if len(positional) != len(unclaimed):
        given = len(names) - len(unclaimed) + len(positional)
        cause = f"{function.name} takes {counted(len(names), 'argument')}, but got {given}."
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

    def __init__(self, function: Function, memory: Memory | None) -> None:
        self.function = function
        self.memory = memory
        # Each symbol's value, and the path and the axis where it first appeared.
        self.symbols: dict[str, tuple[int, str, int]] = {}

    def learn(self, value: Any, spec: Spec, name: str) -> None:
        """Take the symbols' values from what the program itself has passed."""
        if isinstance(spec, TupleSpec):
            for field, field_spec in zip(value, spec.fields, strict=True):
                self.learn(field, field_spec, name)
        elif isinstance(spec, TensorSpec):
            self.check_shape(value.shape, spec, repr(name))
        elif spec is PlainSpec.SIZE:
            self.bind(name, value, repr(name), 0)

    def check(self, value: object, parameter: Parameter, spec: Spec, indices: str) -> Any:
        path = f"{parameter.name!r}{indices}"
        if isinstance(spec, PlainSpec):
            return self.check_size(value, spec, parameter.name, path)
        if isinstance(spec, TupleSpec):
            fields = enumerate(zip(self.as_tuple(value, spec, path), spec.fields, strict=True))
            return tuple(self.check(v, parameter, s, f"{indices}[{i}]") for i, (v, s) in fields)
        if isinstance(value, DeviceTensor):
            self.check_type(value.tensor.view(), spec, path)
            self.check_place(value.location, parameter, path)
            return value.tensor
        if device := cuda_device_of(value):
            self.check_place(Location(device), parameter, path)
            return self.check_on_gpu(value, device, spec, path)
        array = self.as_array(value, spec, path)
        self.check_type(array, spec, path)
        return borrow(array, spec.dtype)

    def check_type(self, array: Array, spec: TensorSpec, path: str) -> None:
        self.check_dtype(array, spec, path)
        self.check_shape(array.shape, spec, path)

    def check_place(self, actual: Location, parameter: Parameter, path: str) -> None:
        primary = self.memory.allocator.location if self.memory else HOST
        planned = (self.memory and parameter.device) or str(primary)
        if str(actual) != planned:
            raise BadValueError(
                f"{self.subject(path)} must be on {planned}, but is on {actual}.",
                remedy="Pass a NumPy array, which is moved for you, or use vm.to_device.",
            )

    def check_on_gpu(self, value: object, device: Device, spec: TensorSpec, path: str) -> Tensor:
        assert self.memory
        try:
            array = as_cupy(value, device)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            cause = f"{self.subject(path)} cannot be shared through DLPack."
            raise BadTypeError(cause, remedy=str(error)) from None
        self.check_type(array, spec, path)
        return borrow_on_gpu(array, spec.dtype, self.memory.on(str(device)).allocator)

    def check_size(self, value: object, spec: PlainSpec, name: str, path: str) -> int:
        if spec is PlainSpec.CLOSURE:
            raise BadTypeError(
                f"{self.subject(path)} is a function, which only the program can pass.",
                remedy="Call it from another graph function.",
            )
        if not isinstance(value, Integral) or not 0 <= int(value) < 2**63:
            raise BadTypeError(f"{self.subject(path)} must be a size, but is {value!r}.")
        if requirement := self.bind(name, int(value), path, 0):
            raise BadValueError(f"{self.subject(path)} is {value}, but must have {requirement}.")
        return int(value)

    def subject(self, path: str) -> str:
        return f"Parameter {path} of {self.function.name}"

    def as_tuple(self, value: object, spec: TupleSpec, path: str) -> Sequence[object]:
        if not isinstance(value, tuple | list) or len(value) != len(spec.fields):
            length = f" of {len(value)}" if isinstance(value, tuple | list) else ""
            raise BadTypeError(
                f"{self.subject(path)} must be a tuple of {len(spec.fields)}, "
                f"but got {type(value).__name__}{length}.",
                remedy=f"Pass a {spec}.",
            )
        return value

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
        if actual != expected and not is_array_of(array, spec.dtype):
            raise BadTypeError(
                f"{self.subject(path)} must have dtype {expected.name} ({spec.dtype}), "
                f"but has {actual.name}.",
                remedy=f"Convert it with .astype({numpy_spelling(spec.dtype)}).",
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
