"""Arithmetic, comparisons, conversions and activation functions."""

import math
from collections.abc import Callable

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.frontends.onnx.node import Node, Tensor
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.frontends.onnx.tensors import dtype_of
from tensorglass.compiler.ir.operator import Operator, Term
from tensorglass.compiler.ir.values import Operand
from tensorglass.runtime.core.dtypes import is_float

FORMULAS: dict[str, Callable[..., Term]] = {
    "Abs": ops.abs,
    "Add": ops.add,
    "And": ops.logical_and,
    "Ceil": ops.ceil,
    "Cos": ops.cos,
    "Div": ops.divide,
    "Equal": ops.equal,
    "Erf": ops.erf,
    "Exp": ops.exp,
    "Floor": ops.floor,
    "Greater": lambda a, b: ops.less(b, a),
    "GreaterOrEqual": lambda a, b: ops.less_equal(b, a),
    "HardSwish": lambda x: ops.multiply(x, clamp(ops.add(ops.divide(x, 6), 0.5), 0, 1)),
    "Identity": lambda x: x,
    "IsNaN": lambda x: ops.logical_not(ops.equal(x, x)),
    "Less": ops.less,
    "LessOrEqual": ops.less_equal,
    "Log": ops.log,
    "Mish": lambda x: ops.multiply(x, ops.tanh(FORMULAS["Softplus"](x))),
    "Mul": ops.multiply,
    "Neg": ops.negative,
    "Not": ops.logical_not,
    "Or": ops.logical_or,
    "PRelu": lambda x, slope: ops.where(ops.less(x, 0), ops.multiply(x, slope), x),
    "Reciprocal": lambda x: ops.divide(1, x),
    "Relu": ops.relu,
    "Round": ops.round,
    "Sigmoid": ops.sigmoid,
    "Sign": lambda x: ops.where(ops.less(0, x), 1, ops.where(ops.less(x, 0), -1, x)),
    "Sin": ops.sin,
    # log(1 + exp(x)), arranged so that exp cannot overflow.
    "Softplus": lambda x: ops.add(ops.relu(x), ops.log(ops.add(decay(x), 1))),
    "Softsign": lambda x: ops.divide(x, ops.add(ops.abs(x), 1)),
    "Sqrt": ops.sqrt,
    "Sub": ops.subtract,
    "Tanh": ops.tanh,
    "Where": ops.where,
    "Xor": lambda a, b: ops.logical_not(ops.equal(a, b)),
}

# These take any number of inputs.
FOLDS = {"Max": ops.maximum, "Min": ops.minimum, "Sum": ops.add}


def clamp(x: Term, lowest: Term | None, highest: Term | None) -> Term:
    x = x if lowest is None else ops.maximum(x, lowest)
    return x if highest is None else ops.minimum(x, highest)


def decay(x: Term) -> Term:
    return ops.exp(ops.negative(ops.abs(x)))


def broadcasting(formula: Callable[..., Term]) -> Callable[..., Term]:
    return lambda node, *inputs: formula(*node.broadcast(*inputs))


def folding(op: Operator) -> Callable[..., Term]:
    def convert(node: Node, first: Operand, *others: Operand) -> Term:
        result: Tensor = first
        for other in others:
            result = op(*node.broadcast(node.emit(result), other))
        return result

    return convert


for op_type, formula in FORMULAS.items():
    converter(op_type)(broadcasting(formula))
for op_type, op in FOLDS.items():
    converter(op_type)(folding(op))


def as_dtype(x: Tensor, dtype: str) -> Tensor:
    return x if x.type.dtype == dtype else ops.cast(x, dtype=dtype)


def size_as(size: Dim, dtype: str) -> Tensor:
    """A size, even a symbolic one, as a number to compute with."""
    return as_dtype(ops.sizes(values=size), dtype)


@converter("Mean")
def mean(node: Node, *xs: Operand) -> Term:
    return ops.divide(folding(ops.add)(node, *xs), len(xs))


@converter("IsInf")
def is_inf(node: Node, x: Operand, *, detect_negative: int = 1, detect_positive: int = 1) -> Term:
    sought = [(-math.inf, detect_negative), (math.inf, detect_positive)]
    # Nothing equals NaN.
    return ops.logical_or(*(ops.equal(x, value if is_on else math.nan) for value, is_on in sought))


@converter("Pow")
def power(node: Node, base: Operand, exponent: Operand) -> Term:
    """The exponent may have another dtype than the base. Integer powers go by way of f64."""
    working = base.type.dtype if is_float(base.type.dtype) else "f64"
    operands = (as_dtype(x, working) for x in node.broadcast(base, exponent))
    return as_dtype(ops.power(*operands), base.type.dtype)


@converter("Mod")
def modulo(node: Node, a: Tensor, b: Tensor, *, fmod: int = 0) -> Term:
    if is_float(a.type.dtype):
        raise node.unsupported("floats")
    a, b = node.broadcast(a, b)
    remainder = ops.subtract(a, ops.multiply(ops.divide(a, b), b))  # with the sign of a
    if fmod:
        return remainder
    has_sign_of_b = ops.equal(ops.less(remainder, 0), ops.less(b, 0))
    is_right = ops.logical_or(ops.equal(remainder, 0), has_sign_of_b)
    return ops.where(is_right, remainder, ops.add(remainder, b))


# `saturate` and `round_mode` concern only 8-bit floats, which have converters in `small_types`.
@converter("Cast")
def cast(node: Node, x: Operand, *, to: int, saturate: int = 1, round_mode: str = "up") -> Term:
    return ops.cast(x, dtype=dtype_of(to, "The result of Cast"))


@converter("CastLike")
def cast_like(
    node: Node, x: Operand, like: Operand, *, saturate: int = 1, round_mode: str = "up"
) -> Term:
    return ops.cast(x, dtype=like.type.dtype)


@converter("Clip")
def clip(node: Node, x: Operand, min: Term | None = None, max: Term | None = None) -> Term:
    return clamp(x, min, max)


@converter("Gelu")
def gelu(node: Node, x: Operand, *, approximate: str = "none") -> Term:
    node.require("approximate", approximate, "none", "tanh")
    return ops.gelu(x, approximate=approximate == "tanh")


@converter("LeakyRelu")
def leaky_relu(node: Node, x: Operand, *, alpha: float = 0.01) -> Term:
    return FORMULAS["PRelu"](x, alpha)


@converter("Elu")
def elu(node: Node, x: Operand, *, alpha: float = 1.0) -> Term:
    return ops.where(ops.less(x, 0), ops.multiply(ops.subtract(ops.exp(x), 1), alpha), x)


@converter("Selu")
def selu(node: Node, x: Operand, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Term:
    return ops.multiply(elu(node, x, alpha=alpha), gamma)


@converter("HardSigmoid")
def hard_sigmoid(node: Node, x: Operand, *, alpha: float = 0.2, beta: float = 0.5) -> Term:
    return clamp(ops.add(ops.multiply(x, alpha), beta), 0, 1)


@converter("Swish")
def swish(node: Node, x: Operand, *, alpha: float = 1.0) -> Term:
    return ops.multiply(x, ops.sigmoid(ops.multiply(x, alpha)))


@converter("Dropout")
def dropout(
    node: Node,
    x: Operand,
    ratio: Term | None = None,
    training_mode: Operand | None = None,
    *,
    seed: int = 0,
) -> Term:
    """Outside training nothing is dropped, whatever the ratio and the seed."""
    if training_mode is not None:
        node.require("training_mode", node.scalar(training_mode, "training_mode"), False)
    return x
