"""How large an expression is, written out in full.

Sharing lets a few operations stand for an expression that is too big ever to simplify or print.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from tensorglass.compiler.arith.expr import Const, Expr
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.runtime.core.dtypes import INDEX

# Sizes get simplified, at a cost that grows steeply, so their limits are tighter than a kernel's.
MAX_SIZE_NODES = 4000
MAX_SIZE_LEVELS = 128


class Extent(NamedTuple):
    nodes: int
    levels: int


_measured: WeakKeyDictionary[Expr, Extent] = WeakKeyDictionary()


def extent_of(expr: Expr) -> Extent:
    if (known := _measured.get(expr)) is not None:
        return known
    if isinstance(expr, Const) and expr.dtype == INDEX and not -(2**63) <= expr.value < 2**63:
        cause = f"The number {expr.value} does not fit in 64 bits."
        raise ShapeError(cause, remedy="Use smaller sizes and factors.")
    parts = [extent_of(operand) for operand in expr.operands]
    deepest = max((part.levels for part in parts), default=0)
    _measured[expr] = extent = Extent(1 + sum(part.nodes for part in parts), 1 + deepest)
    return extent


def require_small_size(size: int | Expr) -> None:
    nodes, levels = extent_of(size) if isinstance(size, Expr) else (1, 1)
    if nodes > MAX_SIZE_NODES or levels > MAX_SIZE_LEVELS:
        raise ShapeError(
            f"A size has grown to more than {MAX_SIZE_NODES:,} parts or {MAX_SIZE_LEVELS} levels.",
            remedy="Fix the inputs' sizes, as with shapes=, or name this one with match_shape.",
        )
