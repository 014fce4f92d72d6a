"""Operators whose every element depends only on the same position of their inputs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from tensorglass.compiler.arith import expr as scalar
from tensorglass.compiler.arith import numeric
from tensorglass.compiler.arith.expr import Expr, apply
from tensorglass.compiler.arith.scalar_ops import ANYTHING, BOOLEANS, FLOATS, INTEGERS, NUMBERS
from tensorglass.compiler.ir.operator import Kind, Operator
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.broadcasting import broadcast_index, broadcast_shapes
from tensorglass.compiler.ops.checks import bad_attribute, common_dtype
from tensorglass.compiler.ops.definition import Index, define
from tensorglass.compiler.te.tensor import Tensor
from tensorglass.runtime.core.dtypes import (
    DTYPES,
    HALVES,
    Array,
    dtype_name,
    holds_floats,
    is_float,
    to_numpy,
)
from tensorglass.runtime.core.errors import BadTypeError, DivisionByZeroError

Formula = Callable[..., Expr] | str  # a function of scalars, or the name of a scalar operation


def at_each_position(formula: Formula) -> Callable[..., Expr]:
    """The compute that applies `formula` to the inputs' elements, broadcasting them."""
    combine = partial(apply, formula) if isinstance(formula, str) else formula

    def compute(index: Index, *tensors: Tensor, **attrs: Any) -> Expr:
        return combine(*(x[broadcast_index(index, x.shape)] for x in tensors), **attrs)

    return compute


def unary(
    name: str, accepts: Sequence[str], formula: Formula, reference: Callable[..., Any]
) -> Operator:
    def type_rule(x: TensorType) -> TensorType:
        common_dtype(name, [x], accepts)
        return x

    return define(name, Kind.ELEMENTWISE, type_rule, at_each_position(formula), reference)


def binary(
    name: str,
    accepts: Sequence[str],
    formula: Formula,
    reference: Callable[..., Any],
    gives: str | None = None,
    is_commutative: bool = False,
) -> Operator:
    def type_rule(a: TensorType, b: TensorType) -> TensorType:
        dtype = common_dtype(name, [a, b], accepts)
        return TensorType(broadcast_shapes(name, a.shape, b.shape), gives or dtype)

    compute = at_each_position(formula)
    return define(
        name, Kind.ELEMENTWISE, type_rule, compute, reference, is_commutative=is_commutative
    )


def divide_formula(a: Expr, b: Expr) -> Expr:
    return apply("div" if is_float(a.dtype) else "truncdiv", a, b)


def divide_reference(a: Array, b: Array) -> Any:
    if holds_floats(a):
        return a / b
    a, b = np.broadcast_arrays(a, b)
    if not b.all():
        raise DivisionByZeroError("An integer was divided by zero.", remedy="Check the divisor.")
    # NumPy rounds down, so an inexact negative quotient is one too small.
    rounded_down = a // b
    return rounded_down + ((rounded_down < 0) & (rounded_down * b != a))


def relu_formula(x: Expr) -> Expr:
    return apply("max", x, 0)


def relu_reference(x: Array) -> Any:
    return np.maximum(x, 0)


def erf_reference(x: Array) -> Any:
    return np.asarray(numeric.erf(x), x.dtype)


add = binary("add", NUMBERS, "add", np.add, is_commutative=True)
subtract = binary("subtract", NUMBERS, "sub", np.subtract)
multiply = binary("multiply", NUMBERS, "mul", np.multiply, is_commutative=True)
divide = binary("divide", NUMBERS, divide_formula, divide_reference)
power = binary("power", FLOATS, "pow", np.power)
fmod = binary("fmod", FLOATS, "fmod", np.fmod)
bitwise_and = binary("bitwise_and", INTEGERS, "bitwise_and", np.bitwise_and, is_commutative=True)
maximum = binary("maximum", ANYTHING, "max", np.maximum, is_commutative=True)
minimum = binary("minimum", ANYTHING, "min", np.minimum, is_commutative=True)
equal = binary("equal", ANYTHING, "eq", np.equal, gives="bool", is_commutative=True)
less = binary("less", ANYTHING, "lt", np.less, gives="bool")
less_equal = binary("less_equal", ANYTHING, "le", np.less_equal, gives="bool")
# Not "and" and "or", which skip their right side, and with it any error that it would report.
logical_and = binary("logical_and", BOOLEANS, "min", np.logical_and, is_commutative=True)
logical_or = binary("logical_or", BOOLEANS, "max", np.logical_or, is_commutative=True)

logical_not = unary("logical_not", BOOLEANS, "not", np.logical_not)
negative = unary("negative", NUMBERS, "neg", np.negative)
abs_ = unary("abs", NUMBERS, "abs", np.abs)
relu = unary("relu", NUMBERS, relu_formula, relu_reference)
exp = unary("exp", FLOATS, "exp", np.exp)
log = unary("log", FLOATS, "log", np.log)
sqrt = unary("sqrt", FLOATS, "sqrt", np.sqrt)
tanh = unary("tanh", FLOATS, "tanh", np.tanh)
erf = unary("erf", FLOATS, "erf", erf_reference)
sin = unary("sin", FLOATS, "sin", np.sin)
cos = unary("cos", FLOATS, "cos", np.cos)
atan = unary("atan", FLOATS, "atan", np.arctan)
floor = unary("floor", FLOATS, "floor", np.floor)
ceil = unary("ceil", FLOATS, "ceil", np.ceil)
round_ = unary("round", FLOATS, "round", np.rint)


def where_type(condition: TensorType, a: TensorType, b: TensorType) -> TensorType:
    common_dtype("The condition of where", [condition], BOOLEANS)
    shape = broadcast_shapes("where", condition.shape, a.shape, b.shape)
    return TensorType(shape, common_dtype("where", [a, b]))


where = define("where", Kind.ELEMENTWISE, where_type, at_each_position("select"), np.where)


def cast_attrs(x: TensorType, *, dtype: object) -> dict[str, Any]:
    if isinstance(dtype, np.dtype | type):
        with suppress(BadTypeError):
            dtype = dtype_name(dtype)
    if not isinstance(dtype, str) or dtype not in DTYPES:
        raise bad_attribute("dtype", dtype, f"one of {', '.join(map(repr, DTYPES))}")
    return {"dtype": dtype}


def cast_type(x: TensorType, *, dtype: str) -> TensorType:
    return TensorType(x.shape, dtype)


def cast_reference(x: Array, *, dtype: str) -> Array:
    target = to_numpy(dtype)
    if dtype in HALVES and x.dtype != target:
        return x.astype(np.float32, copy=False).astype(target)
    if not holds_floats(x) or target.kind not in "iu":
        return x.astype(target, copy=False)
    # NumPy leaves floats outside the integers' range undefined. Ours saturate, and NaN gives 0.
    limits = np.iinfo(target)
    wide = x.astype(np.float64)
    result = np.asarray(np.where(np.isnan(wide), 0, wide).astype(target))
    result[wide <= limits.min] = limits.min
    result[wide >= float(limits.max)] = limits.max
    return result


cast = define(
    "cast",
    Kind.ELEMENTWISE,
    cast_type,
    at_each_position(scalar.cast),
    cast_reference,
    canonical_attrs=cast_attrs,
)
