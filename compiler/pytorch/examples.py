"""The calls that a model is compiled for: `example_args`, or zeros as `input_infos` describes."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tensorglass.compiler.frontends.pytorch.capture import Example
from tensorglass.compiler.frontends.pytorch.tensors import TORCH_DTYPES
from tensorglass.runtime.core.errors import BadTypeError, BadValueError

_DTYPES = {str(dtype).removeprefix("torch."): dtype for dtype in TORCH_DTYPES.values()}


def examples_of(
    example_args: Any, options: Mapping[str, Any], parameters: Sequence[str]
) -> list[Example]:
    """A list of tuples or of dicts is several calls, and so is a list of `input_infos` lists."""
    infos, kwargs = options["input_infos"], options["example_kwargs"]
    default_dtype = _as_dtype(options["default_dtype"])
    if infos is None:
        if example_args is None and kwargs is None:
            return []
        is_several = _is_list_of(example_args, (tuple, Mapping))
        return [
            Example.of(args, kwargs) for args in (example_args if is_several else [example_args])
        ]
    if example_args is not None or kwargs is not None:
        raise BadTypeError("Both an example and input_infos are given.", remedy="Give only one.")
    is_several = _is_list_of(infos, (list,)) and all(_is_list_of(i, (tuple, list)) for i in infos)
    return [_zeros(each, default_dtype, parameters) for each in (infos if is_several else [infos])]


def _is_list_of(value: Any, kinds: tuple[type, ...]) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kinds) for v in value)


def _zeros(infos: Any, default_dtype: torch.dtype, parameters: Sequence[str]) -> Example:
    """If the names are not those of the model's parameters, the order decides."""
    tensors = {}
    for info in infos if isinstance(infos, tuple | list) else [infos]:
        match info:
            case (str(name), [*shape], *dtype) if (
                len(dtype) <= 1
                and name not in tensors
                and all(type(size) is int and size >= 0 for size in shape)
            ):
                chosen = _as_dtype(dtype[0]) if dtype else default_dtype
                tensors[name] = torch.zeros(shape, dtype=chosen)
            case _:
                raise BadValueError(
                    f"input_infos cannot hold {info!r}.",
                    remedy='Name each input once, as in [("x", (1, 3)), ("ids", (8,), "int64")].',
                )
    is_by_name = set(tensors) <= set(parameters) and list(tensors) != parameters[: len(tensors)]
    return Example((), tensors) if is_by_name else Example(tuple(tensors.values()))


def _as_dtype(dtype: Any) -> torch.dtype:
    if (name := str(dtype).removeprefix("torch.")) not in _DTYPES:
        raise BadValueError(f"There is no dtype {dtype!r}.", remedy=f"Use {', '.join(_DTYPES)}.")
    return _DTYPES[name]
