"""Checks that type rules share. Users type attributes by hand, so nothing about them is assumed."""

import sys
from collections.abc import Sequence
from typing import Any

from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import Expr
from tensorglass.compiler.arith.scalar_ops import ANYTHING, dtype_family
from tensorglass.compiler.arith.simplifier import can_prove
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.values import TensorType

MATCH_SHAPE_REMEDY = "If they agree when the program runs, say so with match_shape(x, shape=...)."


def common_dtype(op: str, types: Sequence[TensorType], accepts: Sequence[str] = ANYTHING) -> str:
    """The one dtype of all the operands, which must be of a family that the operator accepts."""
    dtype = types[0].dtype
    for other in types:
        if other.dtype != dtype:
            raise ShapeError(
                f"{op} cannot combine {dtype} with {other.dtype}.",
                remedy=f'Convert one operand, for example with cast(x, dtype="{dtype}").',
            )
    if dtype_family(dtype) not in accepts:
        example = {"float": "f32", "integer": "i64", "bool": "bool"}[accepts[0]]
        raise ShapeError(
            f"{op} needs {' or '.join(accepts)} elements, but got {types[0]}.",
            remedy=f'Convert the tensor, for example with cast(x, dtype="{example}").',
        )
    return dtype


def mismatch(cause: str, left: Dim, right: Dim, remedy: str) -> ShapeError:
    """The error for two sizes that are not provably equal. Symbolic ones may yet be equal."""
    is_certain = isinstance(as_dim(left - right), int)
    return ShapeError(cause, remedy=remedy if is_certain else f"{remedy} {MATCH_SHAPE_REMEDY}")


def bad_attribute(name: str, value: object, expected: str) -> ShapeError:
    return ShapeError(f"`{name}` cannot be {value!r}.", remedy=f"Give {expected}.")


def as_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise bad_attribute(name, value, "True or False")
    return value


def as_integer(name: str, value: object, lowest: int, highest: int = 2**31 - 1) -> int:
    if type(value) is not int or not lowest <= value <= highest:
        raise bad_attribute(name, value, f"a whole number from {lowest} to {highest}")
    return value


def as_epsilon(value: object) -> float:
    if isinstance(value, int | float) and 0 <= value <= sys.float_info.max:
        return float(value)
    raise bad_attribute("epsilon", value, "a number that is not negative, such as 1e-5")


def as_tuple(value: object) -> tuple[Any, ...]:
    """As in NumPy, a lone item stands for a tuple of one."""
    return value if isinstance(value, tuple) else (value,)


def one_per_axis(name: str, value: object, rank: int) -> tuple[Any, ...]:
    if len(as_tuple(value)) != rank:
        raise bad_attribute(name, value, f"{rank} item(s), one for each axis")
    return as_tuple(value)


def as_axis(value: object, rank: int, name: str = "axis") -> int:
    """An axis counted from the front. A negative one counts from the back."""
    if rank == 0:
        raise ShapeError(f"A scalar has no axis {value!r}.", remedy="Reshape it to (1,) first.")
    if type(value) is not int or not -rank <= value < rank:
        raise bad_attribute(name, value, f"an axis of the tensor, from {-rank} to {rank - 1}")
    return value % rank


def as_axes(value: object, rank: int) -> tuple[int, ...]:
    axes = tuple(as_axis(axis, rank, "axes") for axis in as_tuple(value))
    if len(set(axes)) != len(axes):
        raise bad_attribute("axes", value, "each axis only once")
    return axes


def as_size(name: str, value: object) -> Dim:
    """A whole number of either sign, or a symbolic size. A string names one."""
    if type(value) is int or isinstance(value, Expr):
        return as_dim(value)
    if isinstance(value, str) and value.isidentifier():
        return as_dim(value)
    raise bad_attribute(name, value, "whole numbers or symbolic sizes")


def as_shape(value: object) -> tuple[Dim, ...]:
    return tuple(as_size("shape", dim) for dim in as_tuple(value))


def is_nonnegative(dim: Dim) -> bool:
    """Whether `dim` is at least zero for every value of its symbols."""
    return dim >= 0 if isinstance(dim, int) else can_prove(dim >= 0)
