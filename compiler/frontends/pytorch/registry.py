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

from tensorglass.compiler.frontends.pytorch.tensors import is_complex

Converter = Callable[..., Any]
Function = TypeVar("Function", bound=Converter)

CONVERTERS: dict[str, Converter] = {}
COMPLEX_CONVERTERS: dict[str, Converter] = {}  # for calls that take or give a complex tensor


def _register(table: dict[str, Converter], *names: str) -> Callable[[Function], Function]:
    def register(convert: Function) -> Function:
        table.update(dict.fromkeys(names, convert))
        return convert

    return register


def converter(*names: str) -> Callable[[Function], Function]:
    return _register(CONVERTERS, *names)


def complex_converter(*names: str) -> Callable[[Function], Function]:
    return _register(COMPLEX_CONVERTERS, *names)


def name_of(target: Any) -> str:
    """ATen's are called "add.Tensor", another library's "mylib::op.default", Python's "add"."""
    name = str(getattr(target, "__name__", target))
    is_foreign = isinstance(target, torch._ops.OpOverload) and target.namespace != "aten"
    return f"{target.namespace}::{name}" if is_foreign else name


def involves_complex(node: torch.fx.Node) -> bool:
    return any(is_complex(each.meta.get("val")) for each in (node, *node.all_input_nodes))


def find_converter(node: torch.fx.Node) -> Converter | None:
    table, name = COMPLEX_CONVERTERS if involves_complex(node) else CONVERTERS, name_of(node.target)
    return table.get(name) or table.get(name.partition(".")[0])
