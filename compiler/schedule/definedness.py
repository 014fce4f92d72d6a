"""Keeping arithmetic that can fail under the conditions that made it safe.

`i % n` is safe in `if n > 0`, and in a loop over n. A step that computes it anywhere else must
test the divisor there, or be refused.
"""

from functools import lru_cache, reduce
from operator import and_

from tensorglass.compiler.arith.expr import Const, Expr, apply, as_expr
from tensorglass.compiler.arith.simplifier import TRUE, can_prove
from tensorglass.compiler.arith.walk import conjuncts, guarded_operands, is_op
from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.compiler.ir.accesses import placed
from tensorglass.compiler.ir.loops import Body, For, If, Kernel, walk
from tensorglass.compiler.schedule.lookup import refuse


@lru_cache(maxsize=4096)
def is_defined(expr: Expr) -> Expr:
    """The condition under which no division and no `checked` in `expr` stops the program."""
    needs = [
        need if guard is None else ~guard | need
        for operand, guard in guarded_operands(expr)
        if (need := is_defined(operand)) is not TRUE
    ]
    if is_op(expr, "checked"):
        index, extent = expr.operands
        needs += [index >= 0, index < extent]
    elif is_op(expr, "floordiv", "mod", "truncdiv"):
        divisor = expr.operands[1]
        needs += [] if isinstance(divisor, Const) and divisor.value else [apply("ne", divisor, 0)]
    return reduce(and_, dict.fromkeys(needs)) if needs else TRUE


def is_in_range(index: Expr, extent: Expr | int) -> list[Expr]:
    """Conditions, to be tested in this order."""
    return [is_defined(index), index >= 0, index < extent]


def only_if(conditions: list[Expr], body: Body, origins: Origins) -> Body:
    for condition in reversed(conditions):
        body = body if condition is TRUE else (If(condition, body, origins=origins),)
    return body


def require_safe_extents(before: Kernel, after: Kernel, step: str) -> None:
    if (loop := _unsafe_loop(after)) and not _unsafe_loop(before):
        cause = f"Cannot {step}: the extent `{loop.extent}` would be computed where it may fail."
        raise refuse(cause, loop, "Divide by max(size, 1), or leave that loop where it is.")


def _unsafe_loop(kernel: Kernel) -> For | None:
    loops = [stmt for stmt in walk(kernel.body) if isinstance(stmt, For)]
    if all(is_defined(loop.extent) is TRUE for loop in loops):
        return None
    # The shapes of the parameters have been computed before the kernel starts.
    dims = (as_expr(dim) for buffer in kernel.params for dim in buffer.shape)
    given = {need for dim in dims for need in conjuncts(is_defined(dim))}
    for stmt, place in placed(kernel.body):
        if isinstance(stmt, For):
            bounds = place.bounds()
            for outer in place.loops:
                bounds = bounds.assuming(outer.extent > 0)
            needs = set(conjuncts(is_defined(stmt.extent))) - given - set(place.conditions)
            if not all(can_prove(need, bounds) for need in needs):
                return stmt
    return None
