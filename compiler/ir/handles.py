"""The types of tuples, of closures, and of tensors whose shapes are hidden.

Such a value is a handle: a scalar whose dtype no arithmetic accepts. So a pass that knows only
tensors can hand one on like any other value, and needs no special case for it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.values import TensorType

MAX_PARTS = 10_000  # `t = (t, t)` doubles them on each line
MAX_LEVELS = 32


class Handle(TensorType):
    parts: tuple[TensorType, ...]  # the types that it mentions
    extent: tuple[int, int]  # how many types and how many levels it has, written out

    def _start(self, dtype: str, parts: tuple[TensorType, ...]) -> None:
        extents = [each.extent if isinstance(each, Handle) else (1, 0) for each in parts]
        count, levels = sum(n for n, _ in extents), max((n for _, n in extents), default=0)
        if count > MAX_PARTS or levels >= MAX_LEVELS:
            cause = f"A type has at most {MAX_PARTS:,} parts, nested {MAX_LEVELS} deep."
            raise ShapeError(cause, remedy="Use fewer or flatter tuples.")
        vars(self).update(shape=(), dtype=dtype, parts=parts, extent=(1 + count, 1 + levels))

    @property
    def dims(self) -> tuple[Dim, ...]:
        return tuple(dim for part in self.parts for dim in part.dims)

    @property
    def is_static(self) -> bool:
        return all(isinstance(dim, int) for dim in self.dims)

    @property
    def nbytes(self) -> Dim:
        return as_dim(sum(each.nbytes for each in self.tensors))


@dataclass(frozen=True, init=False, repr=False)
class TupleType(Handle):
    fields: tuple[TensorType, ...]

    def __init__(self, fields: Iterable[TensorType]) -> None:
        vars(self).update(fields=tuple(fields))
        self._start("tuple", self.fields)

    @property
    def tensors(self) -> tuple[TensorType, ...]:
        return tuple(each for field in self.fields for each in field.tensors)

    def substitute(self, sizes: Mapping[Var, Dim]) -> TensorType:
        return TupleType(field.substitute(sizes) for field in self.fields)

    def __repr__(self) -> str:
        return f"tuple[{', '.join(map(repr, self.fields)) or '()'}]"


@dataclass(frozen=True, init=False, repr=False)
class FunctionType(Handle):
    """Its sizes are those of the function that holds the closure."""

    params: tuple[TensorType, ...]
    results: tuple[TensorType, ...]

    def __init__(self, params: Iterable[TensorType], results: Iterable[TensorType]) -> None:
        vars(self).update(params=tuple(params), results=tuple(results))
        self._start("function", self.params + self.results)

    @property
    def tensors(self) -> tuple[TensorType, ...]:
        return ()

    def substitute(self, sizes: Mapping[Var, Dim]) -> TensorType:
        sides = (self.params, self.results)
        return FunctionType(*([each.substitute(sizes) for each in side] for side in sides))

    def __repr__(self) -> str:
        return f"Callable[[{', '.join(map(repr, self.params))}], {returned_as(self.results)}]"


@dataclass(frozen=True, init=False, repr=False)
class HiddenType(Handle):
    """A tensor of any sizes. So can a function return one whose sizes its caller does not know."""

    element: str  # its dtype
    axes: int

    def __init__(self, element: str, axes: int) -> None:
        vars(self).update(element=element, axes=axes)
        self._start("hidden", ())

    @property
    def tensors(self) -> tuple[TensorType, ...]:
        return ()

    def substitute(self, sizes: Mapping[Var, Dim]) -> TensorType:
        return self

    def __repr__(self) -> str:
        return f"Hidden[{self.element}, {self.axes}]"


def returned_as(results: Sequence[TensorType]) -> TensorType:
    """Several results are written as a tuple."""
    return results[0] if len(results) == 1 else TupleType(results)


def results_in(returned: TensorType) -> tuple[TensorType, ...]:
    is_several = isinstance(returned, TupleType) and len(returned.fields) != 1
    return returned.fields if isinstance(returned, TupleType) and is_several else (returned,)


def holds_function(type_: TensorType) -> bool:
    if isinstance(type_, TupleType):
        return any(map(holds_function, type_.fields))
    return isinstance(type_, FunctionType)
