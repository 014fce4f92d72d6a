"""The GPU's words in loop IR, and the rules for where they may stand.

    for b in block_x(n):                            # each iteration is a block
        row = alloc(f32[64], scope="shared")        # one for each block
        for t in thread_x(64):                      # each iteration is a thread of it
            row[t] = x[b, t]
        barrier()
        for t in thread_x(64):                      # the same 64 threads again
            y[b, t] = row[63 - t]

A barrier stands between thread loops, never in one. So the kernel means just what it would with
plain loops, and no thread can miss a barrier. Only the hardware needs the barrier: there, a thread
goes on to its iteration of the next loop without waiting for the others.
"""

from collections.abc import Iterator
from typing import TypeGuard

from tensorglass.compiler.arith.expr import Const
from tensorglass.compiler.ir.loops import (
    BLOCK_AXES,
    GPU_AXES,
    THREAD_AXES,
    Allocate,
    Barrier,
    Body,
    For,
    LoopKind,
    Stmt,
    bodies,
    walk,
)

SHARED = "shared"

# The instructions that a whole warp runs. The counter of the tensorized loop is the lane.
WARP_REDUCE = "warp_reduce"
MMA = "mma_m16n8k16"


def axis_of(loop: For) -> LoopKind | None:
    """The block or thread axis whose index is the loop's counter, if any."""
    if loop.instruction in (WARP_REDUCE, MMA):
        return "thread_x"
    return loop.kind if loop.kind in GPU_AXES else None


def is_thread_loop(stmt: Stmt) -> TypeGuard[For]:
    return isinstance(stmt, For) and axis_of(stmt) in THREAD_AXES


def is_collective(stmt: Stmt) -> bool:
    """Whether all the threads that reach a statement run it, and not just the first."""
    return any(is_thread_loop(each) or isinstance(each, Barrier) for each in walk((stmt,)))


def has_bound_loops(body: Body) -> bool:
    return any(isinstance(stmt, For) and axis_of(stmt) for stmt in walk(body))


def misplaced_statements(
    body: Body, around: tuple[For, ...] = (), is_at_top: bool = True
) -> Iterator[tuple[Stmt, str, str]]:
    """Each statement that stands where no GPU could run it, with the cause and a remedy."""
    threads = [loop for loop in around if is_thread_loop(loop)]
    for stmt in body:
        if isinstance(stmt, Barrier) and threads:
            cause = f"the barrier is divergent: it is inside the thread loop {threads[0].var}."
            yield stmt, cause, "End that loop before the barrier, and begin another after it."
        elif isinstance(stmt, Allocate) and stmt.buffer.scope == SHARED and threads:
            cause = f"{stmt.buffer.name} is shared, but is in the thread loop {threads[0].var}."
            yield stmt, cause, "Allocate it before the block's thread loops."
        elif isinstance(stmt, For) and (axis := axis_of(stmt)):
            if twin := next((loop for loop in around if axis_of(loop) == axis), None):
                cause = f"{stmt.var} is inside {twin.var}, and both are bound to {axis}."
                yield stmt, cause, "Bind one of them to another axis."
            elif axis in BLOCK_AXES and threads:
                cause = f"the block loop {stmt.var} is inside the thread loop {threads[0].var}."
                yield stmt, cause, "Put the block loops outermost."
            elif axis in BLOCK_AXES and not is_at_top:
                cause = f"the block loop {stmt.var} is not at the top of the kernel."
                yield stmt, cause, "Nest the block loops directly, with all else inside them."
            elif vector := next((loop for loop in around if loop.kind == "vectorized"), None):
                cause = f"the {axis} loop {stmt.var} is inside the vectorized loop {vector.var}."
                yield stmt, cause, "Put the vectorized loop innermost."
            elif axis in THREAD_AXES and not isinstance(stmt.extent, Const):
                cause = f"the thread loop {stmt.var} has the extent `{stmt.extent}`."
                yield stmt, cause, "Split off a loop of constant extent, and bind that."
        inner = (*around, stmt) if isinstance(stmt, For) else around
        is_block = isinstance(stmt, For) and stmt.kind in BLOCK_AXES
        for each in bodies(stmt):
            yield from misplaced_statements(each, inner, is_block and len(each) == 1)
