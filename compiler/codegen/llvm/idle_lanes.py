"""When a masked store to registers may overwrite the lanes that are masked off.

The last tile of a row is cleared, summed and stored under one and the same mask. What its other
lanes hold is never looked at, so keeping them would only add a blend to every multiply-add.
"""

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.expr import Expr, Load, Ramp
from tensorglass.compiler.arith.polynomial import Polynomial, polynomial_of
from tensorglass.compiler.ir.accesses import accesses, flat_index
from tensorglass.compiler.ir.loops import Body, If, walk


def never_reads_idle_lanes(buffer: Buffer, body: Body) -> bool:
    """Whether each vector of a buffer is only ever touched under one mask, within `body`."""
    has_mask = any(isinstance(stmt, If) and stmt.condition.lanes > 1 for stmt in walk(body))
    if buffer.scope != "register" or not has_mask:
        return False
    masks: dict[Load, frozenset[Expr]] = {}
    for access in (each for each in accesses(body) if each.buffer == buffer):
        element = access.element
        mask = frozenset(each for each in access.place.conditions if each.lanes > 1)
        moves = any(
            m.reads_memory or not m.variables.isdisjoint(access.place.counters) for m in mask
        )
        if moves or masks.setdefault(element, mask) != mask:
            return False
    # The vectors must not overlap: all of one length, and each at its own multiple of it.
    starts = [polynomial_of(flat_index(each)) - Polynomial.atom(Ramp(each.lanes)) for each in masks]
    lengths = {each.lanes for each in masks}
    is_tiled = all(start.is_constant and start.offset % min(lengths) == 0 for start in starts)
    return len(lengths) == 1 and is_tiled and len({start.offset for start in starts}) == len(masks)
