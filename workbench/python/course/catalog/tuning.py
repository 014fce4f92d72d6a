"""Lesson 13: auto-tuning. Costs are modelled or simulated, and answers are judged by counts."""

from functools import lru_cache
from numbers import Integral
from random import Random
from typing import Any, NamedTuple

import numpy as np

from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.strategies.knobs import Config, InstantiationError
from tensorglass.compiler.text.parser import parse
from tensorglass.compiler.tuning.tasks import template
from tensorglass.runtime.core.errors import BadValueError, OutOfRangeError
from tensorglass.workbench.course.base import Exercise
from tensorglass.workbench.course.catalog.budget import Budget
from tensorglass.workbench.course.catalog.loop_counts import step_of, why_not_a_tile
from tensorglass.workbench.course.catalog.modelled_costs import SPACE, Machine, modelled_cycles

_TARGET = "cpu -arch=x86-64-v3"  # for a template that asks its target for the 8 lanes
_MOST_CONFIGS = 24
_PLAIN = Schedule(
    parse("""
@kernel
def matmul(a: f32[840, 64], b: f32[64, 960], c: Out[f32[840, 960]]):
    for i in range(840):
        for j in range(960):
            c[i, j] = 0.0
            for k in range(64):
                c[i, j] = c[i, j] + a[i, k] * b[k, j]
""").kernels[0]
)

Accepted = list[tuple[Config, Schedule]]


class _TileSpace(Exercise):
    """A case is a number of registers, and a result is every config that is not rejected."""

    def attempt(self, answer: Any, case: int) -> Accepted:
        tile = template("tile")(lambda knobs, registers: answer(knobs, _PLAIN, registers))
        task = tile.task(case, target=_TARGET)
        if task.space.size > _MOST_CONFIGS:
            raise BadValueError(f"{task.space} is too large.", remedy=f"Keep to {_MOST_CONFIGS}.")
        accepted, reason = [], ""
        for index in range(task.space.size):
            try:
                accepted.append((task.space[index], task.instantiate(task.space[index])[0]))
            except InstantiationError as refusal:
                reason = refusal.cause
        if not accepted:
            raise BadValueError(f"Every config is rejected, the last because: {reason}")
        return accepted

    def do_nothing(self, case: int) -> Accepted:
        return [({}, _PLAIN)]

    def validity(self, case: int, result: Accepted) -> str | None:
        # Steps keep the meaning, so nothing needs to run.
        if any(schedule.start != _PLAIN.start for _, schedule in result):
            return "Each schedule must start from the one that was given."
        return None

    def goal(self, case: int, result: Accepted) -> str | None:
        steps = [step_of(schedule.kernel) for _, schedule in result]
        for (config, schedule), step in zip(result, steps, strict=True):
            if fault := why_not_a_tile(schedule.kernel, step, case):
                return f"In the config {config}: {fault}"
        best = min(step.loads_per_multiply_add for step in steps)
        tiles = ((rows, vectors) for rows in range(1, case) for vectors in range(1, case))
        possible = min((r + v) / (r * v) for r, v in tiles if r * v + v + 1 <= case)
        if best > possible:
            return (
                f"The best config has {best:.3f} loads for each multiply-add, "
                f"and {case} registers allow {possible:.3f}."
            )
        return None

    def describe(self, case: int, result: Any) -> dict[str, str]:
        configs = "\n".join(str(config) for config, _ in result or ())
        return {"Registers": str(case)} | ({"Configs not rejected": configs} if result else {})


tile_space = _TileSpace(
    "tuning.tile_space",
    cases=[8, 16, 32],
    generate=lambda random: int(random.integers(9, 32)),
    generated=3,
    points=2,
    hints=(
        "Powers of two are not enough. Work out the best tile for 16 registers by hand.",
        "The values of a knob may depend on `registers`, and a size need not be a knob at all.",
        "For a given width, more rows always load less. Make the width a knob, and compute the "
        "most rows that fit.",
    ),
)

_TRIALS, _NEAR_THE_BEST = 200, 1.05
_costs_on = lru_cache(maxsize=1)(modelled_cycles)


