"""Giving each independent iteration of a nest its own GPU thread.

    for i in range(n):                  for block in block_x((n * 8 + 127) // 128):
        for k in range(m):                  for thread in thread_x(128):
            for j in range(8):                  if block * 128 + thread < n * 8:
                y[i, k, j] = y[i, k - 1, j]         for k in range(m):
                                                        ...     # with i and j worked out

This is reorder, fuse, split and bind in one. The proof is made on the loops as they were, where
the indices have no divisions yet.
"""

from dataclasses import replace

from tensorglass.compiler.arith.bounds import Bounds
from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.expr import Expr, Var, apply, as_expr
from tensorglass.compiler.ir.accesses import allocated_buffers, replace_buffers, widen_buffer
from tensorglass.compiler.ir.gpu import has_bound_loops
from tensorglass.compiler.ir.launches import with_global_temporaries
from tensorglass.compiler.ir.loops import (
    Allocate,
    Body,
    For,
    If,
    Kernel,
    Stmt,
    map_statements,
    substitute_in,
)
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.compiler.schedule.dependence import carried_dependence
from tensorglass.compiler.schedule.lookup import refuse, tidied, unused_names

_MOST_PRIVATE_ELEMENTS = 1024


def spread(kernel: Kernel, threads: int) -> Kernel:
    if type(threads) is not int or threads < 1:
        raise refuse(f"A block cannot have {threads!r} threads.", kernel, "Give a positive number.")
    names = unused_names(kernel)
    body: Body = ()
    for stmt in kernel.body:
        is_left = isinstance(stmt, Allocate) or has_bound_loops((stmt,))
        body += (stmt,) if is_left else _spread_one(stmt, threads, names)
    return tidied(with_global_temporaries(replace(kernel, body=body)))


def _spread_one(stmt: Stmt, threads: int, names: NameSupply) -> Body:
    loops, body = _independent_loops(stmt)
    large, body = _without_large_buffers(loops, body, names)
    if not loops:
        return (*large, *body)
    block, thread = Var(names.fresh("block")), Var(names.fresh("thread"))
    number = position = block * threads + thread
    total, values = as_expr(1), dict[Var, Expr]()
    for loop in reversed(loops):
        extent = apply("max", loop.extent, 0)
        values[loop.var] = position if loop is loops[0] else position % extent
        position, total = position // extent, total * extent
    guarded = If(number < total, substitute_in(body, values), origins=stmt.origins)
    inner = For(thread, as_expr(threads), (guarded,), "thread_x", stmt.origins)
    blocks = (total + (threads - 1)) // threads
    return (*large, For(block, blocks, (inner,), "block_x", stmt.origins))


def _independent_loops(stmt: Stmt) -> tuple[list[For], Body]:
    """Those of the directly nested loops that can run at once, and the nest without them."""
    nest: list[For] = []
    body: Body = (stmt,)
    while len(body) == 1 and isinstance(loop := body[0], For) and _is_movable(loop, nest):
        nest.append(loop)
        body = loop.body

    def around(loops: list[For]) -> Body:
        inner = body
        for each in reversed(loops):
            inner = (replace(each, body=inner, kind="serial"),)
        return inner

    chosen: list[For] = []
    bounds = Bounds()
    for loop in nest:
        others = [each for each in nest if each is not loop and each not in chosen]
        if not carried_dependence(replace(loop, body=around(others)), bounds):
            chosen.append(loop)
            bounds = bounds.within(loop.var, loop.extent)
    return chosen, around([each for each in nest if each not in chosen])


def _is_movable(loop: For, outer: list[For]) -> bool:
    is_rectangular = loop.extent.variables.isdisjoint(each.var for each in outer)
    return loop.kind in ("serial", "parallel") and is_rectangular and not loop.extent.reads_memory


def _without_large_buffers(loops: list[For], body: Body, names: NameSupply) -> tuple[Body, Body]:
    """A thread has no heap and little stack. So these get one global copy for each iteration."""
    lifted: Body = ()
    for buffer in dict.fromkeys(allocated_buffers(body)):
        if isinstance(buffer.size, int) and buffer.size <= _MOST_PRIVATE_ELEMENTS:
            continue
        wide = replace(buffer, name=names.fresh(f"{buffer.name}_all"))
        body = replace_buffers(_undeclared(body, buffer), {buffer: wide})
        both: Body = (Allocate(wide, body[0].origins if body else ()), *body)
        for loop in reversed(loops):
            both = widen_buffer(both, allocated_buffers(both[:1])[0], loop, "first")
        lifted, body = (*lifted, both[0]), both[1:]
    return lifted, body


def _undeclared(body: Body, buffer: Buffer) -> Body:
    return map_statements(body, lambda stmt: () if stmt == Allocate(buffer) else stmt)
