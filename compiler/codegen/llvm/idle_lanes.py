"""When a masked store to registers may overwrite the lanes that are masked off.

The last tile of a row is cleared, summed and stored under one and the same mask. What its other
lanes hold is never looked at, so keeping them would only add a blend to every multiply-add.
"""

from itertools import pairwise

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.expr import Expr, Load, Ramp
from tensorglass.compiler.arith.polynomial import Polynomial, polynomial_of
from tensorglass.compiler.ir.accesses import Access, accesses, flat_index
from tensorglass.compiler.ir.loops import Allocate, Body, If, walk


def never_reading_idle_lanes(body: Body) -> set[Buffer]:
    """The registers of `body` whose every vector is only ever touched under one mask."""
    allocated = {stmt.buffer for stmt in body if isinstance(stmt, Allocate)}
    touches: dict[Buffer, list[Access]] = {
        each: [] for each in allocated if each.scope == "register"
    }
    if not touches or not any(isinstance(s, If) and s.condition.lanes > 1 for s in walk(body)):
        return set()
    for access in accesses(body):
        touches.get(access.buffer, []).append(access)
    return {buffer for buffer in touches if _keeps_its_masks(touches[buffer])}


def _keeps_its_masks(touches: list[Access]) -> bool:
    masks: dict[Load, frozenset[Expr]] = {}
    for access in touches:
        element = access.element
        mask = frozenset(each for each in access.place.conditions if each.lanes > 1)
        moves = any(
            m.reads_memory or not m.variables.isdisjoint(access.place.counters) for m in mask
        )
        if moves or masks.setdefault(element, mask) != mask:
            return False
    starts = {each: _first_position(each) for each in masks}
    spans = sorted((start.offset, start.offset + each.lanes) for each, start in starts.items())
    are_apart = all(end <= next_start for (_, end), (next_start, _) in pairwise(spans))
    return are_apart and all(start.is_constant for start in starts.values())


def _first_position(element: Load) -> Polynomial:
    """It is a constant if the lanes are consecutive elements."""
    position = polynomial_of(flat_index(element))
    return position - Polynomial.atom(Ramp(element.lanes)) if element.lanes > 1 else position
