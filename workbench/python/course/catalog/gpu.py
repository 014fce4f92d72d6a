"""The exercises of lesson 12: GPU kernels, on the simulator."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from math import prod
from numbers import Integral
from typing import Any

import numpy as np

from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.driver.checking.cases import Case
from tensorglass.compiler.driver.gpu_checking.check import check_gpu
from tensorglass.compiler.driver.gpu_checking.events import Events
from tensorglass.compiler.driver.gpu_checking.report import KernelReport
from tensorglass.compiler.driver.gpu_checking.traffic import BANK_BYTES, shared_cost
from tensorglass.compiler.ir.gpu import has_bound_loops
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.executable.gpu import WARP_SIZE
from tensorglass.workbench.course.base import Exercise
from tensorglass.workbench.course.catalog.simulated import (
    KernelExercise,
    bank_conflicts,
    small_blocks,
    wasted_sectors,
)
from tensorglass.workbench.course.kinds.programs import without_runs
from tensorglass.workbench.course.kinds.schedules import ScheduleExercise

MOST_ACCESSES = 40  # of one thread, in a sum of up to 1,024 numbers


class _BankPasses(Exercise):
    """A case is the word that each lane reads. The simulator's own count is the reference."""

    def do_nothing(self, case: list[int]) -> int:
        return 1

    def validity(self, case: list[int], result: Any) -> str | None:
        is_count = isinstance(result, Integral) and not isinstance(result, bool)
        return None if is_count else f"The answer must return a whole number, not {result!r}."

    def equivalence(self, case: list[int], result: int) -> str | None:
        if result < _passes(case):
            return f"{result} is too few: the simulator counts {_passes(case)}."
        return None

    def goal(self, case: list[int], result: int) -> str | None:
        if result > _passes(case):
            return f"{result} is more than it takes: the simulator counts {_passes(case)}."
        return None

    def smaller(self, case: list[int]) -> Iterator[list[int]]:
        return map(list, without_runs(case))

    def describe(self, case: list[int], result: Any) -> dict[str, str]:
        return {"The word that each lane reads": str(case)}


def _passes(words: list[int]) -> int:
    zeros, lanes = np.zeros(len(words), np.int64), np.arange(len(words))
    request = Events(
        site=zeros, block=zeros, thread=lanes, element=np.array(words), step=zeros, phase=zeros
    )
    return shared_cost(request, BANK_BYTES, width=1).transactions


def _random_words(random: np.random.Generator) -> list[int]:
    lanes, stride = random.integers(8, WARP_SIZE + 1), random.choice([1, 2, 8, 12, 32, 33])
    return [int(stride * each) for each in random.integers(0, 40, lanes)]


bank_passes = _BankPasses(
    "gpu.bank_passes",
    cases=[
        *([lane * stride for lane in range(WARP_SIZE)] for stride in (1, 2, 32, 33, 0)),
        [lane % 2 * 32 for lane in range(WARP_SIZE)],
    ],
    generate=_random_words,
    hints=(
        "Each bank delivers one word in a pass, so the busiest bank decides.",
        "Word w is in bank w % 32. What happens when two lanes want the very same word?",
        "Drop the repeated words with set(words). Then count how many are left in each bank.",
    ),
)


class _Binding(ScheduleExercise):
    def goal(self, case: Case, result: Schedule) -> str | None:
        if any(step.primitive == "spread" for step in result.steps):
            return "The step spread does the exercise for you. Use bind."
        return super().goal(case, result)


def _is_coalesced(before: Kernel, after: Kernel) -> str | None:
    if not has_bound_loops(after.body):
        return "No loop is bound to blocks or threads."
    x = np.ones([evaluate_dim(size, {}) for size in before.inputs[0].shape], np.float32)
    [counts] = check_gpu(after, x).kernels.values()
    threads = sum(prod(launch.grid) * prod(launch.block) for launch in counts.launches)
    if threads < x.size:
        return f"There are only {threads:,} threads for {x.size:,} elements."
    return small_blocks(counts) or wasted_sectors(counts.accesses, x, x)


def _elementwise(rows: int, columns: int, are_rows_outside: bool) -> str:
    loops = [f"for i in range({rows}):", f"for j in range({columns}):"]
    outer, inner = loops if are_rows_outside else reversed(loops)
    return f"""
        @kernel
        def scale(x: f32[{rows}, {columns}], y: Out[f32[{rows}, {columns}]]):
            {outer}
                {inner}
                    y[i, j] = x[i, j] * 2.0 + 1.0
    """


def _random_elementwise(random: np.random.Generator) -> str:
    return _elementwise(
        int(random.integers(5, 40)), int(random.integers(9, 90)), random.random() < 0.5
    )


coalesce = _Binding(
    "gpu.coalesce",
    cases=[
        _elementwise(4, 64, True),
        _elementwise(8, 32, False),
        _elementwise(6, 50, True),
        _elementwise(40, 3, True),
        _elementwise(2, 1500, True),
    ],
    generate=_random_elementwise,
    generated=1,
    goal=_is_coalesced,
    target="gpusim",
    points=2,
    hints=(
        "Neighbouring threads must take neighbouring elements, whichever loop is outside.",
        "Rows do not matter to this kernel. The matrix is one long run of elements.",
        "Reorder to i, j, and fuse the two. Then split and bind, as in section 1.",
    ),
)


def _turns_without_waste(x: Array, counts: KernelReport) -> str | None:
    return small_blocks(counts) or wasted_sectors(counts.accesses, x, x) or bank_conflicts(counts)


def _random_image(random: np.random.Generator) -> tuple[int, int]:
    return 8 * int(random.integers(1, 10)), 8 * int(random.integers(1, 10))


quarter_turn = KernelExercise(
    "gpu.quarter_turn",
    cases=[(32, 32), (64, 32), (40, 72)],
    generate=_random_image,
    generated=1,
    reference=np.rot90,
    goal=_turns_without_waste,
    points=3,
    hints=(
        "A quarter turn is a transpose whose rows are stored from the last to the first.",
        "Start from the tiled kernel of section 3, with the padding of section 4. "
        "Round the number of blocks up.",
        "Guard the load and the store, each by the row and the column of x that it handles. "
        "The two guards differ, because tx and ty swap roles. The barrier needs none.",
    ),
)


def _sums_as_a_tree(x: Array, counts: KernelReport) -> str | None:
    by_thread = Counter(thread for each in counts.accesses for thread, _ in each.touches)
    [(thread, busiest)] = by_thread.most_common(1)
    if busiest > MOST_ACCESSES:
        return f"Thread {thread} makes {busiest:,} accesses, but {MOST_ACCESSES} is the limit."
    loads = [each for each in counts.accesses if not each.is_write]
    return wasted_sectors(loads, x) or bank_conflicts(counts)


def _random_rows(random: np.random.Generator) -> tuple[int, int]:
    return int(random.integers(1, 4)), 8 * int(random.integers(6, 129))


row_sums = KernelExercise(
    "gpu.row_sums",
    cases=[(2, 64), (2, 72), (3, 1024)],
    generate=_random_rows,
    generated=1,
    reference=partial(np.sum, axis=1),
    goal=_sums_as_a_tree,
    points=4,
    hints=(
        "Give each row a block. Let its threads copy the row into shared memory, and add there.",
        "If thread t adds the elements 2t and 2t + 1, the lanes are 2 words apart, and in the "
        "next round 4. Choose pairs so that neighbouring threads use neighbouring words.",
        "With n numbers left, keep (n + 1) // 2 of them: thread t adds element t + kept to "
        "element t, for each t below n - kept. Put a barrier after each round.",
    ),
)
