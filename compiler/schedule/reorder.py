"""Reordering loops, by sinking one loop at a time into the loops that it contains.

A loop can only swap with one that is its whole body. So first it is *distributed* over the parts
of its body, and a variable that those parts share gets one copy for each iteration:

    for j in range(16):             acc = alloc(f32[16])
        acc = alloc(f32[()])        for j in range(16):
        acc = 0.0                       acc[j] = 0.0
        for k in range(n):          for k in range(n):
            acc += a[k] * b[k, j]       for j in range(16):
        y[j] = acc                          acc[j] += a[k] * b[k, j]
                                    for j in range(16):
                                        y[j] = acc[j]

That is how a scalar accumulator grows into a register tile.
"""

from dataclasses import replace
from itertools import groupby

from tensorglass.compiler.arith.bounds import Bounds
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.ir.accesses import (
    Place,
    map_placed,
    read_buffers,
    widen_buffer,
    written_buffers,
)
from tensorglass.compiler.ir.loops import Allocate, Body, For, If, Kernel, Stmt, walk
from tensorglass.compiler.schedule.dependence import Direction, find_dependence, shared_accesses
from tensorglass.compiler.schedule.lookup import refuse, require_loop
from tensorglass.compiler.schedule.reshaping import require_rectangular


def reorder(kernel: Kernel, loops: tuple[str, ...]) -> Kernel:
    order = [require_loop(kernel, name) for name in loops]
    if len(set(order)) != len(order):
        raise refuse("Cannot reorder: a loop is named twice.", kernel, "Name each loop once.")

    def visit(stmt: Stmt, place: Place) -> Stmt | Body:
        if isinstance(stmt, For) and stmt.var in order:
            return _sink(stmt, set(order[: order.index(stmt.var)]), place.bounds())
        return stmt

    return replace(kernel, body=map_placed(kernel.body, visit))


def _sink(loop: For, below: set[Var], bounds: Bounds) -> Body:
    """Move `loop` inwards until it contains none of the loops `below`."""
    if not _contains(loop.body, below):
        return (loop,)
    require_rectangular(loop, [], "move")
    result: list[Stmt] = []
    for piece in _distribute(loop, below, bounds):
        if not isinstance(piece, For) or not _contains(piece.body, below):
            result.append(piece)
            continue
        [inner] = piece.body
        assert isinstance(inner, For)
        _require_swappable(piece, inner, bounds)
        sunk = _sink(replace(piece, body=inner.body), below, bounds.within(inner.var, inner.extent))
        result.append(replace(inner, body=sunk))
    return tuple(result)


def _contains(body: Body, counters: set[Var]) -> bool:
    return any(isinstance(stmt, For) and stmt.var in counters for stmt in walk(body))


def _distribute(loop: For, below: set[Var], bounds: Bounds) -> Body:
    """Copies of `loop`: one around each loop to swap with, and one around each run between."""
    body = _sink_conditions(loop.body, below)
    work = [stmt for stmt in body if not isinstance(stmt, Allocate)]
    parts: list[Body] = []
    for swaps, run in groupby(work, lambda stmt: _contains((stmt,), below)):
        statements = tuple(run)
        parts += [(stmt,) for stmt in statements] if swaps else [statements]

    hoisted: Body = ()
    allocations = dict.fromkeys(stmt for stmt in body if isinstance(stmt, Allocate))
    for allocation in allocations:
        buffer = allocation.buffer
        if sum(each.buffer.name == buffer.name for each in allocations) > 1:
            cause = f"Cannot move {loop.var} inwards: it holds two buffers called {buffer.name}."
            raise refuse(cause, allocation, "Rename one of them.")
        users = [n for n, p in enumerate(parts) if buffer in read_buffers(p) | written_buffers(p)]
        if len(users) == 1 and not _contains(parts[users[0]], below):
            parts[users[0]] = (allocation, *parts[users[0]])
        elif users:
            require_rectangular(loop, list(bounds.extents), "move")
            hoisted += widen_buffer((allocation,), buffer, loop, "first")
            parts = [widen_buffer(part, buffer, loop, "first") for part in parts]

    pieces = [replace(loop, body=part) for part in parts]
    touched = [shared_accesses(piece) for piece in pieces]
    for position, later_part in enumerate(touched):
        # All iterations of the earlier parts will now run before any of this one.
        earlier_parts = [access for part in touched[:position] for access in part]
        found = find_dependence(later_part, earlier_parts, {loop.var: Direction.LATER}, bounds)
        if found:
            raise refuse(f"Cannot move {loop.var} inwards: {found}.", loop, _KEEP_ORDER)
    return (*hoisted, *pieces)


def _sink_conditions(body: Body, below: set[Var]) -> Body:
    """Turn `if c: for k: ...` into `for k: if c: ...`, where k is a loop to swap with."""
    result: list[Stmt] = []
    for stmt in body:
        if not isinstance(stmt, If) or not _contains((stmt,), below):
            result.append(stmt)
            continue
        if stmt.condition.reads_memory:
            cause = f"Cannot reorder across `if {stmt.condition}`, which reads memory."
            raise refuse(cause, stmt, "Move the condition into the innermost loop.")
        for condition, branch in ((stmt.condition, stmt.body), (~stmt.condition, stmt.orelse)):
            guard = If(condition, (), origins=stmt.origins)
            for inner in _sink_conditions(branch, below):
                if isinstance(inner, Allocate):
                    result.append(inner)
                elif isinstance(inner, For) and _contains((inner,), below):
                    result.append(replace(inner, body=(replace(guard, body=inner.body),)))
                elif result and isinstance(last := result[-1], If) and last.condition is condition:
                    result[-1] = replace(last, body=(*last.body, inner))
                else:
                    result.append(replace(guard, body=(inner,)))
    return tuple(result)


def _require_swappable(outer: For, inner: For, bounds: Bounds) -> None:
    """Swapping reverses just those pairs that are later in one loop and earlier in the other."""
    require_rectangular(inner, [outer.var], "reorder")
    shared = shared_accesses(outer, inner)
    directions = {outer.var: Direction.LATER, inner.var: Direction.EARLIER}
    found = find_dependence(shared, shared, directions, bounds, reductions_commute=True)
    if found:
        cause = f"Cannot move {inner.var} outside {outer.var}: {found}."
        raise refuse(cause, outer, _KEEP_ORDER)


_KEEP_ORDER = "Keep these loops in their order, or write to a separate buffer."
