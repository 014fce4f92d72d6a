"""Checks of the numbers that callers hand in."""

import reprlib
from numbers import Integral, Real

from tensorglass.runtime.core.errors import BadTypeError, BadValueError

LARGEST = 2**62  # so that an offset plus a size still fits NumPy's int64


def whole_number(value: object, what: str, least: int = 0, place: str = "") -> int:
    """Return `value` as a Python integer, which cannot overflow as NumPy's do."""
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        cause = f"{what} is {reprlib.repr(value)}, which is not an integer."
        raise BadTypeError(cause, place, "Give a whole number.")
    number = int(value)
    if abs(number) > LARGEST:
        raise BadValueError(f"{what} is beyond the limit of 2**62.", place, "Use a larger unit.")
    if number < least:
        raise BadValueError(f"{what} is {number}.", place, f"Give {least} or more.")
    return number


def power_of_two(value: object, what: str) -> int:
    number = whole_number(value, what, least=1)
    if number.bit_count() != 1:
        raise BadValueError(f"{what} is {number}.", remedy="Give a power of two, such as 64.")
    return number


def duration(seconds: object) -> float:
    remedy = "Give the time that the search may take, as in seconds=10."
    if isinstance(seconds, bool) or not isinstance(seconds, Real):
        raise BadTypeError(f"seconds is {reprlib.repr(seconds)}, not a number.", remedy=remedy)
    if seconds < 0 or seconds != seconds:
        raise BadValueError(f"seconds is {seconds}.", remedy=remedy)
    return float(seconds if seconds < LARGEST else LARGEST)


def require_name(name: object, kind: str) -> None:
    if not isinstance(name, str) or not name:
        cause = f"A {kind} cannot be called {reprlib.repr(name)}."
        raise BadTypeError(cause, remedy="Name it with a string that is not empty.")
