"""What is known about indices at one point of a program, and what follows from it.

Every question becomes "is this polynomial at least zero?". Interval arithmetic answers most of
them. For symbolic sizes we eliminate one atom at a time, replacing it by whichever of its bounds
is the worst case: in `for i in range(n)`, `n - 1 - i` becomes `n - 1 - (n - 1)`, which is 0.

The answer "no" only means "not proved".
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from math import gcd, inf

from tensorglass.compiler.arith.expr import Apply, Expr, ExprLike, Load, Ramp, Var, as_expr
from tensorglass.compiler.arith.polynomial import Polynomial, polynomial_of
from tensorglass.compiler.arith.walk import conjuncts, is_op, transform
from tensorglass.runtime.core.dtypes import INDEX
from tensorglass.runtime.core.once import cached_property

Interval = tuple[float, float]  # both ends included; integers, or infinite

_ZERO = Polynomial()
_PROOF_STEPS = 60  # the search gives up after this many, so that it stays quick


@dataclass(frozen=True, eq=False)
class Bounds:
    """What is known of variables' values. Start from `Bounds()`, and add to it with its methods."""

    extents: Mapping[Var, Expr] = field(default_factory=dict)  # the loops around, outermost first
    facts: tuple[Polynomial, ...] = ()  # each is at least zero
    _intervals: dict[Expr, Interval] = field(default_factory=dict, init=False)

    @cached_property
    def _key(self) -> tuple[object, ...]:
        return (*self.extents.items(), *(tuple(fact.terms.items()) for fact in self.facts))

    @cached_property
    def _hash(self) -> int:
        return hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bounds) and self._key == other._key

    def within(self, var: Var, extent: ExprLike) -> Bounds:
        """What is known inside `for var in range(extent)`."""
        limit = as_expr(extent)
        if limit.reads_memory:
            # It is computed once, and the body may then store to the elements that it read.
            limit = transform(limit, partial(_as_it_was_before, var))
        return Bounds({**self.extents, var: limit}, self.facts)

    def in_any_lane(self) -> Bounds:
        """What is known of all the lanes of a vector, and not just those that a mask lets by."""
        scalar = (fact for fact in self.facts if all(atom.lanes == 1 for atom in fact.atoms))
        return Bounds(self.extents, tuple(scalar))

    def assuming(self, condition: Expr | None) -> Bounds:
        """What is known where `condition` holds."""
        if condition is None:
            return self
        # A fact about a loaded value would stop being true at the next store.
        lasting = [part for part in conjuncts(condition) if not part.reads_memory]
        facts = [_tightened(fact) for part in lasting for fact in inequalities(part)]
        return Bounds(self.extents, (*self.facts, *facts)) if facts else self

    def interval(self, polynomial: Polynomial) -> Interval:
        lowest: float = 0
        highest: float = 0
        for monomial, coefficient in polynomial.terms.items():
            term: Interval = (coefficient, coefficient)
            for atom in monomial:
                if atom not in self._intervals:
                    self._intervals[atom] = self._atom_interval(atom)
                term = _multiply(term, self._intervals[atom])
            lowest, highest = lowest + term[0], highest + term[1]
        return lowest, highest

    def _atom_interval(self, atom: Expr) -> Interval:
        if isinstance(atom, Ramp):
            return 0, atom.lanes - 1
        if isinstance(atom, Var):
            extent = self.extents.get(atom)
            return 0, inf if extent is None else max(self.interval(polynomial_of(extent))[1] - 1, 0)
        if not is_op(atom, "min", "max", "floordiv", "mod", "checked", "select", "if_else"):
            return -inf, inf
        (a_low, a_high), (b_low, b_high) = (
            self.interval(polynomial_of(operand)) for operand in atom.operands[-2:]
        )
        if is_op(atom, "min"):
            return min(a_low, b_low), min(a_high, b_high)
        if is_op(atom, "max"):
            return max(a_low, b_low), max(a_high, b_high)
        if is_op(atom, "select", "if_else"):
            return min(a_low, b_low), max(a_high, b_high)
        if is_op(atom, "checked") or (is_op(atom, "mod") and b_low >= 0):
            return 0, max(b_high - 1, 0)
        if is_op(atom, "floordiv") and b_low >= 0:
            divisors = (max(b_low, 1), max(b_high, 1))  # dividing by zero stops the program
            quotients = [_floor_divide(a, b) for a in (a_low, a_high) for b in divisors]
            return min(quotients), max(quotients)
        return -inf, inf

    def is_nonnegative(self, polynomial: Polynomial) -> bool:
        return self._prove(polynomial, self.facts, iter(range(_PROOF_STEPS)))

    def is_below(self, value: Polynomial, limit: Polynomial) -> bool:
        """Whether 0 <= value < limit."""
        return self.is_nonnegative(value) and self.is_nonnegative(limit - value - 1)

    def _prove(self, goal: Polynomial, facts: tuple[Polynomial, ...], steps: Iterator[int]) -> bool:
        lowest, highest = self.interval(goal)
        if lowest >= 0:
            return True
        if highest < 0 or next(steps, None) is None:
            return False
        for position, fact in enumerate(facts):
            # goal = (goal - scale * fact) + scale * fact, and the second part is not negative.
            scale = _cancelling_scale(goal, fact)
            if scale and self._prove(goal - fact * scale, facts[position + 1 :], steps):
                return True
        return any(
            all(self._prove(case, facts, steps) for case in cases)
            for cases in self._worst_cases(goal)
        )

    def _worst_cases(self, goal: Polynomial) -> list[list[Polynomial]]:
        """Eliminate the innermost atom. Proving all of any one returned list proves the goal."""
        atom = max(goal.atoms, key=self._depth)
        slope, rest = goal.divide((atom,))
        lowest, highest = self.interval(slope)
        if atom in slope.atoms or lowest < 0 < highest:
            return []
        rising = lowest >= 0

        def at(value: Polynomial) -> list[Polynomial]:
            return [slope * value + rest]

        if isinstance(atom, Var | Ramp):
            extent = as_expr(atom.lanes) if isinstance(atom, Ramp) else self.extents.get(atom)
            if rising:
                return [at(_ZERO)]
            return [] if extent is None else [at(polynomial_of(extent) - 1)]
        if not is_op(atom, "min", "max", "floordiv", "mod", "checked"):
            return []
        left, right = map(polynomial_of, atom.operands)
        if is_op(atom, "min", "max"):
            needs_both = rising == is_op(atom, "min")
            return [at(left) + at(right)] if needs_both else [at(left), at(right)]
        if self.interval(right)[0] < 0:
            return []
        if is_op(atom, "floordiv"):
            # Scale the goal by the divisor d, and use x - d < d * (x // d) <= x. A multiple
            # of d is at least zero as soon as it is above -d.
            scaled = slope * (left - right + 1 if rising else left) + rest * right + right - 1
            return [[scaled], [*at(_ZERO), left]] if rising else [[scaled]]
        return [at(_ZERO if rising else right - 1)]

    def _depth(self, atom: Expr) -> tuple[int, bool]:
        """Orders atoms so that each is eliminated before those that its bounds mention."""
        if atom.lanes > 1:
            return len(self.extents), not isinstance(atom, Ramp)
        depths = [depth for depth, var in enumerate(self.extents) if var in atom.variables]
        return max(depths, default=-1), not isinstance(atom, Var)


