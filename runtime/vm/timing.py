"""Timing a function, for `VirtualMachine.time_evaluator`."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from time import perf_counter

from tensorglass.runtime.core.errors import BadValueError


@dataclass(frozen=True)
class Timing:
    """`results` holds, for each repeat, the average seconds of one call."""

    results: tuple[float, ...]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.results)

    @property
    def median(self) -> float:
        return statistics.median(self.results)

    @property
    def min(self) -> float:
        return min(self.results)

    @property
    def max(self) -> float:
        return max(self.results)

    @property
    def std(self) -> float:
        return statistics.pstdev(self.results)

    def __str__(self) -> str:
        names = ("mean", "median", "min", "max", "std")
        return ", ".join(f"{name} {getattr(self, name) * 1000:.4g} ms" for name in names)


def make_timer(
    function: Callable[..., object],
    number: int,
    repeat: int,
    min_repeat_ms: float,
    wait: Callable[[], None],
) -> Callable[..., Timing]:
    for name, count in (("number", number), ("repeat", repeat)):
        if not isinstance(count, Integral) or count < 1:
            raise BadValueError(f"{name} must be a whole number from 1 up, but is {count!r}.")
    if not isinstance(min_repeat_ms, Real) or not 0 <= min_repeat_ms < math.inf:
        raise BadValueError(f"min_repeat_ms must be a number from 0 up, but is {min_repeat_ms!r}.")
    shortest = min_repeat_ms / 1000

    def timer(*arrays: object, **arrays_by_name: object) -> Timing:
        function(*arrays, **arrays_by_name)
        wait()
        calls, results = number, list[float]()
        while len(results) < repeat:
            start = perf_counter()
            for _ in range(calls):
                function(*arrays, **arrays_by_name)
            wait()
            seconds = perf_counter() - start
            if seconds >= shortest:
                results.append(seconds / calls)
            else:  # Aim a little past the mark, so that the next try is seldom too short again.
                calls = math.ceil(calls * 1.2 * shortest / max(seconds, 1e-6))
        return Timing(tuple(results))

    return timer
