"""Lesson 11: profiling and the roofline. Every machine and every time here is made up."""

from collections import Counter
from collections.abc import Iterator
from numbers import Integral
from random import Random
from typing import Any, NamedTuple

import numpy as np

from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.ir.flops import count_flops
from tensorglass.compiler.text.parser import parse
from tensorglass.runtime.core.dtypes import size_in_bytes
from tensorglass.runtime.profiling.ceilings import Ceilings
from tensorglass.runtime.profiling.comparison import UNCLEAR
from tensorglass.runtime.profiling.losses import find_losses
from tensorglass.runtime.profiling.rows import Row
from tensorglass.workbench.course.base import Exercise
from tensorglass.workbench.course.catalog.budget import Budget
from tensorglass.workbench.course.kinds.programs import without_runs


class Call(NamedTuple):
    name: str
    duration_us: float
    flops: int
    bytes: int


class MadeUpProfile(NamedTuple):
    rows: tuple[Call, ...]
    peak: float
    bandwidth: float


class _LargestLoss(Exercise):
    """The reference is the profiler's own ranking."""

    def attempt(self, answer: Any, case: MadeUpProfile) -> Any:
        return answer(list(case.rows), case.peak, case.bandwidth)

    def do_nothing(self, case: MadeUpProfile) -> str:
        return max(case.rows, key=lambda row: row.duration_us).name

    def validity(self, case: MadeUpProfile, result: Any) -> str | None:
        if not isinstance(result, str) or result not in _lost_us(case):
            return f"The answer must be the name of one of the kernels, but is {result!r}."
        return None

    def goal(self, case: MadeUpProfile, result: str) -> str | None:
        lost = _lost_us(case)
        worst = max(lost, key=lost.__getitem__)
        if lost[result] < 0.999 * lost[worst]:
            return f"{result} could save {lost[result]:,.0f} µs, but {worst} {lost[worst]:,.0f} µs."
        return None

    def smaller(self, case: MadeUpProfile) -> Iterator[MadeUpProfile]:
        return (case._replace(rows=tuple(rows)) for rows in without_runs(case.rows))

    def describe(self, case: MadeUpProfile, result: Any) -> dict[str, str]:
        machine = f"{case.peak / 1e9:g} GFLOP/s, {case.bandwidth / 1e9:g} GB/s"
        return {"Made-up machine": machine, "Rows": "\n".join(map(repr, case.rows))}


def _lost_us(profile: MadeUpProfile) -> dict[str, float]:
    rows = [
        Row(name, "kernel", "cpu:0", time, flops, moved, "", (), executed_flops=flops)
        for name, time, flops, moved in profile.rows
    ]
    losses = find_losses(rows, Ceilings(1, profile.peak, ((0, profile.bandwidth),)))
    return {each.group.name: each.lost_us for each in losses}


def _random_profile(random: np.random.Generator) -> MadeUpProfile:
    peak, bandwidth = 1e9 * int(random.integers(40, 200)), 1e9 * int(random.integers(8, 40))
    rows = []
    for name in ("conv", "matmul", "softmax", "transpose", "add"):
        is_heavy = name in ("conv", "matmul")
        floor_us = random.uniform(300, 900) if is_heavy else random.uniform(10, 100)
        duration_us = floor_us * (random.uniform(1.02, 1.3) if is_heavy else random.uniform(1.2, 5))
        other_us = floor_us * random.uniform(0.02, 0.6)  # the term that does not set the floor
        compute_us, memory_us = (floor_us, other_us) if is_heavy else (other_us, floor_us)
        counts = round(compute_us * peak / 1e6), round(memory_us * bandwidth / 1e6)
        rows += [Call(name, round(duration_us, 1), *counts)] * int(random.integers(1, 5))
    return MadeUpProfile(tuple(rows[at] for at in random.permutation(len(rows))), peak, bandwidth)


_PRODUCT = Call("matmul", 900, 85_000_000, 2_000_000)
_TRANSPOSE = Call("transpose", 200, 0, 800_000)

largest_loss = _LargestLoss(
    "profiling.largest_loss",
    cases=[
        MadeUpProfile((_PRODUCT, _TRANSPOSE), 100e9, 20e9),
        MadeUpProfile((_PRODUCT, _TRANSPOSE, Call("add", 20, 1000, 12_000)), 100e9, 20e9),
        MadeUpProfile((_PRODUCT, *[Call("add", 90, 100_000, 1_200_000)] * 3), 100e9, 20e9),
    ],
    generate=_random_profile,
    points=2,
    hints=(
        "What a call can save is its time minus its floor.",
        "The floor is the larger of two times. They are in seconds, and durations in microseconds.",
        "Add up the savings of all the calls that have the same name, and then take the largest.",
    ),
)

Layer = tuple[int, int, int]  # inputs, outputs and the ridge point

_LAYER = parse("""
@kernel
def layer(x: f32[n, inputs], w: f32[inputs, outputs], y: Out[f32[n, outputs]]):
    for i in range(n):
        for j in range(outputs):
            y[i, j] = 0.0
            for k in range(inputs):
                y[i, j] = y[i, j] + x[i, k] * w[k, j]
""").kernels[0]
_HUGE_BATCH = 10**10


