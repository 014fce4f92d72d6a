"""Replace each unrolled loop by copies of its body.

Before:                                 After:
    for row in unrolled(2):                 acc[0] = acc[0] + x[0, k]
        acc[row] = acc[row] + x[row, k]     acc[1] = acc[1] + x[1, k]

Saving the loop's own instructions matters little. The point is that `acc` is now indexed by
constants only, so that each of its elements can have a register.
"""

from dataclasses import replace

from tensorglass.compiler.arith.expr import Const
from tensorglass.compiler.diagnostics.report import remark
from tensorglass.compiler.ir.accesses import Place
from tensorglass.compiler.ir.loops import (
    Allocate,
    Body,
    For,
    Kernel,
    Stmt,
    map_statements,
    substitute_in,
)
from tensorglass.compiler.passes.infrastructure.decorators import kernel_pass
from tensorglass.compiler.schedule.marking import unrolling_obstacle


@kernel_pass(opt_level=1)
def UnrollLoops(kernel: Kernel) -> Kernel:
    """Turn `unrolled` loops into copies of their bodies."""
    return replace(kernel, body=map_statements(kernel.body, _unroll))


def _unroll(loop: Stmt) -> Stmt | Body:
    if not isinstance(loop, For) or loop.kind != "unrolled":
        return loop
    problem = unrolling_obstacle(loop, Place())
    if problem or not isinstance(loop.extent, Const):
        remark(f"The loop {loop.var} is not unrolled: {problem}.", loop.origins)
        return replace(loop, kind="serial")
    # The copies run one after another, so they can share their variables.
    allocations = dict.fromkeys(stmt for stmt in loop.body if isinstance(stmt, Allocate))
    if len({each.buffer.name for each in allocations}) < len(allocations):
        allocations = {}  # Side by side, two of one name would hide each other.
    work = tuple(s for s in loop.body if not (allocations and isinstance(s, Allocate)))
    copies = (substitute_in(work, {loop.var: count}) for count in range(loop.extent.value))
    return (*allocations, *(stmt for copy in copies for stmt in copy))
