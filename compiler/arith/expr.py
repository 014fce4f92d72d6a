"""Scalar expressions: the one language of shapes, indices and kernel bodies.

Expressions are interned. Building the same one twice gives the same object, so `a == b` is an
instant test of structural equality, and equal subexpressions are shared by construction.
To build the *expression* `a == b`, write `apply("eq", a, b)`.
"""

from __future__ import annotations

import threading
from dataclasses import dataclass, fields
from functools import cache
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from tensorglass.compiler.arith.scalar_ops import (
    CHOICES,
    COMPARISONS,
    LANE_REDUCTIONS,
    SCALAR_OPS,
    dtype_family,
)
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.runtime.core.dtypes import INDEX, is_float, is_integer, to_numpy, working_dtype
from tensorglass.runtime.core.forking import hold_during_forks
from tensorglass.runtime.core.interrupts import repeat_lost_interrupts
from tensorglass.runtime.core.once import cached_property

if TYPE_CHECKING:
    from tensorglass.compiler.arith.buffer import Buffer

_living: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()
_creating = threading.Lock()
hold_during_forks(_creating)
repeat_lost_interrupts()  # A finaliser takes each dead expression out of the table.


class _Interned(type):
    def __call__(cls, *values: Any) -> Any:
        # A float is keyed by its spelling, because 0.0 == -0.0 and NaN != NaN.
        key = (cls, repr(values[0]), values[1]) if cls is Const else (cls, *values)
        node = _living.get(key)
        if node is None:
            with _creating:
                node = _living.setdefault(key, super().__call__(*values))
        return node


