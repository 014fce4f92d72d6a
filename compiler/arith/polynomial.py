"""The normal form of index expressions: a sum of products of atoms, with integer coefficients.

An atom is anything that algebra cannot open: a variable, a quotient, a minimum, a loaded value.
`(i + 1) * 4 - i` and `i * 3 + 4` have the same polynomial, which is how we know they are equal.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache, reduce

from tensorglass.compiler.arith.expr import Apply, Const, Expr
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.runtime.core.dtypes import INDEX

Monomial = tuple[Expr, ...]  # a product of atoms, sorted; the empty product is 1

# Multiplying out can take exponential time. Real indices stay far below these limits.
MAX_TERMS = 1024
MAX_DEGREE = 64

# Sorting by text makes the order the same in every process.
_text: Callable[[Expr], str] = lru_cache(maxsize=4096)(repr)


class Polynomial:
    __slots__ = ("terms",)

    def __init__(self, terms: Iterable[tuple[Monomial, int]] = ()) -> None:
        self.terms: dict[Monomial, int] = {}
        self._include(terms)

    def _include(self, terms: Iterable[tuple[Monomial, int]], scale: int = 1) -> None:
        """Only for one that is still being made."""
        own = self.terms
        for monomial, coefficient in terms:
            if total := own.get(monomial, 0) + coefficient * scale:
                own[monomial] = total
            else:
                own.pop(monomial, None)

    def _plus(self, other: Polynomial | int, scale: int) -> Polynomial:
        total = Polynomial()
        total.terms = self.terms.copy()
        total._include([((), other)] if isinstance(other, int) else other.terms.items(), scale)
        return total

    @staticmethod
    def constant(value: int) -> Polynomial:
        return Polynomial([((), value)])

    @staticmethod
    def atom(expr: Expr) -> Polynomial:
        return Polynomial([((expr,), 1)])

    @property
    def offset(self) -> int:
        """The constant term."""
        return self.terms.get((), 0)

    @property
    def is_constant(self) -> bool:
        return not any(self.terms)

    @property
    def atoms(self) -> list[Expr]:
        return list(dict.fromkeys(atom for monomial in self.terms for atom in monomial))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __add__(self, other: Polynomial | int) -> Polynomial:
        return self._plus(other, 1)

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self._plus(other, -1)

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        if isinstance(other, int):
            return Polynomial()._plus(self, other)
        if other.is_constant:
            return self * other.offset
        degree = max(map(len, self.terms), default=0) + max(map(len, other.terms), default=0)
        if len(self.terms) * len(other.terms) > MAX_TERMS or degree > MAX_DEGREE:
            raise ShapeError(
                "This size or index is too complicated to multiply out.",
                remedy=f"A product has at most {MAX_TERMS} terms, of {MAX_DEGREE} factors each.",
            )
        return Polynomial(
            (tuple(sorted(left + right, key=_text)) if left and right else left + right, a * b)
            for left, a in self.terms.items()
            for right, b in other.terms.items()
        )

    def partition(self, wanted: Callable[[Monomial], bool]) -> tuple[Polynomial, Polynomial]:
        """Split into the terms that are `wanted` and the rest."""
        chosen, rest = Polynomial(), Polynomial()
        for monomial, coefficient in self.terms.items():
            (chosen if wanted(monomial) else rest).terms[monomial] = coefficient
        return chosen, rest

    def divide(self, factors: Monomial, coefficient: int = 1) -> tuple[Polynomial, Polynomial]:
        """Return the quotient of the terms that `coefficient * factors` divides, and the rest."""
        quotient, rest = [], []
        for monomial, value in self.terms.items():
            remaining = _without(monomial, factors)
            if remaining is not None and value % coefficient == 0:
                quotient.append((remaining, value // coefficient))
            else:
                rest.append((monomial, value))
        return Polynomial(quotient), Polynomial(rest)

    def to_expr(self) -> Expr:
        """Write terms as people do: largest stride first, subtractions and the constant last."""

        def order(term: tuple[Monomial, int]) -> tuple[object, ...]:
            monomial, value = term
            return (value < 0, not monomial, -len(monomial), -abs(value), *map(_text, monomial))

        terms = sorted(self.terms.items(), key=order)
        if not terms:
            return Const(0, INDEX)
        total = _term(*terms[0])
        for monomial, value in terms[1:]:
            total = Apply("add" if value > 0 else "sub", (total, _term(monomial, abs(value))))
        return total


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    remaining = list(monomial)
    for factor in factors:
        if factor not in remaining:
            return None
        remaining.remove(factor)
    return tuple(remaining)


def _term(monomial: Monomial, coefficient: int) -> Expr:
    scale = () if coefficient == 1 and monomial else (Const(coefficient, INDEX),)
    return reduce(lambda left, right: Apply("mul", (left, right)), (*monomial, *scale))


@lru_cache(maxsize=16384)
def polynomial_of(expr: Expr) -> Polynomial:
    """Multiply out an index expression, leaving its atoms as they are."""
    match expr:
        case Const(value):
            return Polynomial.constant(value)
        case Apply("add", (left, right)):
            return polynomial_of(left) + polynomial_of(right)
        case Apply("sub", (left, right)):
            return polynomial_of(left) - polynomial_of(right)
        case Apply("mul", (left, right)):
            return polynomial_of(left) * polynomial_of(right)
        case Apply("neg", (operand,)):
            return polynomial_of(operand) * -1
    return Polynomial.atom(expr)
