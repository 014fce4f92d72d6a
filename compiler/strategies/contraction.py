"""Recognising a sum of products, and sorting its loops by which operand they move.

A matrix product and a convolution both compute `acc[row, column] += a[row, k] * b[k, column]`.
For the convolution the rows are pixels, and k runs over the window and the input channels.
"""

from dataclasses import dataclass
from itertools import dropwhile, takewhile

from tensorglass.compiler.arith.expr import Apply, Const, Expr, Load
from tensorglass.compiler.arith.walk import is_op, subexpressions, summands, uncast
from tensorglass.compiler.ir.accesses import Access, accesses, reduction_of
from tensorglass.compiler.ir.loops import For, walk
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.strategies import nest
from tensorglass.compiler.strategies.vectors import walks_down_columns


@dataclass(frozen=True)
class Contraction:
    batch: list[For]
    rows: list[For]  # these leave `wide` where it is, so a tile can reuse it
    column: For
    reduced: list[For]
    wide: Access  # the operand that moves along the columns, and is loaded as vectors
    is_depthwise: bool  # the other operand moves along the columns too
    is_grouped: bool  # the last batch loop lies between the rows and the columns
    per_lane: int  # the elements of `wide` that a step multiplies for each column


def find_contraction(schedule: Schedule) -> Contraction | None:
    """Recognise a kernel whose one reduction has already moved into its innermost loop."""
    updates = nest.usual_updates(schedule)
    if len(updates) != 1 or nest.stage_names(schedule):
        return None
    touched = accesses(schedule.kernel.body)
    [store] = [each for each in touched if each.buffer in schedule.kernel.outputs]
    spatial = list(store.place.loops)
    reduced = list(updates[0].place.loops[len(spatial) :])
    match [reduction_of(stmt) for stmt in walk(reduced[-1].body)] if reduced else None:
        case [("add", step)] if spatial and all(is_op(each, "mul") for each in summands(step)):
            factors, per_lane = summands(step)[0].operands, len(summands(step))
        case _:
            return None
    moving = [uncast(factor) for factor in factors if spatial[-1].var in factor.variables]
    if not moving or not all(map(_is_plain_load, moving)):
        return None
    *outer, column = spatial
    *others, wide = (next(each for each in touched if each.element is load) for load in moving)

    def moves_wide(loop: For) -> bool:
        return loop.var in wide.element.variables

    rows = list(takewhile(lambda loop: not moves_wide(loop), dropwhile(moves_wide, outer[::-1])))
    if others:
        if not rows or not all(nest.is_contiguous(each, column.var) for each in (*others, wide)):
            return None
        rows = rows[:1]  # neighbours in one row of the image share most of their window
    if not rows and nest.is_contiguous(wide, reduced[-1].var):
        return None  # a matrix times a vector: better to put the lanes along k
    if not rows and walks_down_columns(schedule, column, reduced[-1]):
        return None  # a vector times a wide matrix that is not packed
    batch = [loop for loop in outer if loop not in rows]
    is_grouped = bool(rows) and outer[-1] not in rows
    return Contraction(batch, rows[::-1], column, reduced, wide, bool(others), is_grouped, per_lane)


def _is_plain_load(expr: Expr) -> bool:
    return isinstance(expr, Load) and not any(index.reads_memory for index in expr.indices)


def split_at_quotient(schedule: Schedule, loop: For, *names: str) -> Schedule:
    """If an index holds `loop // size`, split the loop there, which takes the division away.

    In a grouped convolution that quotient is the group, and within one group what is left is an
    ordinary contraction. In a product that reads attention's result, it is the head.
    """
    sizes = [1]
    for node in subexpressions(*(access.element for access in accesses(schedule.kernel.body))):
        match node:
            case Apply("floordiv", (loop.var, Const(size))):
                sizes.append(size)
    # The largest, as a group may hold several panels of packed weights.
    return (
        nest.split(schedule, loop.var.name, max(sizes), *names)[0] if max(sizes) > 1 else schedule
    )
