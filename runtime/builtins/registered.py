"""The builtin that calls a user's Python function."""

from typing import Any

import numpy as np

from tensorglass.runtime.builtins.tensors import Tensor
from tensorglass.runtime.core.dtypes import to_numpy
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.runtime.core.registry import get_global_func


def call_registered(name: str, output: Tensor | tuple[Any, ...], *arguments: Any) -> None:
    result = get_global_func(name)(*map(_as_python, arguments))
    _store(result, output, f"The registered function {name!r}")


def _as_python(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_as_python, value))
    # A copy, because the function may keep or change what it is given.
    return value.numpy().copy() if isinstance(value, Tensor) else value


def _store(result: object, output: Tensor | tuple[Any, ...], source: str) -> None:
    returned = f"{source} returned a {type(result).__name__}"
    if isinstance(output, tuple):
        if not isinstance(result, tuple | list) or len(result) != len(output):
            raise BadTypeError(f"{returned}, but must return a tuple of {len(output)} arrays.")
        for field, field_output in zip(result, output, strict=True):
            _store(field, field_output, source)
        return

    if not isinstance(result, np.ndarray | np.generic):
        raise BadTypeError(f"{returned}, but must return a NumPy array.")
    expected = to_numpy(output.dtype)
    if result.dtype.newbyteorder("=") != expected:
        raise BadTypeError(
            f"{source} returned {result.dtype.name}, but the program expects {expected.name}.",
            remedy=f"Convert its result with .astype(np.{expected.name}).",
        )
    if result.shape != output.shape:
        raise BadValueError(
            f"{source} returned shape {result.shape}, but the program expects {output.shape}."
        )
    np.copyto(output.numpy(), result)
