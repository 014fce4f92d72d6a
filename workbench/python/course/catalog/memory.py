"""The exercises of lesson 9, Memory planning."""

from collections import Counter
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.liveness import last_uses
from tensorglass.compiler.ir.module import IRModule, main_of
from tensorglass.compiler.packing.pack_buffers import pack_buffers
from tensorglass.compiler.packing.pressure import align, peak_load
from tensorglass.workbench.course.base import Exercise
from tensorglass.workbench.course.catalog.layers import bytes_of, network, random_network
from tensorglass.workbench.course.kinds.passes import PassExercise
from tensorglass.workbench.course.kinds.planners import Buffers, PlannerExercise
from tensorglass.workbench.course.kinds.programs import without_runs
from tensorglass.workbench.course.program_text import main_text

_ALIGNMENT = 64
_CHAIN = [(0, 2, 5), (1, 3, 2), (2, 4, 3), (3, 5, 4)]
_ABOVE_ITS_PRESSURE = [(0, 1, 2), (0, 2, 2), (1, 4, 1), (1, 3, 1), (2, 4, 1), (3, 5, 2), (4, 5, 2)]


def _random_buffers(random: np.random.Generator, count: int) -> Buffers:
    """No two sizes are equal, so there is only one order by size."""
    lowers = random.integers(0, count, count)
    uppers = lowers + random.integers(1, 2 + count // 2, count)
    sizes = 1 + random.choice(2 * count, count, replace=False)
    return list(zip(lowers.tolist(), uppers.tolist(), sizes.tolist(), strict=True))


def _height(buffers: Buffers, algorithm: str) -> int:
    offsets = pack_buffers(buffers, algorithm=algorithm)
    return max((at + size for at, (_, _, size) in zip(offsets, buffers, strict=True)), default=0)


class PressureExercise(Exercise):
    """A number that is too high is no lower bound. One that is too low is a weak one."""

    def do_nothing(self, case: Buffers) -> int:
        return 0

    def validity(self, case: Buffers, result: Any) -> str | None:
        is_number = isinstance(result, Integral)
        return None if is_number else f"The answer must be a whole number, but is {result!r}."

    def equivalence(self, case: Buffers, result: int) -> str | None:
        if result <= (peak := peak_load(case)):
            return None
        return f"{result:,} is no lower bound: at most {peak:,} bytes are ever live at once."

    def goal(self, case: Buffers, result: int) -> str | None:
        if result == (peak := peak_load(case)):
            return None
        return f"{result:,} is too low: there is a time at which {peak:,} bytes are live."

    def smaller(self, case: Buffers) -> Iterator[Buffers]:
        return map(list, without_runs(case))


pressure = PressureExercise(
    "memory.pressure",
    cases=[
        _CHAIN,
        _ABOVE_ITS_PRESSURE,
        [(0, 1, 8), (1, 2, 4)],
        [(0, 9, 1), (2, 3, 2), (5, 6, 4)],
        [],
    ],
    generate=lambda random: _random_buffers(random, 12),
    hints=(
        "Add up the sizes of the buffers that are live at one time, as in a column of the table.",
        "A buffer is live at time t if `lower <= t < upper`.",
        "The total rises only when a buffer begins, so it is enough to try each `lower` as t.",
    ),
)


def _greedy_height(buffers: Buffers) -> int:
    """With every size padded, every offset of first fit is aligned."""
    padded = [(lower, upper, align(size, _ALIGNMENT)) for lower, upper, size in buffers]
    return _height(padded, "greedy_by_size")


def _unaligned_buffers(random: np.random.Generator) -> Buffers:
    return [
        (lower, upper, size * _ALIGNMENT - int(random.integers(_ALIGNMENT)))
        for lower, upper, size in _random_buffers(random, 16)
    ]


first_fit = PlannerExercise(
    "memory.first_fit",
    most_bytes=_greedy_height,
    alignment=_ALIGNMENT,
    cases=[
        [(lower, upper, size * 1024) for lower, upper, size in _CHAIN],
        [(0, 1, 100), (1, 2, 30), (0, 2, 200)],
        # The last two fit under the second, and the very last fills its gap exactly.
        [(0, 1, 320), (0, 2, 256), (1, 2, 192), (1, 2, 128)],
    ],
    generate=_unaligned_buffers,
    points=2,
    hints=(
        "Sort the positions of the buffers by size, and not the buffers, so that you can return "
        "the offsets in the order of the list.",
        "Two buffers conflict if each begins before the other ends. Only placed buffers that "
        "conflict are in the way. Use the padded sizes, and every offset will be aligned.",
        "Start at offset 0, and go through those in the way from the lowest up. If the new buffer "
        "would reach past the start of one, move it up to that one's end, but never down.",
    ),
)


def _buffers_that_defeat_greed(random: np.random.Generator) -> Buffers:
    while True:
        buffers = _random_buffers(random, 6)
        if _height(buffers, "greedy_by_size") > peak_load(buffers):
            return buffers


lowest_plan = PlannerExercise(
    "memory.lowest_plan",
    most_bytes=lambda buffers: _height(buffers, "best"),
    cases=[_CHAIN, _ABOVE_ITS_PRESSURE],
    generate=_buffers_that_defeat_greed,
    points=2,
    hints=(
        "Some order of the buffers makes first fit give a best plan.",
        "Seven buffers have only 5,040 orders, and `itertools.permutations` lists them.",
        "Turn your first fit into a function of an order, without the padding. Run it on every "
        "order, and keep the lowest plan. You may stop when one reaches the pressure.",
    ),
)


def _pressure_of(function: GraphFunction) -> int:
    last = last_uses(function)
    return peak_load(
        (position, last[binding.result] + 1, bytes_of(binding.result))
        for position, binding in enumerate(function.bindings)
        if binding.result not in function.results
    )


def _has_order_below(function: GraphFunction, limit: int) -> bool:
    """Whether every binding can be reached in steps that each stay below the limit."""
    values = [each.result for each in function.bindings]
    sizes = [0 if value in function.results else bytes_of(value) for value in values]
    needs = [{values.index(arg) for arg in b.args if arg in values} for b in function.bindings]
    everything = frozenset(range(len(values)))
    seen, waiting = {everything}, [everything]
    while waiting:
        to_do = waiting.pop()
        held = sum(sizes[each] for each in {need for at in to_do for need in needs[at]} - to_do)
        ready = (at for at in to_do if needs[at].isdisjoint(to_do))
        onward = {to_do - {at} for at in ready if held + sizes[at] < limit} - seen
        seen |= onward
        waiting += onward
    return frozenset() in seen


def _no_order_is_better(before: IRModule, after: IRModule) -> str | None:
    old, new = main_of(before), main_of(after)
    if Counter(old.bindings) != Counter(new.bindings):
        return "The bindings are not the same as before, and only their order may change."
    if not _has_order_below(new, reached := _pressure_of(new)):
        return None
    return f"The memory pressure is {reached:,} bytes, and some other order needs less."


def _badly_ordered_network(random: np.random.Generator) -> IRModule:
    while True:
        module = random_network(random, length=10, reach=4)
        if _no_order_is_better(module, module):
            return module


def _fan(widths: list[int]) -> IRModule:
    """Branches that each widen x and narrow it again. All the widening comes first."""
    lines = [f'wide{at} = matmul(x, const("w8x{width}"))' for at, width in enumerate(widths)]
    lines += [f"active{at} = tanh(wide{at})" for at in range(len(widths))]
    lines += [f"top{at} = max(active{at}, axes=1)" for at in range(len(widths))]
    lines.append(f"return {', '.join(f'top{at}' for at in range(len(widths)))}")
    return network(main_text(["x: f32[2, 8]"], lines))


best_order = PassExercise(
    "memory.best_order",
    goal=_no_order_is_better,
    cases=[
        # The branch that is written second must go first.
        network("""
        @graph
        def main(x: f32[2, 8]):
            modest = matmul(x, const("w8x8"))
            hungry = matmul(x, const("w8x32"))
            top = max(hungry, axes=1, keepdims=True)
            return add(modest, top)
        """),
        # It is best to start one branch, do all of the other, and then finish the first.
        network("""
        @graph
        def main(x: f32[2, 8]):
            wide_a = matmul(x, const("w8x32"))
            narrow_a = matmul(wide_a, const("w32x1"))
            a = matmul(narrow_a, const("w1x8"))
            wide_b = matmul(x, const("w8x32"))
            narrow_b = matmul(wide_b, const("w32x1"))
            b = matmul(narrow_b, const("w1x8"))
            return add(a, b)
        """),
        _fan([4, 32, 8, 16, 2]),
    ],
    generate=_badly_ordered_network,
    generated=6,
    points=3,
    hints=(
        "Build the order one binding at a time. A binding is ready when all the values that it "
        "reads have been made. Trying each ready one in turn is right, but repeats much work.",
        "Which values are live depends only on the set of bindings that have run, and not on "
        "their order. There are far fewer such sets than there are orders.",
        "For each set of k bindings, keep only the order that reaches it with the lowest peak. "
        "Extend each by every ready binding, to get the sets of k + 1: dynamic programming.",
    ),
)
