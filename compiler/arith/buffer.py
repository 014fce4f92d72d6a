"""Buffers: the named arrays that kernels read and write."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tensorglass.compiler.arith.dims import Dim, product
from tensorglass.compiler.arith.expr import Expr, ExprLike, Load, as_expr, cast
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.runtime.core.dtypes import INDEX, is_integer

# A scope names a kind of memory. "" leaves it open, and means the device's ordinary global memory.
# "local" is scratch space inside a kernel. "register" is local memory that is only ever indexed by
# constants, and needs no address. What any other name means is up to the target.
PRIVATE_SCOPES = ("local", "register")  # no caller can pass a buffer in these


def is_scope(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9_]*", name) is not None


@dataclass(frozen=True)
class Buffer:
    """A dense, row-major array."""

    name: str
    shape: tuple[Dim, ...]
    dtype: str
    scope: str = ""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return product(self.shape)

    def extents_for(self, indices: Sequence[Expr]) -> tuple[Dim, ...]:
        """What each index must stay below: the shape, or the size if the index is flat."""
        return self.shape if len(indices) == self.rank else (self.size,)

    def __getitem__(self, indices: ExprLike | Sequence[ExprLike]) -> Load:
        given = tuple(indices) if isinstance(indices, Sequence) else (indices,)
        if len(given) != self.rank:
            raise ShapeError(
                f"{self.name} has {self.rank} axes, but is indexed on {len(given)}.",
                remedy="Give one index for each axis.",
            )
        return Load(self, tuple(map(as_index, given)))


def as_index(value: ExprLike) -> Expr:
    expr = as_expr(value)
    if not is_integer(expr.dtype):
        raise ShapeError(
            f"An index must be an integer, but `{expr}` is {expr.dtype}.",
            remedy="Convert it with index(...).",
        )
    return cast(expr, INDEX)
