"""From PyTorch's symbolic sizes, which are SymPy expressions, to our dimensions.

A condition on sizes becomes a dimension too: 1 where it holds, and otherwise 0.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from functools import reduce
from typing import Any

import torch

from tensorglass.compiler.arith.dims import Dim, as_dim, product
from tensorglass.compiler.arith.expr import apply
from tensorglass.compiler.ops.checks import is_nonnegative

FINEST_FRACTION = 1024  # floats with no larger denominator multiply a size without rounding


def _least(*dims: Dim) -> Dim:
    return reduce(lambda a, b: apply("min", a, b), dims)


def _greatest(*dims: Dim) -> Dim:
    return reduce(lambda a, b: apply("max", a, b), dims)


def _is_less(a: Dim, b: Dim) -> Dim:
    return _least(_greatest(b - a, 0), 1)


def _differs(a: Dim, b: Dim) -> Dim:
    return _least(_greatest(a - b, b - a), 1)


# By the name of SymPy's class.
_FORMULAS: dict[str, Callable[..., Dim]] = {
    "Add": lambda *dims: reduce(operator.add, dims),
    "Mul": lambda *dims: product(dims),
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Min": _least,
    "Max": _greatest,
    "And": _least,
    "Or": _greatest,
    "BooleanTrue": lambda: 1,
    "BooleanFalse": lambda: 0,
    "Not": lambda truth: 1 - truth,
    "Equality": lambda a, b: 1 - _differs(a, b),
    "Unequality": _differs,
    "StrictLessThan": _is_less,
    "StrictGreaterThan": lambda a, b: _is_less(b, a),
    "LessThan": lambda a, b: _is_less(a, b + 1),
    "GreaterThan": lambda a, b: _is_less(b, a + 1),
}


def expression_of(value: Any) -> Any:
    """The SymPy expression of a symbolic integer or condition, and else None."""
    return value.node.expr if isinstance(value, torch.SymInt | torch.SymBool) else None


class _UnknownSizeError(Exception):
    """An expression has a symbol without a value yet, or is no arithmetic on whole numbers."""


@dataclass
class Sizes:
    known: dict[Any, Dim] = field(default_factory=dict)

    def of(self, value: Any) -> Dim | None:
        """A size or a condition as a dimension, or None if it cannot be written as one."""
        if isinstance(value, int):
            return int(value)
        expression = expression_of(value)
        return None if expression is None else self.of_expression(expression)

    def of_expression(self, expression: Any) -> Dim | None:
        try:
            return self._convert(expression)
        except _UnknownSizeError:
            return None

    def spelling(self, name: str) -> str:
        """Our way to write the symbol that PyTorch calls `name`. Any other word stays."""
        return next((str(dim) for symbol, dim in self.known.items() if str(symbol) == name), name)

    def learn(self, value: Any, dim: Dim) -> None:
        """Note that PyTorch's `value` is our `dim`. If that is 2 * n + 1, this also gives n."""
        expression = expression_of(value)
        if expression is None or self.of(value) is not None:
            return
        offset, term = expression.as_coeff_Add()
        factor, symbol = term.as_coeff_Mul()
        if symbol.is_Symbol and factor.is_Integer and offset.is_Integer:
            self.known[symbol] = as_dim((dim - int(offset)) // int(factor))
        else:
            self.known[expression] = dim

    def _convert(self, expression: Any) -> Dim:
        if expression in self.known:
            return self.known[expression]
        kind, args = type(expression).__name__, expression.args
        if getattr(expression, "is_Integer", False):
            return int(expression)
        if kind in _FORMULAS:
            return as_dim(_FORMULAS[kind](*map(self._convert, args)))
        if kind in ("Pow", "PowByNatural") and args[1].is_Integer and args[1] >= 0:
            return product([self._convert(args[0])] * int(args[1]))
        if kind in ("FloorToInt", "CeilToInt", "TruncToInt"):
            top, bottom = self._fraction(args[0])
            if kind != "TruncToInt" or args[0].is_nonnegative or is_nonnegative(top):
                return as_dim((top + bottom - 1 if kind == "CeilToInt" else top) // bottom)
        raise _UnknownSizeError

    def _fraction(self, expression: Any) -> tuple[Dim, Dim]:
        """A float that is computed from sizes, as a numerator and a denominator."""
        kind, args = type(expression).__name__, expression.args
        if expression.is_Number:
            exact = Fraction(float(expression))
            if exact.denominator > FINEST_FRACTION:
                raise _UnknownSizeError
            return exact.numerator, exact.denominator
        if kind == "ToFloat":
            return self._convert(args[0]), 1
        if kind in ("IntTrueDiv", "FloatTrueDiv") and args[1].is_positive:
            (a, b), (c, d) = map(self._fraction, args)
            return as_dim(a * d), as_dim(b * c)
        if kind == "Mul":
            tops, bottoms = zip(*map(self._fraction, args), strict=True)
            return product(tops), product(bottoms)
        return self._convert(expression), 1
