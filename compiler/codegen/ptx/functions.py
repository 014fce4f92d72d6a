"""The functions of the C library, in f64, from arithmetic. A GPU has no such library.

Each brings its argument near zero, where a Taylor series converges quickly. Those on f32 that
approximations.py lacks are these, rounded.
"""

from collections.abc import Callable, Sequence
from math import factorial, inf, log, nan, pi, prod, sqrt

from tensorglass.compiler.arith.expr import Apply, Expr, ExprLike, apply, const

# Operations that only the code generator has.
FMA = "fma"  # a * b + c, rounded once
POWER_OF_TWO = "power_of_two"  # 2**n, for a whole n from -1022 to 1023
EXPONENT, FRACTION = "exponent", "fraction"  # a normal x > 0 is fraction * 2**exponent

# Each is the sum of its parts. The first part of ln 2 is so short that its multiples are exact.
_LN2 = (0.6931471803691238, 1.9082149292705877e-10)
_HALF_PI = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)


def _f64(value: ExprLike) -> Expr:
    return value if isinstance(value, Expr) else const(value, "f64")


def _fma(*operands: ExprLike) -> Expr:
    return Apply(FMA, tuple(map(_f64, operands)))


def _select(condition: Expr, if_true: ExprLike, if_false: ExprLike) -> Expr:
    return apply("select", condition, _f64(if_true), _f64(if_false))


def _both(first: Expr, second: Expr) -> Expr:
    """`and`, without a branch."""
    return apply("min", first, second)


def _clamped(x: Expr, limit: float) -> Expr:
    return apply("max", apply("min", x, limit), -limit)


def _is_whole(x: Expr) -> Expr:
    return apply("eq", apply("floor", x), x)


def _series(x: Expr, coefficients: Sequence[float]) -> Expr:
    total = _f64(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _fma(total, x, coefficient)
    return total


def exp(x: Expr, excess: ExprLike = 0.0) -> Expr:
    """Of `x + excess`, where the second holds the digits that the first has no room for."""
    x = _clamped(x, 750.0)
    n = apply("round", x * (1 / log(2)))
    r = _fma(n, -_LN2[0], x) + _fma(n, -_LN2[1], excess)
    half = apply("floor", n * 0.5)  # 2**n itself may be no f64
    near_one = _series(r, [1 / factorial(power) for power in range(14)])
    return near_one * Apply(POWER_OF_TWO, (half,)) * Apply(POWER_OF_TWO, (n - half,))


def _log_in_two_parts(x: Expr) -> tuple[Expr, Expr]:
    """With x = m * 2**e and f = (m - 1) / (m + 1), it is e ln 2 + 2 (f + f**3 / 3 + ...)."""
    is_tiny = x < 2.0**-1022
    normal = _select(is_tiny, x * 2.0**54, x)
    m: Expr = Apply(FRACTION, (normal,))
    e = Apply(EXPONENT, (normal,)) - _select(is_tiny, 54.0, 0.0)
    m, e = _select(m > sqrt(2), m * 0.5, m), _select(m > sqrt(2), e + 1.0, e)
    divisor = m + 1.0
    f = (m - 1.0) / divisor
    f_excess = (_fma(-f, divisor, m - 1.0) - f * (m - (divisor - 1.0))) / divisor
    tail = f * f * f * _series(f * f, [2 / power for power in range(3, 27, 2)])
    rough = e * _LN2[0] + f * 2.0
    rest = (e * _LN2[0] - rough + f * 2.0) + (tail + f_excess * 2.0 + e * _LN2[1])
    high = rough + rest
    special = _select(x > 0.0, x, _select(apply("eq", x, 0.0), -inf, nan))
    return _select(_both(x > 0.0, x < inf), high, special), rough - high + rest


def power(x: Expr, y: Expr) -> Expr:
    high, low = _log_in_two_parts(abs(x))
    exponent = y * high
    excess = _select(abs(exponent) < 750.0, _fma(y, low, _fma(y, high, -exponent)), 0.0)
    size = _select(apply("eq", abs(x), 1.0), 1.0, exp(exponent, excess))
    is_integer = _both(_both(_is_whole(x), _is_whole(y)), y > 0.0)
    size = _select(is_integer, apply("round", size), size)
    is_odd = _both(_is_whole(y), ~_is_whole(y * 0.5))
    has_minus = _select(apply("eq", x, 0.0), 1.0 / x, x) < 0.0
    signed = _select(_both(has_minus, is_odd), -size, size)
    is_complex = _both(_both(x < 0.0, x > -inf), ~_is_whole(y))
    return _select(apply("eq", y, 0.0), 1.0, _select(is_complex, nan, signed))


def _wave(x: Expr, quarter_turns: float) -> Expr:
    """sin(x + quarter_turns * pi / 2). From 2**50 up, it is only sure to lie within ±1."""
    n = apply("round", x * (2 / pi))
    r = x
    for part in _HALF_PI:
        r = _fma(n, -part, r)
    r = _clamped(r, 1.0)
    sine = r * _series(r * r, [(-1) ** k / factorial(2 * k + 1) for k in range(10)])
    cosine = _series(r * r, [(-1) ** k / factorial(2 * k) for k in range(10)])
    turns = (n + quarter_turns) * 0.25
    size = _select(_is_whole(turns * 2.0), sine, cosine)
    return _select(turns - apply("floor", turns) < 0.5, size, -size)


def atan(x: Expr) -> Expr:
    """atan(a) is pi / 2 - atan(1 / a), and also pi / 4 + atan((a - 1) / (a + 1))."""
    is_steep = abs(x) > 1.0
    slope = _select(is_steep, 1.0 / abs(x), abs(x))
    is_turned = slope > sqrt(2) - 1
    near = _select(is_turned, (slope - 1.0) / (slope + 1.0), slope)
    series = _series(near * near, [(-1) ** k / (2 * k + 1) for k in range(22)])
    angle = _fma(near, series, _select(is_turned, pi / 4, 0.0))
    size = _select(is_steep, pi / 2 - angle, angle)
    return _select(x > 0.0, size, _select(x < 0.0, -size, x))


def tanh(x: Expr) -> Expr:
    doubled = _clamped(x, 20.0) * 2.0
    near_zero = doubled * _series(doubled, [1 / factorial(power) for power in range(1, 20)])
    exp_less_one = _select(abs(doubled) < 1.0, near_zero, exp(doubled) - 1.0)
    return exp_less_one / (exp_less_one + 2.0)


def erf(x: Expr) -> Expr:
    """Taking exp(-x * x) out leaves a series with no negative term, so that nothing cancels."""
    near = _clamped(x, 6.0)
    terms = [2 / sqrt(pi) * 2**k / prod(range(1, 2 * k + 2, 2)) for k in range(100)]
    value = _clamped(near * exp(-(near * near)) * _series(near * near, terms), 1.0)
    return _select(abs(x) >= 6.0, _clamped(x, 1.0), value)


FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "exp": exp,
    "log": lambda x: _log_in_two_parts(x)[0],
    "pow": power,
    "sin": lambda x: _select(apply("eq", x, 0.0), x, _wave(x, 0.0)),
    "cos": lambda x: _wave(x, 1.0),
    "atan": atan,
    "tanh": tanh,
    "erf": erf,
}
