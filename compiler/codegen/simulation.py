"""A GPU kernel as a CPU kernel: the code of the target "gpusim".

Before:                                 After:
    for b in block_x(n):                    for b in parallel(n):
        for t in thread_x(64):                  for tx in range(64):
            row[t] = x[b, t]                        row[tx] = x[b, tx]
        barrier()                               barrier()
        for t in thread_x(32):                  for tx in range(64):
            y[b, t] = row[t + 32]                   if tx < 32:
        total[b] = row[0]                               y[b, tx] = row[tx + 32]
                                                    if tx == 0:
                                                        total[b] = row[0]

First comes the program that one thread runs. Then the threads take turns: each runs all the way
to the next barrier, or warp instruction, before the next one starts. A GPU is free to choose that
order too, so a kernel that lacks a barrier tends to go wrong here as it would there.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import groupby
from operator import and_

from tensorglass.compiler.arith.expr import Expr, Var, apply, as_expr
from tensorglass.compiler.arith.simplifier import TRUE
from tensorglass.compiler.ir.gpu import SHARED, axis_of
from tensorglass.compiler.ir.launches import Launch, launches
from tensorglass.compiler.ir.loops import (
    THREAD_AXES,
    Allocate,
    Barrier,
    Body,
    For,
    If,
    Kernel,
    LoopKind,
    Stmt,
    map_statements,
    substitute_in,
    walk,
    with_bodies,
)
from tensorglass.compiler.ir.names import NameSupply


def simulated(kernel: Kernel) -> Kernel:
    body: list[Stmt] = [stmt for stmt in kernel.body if isinstance(stmt, Allocate)]
    for launch in launches(kernel):
        threads = Threads.of(launch, kernel)
        body += _over_blocks(launch.block_loops, threads.taking_turns(threads.program(launch)))
    return replace(kernel, body=tuple(body))


def _over_blocks(loops: Sequence[For], block: Body) -> Body:
    """Blocks are independent, so the processor's cores share the first loop that has several."""
    spread = next((loop for loop in loops if loop.extent is not as_expr(1)), None)
    for loop in reversed(loops):
        block = (replace(loop, body=block, kind="parallel" if loop is spread else "serial"),)
    return block


@dataclass(frozen=True)
class Threads:
    """The threads of a block: along each axis, their number and the variable for their index."""

    counts: dict[LoopKind, int]
    indices: dict[LoopKind, Var]

    @staticmethod
    def of(launch: Launch, kernel: Kernel) -> "Threads":
        counters = [stmt.var for stmt in walk(kernel.body) if isinstance(stmt, For)]
        names = NameSupply(var.name for var in (*kernel.sizes, *counters))
        indices = {axis: Var(names.fresh(f"t{axis[-1]}")) for axis in THREAD_AXES}
        return Threads(dict(zip(THREAD_AXES, launch.block, strict=True)), indices)

    @property
    def number(self) -> Expr:
        """A thread's place in its block, counting along x first."""
        (x, y, z), (width, height, _) = self.indices.values(), self.counts.values()
        return (z * height + y) * width + x

    def program(self, launch: Launch) -> Body:
        """What one thread runs. Only a warp instruction still loops over threads."""
        several = [axis for axis, count in self.counts.items() if count > 1]
        shared = dict.fromkeys(filter(_is_shared_allocation, walk(launch.body)))
        rest = map_statements(launch.body, lambda s: () if _is_shared_allocation(s) else s)
        return (*shared, *self._own_share(rest, several))

    def _own_share(self, body: Body, open_axes: Sequence[LoopKind]) -> Body:
        """`open_axes` are those that no loop around `body` is bound to."""
        return tuple(self._share_of(stmt, open_axes) for stmt in body)

    def _share_of(self, stmt: Stmt, open_axes: Sequence[LoopKind]) -> Stmt:
        if isinstance(stmt, Allocate | Barrier):
            return stmt
        bound = {axis_of(each) for each in walk((stmt,)) if isinstance(each, For)}
        unused = [axis for axis in open_axes if axis not in bound]
        if unused and not has_barrier(stmt):
            is_first = reduce(and_, (apply("eq", self.indices[axis], 0) for axis in unused))
            rest = [axis for axis in open_axes if axis in bound]
            return If(is_first, (self._share_of(stmt, rest),))
        if not isinstance(stmt, For):
            return with_bodies(stmt, lambda inner: self._own_share(inner, open_axes))
        axis = axis_of(stmt)
        if axis is None or axis not in THREAD_AXES:
            body = self._own_share(stmt.body, open_axes)
            return replace(stmt, body=body, kind="serial", instruction="")
        index, rest = self.indices[axis], [each for each in open_axes if each != axis]
        body = self._own_share(substitute_in(stmt.body, {stmt.var: index}), rest)
        if stmt.kind == "tensorized":
            return replace(stmt, var=index, body=body)
        is_whole = stmt.extent is as_expr(self.counts[axis])
        return If(TRUE if is_whole else index < stmt.extent, body)

    def taking_turns(self, program: Body) -> Body:
        """What the whole block runs."""

        def each_row(run: Body) -> Body:
            row = _between(run, _has_warp_instruction, lambda part: self._each("thread_x", part))
            return self._each("thread_z", self._each("thread_y", row))

        # Shared buffers stay outside the turns, even if there is no barrier.
        return _between(program, lambda s: has_barrier(s) or _is_shared_allocation(s), each_row)

    def _each(self, axis: LoopKind, body: Body) -> Body:
        return (For(self.indices[axis], as_expr(self.counts[axis]), body),)


def _between(body: Body, makes_wait: Callable[[Stmt], bool], turns: Callable[[Body], Body]) -> Body:
    """Apply `turns` to each run of statements in which no thread waits for another."""
    if not any(map(makes_wait, body)):
        return turns(body) if body else ()
    # These buffers outlast a turn.
    rebuilt: list[Stmt] = [stmt for stmt in body if isinstance(stmt, Allocate)]
    for waits, run in groupby((s for s in body if not isinstance(s, Allocate)), makes_wait):
        if not waits:
            rebuilt += turns(tuple(run))
            continue
        for stmt in run:
            if isinstance(stmt, For) and stmt.kind == "tensorized":
                rebuilt.append(replace(stmt, kind="serial", instruction=""))
            else:
                rebuilt.append(with_bodies(stmt, lambda inner: _between(inner, makes_wait, turns)))
    return tuple(rebuilt)


def has_barrier(stmt: Stmt) -> bool:
    return any(isinstance(each, Barrier) for each in walk((stmt,)))


def _has_warp_instruction(stmt: Stmt) -> bool:
    return any(isinstance(each, For) and each.kind == "tensorized" for each in walk((stmt,)))


def _is_shared_allocation(stmt: Stmt) -> bool:
    return isinstance(stmt, Allocate) and stmt.buffer.scope == SHARED
