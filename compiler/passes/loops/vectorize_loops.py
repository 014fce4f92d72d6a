"""Replace each vectorized loop by its body, run on all of its iterations at once.

Before:                                 After:
    for lane in vectorized(16):             if i + ramp(16) < n:
        if i + lane < n:                        y[i + ramp(16)] = x[i + ramp(16)] * s
            y[i + lane] = x[i + lane] * s

It is one substitution: the counter becomes the vector 0, 1, ..., 15. A condition on it becomes a
mask. A variable of the body gets one copy for each lane, and a sum into one element adds up the
lanes first.
"""

from dataclasses import replace

from tensorglass.compiler.arith.expr import Apply, Const, Ramp
from tensorglass.compiler.diagnostics.report import Remark, record_remark
from tensorglass.compiler.ir.accesses import allocated_buffers, reduction_of, widen_buffer
from tensorglass.compiler.ir.loops import (
    Body,
    For,
    Kernel,
    Stmt,
    Store,
    map_statements,
    substitute_in,
)
from tensorglass.compiler.passes.infrastructure.decorators import kernel_pass
from tensorglass.compiler.schedule.marking import vectorizing_obstacle


@kernel_pass(opt_level=1)
def VectorizeLoops(kernel: Kernel) -> Kernel:
    return replace(kernel, body=map_statements(kernel.body, _vectorize))


def _vectorize(loop: Stmt) -> Stmt | Body:
    if not isinstance(loop, For) or loop.kind != "vectorized":
        return loop
    problem = vectorizing_obstacle(loop)
    if problem:
        message = f"The loop {loop.var} is not vectorised: {problem}."
        record_remark(Remark(message, loop.origins, "vectorisation", loop.var.name, is_taken=False))
    if problem or not isinstance(loop.extent, Const) or loop.extent.value < 2:
        return replace(loop, kind="serial")
    lanes = Ramp(loop.extent.value)
    body = loop.body
    for buffer in dict.fromkeys(allocated_buffers(body)):
        body = widen_buffer(body, buffer, loop, "last")

    return map_statements(substitute_in(body, {loop.var: lanes}), _fold_lanes)


def _fold_lanes(stmt: Stmt) -> Stmt:
    update = reduction_of(stmt)
    if not isinstance(stmt, Store) or stmt.target.lanes > 1 or update is None:
        return stmt
    op, value = update
    return replace(stmt, value=Apply(op, (stmt.target, Apply(f"reduce_{op}", (value,)))))
