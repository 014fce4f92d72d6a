"""The functions that have no primitive of their own, written with those that do.

The textbook formulas lose digits near 0 or overflow early, so each is rearranged a little.
"""

import math
from collections.abc import Callable

from tensorglass.compiler import ops
from tensorglass.compiler.frontends.onnx.converters.elementwise import as_dtype, widened
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.operator import Term, as_tensor
from tensorglass.compiler.ir.values import Operand

HUGE = 1e9  # from here on, x * x + 1 is x * x even in f64


def small_expm1(x: Term) -> Term:
    """exp(x) - 1 for x below 1, where subtracting would cancel the leading digits."""
    half = ops.tanh(ops.multiply(x, 0.5))
    return ops.divide(ops.multiply(half, 2), ops.subtract(1, half))


def expm1(x: Term) -> Term:
    return ops.where(ops.less(x, 1), small_expm1(x), ops.subtract(ops.exp(x), 1))


def cosh(x: Term) -> Term:
    root = ops.exp(ops.multiply(ops.abs(x), 0.5))
    half = ops.multiply(ops.multiply(root, 0.5), root)
    return ops.add(half, ops.divide(0.25, half))


def asinh(x: Term) -> Term:
    size, square = ops.abs(x), ops.multiply(x, x)
    excess = ops.divide(square, ops.add(ops.sqrt(ops.add(square, 1)), 1))
    far = ops.add(ops.log(size), math.log(2))
    result = ops.where(ops.less(size, HUGE), ops.log1p(ops.add(size, excess)), far)
    return ops.where(ops.less(x, 0), ops.negative(result), result)


def asin(x: Term) -> Term:
    return ops.atan(ops.divide(x, ops.sqrt(ops.multiply(ops.subtract(1, x), ops.add(x, 1)))))


def acos(x: Term) -> Term:
    return ops.multiply(ops.atan(ops.sqrt(ops.divide(ops.subtract(1, x), ops.add(x, 1)))), 2)


def softplus(x: Term) -> Term:
    return ops.add(ops.relu(x), ops.log1p(ops.exp(ops.negative(ops.abs(x)))))


FORMULAS: dict[str, Callable[[Term], Term]] = {
    "Acos": acos,
    "Acosh": lambda x: ops.multiply(asinh(ops.sqrt(ops.divide(ops.subtract(x, 1), 2))), 2),
    "Asin": asin,
    "Asinh": asinh,
    "Atan": ops.atan,
    "Atanh": lambda x: ops.multiply(ops.subtract(ops.log1p(x), ops.log1p(ops.negative(x))), 0.5),
    "Cosh": cosh,
    "Expm1": expm1,
    "Log1p": ops.log1p,
    "Mish": lambda x: ops.multiply(x, ops.tanh(softplus(x))),
    "Sinh": lambda x: ops.multiply(ops.tanh(x), cosh(x)),
    "Softplus": softplus,
    "Tan": lambda x: ops.divide(ops.sin(x), ops.cos(x)),
}


def in_working_dtype(formula: Callable[[Term], Term], x: Operand) -> Term:
    """The formulas compare their own steps, so those must not be rounded to halves."""
    return as_dtype(as_tensor(formula(widened(x))), x.type.dtype)


def applying(formula: Callable[[Term], Term]) -> Callable[..., Term]:
    return lambda node, x: in_working_dtype(formula, x)


for op_type, formula in FORMULAS.items():
    converter(op_type)(applying(formula))


def scaled_elu(x: Operand, below: float, above: float) -> Term:
    def formula(x: Term) -> Term:
        positive = x if above == 1 else ops.multiply(x, above)
        return ops.where(ops.less(x, 0), ops.multiply(small_expm1(x), below), positive)

    return in_working_dtype(formula, x)


@converter("Elu")
def elu(node: Node, x: Operand, *, alpha: float = 1.0) -> Term:
    return scaled_elu(x, alpha, 1)


@converter("Selu")
def selu(node: Node, x: Operand, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Term:
    return scaled_elu(x, alpha * gamma, gamma)