def inequalities(condition: Expr) -> list[Polynomial]:
    """The polynomials that a comparison of indices says are at least zero."""
    negated = is_op(condition, "not")
    if negated:
        condition = condition.operands[0]
    match condition:
        case Apply("lt" | "le" | "eq" as op, (left, right)) if left.dtype == INDEX:
            gap = polynomial_of(right) - polynomial_of(left) - int(op == "lt")
            if op == "eq":
                return [] if negated else [gap, gap * -1]
            return [gap * -1 - 1 if negated else gap]
    return []


def _as_it_was_before(loop: Var, node: Expr) -> Expr:
    if not isinstance(node, Load):
        return node
    return Load(replace(node.buffer, name=f"{node.buffer.name} before {loop}"), node.indices)


def _tightened(fact: Polynomial) -> Polynomial:
    """Use that atoms are whole numbers: 6*i - 123 >= 0 means i - 21 >= 0."""
    factor = gcd(*(value for monomial, value in fact.terms.items() if monomial)) or 1
    return Polynomial((monomial, value // factor) for monomial, value in fact.terms.items())


def _cancelling_scale(goal: Polynomial, fact: Polynomial) -> int:
    """The positive multiple of `fact` that shares a term with `goal`, or 0 if there is none."""
    for monomial, coefficient in fact.terms.items():
        scale, remainder = divmod(goal.terms.get(monomial, 0), coefficient)
        if monomial and scale > 0 and not remainder:
            return scale
    return 0


def _multiply(left: Interval, right: Interval) -> Interval:
    corners = [a * b if a and b else 0 for a in left for b in right]  # 0 * inf would be NaN
    return min(corners), max(corners)


def _floor_divide(value: float, divisor: float) -> float:
    if abs(value) == inf:
        return value
    if divisor == inf:
        return -1 if value < 0 else 0
    return value // divisor
