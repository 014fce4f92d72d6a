"""Buffers: the named arrays that kernels read and write."""

from collections.abc import Sequence
from dataclasses import dataclass

from tensorglass.compiler.arith.dims import Dim, product
from tensorglass.compiler.arith.expr import Expr, ExprLike, Load, as_expr, cast
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.runtime.core.dtypes import INDEX, is_integer

# "global" is the device's main memory, where arguments live. "local" is scratch space inside a
# kernel. "register" is local memory that is only ever indexed by constants, and needs no address.
SCOPES = ("global", "local", "register")


@dataclass(frozen=True)
class Buffer:
    """A dense, row-major array."""

    name: str
    shape: tuple[Dim, ...]
    dtype: str
    scope: str = "global"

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
