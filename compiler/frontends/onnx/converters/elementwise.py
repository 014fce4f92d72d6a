"""Arithmetic, comparisons, conversions and activation functions."""

import math
from collections.abc import Callable

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.frontends.emitter import Emitter, Tensor
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.frontends.onnx.tensors import dtype_of
from tensorglass.compiler.ir.operator import Operator, Term, as_tensor
from tensorglass.compiler.ir.values import Operand
from tensorglass.runtime.core.dtypes import (
    is_float,
    is_integer,
    is_signed,
    size_in_bytes,
    working_dtype,
)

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
    "Mul": ops.multiply,
    "Neg": ops.negative,
    "Not": ops.logical_not,
    "Or": ops.logical_or,
    "PRelu": lambda x, slope: ops.where(ops.less(x, 0), ops.multiply(x, slope), x),
    "Reciprocal": lambda x: ops.divide(1, x),
    "Relu": ops.relu,
    "Round": ops.round,
    "Sigmoid": ops.sigmoid,
    "Sin": ops.sin,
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


@converter("Sign")
def sign(node: Emitter, x: Operand) -> Term:
    is_unsigned = is_integer(x.type.dtype) and not is_signed(x.type.dtype)
    return ops.where(ops.less(0, x), 1, x if is_unsigned else ops.where(ops.less(x, 0), -1, x))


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


def widened(x: Tensor) -> Tensor:
    """Floats of f32 or better. A small constant beside a half would be rounded to a half."""
    if is_float(x.type.dtype):
        return as_dtype(x, working_dtype(x.type.dtype))
    return as_dtype(x, "f32" if size_in_bytes(x.type.dtype) <= 2 else "f64")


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


def truncated_mod(a: Tensor, b: Tensor) -> Tensor:
    """The remainder that has the sign of `a`."""
    if is_float(a.type.dtype):
        return ops.fmod(a, b)
    return ops.subtract(a, ops.multiply(ops.divide(a, b), b))


def floor_mod(a: Tensor, b: Tensor) -> Tensor:
    """The remainder that has the sign of `b`."""
    remainder = truncated_mod(a, b)
    has_sign_of_b = ops.equal(ops.less(remainder, 0), ops.less(b, 0))
    result = ops.where(has_sign_of_b, remainder, ops.add(remainder, b))
    zero = ops.where(ops.less(b, 0), as_tensor(-0.0, b.type.dtype), 0)
    return ops.where(ops.equal(remainder, 0), zero if is_float(b.type.dtype) else 0, result)


@converter("Mod")
def modulo(node: Node, a: Operand, b: Operand, *, fmod: int = 0) -> Term:
    return (truncated_mod if fmod else floor_mod)(*node.broadcast(a, b))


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


@converter("HardSigmoid")
def hard_sigmoid(node: Node, x: Operand, *, alpha: float = 0.2, beta: float = 0.5) -> Term:
    return clamp(ops.add(ops.multiply(x, alpha), beta), 0, 1)


@converter("Swish")
def swish(node: Node, x: Operand, *, alpha: float = 1.0) -> Term:
    return ops.multiply(x, ops.sigmoid(ops.multiply(x, alpha)))


@converter("Dropout", since=10)
def dropout(
    node: Node,
    x: Operand,
    ratio: Term | None = None,
    training_mode: Operand | None = None,
    *,
    seed: int = 0,
) -> list[Term]:
    """Outside training nothing is dropped, whatever the ratio and the seed."""
    if training_mode is not None and node.scalar(training_mode, "training_mode"):
        raise node.unsupported("training mode", "Call model.eval() before exporting.")
    return [x, ops.broadcast_to(True, shape=x.type.shape)]


@converter("Dropout")
def dropout_with_numbers_as_mask(node: Node, x: Operand, *, ratio: float = 0.5) -> list[Term]:
    return [x, ops.broadcast_to(as_tensor(1, x.type.dtype), shape=x.type.shape)]
