"""Marking a loop as parallel, vectorised or unrolled. Later passes do what the mark says."""

from dataclasses import replace
from math import prod

from tensorglass.compiler.arith.expr import Const, Expr
from tensorglass.compiler.arith.walk import loads
from tensorglass.compiler.ir.accesses import Place, allocated_buffers, placed, reduction_of
from tensorglass.compiler.ir.kernel_verifier import MAX_LANES
from tensorglass.compiler.ir.loops import GPU_AXES, For, Kernel, LoopKind, Store, expressions, walk
from tensorglass.compiler.schedule.dependence import (
    Direction,
    carried_dependence,
    find_dependence,
    shared_accesses,
)
from tensorglass.compiler.schedule.lookup import refuse, rewrite_loops

MAX_UNROLLED_STORES = 2048

_REMEDIES = {
    "parallel": "Choose a loop whose iterations write different elements.",
    "vectorized": "Split off a short inner loop; for a reduction, use rfactor first.",
    "unrolled": "Split off a short inner loop, and unroll that.",
}


def mark(kernel: Kernel, loop: str, kind: LoopKind) -> Kernel:
    def mark_one(old: For, place: Place) -> For:
        if old.kind in GPU_AXES:
            raise refuse(f"The loop {loop} is already bound to {old.kind}.", old, _REMEDIES[kind])
        marked = replace(old, kind=kind)
        problem = obstacle(marked, place)
        if problem:
            raise refuse(f"The loop {loop} cannot be {kind}: {problem}.", old, _REMEDIES[kind])
        return marked

    return rewrite_loops(kernel, loop, mark_one)


def obstacle(loop: For, place: Place) -> str | None:
    """Why a loop cannot run in the way that its kind says, or None if it can."""
    if loop.kind in ("serial", "tensorized", *GPU_AXES):
        return None
    if loop.kind == "unrolled":
        return unrolling_obstacle(loop, place)
    inner = [stmt for stmt in walk(loop.body) if isinstance(stmt, For)]
    for outer, nested in [*((o, loop) for o in place.loops), *((loop, i) for i in inner)]:
        if outer.kind in (nested.kind, "vectorized") and nested.kind in ("parallel", "vectorized"):
            return f"the {nested.kind} loop {nested.var} would be in the {outer.kind} {outer.var}"
    if loop.kind == "parallel":
        dependence = carried_dependence(loop, place.bounds())
        return str(dependence) if dependence else None
    return vectorizing_obstacle(loop) or _lane_dependence(loop, place)


def unrolling_obstacle(loop: For, around: Place) -> str | None:
    if not isinstance(loop.extent, Const):
        return f"its extent `{loop.extent}` is not a constant"
    stores, most_copies = 0, loop.extent.value  # a loop may store nothing, and only prefetch
    for stmt, place in placed((loop,), around):
        extents = [outer.extent for outer in place.loops if outer.kind == "unrolled"]
        copies = prod(each.value for each in extents if isinstance(each, Const))
        stores += copies * isinstance(stmt, Store)
        most_copies = max(most_copies, copies)
    count, what = max((stores, "stores"), (most_copies, "copies"))
    if count > MAX_UNROLLED_STORES:
        return f"that would make {count} {what}, and the limit is {MAX_UNROLLED_STORES}"
    return None


def vectorizing_obstacle(loop: For) -> str | None:
    """What would keep the lanes from running in step."""
    if not isinstance(loop.extent, Const) or loop.extent.value > MAX_LANES:
        return f"its extent `{loop.extent}` is not a constant of at most {MAX_LANES}"
    for stmt in walk(loop.body):
        if any(expr.lanes > 1 for expr in expressions(stmt)):
            return "its body holds vectors already"
        if isinstance(stmt, For) and stmt.instruction:
            return f"its body holds the instruction {stmt.instruction}"
        if isinstance(stmt, For) and varies_by_lane(stmt.extent, loop):
            return f"the extent of {stmt.var} differs from lane to lane"
    for stmt, place in placed(loop.body):
        if isinstance(stmt, Store) and not varies_by_lane(stmt.target, loop):
            update = reduction_of(stmt)
            is_masked = any(varies_by_lane(condition, loop) for condition in place.conditions)
            if update is None or is_masked or not varies_by_lane(update[1], loop):
                return f"its iterations write the same element, {stmt.target}"
    return None


def varies_by_lane(expr: Expr, loop: For) -> bool:
    if loop.var in expr.variables:
        return True
    private = allocated_buffers(loop.body)
    return any(load.buffer in private for load in loads(expr))


def _lane_dependence(loop: For, place: Place) -> str | None:
    """Lanes must be independent, except that all of them may add into one element."""
    shared = [
        replace(access, reduction=None) if varies_by_lane(access.element, loop) else access
        for access in shared_accesses(loop)
    ]
    later = {loop.var: Direction.LATER}
    dependence = find_dependence(shared, shared, later, place.bounds(), reductions_commute=True)
    return str(dependence) if dependence else None
