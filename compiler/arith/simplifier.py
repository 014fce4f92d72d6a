"""The simplifier for indices and for conditions on them.

Only the `index` dtype is rewritten. Tensor elements are left alone, because floats and wrapping
integers do not obey ordinary algebra: infinity times zero is not zero.
"""

from tensorglass.compiler.arith.bounds import Bounds, inequalities
from tensorglass.compiler.arith.division import divide, recombine
from tensorglass.compiler.arith.expr import Apply, Cast, Const, Expr, ExprLike, Var, as_expr
from tensorglass.compiler.arith.polynomial import Polynomial, polynomial_of
from tensorglass.compiler.arith.walk import guarded_operands
from tensorglass.runtime.core.dtypes import INDEX

TRUE = Const(True, "bool")
FALSE = Const(False, "bool")


def simplify(expr: ExprLike, bounds: Bounds | None = None) -> Expr:
    """Return an equal expression in normal form. Variables are taken to be non-negative."""
    return Simplifier(bounds or Bounds()).simplify(as_expr(expr))


def can_prove(condition: Expr | bool, bounds: Bounds | None = None) -> bool:
    return simplify(condition, bounds) is TRUE


class Simplifier:
    """Simplifies under one set of bounds, and remembers its results."""

    def __init__(self, bounds: Bounds) -> None:
        self.bounds = bounds
        self._done: dict[Expr, Expr] = {}
        self._guarded: dict[Expr, Simplifier] = {}

    def simplify(self, expr: Expr) -> Expr:
        if not expr.operands and not isinstance(expr, Var):
            return expr
        if expr not in self._done:
            if expr.dtype == INDEX:
                self._done[expr] = recombine(self._polynomial(expr), self.bounds).to_expr()
            else:
                self._done[expr] = self._decide(self._with_simple_operands(expr))
        return self._done[expr]

    def _with_simple_operands(self, expr: Expr) -> Expr:
        operands = [self._under(guard).simplify(part) for part, guard in guarded_operands(expr)]
        return expr.with_operands(tuple(operands))

    def _under(self, guard: Expr | None) -> "Simplifier":
        if guard is None:
            return self
        if guard not in self._guarded:
            bounds = self.bounds.assuming(guard)
            self._guarded[guard] = self if bounds is self.bounds else Simplifier(bounds)
        return self._guarded[guard]

    def _polynomial(self, expr: Expr) -> Polynomial:
        """Multiply out, with each atom replaced by its simplest form."""
        total = Polynomial()
        for monomial, coefficient in polynomial_of(expr).terms.items():
            term = Polynomial.constant(coefficient)
            for atom in monomial:
                term = term * self._atom(atom)
            total = total + term
        return total

    def _atom(self, atom: Expr) -> Polynomial:
        if isinstance(atom, Var):
            only_zero = self.bounds.extents.get(atom) is Const(1, INDEX)
            return Polynomial() if only_zero else Polynomial.atom(atom)
        atom = self._with_simple_operands(atom)
        match atom:
            case Apply("floordiv" | "mod" | "truncdiv" as op, (left, right)):
                value, divisor = polynomial_of(left), polynomial_of(right)
                if op != "truncdiv" or all(map(self.bounds.is_nonnegative, (value, divisor))):
                    quotient, remainder = divide(value, divisor, self.bounds)
                    return remainder if op == "mod" else quotient
            case Apply("min" | "max" as op, (left, right)):
                for smaller, larger in ((left, right), (right, left)):
                    if self.bounds.is_nonnegative(polynomial_of(larger) - polynomial_of(smaller)):
                        return polynomial_of(smaller if op == "min" else larger)
                atom = Apply(op, tuple(sorted((left, right), key=_constants_last)))
            case Apply("checked", (index, extent)):
                if self.bounds.is_below(polynomial_of(index), polynomial_of(extent)):
                    return polynomial_of(index)
            case Cast(Cast(size, "i64")) if size.dtype == INDEX:
                return polynomial_of(size)
        return polynomial_of(self._decide(atom))

    def _decide(self, expr: Expr) -> Expr:
        """Fold a condition, or a choice, whose outcome is known."""
        match expr:
            case Apply("select" | "if_else", (Const(holds), if_true, if_false)):
                return if_true if holds else if_false
            case Apply("not", (Const(holds),)):
                return FALSE if holds else TRUE
            case Apply("and" | "or" as op, (Const(holds) as known, other)) | Apply(
                "and" | "or" as op, (other, Const(holds) as known)
            ):
                return other if holds == (op == "and") else known
            case Apply("lt" | "le" | "eq", (left, _)) if left.dtype == INDEX:
                gaps = inequalities(expr)
                if all(map(self.bounds.is_nonnegative, gaps)):
                    return TRUE
                if any(self.bounds.is_nonnegative(gap * -1 - 1) for gap in gaps):
                    return FALSE
            case Apply("ne", operands) if operands[0].dtype == INDEX:
                equal = self._decide(Apply("eq", operands))
                if isinstance(equal, Const):
                    return FALSE if equal.value else TRUE
        return expr


def _constants_last(expr: Expr) -> tuple[bool, str]:
    return isinstance(expr, Const), repr(expr)
