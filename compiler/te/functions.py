"""What a formula can use beside Python's arithmetic operators."""

from collections.abc import Callable, Sequence
from functools import partial

from tensorglass.compiler.arith.expr import Expr, ExprLike, apply
from tensorglass.compiler.te.tensor import Axis, reduce

Reduction = Callable[[ExprLike, Axis | Sequence[Axis]], Expr]


def _reduction(op: str) -> Reduction:
    def reduction(body: ExprLike, axis: Axis | Sequence[Axis]) -> Expr:
        return reduce(op, body, axis)

    return reduction


sum = _reduction("add")
prod = _reduction("mul")
min = _reduction("min")
max = _reduction("max")

exp = partial(apply, "exp")
log = partial(apply, "log")
sqrt = partial(apply, "sqrt")
tanh = partial(apply, "tanh")
erf = partial(apply, "erf")
sin = partial(apply, "sin")
cos = partial(apply, "cos")
floor = partial(apply, "floor")
minimum = partial(apply, "min")
maximum = partial(apply, "max")
equal = partial(apply, "eq")
if_else = partial(apply, "if_else")
