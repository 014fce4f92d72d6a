"""Counting a kernel's floating-point operations. A multiply-add is two; `exp` is one."""

from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import Apply, Expr, Var, apply, as_expr
from tensorglass.compiler.arith.scalar_ops import CHOICES
from tensorglass.compiler.arith.walk import subexpressions, substitute
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.loops import Body, For, If, Kernel, Store
from tensorglass.runtime.core.dtypes import is_float


def count_flops(kernel: Kernel) -> Dim:
    """Exact for plain loop nests. A branch counts as its dearer side, and an extent that varies
    as its value halfway through the outer loops. Work that only a test of the data sets off is
    left out. If data decides an extent, the count is 0."""
    if kernel.flops is not None:
        return kernel.flops
    try:
        return as_dim(_count(kernel.body, {}))
    except ShapeError:
        return 0


def count_useful_flops(kernel: Kernel) -> Dim:
    return count_flops(kernel) if kernel.useful_flops is None else kernel.useful_flops


def _count(body: Body, halfway: dict[Var, Expr]) -> Expr:
    total = as_expr(0)
    for stmt in body:
        match stmt:
            case For(var, extent, inner):
                trips = apply("max", substitute(extent, halfway), 0)
                total += trips * _count(inner, halfway | {var: trips // 2})
            case If(condition, _, ()) if condition.reads_memory:
                pass
            case If(_, taken, orelse):
                total += apply("max", _count(taken, halfway), _count(orelse, halfway))
            case Store(_, value):
                total += sum(node.lanes for node in subexpressions(value) if is_flop(node))
        total = as_expr(as_dim(total))
    return total


def is_flop(node: Expr) -> bool:
    return isinstance(node, Apply) and is_float(node.dtype) and node.op not in CHOICES
