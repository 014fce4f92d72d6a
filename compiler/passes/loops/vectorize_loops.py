"""Replace each vectorized loop by its body, run on all of its iterations at once.

Before:                                 After:
    for lane in vectorized(16):             if i + ramp(16) < n:
        if i + lane < n:                        y[i + ramp(16)] = x[i + ramp(16)] * s
            y[i + lane] = x[i + lane] * s

It is one substitution: the counter becomes the vector 0, 1, ..., 15. A condition on it becomes a
mask. A variable of the body gets one copy for each lane, and a sum into one element adds up the
lanes first.

For a CPU, 24 lanes become a vector of 16 and one of 8. LLVM splits a long vector into registers
only if its length is a power of two. Any other it carries round a loop one lane at a time.
"""

from dataclasses import replace
from functools import partial

from tensorglass.compiler.arith.bounds import inequalities
from tensorglass.compiler.arith.expr import Apply, Const, Expr, Ramp, as_expr
from tensorglass.compiler.arith.polynomial import polynomial_of
from tensorglass.compiler.arith.scalar_ops import LANE_REDUCTIONS
from tensorglass.compiler.arith.walk import is_op, subexpressions, transform
from tensorglass.compiler.diagnostics.report import Remark, record_remark
from tensorglass.compiler.ir.accesses import allocated_buffers, reduction_of, widen_buffer
from tensorglass.compiler.ir.loops import (
    Body,
    For,
    Kernel,
    Stmt,
    Store,
    map_expressions,
    map_statements,
    substitute_in,
)
from tensorglass.compiler.passes.infrastructure.decorators import kernel_pass
from tensorglass.compiler.schedule.marking import vectorizing_obstacle
from tensorglass.compiler.target import gpu_of


@kernel_pass(opt_level=1)
def VectorizeLoops(kernel: Kernel) -> Kernel:
    """Turn `vectorized` loops into vector statements, with masks."""
    is_gpu = gpu_of(kernel.target) is not None
    body = map_statements(kernel.body, partial(_vectorize, takes_any_length=is_gpu))
    if is_gpu:  # it has no masks, so each lane would be tested and moved alone
        body = map_expressions(body, _with_fewer_masks)
    return replace(kernel, body=body)


def _with_fewer_masks(expr: Expr) -> Expr:
    changed = transform(expr, _same_in_all_lanes)
    # If a test was all that differed from lane to lane, a sum over them would lose its count.
    folds = (node for node in subexpressions(changed) if is_op(node, *LANE_REDUCTIONS))
    return expr if any(fold.operands[0].lanes == 1 for fold in folds) else changed


def _same_in_all_lanes(test: Expr) -> Expr:
    """`4 * i + ramp(4) < 1000` holds in all the lanes or in none. So it is `4 * i < 1000`."""
    if test.lanes == 1 or not is_op(test, "lt", "le") or len(margins := inequalities(test)) != 1:
        return test
    lanes, ramp = test.lanes, Ramp(test.lanes)
    varying, rest = margins[0].partition(lambda term: any(atom.lanes > 1 for atom in term))
    slope = varying.terms.get((ramp,), 0)
    is_in_steps = not any(scale % lanes for term, scale in rest.terms.items() if term)
    is_one_step = rest.offset // lanes == (rest.offset + slope * (lanes - 1)) // lanes
    if list(varying.terms) != [(ramp,)] or not is_in_steps or not is_one_step:
        return test
    sides = (polynomial_of(side).divide((ramp,))[1].to_expr() for side in test.operands)
    return test.with_operands(tuple(sides))


def _vectorize(loop: Stmt, takes_any_length: bool) -> Stmt | Body:
    if not isinstance(loop, For) or loop.kind != "vectorized":
        return loop
    problem = vectorizing_obstacle(loop)
    if problem:
        message = f"The loop {loop.var} is not vectorised: {problem}."
        record_remark(Remark(message, loop.origins, "vectorisation", loop.var.name, is_taken=False))
    if problem or not isinstance(loop.extent, Const) or loop.extent.value < 2:
        return replace(loop, kind="serial")
    body: Body = ()
    start, count = 0, loop.extent.value
    while start < count:
        left = count - start
        lanes = left if takes_any_length else 2 ** (left.bit_length() - 1)
        body += _as_one_vector(loop, start, lanes)
        start += lanes
    return body


def _as_one_vector(loop: For, start: int, lanes: int) -> Body:
    """The iterations from `start` on, as many as there are lanes."""
    if lanes == 1:
        return substitute_in(loop.body, {loop.var: start})
    body = substitute_in(loop.body, {loop.var: loop.var + start}) if start else loop.body
    for buffer in dict.fromkeys(allocated_buffers(body)):
        body = widen_buffer(body, buffer, replace(loop, extent=as_expr(lanes)), "last")
    return map_statements(substitute_in(body, {loop.var: Ramp(lanes)}), _fold_lanes)


def _fold_lanes(stmt: Stmt) -> Stmt:
    update = reduction_of(stmt)
    if not isinstance(stmt, Store) or stmt.target.lanes > 1 or update is None:
        return stmt
    op, value = update
    return replace(stmt, value=Apply(op, (stmt.target, Apply(f"reduce_{op}", (value,)))))
