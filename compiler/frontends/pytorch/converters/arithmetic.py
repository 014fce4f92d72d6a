"""Arithmetic, comparisons and logic. Python's operators on numbers come here too, by name."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import torch

from tensorglass.compiler import ops
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.converters import bits, transcendental
from tensorglass.compiler.frontends.onnx.converters.elementwise import (
    as_dtype,
    clamp,
    floor_mod,
    sign,
    truncated_mod,
)
from tensorglass.compiler.frontends.pytorch.node import Node, Number
from tensorglass.compiler.frontends.pytorch.registry import Converter, converter
from tensorglass.compiler.frontends.pytorch.tensors import dtype_of
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Operand
from tensorglass.runtime.core.dtypes import is_float, working_dtype

Formula = Callable[..., Term]


def is_nan(x: Term) -> Term:
    return ops.logical_not(ops.equal(x, x))


def has_sign_bit(x: Term) -> Term:
    """-0.0 has, and dividing by it tells."""
    return ops.logical_or(ops.less(x, 0), ops.less(ops.divide(1, x), 0))


def with_sign_of(x: Term, other: Term) -> Term:
    return ops.where(has_sign_bit(other), ops.negative(ops.abs(x)), ops.abs(x))


def truncate(x: Term) -> Term:
    return ops.where(ops.less(x, 0), ops.ceil(x), ops.floor(x))


def atan2(y: Term, x: Term) -> Term:
    is_diagonal = ops.equal(ops.abs(y), ops.abs(x))  # also where the quotient would be NaN
    slope = ops.where(is_diagonal, ops.minimum(ops.abs(y), 1), ops.abs(ops.divide(y, x)))
    angle = ops.atan(ops.where(ops.logical_and(is_diagonal, ops.less(0, slope)), 1, slope))
    return with_sign_of(ops.where(has_sign_bit(x), ops.subtract(math.pi, angle), angle), y)


# Their operands are converted to the dtype of the result first.
FORMULAS: dict[str, Formula] = {
    **{name: getattr(ops, name) for name in ("abs", "cos", "erf", "exp", "log", "sin", "sqrt")},
    **{
        name.lower(): transcendental.FORMULAS[name]
        for name in ("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Sinh", "Tan")
    },
    "atan2": atan2,
    "copysign": with_sign_of,
    "erfc": lambda x: ops.subtract(1, ops.erf(x)),
    "exp2": lambda x: ops.power(2, x),
    "expm1": transcendental.expm1,
    "fmax": lambda a, b: ops.where(ops.logical_or(is_nan(b), ops.less(b, a)), a, b),
    "fmin": lambda a, b: ops.where(ops.logical_or(is_nan(b), ops.less(a, b)), a, b),
    "fmod": truncated_mod,
    "hypot": lambda a, b: ops.sqrt(ops.add(ops.multiply(a, a), ops.multiply(b, b))),
    "ldexp": lambda x, exponent: ops.multiply(x, ops.power(2, exponent)),
    "log10": lambda x: ops.divide(ops.log(x), math.log(10)),
    "log1p": ops.log1p,
    # In f64, the logarithm of a power of two is off by less than an f32 can show.
    "log2": lambda x: ops.divide(ops.log(as_dtype(x, "f64")), math.log(2)),
    **dict.fromkeys(("maximum", "sym_max"), ops.maximum),
    **dict.fromkeys(("minimum", "sym_min"), ops.minimum),
    "mul": ops.multiply,
    "neg": ops.negative,
    "reciprocal": lambda x: ops.divide(1, x),
    **dict.fromkeys(("remainder", "mod"), floor_mod),
    "rsqrt": lambda x: ops.divide(1, ops.sqrt(x)),
    "_sym_sqrt": ops.sqrt,
    "tanh": ops.tanh,
    "truediv": ops.divide,
}

# These give booleans, so their operands are promoted among themselves.
COMPARISONS: dict[str, Formula] = {
    "eq": ops.equal,
    "ne": lambda a, b: ops.logical_not(ops.equal(a, b)),
    "lt": ops.less,
    "le": ops.less_equal,
    "gt": lambda a, b: ops.less(b, a),
    "ge": lambda a, b: ops.less_equal(b, a),
}

# For booleans, and for the bits of integers.
LOGIC: dict[str, tuple[Formula, Formula]] = {
    "and": (ops.logical_and, ops.bitwise_and),
    "or": (ops.logical_or, bits.bitwise_or),
    "xor": (COMPARISONS["ne"], bits.FORMULAS["BitwiseXor"]),
    "not": (ops.logical_not, bits.bitwise_not),
}

ROUNDINGS: dict[str, Formula] = {"ceil": ops.ceil, "floor": ops.floor, "trunc": truncate}


def arithmetic_dtype(node: Node) -> str:
    """PyTorch computes halves in f32. Booleans add and multiply as bytes do."""
    return "u8" if node.dtype == "bool" else working_dtype(node.dtype)


def promoting(formula: Formula) -> Converter:
    return lambda node, *inputs: formula(*node.operands(arithmetic_dtype(node), *inputs))


def comparing(formula: Formula) -> Converter:
    def convert(node: Node, a: Number, b: Number) -> Term:
        traced = torch.fx.node.map_arg(node.fx.args, lambda each: _stand_in(each.meta["val"]))
        has_tensor = any(isinstance(each, torch.Tensor) for each in traced)
        dtypes = set(map(dtype_of, traced))
        if has_tensor:
            common = dtype_of(torch.empty(0, dtype=torch.result_type(*traced)))
        else:
            common = "f64" if "f64" in dtypes else "i64"
        return formula(*node.operands(common, a, b))

    return convert


def _stand_in(traced: Any) -> Any:
    """Promotion depends only on the dtype, and on whether there are axes."""
    if isinstance(traced, torch.Tensor):
        return torch.empty((0,) if traced.ndim else (), dtype=traced.dtype)
    return {"bool": False, "i64": 0, "f64": 0.0}[dtype_of(traced)]


def logical(for_booleans: Formula, for_integers: Formula) -> Converter:
    def convert(node: Node, *inputs: Number) -> Term:
        formula = for_booleans if node.dtype == "bool" else for_integers
        return formula(*node.operands(node.dtype, *inputs))

    return convert


def rounding(formula: Formula) -> Converter:
    return lambda node, x: formula(x) if is_float(x.type.dtype) else x


for name, formula in FORMULAS.items():
    converter(name)(promoting(formula))
for name, formula in COMPARISONS.items():
    converter(name)(comparing(formula))
for name, formulas in LOGIC.items():
    converter(f"logical_{name}", f"bitwise_{name}", f"{name}_", f"sym_{name}")(logical(*formulas))
for name, formula in ROUNDINGS.items():
    converter(name)(rounding(formula))


def scaled(node: Node, x: Tensor, factor: Number) -> Tensor:
    if isinstance(factor, int | float) and factor == 1:
        return x
    return ops.multiply(x, node.operand(factor, x.type.dtype))


@converter("add")
def add(node: Node, a: Number, b: Number, alpha: Number = 1) -> Term:
    left, right = node.operands(arithmetic_dtype(node), a, b)
    return ops.add(left, scaled(node, right, alpha))


@converter("sub")
def subtract(node: Node, a: Number, b: Number, alpha: Number = 1) -> Term:
    left, right = node.operands(arithmetic_dtype(node), a, b)
    return ops.subtract(left, scaled(node, right, alpha))


@converter("div")
def divide(node: Node, a: Number, b: Number, *, rounding_mode: str | None = None) -> Term:
    if rounding_mode == "floor":
        return floor_divide(node, a, b)
    quotient = ops.divide(*node.operands(arithmetic_dtype(node), a, b))
    return truncate(quotient) if rounding_mode and is_float(node.dtype) else quotient


@converter("floordiv")
def floor_divide(node: Node, a: Number, b: Number) -> Term:
    """As in Python, take the remainder off first: 1 // 0.1 is 9, though 1 / 0.1 rounds to 10."""
    top, bottom = node.operands(arithmetic_dtype(node), a, b)
    whole = ops.divide(ops.subtract(top, floor_mod(top, bottom)), bottom)
    if not is_float(node.dtype):
        return whole
    return ops.where(ops.equal(bottom, 0), ops.divide(top, bottom), ops.round(whole))


