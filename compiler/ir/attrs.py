"""Attributes: the arguments of a call that are not tensors, such as axes and strides."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tensorglass.compiler.arith.dims import Dim, as_dim, substitute_dim, symbols_of
from tensorglass.compiler.arith.expr import Expr, Var
from tensorglass.compiler.ir.values import TensorType


class Attrs(Mapping[str, Any]):
    """An immutable mapping to None, numbers, strings, sizes, tensor types and tuples of these."""

    def __init__(self, values: Mapping[str, Any] | None = None) -> None:
        self._values = {name: _frozen(value) for name, value in (values or {}).items()}

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(dict(sorted(self._values.items())))

    # Compared by spelling, which tells 0.0 from -0.0 and finds NaN equal to itself.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mapping) and repr(self) == repr(Attrs(other))

    def __hash__(self) -> int:
        return hash(repr(self))

    @property
    def symbols(self) -> list[Var]:
        return symbols_of(_leaves(tuple(self._values.values())))

    def substitute(self, sizes: Mapping[Var, Dim]) -> Attrs:
        return Attrs({name: _substitute(value, sizes) for name, value in self._values.items()})


def _frozen(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    return as_dim(value) if isinstance(value, Expr) else value


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for item in value:
            yield from _leaves(item)
    elif isinstance(value, TensorType):
        yield from value.shape
    else:
        yield value


def _substitute(value: Any, sizes: Mapping[Var, Dim]) -> Any:
    if isinstance(value, tuple):
        return tuple(_substitute(item, sizes) for item in value)
    if isinstance(value, TensorType):
        return value.substitute(sizes)
    return substitute_dim(value, sizes) if isinstance(value, Expr) else value
