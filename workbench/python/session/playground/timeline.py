"""Which element a kernel touches at which time, worked out without running it.

Time counts stores, one for each lane. Every iteration of a loop takes equally long, with idle
time where a condition fails. So a store's time is a sum, like a number's value from its digits:

    for i in range(4):           # an iteration takes 1 + 3
        y[i] = 0.0               # at time 4 * i
        for k in range(3):
            y[i] += x[i, k]      # at time 1 + 4 * i + k

and division gives the counters back from any time, however long the kernel runs.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import isfinite, prod
from typing import NamedTuple

import numpy as np

from tensorglass.compiler.arith.expr import Expr, Var
from tensorglass.compiler.arith.polynomial import polynomial_of
from tensorglass.compiler.arith.walk import conjuncts, is_op, transform
from tensorglass.compiler.interpreter.evaluator import Evaluator, Facts
from tensorglass.compiler.ir.accesses import Access, Place, accesses, flat_index
from tensorglass.compiler.ir.loops import Body, For, If, Kernel, Store, substitute_in
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import BadValueError

_MOST_POINTS = 1 << 19  # iterations that are listed for one access; more are sampled
_LONGEST = 1 << 52  # a browser counts no further

Counters = dict[Var, Array]


class Digit(NamedTuple):
    var: Var
    extent: int
    weight: int  # the time from one iteration to the next


@dataclass(frozen=True)
class Statement:
    """A store, with all that it reads."""

    start: int
    digits: tuple[Digit, ...]  # those of the largest weight first
    lanes: int
    conditions: tuple[Expr, ...]
    accesses: tuple[Access, ...]

    @property
    def runs(self) -> int:
        return prod(digit.extent for digit in self.digits)


class Timeline:
    def __init__(self, kernel: Kernel, sizes: Mapping[Var, int]) -> None:
        self.sizes = sizes
        self.params = kernel.params
        self.statements, self.length = _lay_out(substitute_in(kernel.body, sizes), Place(), 1)
        if self.length > _LONGEST:
            raise BadValueError("The kernel runs too long to draw.", remedy="Choose smaller sizes.")

    def running(self, statement: Statement, times: Array) -> tuple[Array, Counters]:
        """Those of `times` at which the statement runs, and its counters then."""
        rest = times - statement.start
        is_running = (rest >= 0) & bool(statement.runs)
        counters = {}
        for var, extent, weight in statement.digits:
            counters[var], rest = np.divmod(rest, max(weight, 1))
            is_running &= counters[var] < extent
        times, counters = _only(is_running & (rest == 0), times, counters)
        return self._where(statement.conditions, times, counters)

    def touched(self, access: Access, times: Array, counters: Counters) -> tuple[Array, Array]:
        """The times at which an access of a running statement happens, and its flat positions."""
        return self._positions(access, access.place.conditions, times, counters)

    def first_touches(self, statement: Statement, access: Access) -> tuple[Array, Array]:
        """Times and positions, among which is the first time for each position."""
        # Other loops only repeat the access, so their first iteration is enough,
        # unless they have a say in whether it happens.
        conditions = [*statement.conditions, *access.place.conditions]
        conditions = [part for each in conditions for part in conjuncts(each)]
        moving = set(access.element.variables)
        deciding = moving.union(*(each.variables for each in conditions if each.variables & moving))
        if prod(each.extent for each in statement.digits if each.var in deciding) <= _MOST_POINTS:
            moving = deciding
        digits = [digit for digit in statement.digits if digit.var in moving]
        count = prod(digit.extent for digit in digits) if statement.runs else 0
        rest = np.arange(min(count, _MOST_POINTS))
        if count > _MOST_POINTS:
            rest = np.random.default_rng(0).integers(count, size=_MOST_POINTS)
        times, counters = np.full(len(rest), statement.start), {}
        for var, extent, weight in reversed(digits):
            rest, counters[var] = np.divmod(rest, max(extent, 1))
            times = times + counters[var] * weight
        known = [each for each in conditions if each.variables <= moving]
        return self._positions(access, known, times, counters)

    def _positions(
        self, access: Access, conditions: Iterable[Expr], times: Array, counters: Counters
    ) -> tuple[Array, Array]:
        times, counters = self._where(conditions, times, counters)
        return times, self._evaluate(flat_index(access.element), counters, len(times))

    def _where(
        self, conditions: Iterable[Expr], times: Array, counters: Counters
    ) -> tuple[Array, Counters]:
        """A condition that depends on data is taken to hold."""
        for condition in (part for each in conditions for part in conjuncts(each)):
            if is_known(condition):
                holds = self._evaluate(condition, counters, len(times))
                times, counters = _only(holds, times, counters)
        return times, counters

    def _evaluate(self, expr: Expr, counters: Counters, count: int) -> Array:
        expr = transform(expr, lambda node: node.operands[0] if is_op(node, "checked") else node)
        evaluator = Evaluator(Facts([expr], ()), self.sizes, loop_axes=0)
        for var, values in counters.items():
            evaluator.enter(var, values)
        with np.errstate(all="ignore"):
            return np.broadcast_to(evaluator.value(expr), count)


def is_known(expr: Expr) -> bool:
    """Whether the counters alone decide its one value."""
    return not expr.reads_memory and expr.lanes == 1


def _only(is_kept: Array, times: Array, counters: Counters) -> tuple[Array, Counters]:
    return times[is_kept], {var: values[is_kept] for var, values in counters.items()}


def _lay_out(body: Body, place: Place, lanes: int) -> tuple[list[Statement], int]:
    """The stores of a body in the order of the text, and the time that the body takes."""
    statements: list[Statement] = []
    length = 0
    for stmt in body:
        parts = []
        if isinstance(stmt, Store):
            parts = [([Statement(0, (), lanes, place.conditions, (*accesses((stmt,)),))], lanes)]
        elif isinstance(stmt, If):
            sides = ((stmt.body, stmt.condition), (stmt.orelse, ~stmt.condition))
            parts = [_lay_out(side, place.given(holds), lanes) for side, holds in sides]
        elif isinstance(stmt, For):
            parts = [_lay_out_loop(stmt, place, lanes)]
        for inner, duration in parts:
            statements += [replace(each, start=length + each.start) for each in inner]
            length += duration
    return statements, length


def _lay_out_loop(loop: For, place: Place, lanes: int) -> tuple[list[Statement], int]:
    longest = place.bounds().interval(polynomial_of(loop.extent))[1]
    if loop.extent.reads_memory or not isfinite(longest):
        raise BadValueError(f"The order cannot be drawn: data decides how long {loop.var} runs.")
    extent = max(int(longest), 0)
    inside = place.inside(loop).given(loop.var < loop.extent if loop.extent.variables else None)
    if loop.kind == "vectorized":  # each store runs for all lanes before the next store does
        inner, duration = _lay_out(loop.body, inside, lanes * extent)
        digit = Digit(loop.var, extent, lanes)
    else:
        inner, weight = _lay_out(loop.body, inside, lanes)
        digit, duration = Digit(loop.var, extent, weight), weight * extent

    def with_digit(each: Statement) -> Statement:
        # A loop that runs once weighs as much as the loop around it, and must come after it.
        digits = sorted((digit, *each.digits), key=lambda one: (-one.weight, one.extent == 1))
        return replace(each, digits=tuple(digits))

    return [with_digit(each) for each in inner], duration
