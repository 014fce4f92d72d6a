"""What a formula can use beside Python's arithmetic operators."""

from collections.abc import Sequence

from tensorglass.compiler.arith.expr import Expr, ExprLike, apply
from tensorglass.compiler.te.tensor import Axis, reduce


def sum(body: ExprLike, axis: Axis | Sequence[Axis]) -> Expr:
    """The sum of `body` over one `reduce_axis`, or several."""
    return reduce("add", body, axis)


def prod(body: ExprLike, axis: Axis | Sequence[Axis]) -> Expr:
    """The product of `body` over one `reduce_axis`, or several."""
    return reduce("mul", body, axis)


def min(body: ExprLike, axis: Axis | Sequence[Axis]) -> Expr:
    """The smallest value of `body` over one `reduce_axis`, or several."""
    return reduce("min", body, axis)


def max(body: ExprLike, axis: Axis | Sequence[Axis]) -> Expr:
    """The largest value of `body` over one `reduce_axis`, or several."""
    return reduce("max", body, axis)


def exp(x: ExprLike, /) -> Expr:
    """e to the power of a float."""
    return apply("exp", x)


def log(x: ExprLike, /) -> Expr:
    """The natural logarithm of a float."""
    return apply("log", x)


def sqrt(x: ExprLike, /) -> Expr:
    """The square root of a float."""
    return apply("sqrt", x)


def tanh(x: ExprLike, /) -> Expr:
    """The hyperbolic tangent of a float."""
    return apply("tanh", x)


def erf(x: ExprLike, /) -> Expr:
    """The error function of a float."""
    return apply("erf", x)


def sin(x: ExprLike, /) -> Expr:
    """The sine of a float, in radians."""
    return apply("sin", x)


def cos(x: ExprLike, /) -> Expr:
    """The cosine of a float, in radians."""
    return apply("cos", x)


def floor(x: ExprLike, /) -> Expr:
    """A float, rounded down."""
    return apply("floor", x)


def minimum(a: ExprLike, b: ExprLike, /) -> Expr:
    """The smaller of two values."""
    return apply("min", a, b)


def maximum(a: ExprLike, b: ExprLike, /) -> Expr:
    """The larger of two values."""
    return apply("max", a, b)


def equal(a: ExprLike, b: ExprLike, /) -> Expr:
    """Whether two values are equal. `==` would compare the expressions themselves."""
    return apply("eq", a, b)


def if_else(condition: ExprLike, a: ExprLike, b: ExprLike, /) -> Expr:
    """`a` where the condition holds, and else `b`. Only the chosen one is computed."""
    return apply("if_else", condition, a, b)
