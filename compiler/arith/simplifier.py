"""The simplifier for indices and for conditions on them.

Only the `index` dtype is rewritten. Tensor elements are left alone, because floats and wrapping
integers do not obey ordinary algebra: infinity times zero is not zero.
"""

from functools import lru_cache, reduce
from operator import mul

from tensorglass.compiler.arith.bounds import Bounds, inequalities
from tensorglass.compiler.arith.division import divide, recombine
from tensorglass.compiler.arith.expr import Apply, Cast, Const, Expr, ExprLike, Var, as_expr
from tensorglass.compiler.arith.polynomial import Monomial, Polynomial, polynomial_of
from tensorglass.compiler.arith.scalar_ops import LANE_REDUCTIONS
from tensorglass.compiler.arith.walk import guarded_operands, is_op
from tensorglass.runtime.core.dtypes import INDEX

TRUE = Const(True, "bool")
FALSE = Const(False, "bool")


def simplify(expr: ExprLike, bounds: Bounds | None = None) -> Expr:
    """Return an equal expression in normal form. Variables are taken to be non-negative."""
    return _simplified(as_expr(expr), bounds or Bounds())


def can_prove(condition: Expr | bool, bounds: Bounds | None = None) -> bool:
    """True if the condition holds throughout `bounds`. False may only mean "not proved"."""
    return simplify(condition, bounds) is TRUE


# Each step of a schedule simplifies a whole kernel again, of which it has changed little.
@lru_cache(maxsize=16384)
def _simplified(expr: Expr, bounds: Bounds) -> Expr:
    if expr.dtype != INDEX:
        return _decide(_with_simple_operands(expr, bounds), bounds)
    # The copies of an unrolled loop differ only in their constants, and share the work on the rest.
    whole = polynomial_of(expr)
    return (
        _simple_terms(tuple((whole - whole.offset).terms.items()), bounds) + whole.offset
    ).to_expr()


def _with_simple_operands(expr: Expr, bounds: Bounds) -> Expr:
    if is_op(expr, *LANE_REDUCTIONS):
        # Four equal lanes simplify to a scalar, but their sum is four times that.
        simple = _simplified(expr.operands[0], bounds.in_any_lane())
        return expr.with_operands((simple,)) if simple.lanes == expr.operands[0].lanes else expr
    operands = [_simplified(part, bounds.assuming(guard)) for part, guard in guarded_operands(expr)]
    return expr.with_operands(tuple(operands))


@lru_cache(maxsize=4096)
def _simple_terms(terms: tuple[tuple[Monomial, int], ...], bounds: Bounds) -> Polynomial:
    """Multiply out, with each atom replaced by its simplest form."""
    total = Polynomial()
    for monomial, coefficient in terms:
        total += reduce(mul, (_atom(atom, bounds) for atom in monomial)) * coefficient
    return recombine(total, bounds)


@lru_cache(maxsize=4096)
def _atom(atom: Expr, bounds: Bounds) -> Polynomial:
    if isinstance(atom, Var):
        only_zero = bounds.extents.get(atom) is Const(1, INDEX)
        return Polynomial() if only_zero else Polynomial.atom(atom)
    atom = _with_simple_operands(atom, bounds)
    match atom:
        case Apply("floordiv" | "mod" | "truncdiv" as op, (left, right)):
            value, divisor = polynomial_of(left), polynomial_of(right)
            if op != "truncdiv" or all(map(bounds.is_nonnegative, (value, divisor))):
                quotient, remainder = divide(value, divisor, bounds)
                return remainder if op == "mod" else quotient
        case Apply("min" | "max" as op, (left, right)):
            for smaller, larger in ((left, right), (right, left)):
                if bounds.is_nonnegative(polynomial_of(larger) - polynomial_of(smaller)):
                    return polynomial_of(smaller if op == "min" else larger)
            left, right = sorted((left, right), key=_constants_last)
            if (loosened := _without_inner_limit(op, left, right)) is not None:
                return polynomial_of(_simplified(Apply(op, (loosened, right)), bounds))
            atom = Apply(op, (left, right))
        case Apply("checked", (index, extent)):
            if bounds.is_below(polynomial_of(index), polynomial_of(extent)):
                return polynomial_of(index)
        case Cast(Cast(size, "i64")) if size.dtype == INDEX:
            return polynomial_of(size)
    return polynomial_of(_decide(atom, bounds))


def _without_inner_limit(op: str, value: Expr, limit: Expr) -> Expr | None:
    """In `max(max(n - 2, 0) - 2, 0)` the outer limit does the inner one's work: return `n - 4`.

    Otherwise the size after a chain of slices would nest as deep as the chain is long.
    """
    whole = polynomial_of(value)
    match (whole - whole.offset).to_expr(), limit:
        case Apply(inner_op, (unlimited, Const(inner))), Const(outer) if inner_op == op:
            tighter = max if op == "max" else min
            if tighter(inner + whole.offset, outer) == outer:
                return (polynomial_of(unlimited) + whole.offset).to_expr()
    return None


def _decide(expr: Expr, bounds: Bounds) -> Expr:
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
            if all(map(bounds.is_nonnegative, gaps)):
                return TRUE
            if any(bounds.is_nonnegative(gap * -1 - 1) for gap in gaps):
                return FALSE
        case Apply("ne", operands) if operands[0].dtype == INDEX:
            equal = _decide(Apply("eq", operands), bounds)
            if isinstance(equal, Const):
                return FALSE if equal.value else TRUE
    return expr


def _constants_last(expr: Expr) -> tuple[bool, str]:
    return isinstance(expr, Const), repr(expr)