@dataclass(frozen=True, eq=False, repr=False)
class Expr(metaclass=_Interned):
    """The base of all expressions. Python's operators build bigger ones."""

    __array_ufunc__ = None  # makes `np.float32(2) * expr` call our operator, not NumPy's

    if TYPE_CHECKING:

        @property
        def dtype(self) -> str: ...

        @property
        def operands(self) -> tuple[Expr, ...]: ...

    def with_operands(self, operands: tuple[Expr, ...]) -> Expr:
        return self

    @cached_property
    def lanes(self) -> int:
        """How many values this computes at once. A scalar operand is repeated in every lane."""
        return max((operand.lanes for operand in self.operands), default=1)

    @cached_property
    def variables(self) -> frozenset[Var]:
        return frozenset().union(*(operand.variables for operand in self.operands))

    @cached_property
    def reads_memory(self) -> bool:
        return isinstance(self, Load) or any(operand.reads_memory for operand in self.operands)

    def __repr__(self) -> str:
        from tensorglass.compiler.arith.printing import format_expr

        return format_expr(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def __bool__(self) -> bool:
        raise ShapeError(
            f"`{self}` is only known when the program runs, so Python cannot branch on it.",
            remedy="Use if_else(condition, a, b), and combine conditions with & and |.",
        )

    def __add__(self, other: ExprLike) -> Expr:
        return apply("add", self, other)

    def __radd__(self, other: ExprLike) -> Expr:
        return apply("add", other, self)

    def __sub__(self, other: ExprLike) -> Expr:
        return apply("sub", self, other)

    def __rsub__(self, other: ExprLike) -> Expr:
        return apply("sub", other, self)

    def __mul__(self, other: ExprLike) -> Expr:
        return apply("mul", self, other)

    def __rmul__(self, other: ExprLike) -> Expr:
        return apply("mul", other, self)

    def __truediv__(self, other: ExprLike) -> Expr:
        return apply("div", self, other)

    def __rtruediv__(self, other: ExprLike) -> Expr:
        return apply("div", other, self)

    def __floordiv__(self, other: ExprLike) -> Expr:
        return apply("floordiv", self, other)

    def __rfloordiv__(self, other: ExprLike) -> Expr:
        return apply("floordiv", other, self)

    def __mod__(self, other: ExprLike) -> Expr:
        return apply("mod", self, other)

    def __rmod__(self, other: ExprLike) -> Expr:
        return apply("mod", other, self)

    def __pow__(self, other: ExprLike) -> Expr:
        return apply("pow", self, other)

    def __neg__(self) -> Expr:
        return apply("neg", self)

    def __abs__(self) -> Expr:
        return apply("abs", self)

    def __lt__(self, other: ExprLike) -> Expr:
        return apply("lt", self, other)

    def __le__(self, other: ExprLike) -> Expr:
        return apply("le", self, other)

    def __gt__(self, other: ExprLike) -> Expr:
        return apply("lt", other, self)

    def __ge__(self, other: ExprLike) -> Expr:
        return apply("le", other, self)

    def __and__(self, other: ExprLike) -> Expr:
        return apply("and", self, other)

    def __or__(self, other: ExprLike) -> Expr:
        return apply("or", self, other)

    def __invert__(self) -> Expr:
        return apply("not", self)


ExprLike = Expr | int | float


@dataclass(frozen=True, eq=False, repr=False)
class Const(Expr):
    value: Any  # a Python bool, int or float that the dtype holds exactly
    dtype: str
    operands = ()


@dataclass(frozen=True, eq=False, repr=False)
class Var(Expr):
    """A loop counter or a symbolic size. Neither is ever negative."""

    name: str
    dtype = INDEX
    operands = ()

    @property
    def variables(self) -> frozenset[Var]:
        return frozenset((self,))


@dataclass(frozen=True, eq=False, repr=False)
class Ramp(Expr):
    """The vector 0, 1, ..., lanes - 1. Putting it in place of a loop counter vectorises a loop."""

    lanes: int
    dtype = INDEX
    operands = ()


@dataclass(frozen=True, eq=False, repr=False)
class Apply(Expr):
    """One of `SCALAR_OPS` applied to its operands."""

    op: str
    operands: tuple[Expr, ...]

    @cached_property
    def dtype(self) -> str:
        return "bool" if self.op in COMPARISONS else self.operands[-1].dtype

    @cached_property
    def lanes(self) -> int:
        return 1 if self.op in LANE_REDUCTIONS else max(operand.lanes for operand in self.operands)

    def with_operands(self, operands: tuple[Expr, ...]) -> Expr:
        return Apply(self.op, operands)


@dataclass(frozen=True, eq=False, repr=False)
class Cast(Expr):
    """A conversion. Floats become integers by rounding to zero and saturating; NaN becomes 0.

    Any number becomes a half by way of f32.
    """

    value: Expr
    dtype: str

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (self.value,)

    def with_operands(self, operands: tuple[Expr, ...]) -> Expr:
        return cast(operands[0], self.dtype)


@dataclass(frozen=True, eq=False, repr=False)
class Load(Expr):
    """An element of a buffer, by one index per axis or by a single row-major ("flat") index."""

    buffer: Buffer
    indices: tuple[Expr, ...]

    @property
    def dtype(self) -> str:
        return self.buffer.dtype

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.indices

    def with_operands(self, operands: tuple[Expr, ...]) -> Expr:
        return Load(self.buffer, operands)


def const(value: float, dtype: str) -> Const:
    """A constant of the given dtype. A float is rounded; an integer must fit."""
    if is_float(dtype):
        with np.errstate(over="ignore"):
            working = to_numpy(working_dtype(dtype)).type(value)
            return Const(float(to_numpy(dtype).type(working)), dtype)
    lowest, highest = _limits(dtype)
    if not lowest <= value <= highest or value != int(value):
        raise ShapeError(
            f"{value} is not a value of {dtype}.",
            remedy="Convert the other operand first, for example with f32(...).",
        )
    return Const(bool(value) if dtype == "bool" else int(value), dtype)


@cache
def _limits(dtype: str) -> tuple[int, int]:
    if dtype == "bool":
        return 0, 1
    limits = np.iinfo(to_numpy(dtype))
    return limits.min, limits.max


def as_expr(value: ExprLike, dtype: str | None = None) -> Expr:
    """Wrap a number as a constant: of `dtype`, or else of bool, index or f32, by its own type."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, bool | np.bool_):
        return const(value, dtype or "bool")
    if isinstance(value, int | np.integer):
        return const(int(value), dtype or INDEX)
    if isinstance(value, float | np.floating):
        return const(value, dtype or "f32")
    raise ShapeError(
        f"Expected a number or a scalar expression, but got a {type(value).__name__}.",
        remedy="Index a tensor, as in x[i], to get one of its elements.",
    )


def cast(value: ExprLike, dtype: str) -> Expr:
    """Convert to another dtype. A float becomes an integer by rounding to zero and saturating."""
    value = as_expr(value)
    if value.dtype == dtype:
        return value
    if isinstance(value, Const):
        return _convert(value.value, dtype)
    return Cast(value, dtype)


def _convert(value: float, dtype: str) -> Const:
    if not is_integer(dtype):
        return const(value if is_float(dtype) else value != 0, dtype)
    limits = np.iinfo(to_numpy(dtype))
    if isinstance(value, float):
        return const(0 if np.isnan(value) else int(min(max(value, limits.min), limits.max)), dtype)
    return const((value - limits.min) % 2**limits.bits + limits.min, dtype)


def apply(op: str, *operands: ExprLike) -> Expr:
    """Build `op(operands)` and check its dtypes. Plain numbers take the dtype of the rest."""
    definition = SCALAR_OPS[op]
    if len(operands) != definition.arity:
        raise ShapeError(f"{op} takes {definition.arity} operand(s), but got {len(operands)}.")
    conditions = (as_expr(operands[0]),) if op in CHOICES else ()
    for condition in conditions:
        if condition.dtype != "bool":
            raise ShapeError(
                f"A condition must be a bool, but `{condition}` is {condition.dtype}.",
                remedy="Compare it with something, as in `x != 0`.",
            )
    values = operands[len(conditions) :]
    dtype = _common_dtype(op, values)
    if dtype_family(dtype) not in definition.accepts:
        raise ShapeError(
            f"{op} needs {' or '.join(definition.accepts)} operands, but got {dtype}.",
            remedy="Convert them, for example with f32(...). Integers divide with //.",
        )
    checked = (*conditions, *(as_expr(value, dtype) for value in values))
    if len({operand.lanes for operand in checked} - {1}) > 1:
        raise ShapeError(f"{op} cannot combine vectors of different lengths.")
    return Apply(op, checked)


def _common_dtype(op: str, values: tuple[ExprLike, ...]) -> str:
    dtypes = list(dict.fromkeys(value.dtype for value in values if isinstance(value, Expr)))
    if len(dtypes) > 1:
        raise ShapeError(
            f"{op} cannot combine {dtypes[0]} with {dtypes[1]}.",
            remedy=f"Convert one operand, for example with {dtypes[0]}(...).",
        )
    if dtypes:
        return dtypes[0]
    natural = [as_expr(value).dtype for value in values]
    return "f32" if "f32" in natural else natural[0]
