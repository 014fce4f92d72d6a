"""Lesson 6: loops, dependences and schedules."""

from collections.abc import Iterator
from itertools import pairwise, permutations, product
from typing import Any

import numpy as np

from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.workbench.course.base import Exercise
from tensorglass.workbench.course.catalog.loop_counts import (
    step_of,
    why_not_a_tile,
    why_not_vectors,
)
from tensorglass.workbench.course.catalog.simulated_cache import (
    LINE_ELEMENTS,
    accesses_in_order,
    count_misses,
)
from tensorglass.workbench.course.kinds.programs import without_runs
from tensorglass.workbench.course.kinds.schedules import ScheduleExercise

_TARGET = "cpu -arch=x86-64-v3"  # 16 registers of 8 lanes, like the made-up processor
_REGISTERS = 16
_MOST_LOADS = 0.7
_CACHE_LINES = 24


def _weighted_sum(rows: int, columns: int) -> str:
    return f"""
@kernel
def weighted_sum(w: f32[{rows}], x: f32[{rows}, {columns}], y: Out[f32[{columns}]]):
    for j in range({columns}):
        y[j] = 0.0
        for k in range({rows}):
            y[j] = y[j] + w[k] * x[k, j]
"""


def _streams_in_vectors(before: Kernel, after: Kernel) -> str | None:
    if fault := why_not_vectors(step_of(after)):
        return fault
    positions = [position for name, position in accesses_in_order(after) if name == "x"]
    if jumps := sum(second != first + 1 for first, second in pairwise(positions)):
        return f"x is not read in the order in which it lies: {jumps} of the reads jump."
    return None


weighted_sum = ScheduleExercise(
    "schedules.weighted_sum",
    cases=[_weighted_sum(3, 16), _weighted_sum(10, 45)],
    generate=lambda random: _weighted_sum(*random.integers(9, 60, 2)),
    generated=3,
    goal=_streams_in_vectors,
    target=_TARGET,
    hints=(
        "Along which loop does every access have a stride of 0 or 1?",
        "To read x row after row, all of j must run inside k.",
        "Reorder first. Then split j by 8, and vectorize the loop j_inner.",
    ),
)


def _transpose(rows: int, columns: int) -> str:
    return f"""
@kernel
def transpose(x: f32[{rows}, {columns}], y: Out[f32[{columns}, {rows}]]):
    for i in range({columns}):
        for j in range({rows}):
            y[i, j] = x[j, i]
"""


def _misses_each_line_once(before: Kernel, after: Kernel) -> str | None:
    lines = sum(evaluate_dim(each.size, {}) for each in before.params) // LINE_ELEMENTS
    misses, allowed = count_misses(after, _CACHE_LINES), lines + lines // 10
    if misses > allowed:
        return f"The simulated cache misses {misses:,} times for {lines} lines; {allowed} will do."
    return None


transpose = ScheduleExercise(
    "schedules.transpose",
    cases=[_transpose(32, 32), _transpose(64, 48)],
    generate=lambda random: _transpose(*LINE_ELEMENTS * random.integers(2, 6, 2)),
    generated=3,
    goal=_misses_each_line_once,
    target=_TARGET,
    points=2,
    hints=(
        "A line of x that the first row of y fetches is needed by the next 15 rows too.",
        "Those lines survive only if fewer than 24 others are touched meanwhile. Shorten j.",
        "Split both loops by the length of a line, and put the two inner loops innermost.",
    ),
)


def _linear_layer(rows: int, columns: int, depth: int) -> str:
    return f"""
@kernel
def linear(a: f32[{rows}, {depth}], w: f32[{columns}, {depth}], c: Out[f32[{rows}, {columns}]]):
    for i in range({rows}):
        for j in range({columns}):
            c[i, j] = 0.0
            for k in range({depth}):
                c[i, j] = c[i, j] + a[i, k] * w[j, k]
"""


def _is_a_good_tile(before: Kernel, after: Kernel) -> str | None:
    step = step_of(after)
    if fault := why_not_a_tile(after, step, _REGISTERS):
        return fault
    if (loads := step.loads_per_multiply_add) > _MOST_LOADS:
        return f"A step has {loads:.2f} loads for each multiply-add, and {_MOST_LOADS} are allowed."
    read = [name for name, _ in accesses_in_order(after)]
    for copied in set(after.inputs) - {each.buffer for each in step.factors}:
        count, size = read.count(copied.name), evaluate_dim(copied.size, {})
        if count > size:
            return f"The copies of {copied.name} read {count:,} elements, and it has only {size:,}."
    return None