@converter("pow")
def power(node: Node, base: Number, exponent: Number) -> Term:
    if is_float(node.dtype):
        return ops.power(*node.operands(arithmetic_dtype(node), base, exponent))
    if isinstance(exponent, int) and 1 <= exponent < 64:
        return reduce(ops.multiply, node.operands(arithmetic_dtype(node), base) * exponent)
    return ops.power(*node.operands("f64", base, exponent))


@converter("round")
def round_(node: Node, x: Tensor, *, decimals: int = 0) -> Term:
    if not is_float(x.type.dtype):
        return x
    if decimals == 0:
        return ops.round(x)
    grow, shrink = (ops.multiply, ops.divide) if decimals > 0 else (ops.divide, ops.multiply)
    return shrink(ops.round(grow(x, 10.0 ** abs(decimals))), 10.0 ** abs(decimals))


@converter("sign")
def sign_(node: Node, x: Operand) -> Term:
    """Unlike in ONNX, the sign of NaN is 0."""
    return x if node.dtype == "bool" else ops.where(is_nan(x), 0, sign(node, x))


@converter("signbit")
def sign_bit(node: Node, x: Tensor) -> Term:
    return has_sign_bit(x if is_float(x.type.dtype) else as_dtype(x, "f64"))


@converter("isnan")
def isnan(node: Node, x: Tensor) -> Term:
    return is_nan(x)


@converter("isinf")
def isinf(node: Node, x: Tensor) -> Term:
    return ops.equal(ops.abs(x if is_float(x.type.dtype) else as_dtype(x, "f64")), math.inf)


@converter("clamp", "hardtanh")
def clamp_(node: Node, x: Tensor, lowest: Number | None, highest: Number | None) -> Term:
    given = [each for each in (lowest, highest) if each is not None]
    x, *limits = node.operands(node.dtype, x, *given)
    return clamp(x, None if lowest is None else limits[0], None if highest is None else limits[-1])


@converter("where")
def where(node: Node, condition: Tensor, a: Number, b: Number) -> Term:
    choices = (node.operand(each, node.dtype) for each in (a, b))
    return ops.where(*node.broadcast(as_dtype(condition, "bool"), *choices))


@converter("bitwise_left_shift", "__lshift__", "lshift")
def shift_left(node: Node, x: Number, count: Number) -> Term:
    return bits.bit_shift(node, *node.operands(node.dtype, x, count), direction="LEFT")


@converter("bitwise_right_shift", "__rshift__", "rshift")
def shift_right(node: Node, x: Number, count: Number) -> Term:
    return bits.bit_shift(node, *node.operands(node.dtype, x, count), direction="RIGHT")