class _Search(Exercise):
    """A result is the index that the answer chose, and the trials that it took."""

    def attempt(self, answer: Any, case: Machine) -> tuple[Any, int]:
        costs, budget = _costs_on(case), Budget(_TRIALS)

        def measure(index: int) -> float:
            if not _is_below(index, SPACE.size):
                remedy = f"Give an index from 0 to {SPACE.size - 1}."
                raise OutOfRangeError(f"There is no config {index!r}.", remedy=remedy)
            return float(costs[index])

        return answer(SPACE, budget.charging(measure)), budget.spent

    def do_nothing(self, case: Machine) -> tuple[int, int]:
        return 0, 0

    def validity(self, case: Machine, result: tuple[Any, int]) -> str | None:
        if not _is_below(result[0], SPACE.size):
            return f"The answer must be the index of a config, but is {result[0]!r}."
        return None

    def equivalence(self, case: Machine, result: tuple[int, int]) -> str | None:
        if np.isinf(_costs_on(case)[result[0]]):
            return f"The config {SPACE[result[0]]} fails: its tile does not fit in the registers."
        return None

    def goal(self, case: Machine, result: tuple[int, int]) -> str | None:
        (index, trials), costs = result, _costs_on(case)
        if costs[index] > _NEAR_THE_BEST * costs.min():
            return (
                f"After {trials} trials, the modelled cost is {costs[index] / costs.min() - 1:.1%} "
                f"above the best, and {np.sum(costs < costs[index]):,} configs are cheaper."
            )
        return None

    def describe(self, case: Machine, result: Any) -> dict[str, str]:
        chosen = {"Your config": str(SPACE[result[0]])} if result else {}
        return {"Made-up machine": repr(case), **chosen}


def _is_below(number: object, count: int) -> bool:
    return isinstance(number, Integral) and 0 <= int(number) < count


def _random_machine(random: np.random.Generator) -> Machine:
    registers, cache_kib = random.choice([16, 24, 32]), random.choice([16, 32, 64])
    return Machine(int(registers), int(cache_kib), *random.integers(40, 400, 2).tolist())


search = _Search(
    "tuning.search",
    cases=[Machine(16, 32, 384, 384), Machine(32, 64, 50, 120), Machine(24, 16, 197, 200)],
    generate=_random_machine,
    generated=5,
    points=3,
    hints=(
        "Change one knob at a time, and remember each cost, so that you never pay for it twice.",
        "The best value of one knob changes when another does, so go round more than once.",
        "Rows and vectors share the registers, so one at a time gets stuck. There are only 60 "
        "pairs of them: try them all, with good values for the other knobs.",
    ),
)


class Final(NamedTuple):
    finalists: int
    seed: int


_CONTESTS, _LEAST_WINS = 200, 140
_CALLS_EACH = 10
_GAP, _NOISE = 0.01, 0.05  # from one finalist to the next, and of one measurement


class _TrueWinner(Exercise):
    """A result has, for each contest, the true rank of the finalist that the answer chose."""

    def attempt(self, answer: Any, case: Final) -> list[int]:
        random = Random(case.seed)
        return [_contest(answer, case.finalists, random) for _ in range(_CONTESTS)]

    def do_nothing(self, case: Final) -> list[int]:
        return self.attempt(lambda count, measure, budget: 0, case)

    def goal(self, case: Final, result: list[int]) -> str | None:
        if (wins := result.count(0)) < _LEAST_WINS:
            return (
                f"The truly fastest of {case.finalists} was chosen in {wins} of {_CONTESTS} "
                f"simulated contests, and {_LEAST_WINS} are needed."
            )
        return None

    def describe(self, case: Final, result: Any) -> dict[str, str]:
        lines = [f"Place {x + 1}: {result.count(x)} times" for x in sorted(set(result or ()))]
        return {"The true places of your choices": "\n".join(lines)} if lines else {}


def _contest(answer: Any, count: int, random: Random) -> int:
    ranks = random.sample(range(count), count)

    def rank_of(number: Any) -> int:
        if not _is_below(number, count):
            remedy = f"They are numbered from 0 to {count - 1}."
            raise OutOfRangeError(f"There is no finalist {number!r}.", remedy=remedy)
        return ranks[int(number)]

    def measure(number: int) -> float:
        return random.gauss(1 + _GAP * rank_of(number), _NOISE)

    budget = Budget(_CALLS_EACH * count)
    return rank_of(answer(count, budget.charging(measure), budget.calls))


true_winner = _TrueWinner(
    "tuning.true_winner",
    cases=[Final(32, 0), Final(45, 1)],
    generate=lambda random: Final(int(random.integers(32, 50)), int(random.integers(2**32))),
    generated=1,
    points=3,
    hints=(
        "After one measurement each, many finalists are already too far behind to win.",
        "Work in rounds. After each, drop the slower half, and keep the others' earlier times.",
        "Give each round an equal share of the budget, so the last two are measured many times.",
    ),
)
