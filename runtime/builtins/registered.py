"""Calling a user's Python function: a registered one, or a device's driver."""

from typing import Any

import numpy as np

from tensorglass.runtime.builtins.tensors import Memory, Tensor, borrow
from tensorglass.runtime.core.dtypes import is_array_of, numpy_spelling, to_numpy
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.runtime.core.registry import get_global_func
from tensorglass.runtime.executable import Kernel


def call_registered(memory: Memory, name: str, dtype: str, rank: int, *arguments: Any) -> Tensor:
    result = get_global_func(name)(*map(_as_python, arguments))
    returned = f"The registered function {name!r} returned"
    if not isinstance(result, np.ndarray | np.generic):
        raise BadTypeError(f"{returned} a {type(result).__name__}, but must return a NumPy array.")
    expected = to_numpy(dtype)
    if not is_array_of(result, dtype):
        raise BadTypeError(
            f"{returned} {result.dtype.name}, but the program expects {expected.name}.",
            remedy=f"Convert its result with .astype({numpy_spelling(dtype)}).",
        )
    if result.ndim != rank:
        raise BadValueError(
            f"{returned} shape {result.shape}, but the program expects rank {rank}."
        )
    return memory.copy(borrow(np.asarray(result), dtype))


def call_driver(kernel: Kernel, *arguments: Tensor | int) -> None:
    assert kernel.driver
    arrays = [each.numpy() for each in arguments if isinstance(each, Tensor)]
    for array in arrays[: len(arrays) - kernel.outputs]:
        array.flags.writeable = False
    kernel.driver(*arrays, *arguments[len(arrays) :])


def _as_python(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_as_python, value))
    # A copy, because the function may keep or change what it is given.
    return value.numpy().copy() if isinstance(value, Tensor) else value
