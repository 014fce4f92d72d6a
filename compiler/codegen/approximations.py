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


def erf(x: Expr) -> Expr:
    """erf(x) = 2y / (1 + y*y), for a y = x * P(x*x) / Q(x*x) that was fitted to make it so.

    That curve is flat at y = 1, so the rounding errors of y hardly reach the far ends, where GELU
    subtracts erf from 1.
    """
    x = apply("max", apply("min", x, 4.0), -4.0)
    top = x * _polynomial(x * x, (0.564189622, 0.181113725, 0.0188181518, 0.00169287117))
    bottom = _polynomial(x * x, (1.0, 0.336041389, 0.0540595671, 0.00778871851, 0.000133471805))
    product, gap = top * bottom, bottom - abs(top)
    return product / (gap * 0.5 * gap + abs(product))


def tanh(x: Expr) -> Expr:
    """x * P(x*x) / Q(x*x), fitted up to 9. Then the ratio stays, so the product passes 1."""
    square = apply("min", x * x, 81.0)
    top = (0.999999993, 0.133850089, 0.00350018733, 2.06794205e-05, 1.34420629e-08)
    bottom = (1.0, 0.467183301, 0.0258948213, 0.00032929261, 7.81445671e-07)
    ratio = _polynomial(square, top) / _polynomial(square, bottom)
    return apply("max", apply("min", x * ratio, 1.0), -1.0)


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Horner's rule, with the constant term first in `coefficients`."""
    total = as_expr(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


APPROXIMATIONS: dict[str, Callable[[Expr], Expr]] = {"exp": exp, "erf": erf, "tanh": tanh}
