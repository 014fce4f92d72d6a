"""exp, erf and tanh on f32, from multiplications and additions.

The C library works on one number at a time. These formulas have no branches and no tables, so
they work on whole vectors. Each is within a few units in the last place, and keeps NaN.
"""

from collections.abc import Callable, Sequence
from math import log

from tensorglass.compiler.arith.expr import Apply, Expr, apply, as_expr

# 2**n / 2, for a whole float n up to 128, but 0 for -126. Only the code generator has it.
HALF_POWER = "half_power_of_two"

_ROUNDER = 1.5 * 2**23  # adding this pushes all of a small f32's fraction bits out
_LN2_HIGH = 355 / 512  # so few bits that multiplying by it is exact
_LN2_LOW = log(2) - _LN2_HIGH
_EXP_LOWEST, _EXP_HIGHEST = -87.4, 89.0  # these give 0 and infinity
# Taylor's 1, 1, 1/2, 1/6, ..., nudged to make the largest relative error small.
_EXP_SERIES = (1, 1, 0.499999934, 0.166665205, 0.0416683899, 0.00836873621, 0.00138145581)


def exp(x: Expr) -> Expr:
    """e**x = 2**n * e**r, where n is the nearest integer to x / ln 2, so that |r| < 0.35.

    A result under 2e-38 is 0. Masked attention scores all are, and some processors are very slow
    at making denormal numbers.
    """
    x = apply("max", apply("min", x, _EXP_HIGHEST), _EXP_LOWEST)
    n = x * (1 / log(2)) + _ROUNDER - _ROUNDER
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    # 2**128 is no f32, so one factor of 2 goes into the series.
    return _polynomial(r, [2.0 * each for each in _EXP_SERIES]) * Apply(HALF_POWER, (n,))


# The coefficients are least-squares fits of f(x) / x, by relative error, from 0 to the limit.


def erf(x: Expr) -> Expr:
    numerator = [
        1.12837917,
        0.193049324,
        0.0557813496,
        0.00423489779,
        0.000411855293,
        6.80690353e-06,
    ]
    denominator = [
        1.0,
        0.504418917,
        0.117574017,
        0.0163135523,
        0.00142371264,
        7.26781487e-05,
        2.61426338e-07,
    ]
    return _saturating(x, numerator, denominator, limit=4.0)


def tanh(x: Expr) -> Expr:
    numerator = [0.999999993, 0.133850089, 0.00350018733, 2.06794205e-05, 1.34420629e-08]
    denominator = [1.0, 0.467183301, 0.0258948213, 0.00032929261, 7.81445671e-07]
    return _saturating(x, numerator, denominator, limit=9.0)


def _saturating(
    x: Expr, numerator: Sequence[float], denominator: Sequence[float], limit: float
) -> Expr:
    """x * P(x*x) / Q(x*x). Past the limit the ratio stands still, so the product passes 1."""
    square = apply("min", x * x, limit * limit)
    ratio = _polynomial(square, numerator) / _polynomial(square, denominator)
    return apply("max", apply("min", x * ratio, 1.0), -1.0)


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Horner's rule, with the constant term first in `coefficients`."""
    total = as_expr(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


APPROXIMATIONS: dict[str, Callable[[Expr], Expr]] = {"exp": exp, "erf": erf, "tanh": tanh}
