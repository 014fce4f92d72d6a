"""Asking for the next iteration's data while this one is still busy.

    for panel in range(6):                  for panel in range(6):
        for strip in range(20):                 for strip in range(20):
            for k in range(100):                    for k in range(100):
                ... w[panel, k, :]                      prefetch(w.flat[next panel + a little])
                                                        ... w[panel, k, :]

The first strip to use a panel of weights would wait for main memory, and the other nineteen would
leave the memory idle. Spread over all twenty, the same transfer costs nothing.
"""

from dataclasses import replace

from tensorglass.compiler.arith.dims import Dim, as_dim, flatten_index, product
from tensorglass.compiler.arith.expr import Expr, Var, apply, as_expr
from tensorglass.compiler.arith.walk import substitute
from tensorglass.compiler.ir.accesses import accesses, flat_index, stride_along
from tensorglass.compiler.ir.loops import Body, For, Kernel, Prefetch, Stmt, map_statements
from tensorglass.compiler.schedule.definedness import is_defined, only_if
from tensorglass.compiler.schedule.lookup import refuse, require_buffer, require_loop, tidied
from tensorglass.compiler.schedule.reshaping import require_rectangular
from tensorglass.runtime.core.dtypes import size_in_bytes

CACHE_LINE_BYTES = 64
_MOST_LINES = 4  # in one iteration; more would crowd out the loads themselves


def prefetch(kernel: Kernel, name: str, ahead: str, at: str) -> Kernel:
    buffer = require_buffer(kernel, name)
    outer, inner = require_loop(kernel, ahead), require_loop(kernel, at)
    reads = [
        access
        for access in accesses(kernel.body)
        if access.buffer == buffer and buffer in kernel.inputs
        if [var for var in access.place.counters if var in (outer, inner)] == [outer, inner]
    ]
    stride = stride_along(reads[0], outer) if reads else None
    is_plain = reads and not any(i.reads_memory or i.lanes > 1 for i in reads[0].element.indices)
    if not is_plain or stride is None or not stride.is_constant or stride.offset <= 0:
        raise refuse(
            f"Cannot prefetch {name}: it is not an input that moves forward with {ahead}.",
            kernel,
            f"Name an input that is read inside {at}, and a loop around that with a fixed stride.",
        )
    place = reads[0].place
    within = place.loops[place.counters.index(outer) + 1 :]
    spread = within[: [loop.var for loop in within].index(inner) + 1]
    for loop in spread:
        require_rectangular(loop, place.counters, "prefetch over")

    at_start: dict[Var, Expr] = {loop.var: as_expr(0) for loop in within}
    start = substitute(flat_index(reads[0].element), at_start | {outer: outer + 1})
    # Each run of the last loop has its share of the block. It may stray into the next share, but
    # must not carry that excess along: past the end of a buffer, a prefetch can be very slow.
    *extents, last = (as_dim(loop.extent) for loop in spread)
    share = _ceil_divide(stride.offset, product(extents))
    wanted, line = _ceil_divide(share, last), CACHE_LINE_BYTES // size_in_bytes(buffer.dtype)
    lines = min(-(-wanted // line), _MOST_LINES) if isinstance(wanted, int) else 1
    run = flatten_index([loop.var for loop in spread[:-1]], extents)
    position = start + run * share + spread[-1].var * apply("min", wanted, lines * line)
    origins = spread[-1].origins
    hints: Body = tuple(Prefetch(buffer, position + n * line, origins) for n in range(lines))
    hints = only_if([is_defined(start)], hints, origins)

    def insert(stmt: Stmt) -> Stmt:
        is_host = isinstance(stmt, For) and stmt == spread[-1]
        return replace(spread[-1], body=(*hints, *spread[-1].body)) if is_host else stmt

    return tidied(replace(kernel, body=map_statements(kernel.body, insert)))


def _ceil_divide(total: Dim, parts: Dim) -> Dim:
    return as_dim((as_expr(total) + parts - 1) // apply("max", parts, 1))
