"""Putting a barrier wherever a thread might touch what another one has yet to finish with.

    for step in range(n):               for step in range(n):
        for t in thread_x(64):              for t in thread_x(64):
            tile[t] = x[step, t]                tile[t] = x[step, t]
        for t in thread_x(64):              barrier()
            acc[t] += tile[63 - t]          for t in thread_x(64):
                                                acc[t] += tile[63 - t]
                                            barrier()       # before the next step's stores

Once a kernel has thread loops, each step places its barriers afresh. So no schedule has a race.
"""

from dataclasses import replace
from typing import NamedTuple

from tensorglass.compiler.arith.buffer import PRIVATE_SCOPES, Buffer
from tensorglass.compiler.arith.expr import as_expr
from tensorglass.compiler.arith.walk import loads
from tensorglass.compiler.ir.accesses import Access, accesses
from tensorglass.compiler.ir.gpu import (
    WARP_REDUCE,
    axis_of,
    has_bound_loops,
    is_collective,
    is_thread_loop,
    misplaced_statements,
)
from tensorglass.compiler.ir.launches import with_global_temporaries
from tensorglass.compiler.ir.loops import (
    BLOCK_AXES,
    Barrier,
    Body,
    For,
    If,
    Kernel,
    Stmt,
    expressions,
    map_statements,
    walk,
)
from tensorglass.compiler.schedule.lookup import refuse

# These move no statement into or out of a thread loop, and copy no such loop.
_SAFE_AFTER_BINDING = (
    *("split", "fuse", "unroll", "vectorize", "set_scope", "spread"),
    *("bind", "load_together", "reduce_in_warp", "tensorize_mma"),
)


class _Touch(NamedTuple):
    buffer: Buffer
    is_write: bool
    # For each thread axis, the axis of the buffer that its counter indexes. None if one has none.
    owner: frozenset[tuple[str | None, int]] | None


def kept_in_step(before: Kernel, after: Kernel, step: str) -> Kernel:
    """The result of a step, with the barriers that it now needs."""
    if not has_bound_loops(after.body):
        return after
    if step not in _SAFE_AFTER_BINDING and any(map(is_thread_loop, walk(before.body))):
        cause = f"Cannot {step}: {before.name} has thread loops already."
        raise refuse(cause, before, f"Take the {step} step first, and bind threads last.")
    if any(map(is_thread_loop, walk(after.body))):
        after = with_global_temporaries(after)
    bare = map_statements(after.body, lambda stmt: () if isinstance(stmt, Barrier) else stmt)
    # Each statement at the top is a launch, and a launch waits for the one before.
    body = tuple(each for stmt in bare for each in _with_barriers((stmt,), set())[0])
    for stmt, cause, remedy in misplaced_statements(body):
        if isinstance(stmt, Barrier):
            cause = "threads would need a barrier inside a thread loop."
            remedy = "Bind the outer loop to blocks, or reorder it inside the others."
        raise refuse(f"Cannot {step}: {cause}", stmt, remedy)
    return replace(after, body=body)


def _with_barriers(body: Body, pending: set[_Touch]) -> tuple[Body, set[_Touch]]:
    """`pending` is what has been touched since the last barrier. Also returns that at the end."""
    rebuilt: list[Stmt] = []
    for stmt in body:
        is_shared_out = is_thread_loop(stmt) or not is_collective(stmt)
        touches = _touches((stmt,)) if is_shared_out else _read_by_all(stmt)
        if _collide(pending, touches):
            rebuilt.append(Barrier(stmt.origins))
            pending = set()
        pending = pending | touches
        if isinstance(stmt, For) and is_thread_loop(stmt):
            if any(map(is_collective, stmt.body)):
                stmt = replace(stmt, body=_with_barriers(stmt.body, set())[0])
        elif isinstance(stmt, For) and not is_shared_out:
            inner, at_end = _with_barriers(stmt.body, pending)
            repeats = stmt.kind not in BLOCK_AXES and stmt.extent is not as_expr(1)
            if repeats and _collide(at_end, _touches(stmt.body)):
                inner, at_end = (*inner, Barrier(stmt.origins)), set()
            stmt, pending = replace(stmt, body=inner), pending | at_end
        elif isinstance(stmt, If) and not is_shared_out:
            taken, after_taken = _with_barriers(stmt.body, pending)
            orelse, after_other = _with_barriers(stmt.orelse, pending)
            stmt, pending = replace(stmt, body=taken, orelse=orelse), after_taken | after_other
        rebuilt.append(stmt)
    return tuple(rebuilt), pending


def _collide(earlier: set[_Touch], later: set[_Touch]) -> bool:
    return any(
        first.buffer == second.buffer
        and (first.is_write or second.is_write)
        and (first.owner is None or first.owner != second.owner)
        for first in earlier
        for second in later
    )


def _touches(body: Body) -> set[_Touch]:
    """Local buffers are left out: VerifyGpuLimits checks that threads do not share them."""
    found = {
        _Touch(access.buffer, access.is_write, _owner(access))
        for access in accesses(body)
        if access.buffer.scope not in PRIVATE_SCOPES
    }
    return found.union(*(_read_by_all(stmt) for stmt in walk(body) if is_collective(stmt)))


def _read_by_all(stmt: Stmt) -> set[_Touch]:
    """Every thread computes the condition, or the extent, of a statement with thread loops."""
    return {_Touch(load.buffer, False, None) for load in loads(*expressions(stmt))}


def _owner(access: Access) -> frozenset[tuple[str | None, int]] | None:
    indices, owner = access.element.indices, set()
    for loop in filter(is_thread_loop, access.place.loops):
        is_first_lanes = loop.instruction == WARP_REDUCE and access.reduction is not None
        if loop.var in indices and len(indices) == access.buffer.rank:
            owner.add((axis_of(loop), indices.index(loop.var)))
        elif not is_first_lanes and loop.extent is not as_expr(1):
            return None
    return frozenset(owner)
