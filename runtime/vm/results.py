"""Handing a call's result to the user."""

from dataclasses import replace
from typing import Any

from tensorglass.runtime.builtins.closures import Closure
from tensorglass.runtime.builtins.tensors import Memory, Tensor, lent
from tensorglass.runtime.core.allocators import Storage


def export(value: Any, memory: Memory) -> Any:
    """Return a result as arrays that share memory with nothing, not even with each other."""
    return _export(value, memory, set(), is_captured=False)


def _export(value: Any, memory: Memory, handed_out: set[Storage], is_captured: bool) -> Any:
    if isinstance(value, tuple):
        return tuple(_export(field, memory, handed_out, is_captured) for field in value)
    if isinstance(value, Closure):
        return replace(value, captured=_export(value.captured, memory, handed_out, True))
    if not isinstance(value, Tensor):
        return value
    if isinstance(value.owner, Storage) and value.owner not in handed_out:
        handed_out.add(value.owner)
    else:
        value = memory.beside(value).copy(value)
    return lent(value) if is_captured else value.view()