class _RidgeBatch(Exercise):
    """It tries the answer, and the batch below it, on the compiler's counts of a real kernel."""

    def attempt(self, answer: Any, case: Layer) -> Any:
        return answer(*case)

    def do_nothing(self, case: Layer) -> int:
        return 1

    def validity(self, case: Layer, result: Any) -> str | None:
        if result is None or (isinstance(result, Integral) and int(result) >= 1):
            return None
        return f"The answer must be a whole number from 1 up, or None, but is {result!r}."

    def equivalence(self, case: Layer, result: int | None) -> str | None:
        if result is None or _reaches_ridge(case, result):
            return None
        flops, moved = _counts(case, result)
        return f"A batch of {result:,} has {flops / moved:.6g} FLOP a byte, short of {case[2]}."

    def goal(self, case: Layer, result: int | None) -> str | None:
        if result is None:
            is_reached = _reaches_ridge(case, _HUGE_BATCH)
            return "A large enough batch does reach the ridge." if is_reached else None
        if _reaches_ridge(case, result - 1):
            return (
                f"{result:,} is not the smallest: a batch of {result - 1:,} reaches the ridge too."
            )
        return None

    def describe(self, case: Layer, result: Any) -> dict[str, str]:
        return {"Layer": "inputs = {}, outputs = {}, ridge = {}".format(*case)}


def _counts(layer: Layer, batch: int) -> tuple[int, int]:
    given = {"n": int(batch), "inputs": layer[0], "outputs": layer[1]}
    sizes = {var: given[var.name] for var in _LAYER.sizes}
    moved = sum(evaluate_dim(x.size, sizes) * size_in_bytes(x.dtype) for x in _LAYER.params)
    return evaluate_dim(count_flops(_LAYER), sizes), moved


def _reaches_ridge(layer: Layer, batch: int) -> bool:
    flops, moved = _counts(layer, batch)
    return flops >= layer[2] * moved


ridge_batch = _RidgeBatch(
    "profiling.ridge_batch",
    cases=[(512, 1024, 5), (64, 64, 8), (16, 16, 5), (41, 41, 10), (32, 32, 8)],
    generate=lambda random: tuple(random.integers([4, 4, 1], [300, 300, 30]).tolist()),
    points=2,
    hints=(
        "Write the operations and the bytes as formulas in n. The input and the result count too.",
        "operations >= ridge * bytes is a linear inequality in n. Collect n on one side.",
        "If the factor of n is not positive there is no answer. Otherwise divide, and round up.",
    ),
)


class Experiment(NamedTuple):
    ratio: float  # the new program's true time over the old one's
    seed: int


_VERDICTS = ("faster", "slower", UNCLEAR)
_REPLAYS, _RUNS = 20, 120
_JITTER, _DRIFT, _INTERRUPTIONS = 0.015, 0.004, 0.06


class _NoisyMachine:
    def __init__(self, random: Random) -> None:
        self.random, self.pace = random, 1.0
        self.drift = random.uniform(1 - _DRIFT, 1 + _DRIFT)

    def run(self, seconds: float) -> float:
        self.pace *= self.drift
        is_interrupted = self.random.random() < _INTERRUPTIONS
        delay = self.random.uniform(2, 20) if is_interrupted else 1
        return seconds * self.pace * delay * self.random.gauss(1, _JITTER)


class _Verdict(Exercise):
    def attempt(self, answer: Any, case: Experiment) -> list[Any]:
        random = Random(case.seed)

        def replay() -> Any:
            run = Budget(_RUNS).charging(_NoisyMachine(random).run)
            return answer(lambda: run(1e-3), lambda: run(1e-3 * case.ratio))

        return [replay() for _ in range(_REPLAYS)]

    def do_nothing(self, case: Experiment) -> list[str]:
        return [UNCLEAR] * _REPLAYS

    def validity(self, case: Experiment, result: list[Any]) -> str | None:
        for each in result:
            if not isinstance(each, str) or each not in _VERDICTS:
                return f"The answer must be one of {_VERDICTS}, but is {each!r}."
        return None

    def equivalence(self, case: Experiment, result: list[str]) -> str | None:
        if false := [each for each in result if each not in (UNCLEAR, _truth(case))]:
            return f"{len(false)} of {_REPLAYS} verdicts claim what is not so. {_fact(case)}"
        return None

    def goal(self, case: Experiment, result: list[str]) -> str | None:
        if missed := _REPLAYS - result.count(_truth(case)):
            return f"{missed} of {_REPLAYS} verdicts miss a real difference. {_fact(case)}"
        return None

    def describe(self, case: Experiment, result: Any) -> dict[str, str]:
        tally = Counter(map(str, result or ()))
        lines = "\n".join(f"{count} times {each!r}" for each, count in tally.items())
        return {"Your verdicts": lines} if tally else {}


def _truth(case: Experiment) -> str:
    return UNCLEAR if abs(case.ratio - 1) < 0.01 else "faster" if case.ratio < 1 else "slower"


def _fact(case: Experiment) -> str:
    return f"In the simulation, the new program takes {case.ratio:g} times as long as the old."


def _random_experiment(random: np.random.Generator) -> Experiment:
    ratios = [0.7, 0.9, 0.92, 0.995, 1, 1.005, 1.08, 1.1, 1.5]
    return Experiment(float(random.choice(ratios)), int(random.integers(2**32)))


verdict = _Verdict(
    "profiling.verdict",
    cases=[Experiment(ratio, seed) for seed, ratio in enumerate([0.92, 1, 1.08, 1.005])],
    generate=_random_experiment,
    generated=6,
    points=3,
    hints=(
        "The drift cancels only between two runs that are close together in time.",
        "Take the ratio within each pair. A mean of those is ruined by one interruption.",
        "Sort the ratios of 60 pairs. Report a change only if the middle ones are all beyond 2%.",
    ),
)
