"""Tensor expressions: define a tensor by the formula for one element. This is `tg.te`.

a = te.placeholder(("n", 8), name="a")
b = te.placeholder((8, 4), name="b")
k = te.reduce_axis(8, "k")
c = te.compute((a.shape[0], 4), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="c")
matmul = te.kernel([a, b], c, name="matmul")
"""

from tensorglass.compiler.arith.expr import cast
from tensorglass.compiler.te.functions import (
    cos,
    equal,
    erf,
    exp,
    floor,
    if_else,
    log,
    max,
    maximum,
    min,
    minimum,
    prod,
    sin,
    sqrt,
    sum,
    tanh,
)
from tensorglass.compiler.te.lowering import kernel
from tensorglass.compiler.te.operators import operator
from tensorglass.compiler.te.tensor import Tensor, compute, placeholder, reduce_axis

__all__ = [
    "Tensor",
    "cast",
    "compute",
    "cos",
    "equal",
    "erf",
    "exp",
    "floor",
    "if_else",
    "kernel",
    "log",
    "max",
    "maximum",
    "min",
    "minimum",
    "operator",
    "placeholder",
    "prod",
    "reduce_axis",
    "sin",
    "sqrt",
    "sum",
    "tanh",
]