linear_layer = ScheduleExercise(
    "schedules.linear_layer",
    cases=[_linear_layer(12, 48, 4), _linear_layer(19, 37, 5)],
    generate=lambda random: _linear_layer(*random.integers([13, 33, 3], [24, 50, 7])),
    generated=2,
    goal=_is_a_good_tile,
    target=_TARGET,
    points=3,
    hints=(
        "Start from the lesson's tile. What is the stride of w along j?",
        "cache_read lays its copy out in the order of reading, so the gather becomes a load.",
        "A panel of w depends on j_outer alone. Make that the outermost loop, and copy there.",
    ),
)

Offsets = list[tuple[int, ...]]

_LOOPS = "ijk"
_ORDERS = ["".join(order) for order in permutations(_LOOPS)]
_REACH = 2  # the largest offset


class _LegalOrders(Exercise):
    """The reference knows nothing of distance vectors: it runs the nest."""

    def do_nothing(self, case: Offsets) -> list[str]:
        return [_LOOPS]

    def validity(self, case: Offsets, result: Any) -> str | None:
        if not isinstance(result, list | tuple | set) or any(x not in _ORDERS for x in result):
            return f'The answer must be a list of orders such as "ikj", but is {result!r}.'
        return None

    def equivalence(self, case: Offsets, result: list[str]) -> str | None:
        for order in sorted(result):
            if change := _first_change(case, order):
                return f"The order {order} changes the result: {change}."
        return None

    def goal(self, case: Offsets, result: list[str]) -> str | None:
        missing = [x for x in _ORDERS if x not in result and not _first_change(case, x)]
        return f"Legal orders are missing: {', '.join(missing)}." if missing else None

    def smaller(self, case: Offsets) -> Iterator[Offsets]:
        return (list(each) for each in without_runs(case))

    def describe(self, case: Offsets, result: Any) -> dict[str, str]:
        def element(offset: tuple[int, ...]) -> str:
            indices = (
                f"{loop} {'-' if by < 0 else '+'} {abs(by)}" if by else loop
                for loop, by in zip(_LOOPS, offset, strict=True)
            )
            return f"y[{', '.join(indices)}]"

        statement = "y[i, j, k] = " + " + ".join(map(element, case))
        return {"Offsets": repr(case), "Statement": statement, "Your orders": repr(result)}


def _first_change(offsets: Offsets, order: str) -> str | None:
    """A read that gets the old value of an element in one order, and the new one in the other."""
    original, reordered = _clock(offsets, _LOOPS), _clock(offsets, order)
    for reader, offset in product(original, offsets):
        writer = tuple(at + by for at, by in zip(reader, offset, strict=True))
        if writer in original:
            is_new = reordered[writer] < reordered[reader]
            if is_new != (original[writer] < original[reader]):
                when = "after it is overwritten" if is_new else "before it is written"
                return f"iteration {reader} would read y{list(writer)} {when}"
    return None


def _clock(offsets: Offsets, order: str) -> dict[tuple[int, ...], int]:
    """When each iteration runs, in a nest that is just large enough for the offsets."""
    extent = 1 + max(abs(by) for offset in offsets for by in offset)
    return {
        tuple(counters[order.index(loop)] for loop in _LOOPS): time
        for time, counters in enumerate(product(range(extent), repeat=len(_LOOPS)))
    }


def _random_offsets(random: np.random.Generator) -> Offsets:
    offsets = random.integers(-_REACH, _REACH + 1, (random.integers(1, 4), len(_LOOPS)))
    return [tuple(each) for each in offsets.tolist()]


legal_orders = _LegalOrders(
    "schedules.legal_orders",
    cases=[[(0, 0, -1)], [(-1, 1, 0), (0, 0, 1)], [(0, 1, -1)], [(-1, -1, 1), (0, -1, 0)]],
    generate=_random_offsets,
    generated=20,
    points=3,
    hints=(
        "Turn each offset into a distance: the later iteration minus the earlier one.",
        "An offset may point at an element that is written later. Then the read is the earlier.",
        "Negate each offset whose first non-zero entry is negative. An order is legal if that "
        "entry is still positive in every distance, once the entries are put in that order.",
    ),
)
