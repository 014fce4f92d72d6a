"""Dimensions: a plain `int` where the size is known, and otherwise an expression in normal form.

Because of the normal form, `==` on dimensions and on shapes means "provably equal".
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence

from tensorglass.compiler.arith.expr import Apply, Const, Expr, ExprLike, Var, as_expr
from tensorglass.compiler.arith.simplifier import simplify
from tensorglass.compiler.arith.walk import substitute
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.runtime.core.dtypes import INDEX
from tensorglass.runtime.core.errors import DivisionByZeroError

Dim = int | Expr

# All that a dimension may be computed with. The VM has a builtin for each.
SIZE_OPS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "min": min,
    "max": max,
}


def as_dim(value: ExprLike | str) -> Dim:
    """Normalise a size. A string names a symbolic one."""
    if type(value) is int:
        return value
    expr = Var(value) if isinstance(value, str) else simplify(value)
    if not _is_size(expr):
        raise ShapeError(
            f"`{expr}` cannot be a size.",
            remedy="Use whole numbers and named sizes, combined with + - * // % min max.",
        )
    return int(expr.value) if isinstance(expr, Const) else expr


def _is_size(expr: Expr) -> bool:
    if isinstance(expr, Apply):
        return expr.op in SIZE_OPS and all(map(_is_size, expr.operands))
    return isinstance(expr, Const | Var) and expr.dtype == INDEX


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return as_dim(total)


def symbols_of(dims: Iterable[object]) -> list[Var]:
    """The symbolic sizes that `dims` mention, in order of first appearance."""
    groups = dict.fromkeys(dim.variables for dim in dims if isinstance(dim, Expr))
    return list(dict.fromkeys(var for group in groups for var in sorted(group, key=repr)))


def substitute_dim(dim: Dim, values: Mapping[Var, Dim]) -> Dim:
    return dim if isinstance(dim, int) else as_dim(substitute(dim, values))


def evaluate_dim(dim: Dim, sizes: Mapping[Var, int]) -> int:
    match dim:
        case Const(value):
            return int(value)
        case Var():
            return sizes[dim]
        case Apply(op, (left, right)):
            try:
                return SIZE_OPS[op](evaluate_dim(left, sizes), evaluate_dim(right, sizes))
            except ZeroDivisionError:
                raise DivisionByZeroError(f"The size `{dim}` divides by zero.") from None
    assert isinstance(dim, int)
    return dim


def flatten_index(indices: Sequence[Expr], shape: Sequence[Dim]) -> Expr:
    """The row-major position of an element."""
    position = indices[0] if indices else as_expr(0)
    for index, extent in zip(indices[1:], shape[1:], strict=True):
        position = position * extent + index
    return position


def unflatten_index(position: Expr, shape: Sequence[Dim]) -> tuple[Expr, ...]:
    """The indices of the element at a row-major position."""
    indices = []
    for extent in reversed(shape[1:]):
        divisor = 1 if extent == 0 else extent  # an empty tensor has no element to find
        indices.append(position % divisor)
        position = position // divisor
    return (position, *reversed(indices)) if shape else ()
