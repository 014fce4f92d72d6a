"""Floor division and remainders of polynomials.

Reshapes and loop fusion fill indices with `//` and `%`; these rules take most of them out again,
which is what lets the vectoriser see that neighbouring lanes touch neighbouring elements.
"""

from math import gcd

from tensorglass.compiler.arith.bounds import Bounds
from tensorglass.compiler.arith.expr import Apply, Const
from tensorglass.compiler.arith.polynomial import Polynomial, polynomial_of
from tensorglass.compiler.arith.walk import is_op


def divide(value: Polynomial, divisor: Polynomial, bounds: Bounds) -> tuple[Polynomial, Polynomial]:
    """Return `value // divisor` and `value % divisor`, as simple as `bounds` allows."""
    # Data may be zero, and dividing by that must be reported, not simplified away.
    is_data = any(atom.reads_memory for atom in divisor.atoms)
    if not divisor.terms or is_data or bounds.interval(divisor)[0] < 0:
        return _opaque(value, divisor)

    # Take out whole multiples: (8*i + j) // 4 is 2*i + j // 4.
    factors, coefficient = max(divisor.terms.items(), key=lambda term: len(term[0]))
    whole, _ = value.divide(factors, coefficient)
    rest = value - whole * divisor
    if not factors:
        carried = rest.offset // coefficient
        whole, rest = whole + carried, rest - carried * coefficient
    if not rest.terms or bounds.is_below(rest, divisor):
        return whole, rest
    if len(divisor.terms) > 1:
        return _opaque(value, divisor)
    if factors:
        quotient, remainder = _opaque(rest, divisor)
    else:
        quotient, remainder = _divide_by_number(rest, coefficient, bounds)
    return whole + quotient, remainder


def _divide_by_number(
    value: Polynomial, divisor: int, bounds: Bounds
) -> tuple[Polynomial, Polynomial]:
    # Low digits cannot carry: with j < 4, (4*i + j) // 32 is i // 8, whatever j is.
    steps = {gcd(coefficient, divisor) for monomial, coefficient in value.terms.items() if monomial}
    for step in sorted(steps - {1}, reverse=True):
        high, low = value.divide((), step)
        high, low = high + low.offset // step, low - low.offset // step * step
        if bounds.is_below(low, Polynomial.constant(step)):
            quotient, remainder = divide(high, Polynomial.constant(divisor // step), bounds)
            return quotient, remainder * step + low

    quotient, remainder = _opaque(value, Polynomial.constant(divisor))
    for atom in value.atoms:
        rest = value - Polynomial.atom(atom)
        match atom:
            # Two divisions are one: (r + x // a) // b is (r*a + x) // (a*b).
            case Apply("floordiv", (inner, Const(first))) if first > 0 and atom not in rest.atoms:
                merged = rest * first + polynomial_of(inner)
                return divide(merged, Polynomial.constant(first * divisor), bounds)[0], remainder
            case Apply("mod", (inner, Const(first))) if first > 0 and not rest.terms:
                if first % divisor == 0:
                    _, remainder = divide(
                        polynomial_of(inner), Polynomial.constant(divisor), bounds
                    )
    return quotient, remainder


def _opaque(value: Polynomial, divisor: Polynomial) -> tuple[Polynomial, Polynomial]:
    if value.is_constant and divisor.is_constant and divisor.offset:
        quotient, remainder = divmod(value.offset, divisor.offset)
        return Polynomial.constant(quotient), Polynomial.constant(remainder)
    operands = (value.to_expr(), divisor.to_expr())
    return Polynomial.atom(Apply("floordiv", operands)), Polynomial.atom(Apply("mod", operands))


def recombine(total: Polynomial, bounds: Bounds) -> Polynomial:
    """Put digits back together: `x // 4 * 4 + x % 4` is `x`."""
    for atom in total.atoms:
        if is_op(atom, "mod") and len(total.terms) > 1 and not atom.operands[1].reads_memory:
            value, divisor = map(polynomial_of, atom.operands)
            quotient, _ = divide(value, divisor, bounds)
            slope, rest = total.divide((atom,))
            expanded = rest + slope * (value - divisor * quotient)
            # Writing x % d as x - x // d * d helps only if that quotient then cancels.
            cancelled = [each for each in quotient.atoms if each not in expanded.atoms]
            if any(is_op(each, "floordiv") for each in cancelled):
                return recombine(expanded, bounds)
    return total
