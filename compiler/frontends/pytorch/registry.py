"""The table of converters.

A converter takes the `Node`, then the operator's arguments as its ATen schema lists them, with the
defaults filled in. It returns a term, or a list with one for each result. The importer gives each
result the dtype that PyTorch gave it.

A plain name, such as "add", serves every overload that is left after PyTorch's decompositions. A
name with its overload, such as "linear.default", also keeps PyTorch from taking that one apart.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

Converter = Callable[..., Any]
Function = TypeVar("Function", bound=Converter)

CONVERTERS: dict[str, Converter] = {}


def converter(*names: str) -> Callable[[Function], Function]:
    def register(convert: Function) -> Function:
        CONVERTERS.update(dict.fromkeys(names, convert))
        return convert

    return register


def name_of(target: Any) -> str:
    """ "add.Tensor" for one of ATen's, "mylib::op.default" for another's, "mul" for Python's."""
    name = str(getattr(target, "__name__", target))
    is_foreign = isinstance(target, torch._ops.OpOverload) and target.namespace != "aten"
    return f"{target.namespace}::{name}" if is_foreign else name


def find_converter(target: Any) -> Converter | None:
    name = name_of(target)
    return CONVERTERS.get(name) or CONVERTERS.get(name.partition(".")[0])
