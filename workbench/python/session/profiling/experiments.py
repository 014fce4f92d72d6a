"""Measurements that take a while. Each is `Work`: it says what it is doing, and can be stopped."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tensorglass.compiler.driver.checking.work import Work
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.hooks import find_hook
from tensorglass.runtime.profiling import Profile
from tensorglass.runtime.profiling.agreement import agreement
from tensorglass.runtime.profiling.ceilings import ceilings
from tensorglass.runtime.profiling.comparison import Comparison, compare_profiles
from tensorglass.runtime.profiling.sampler import MOST_RUNS, Sampler
from tensorglass.runtime.profiling.tables import Table, Tabular, duration
from tensorglass.runtime.vm import VirtualMachine

Setup = tuple[VirtualMachine, Sequence[object]]  # a machine, and the arguments of its "main"

_REFRESH_SECONDS = 0.4
_FEWEST_TURNS = 3
_FEWEST_PAIRS = 20  # enough for an interval of each part, even among thousands
_SETTLE_SECONDS = 0.002  # until the workers of another pool have stopped spinning


@dataclass(frozen=True, repr=False)
class Sweep(Tabular):
    """A profile for each value of something that was varied."""

    varied: str
    values: tuple[int, ...]
    profiles: tuple[Profile, ...]

    def as_table(self) -> Table:
        first = self.profiles[0].latency_us
        lines = [
            (str(value), duration(each.latency_us), f"{each.latency_us / first:.2f}")
            for value, each in zip(self.values, self.profiles, strict=True)
        ]
        return Table((self.varied, "Median latency", "Relative to the first"), lines, (0, 1, 2))

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the latency against the value with matplotlib."""
        return find_hook("sweep.plot")(self, ax)


def warming_up(setups: Sequence[Setup]) -> Work[list[Sampler]]:
    samplers = []
    for vm, inputs in setups:
        yield "warming up"
        samplers.append(vm.sampler("main", *inputs))
    return samplers


def taking_turns(
    samplers: Sequence[Sampler], seconds: float, fewest: int = _FEWEST_TURNS
) -> Iterator[str]:
    """Each round has its own order, so that none always finds the caches as another left them."""
    deadline, rounds = time.monotonic() + seconds, 0
    shares_threads = len({each.vm.threads for each in samplers}) == 1
    most = MOST_RUNS if seconds < float("inf") else seconds
    while rounds < fewest or (time.monotonic() < deadline and rounds < most):
        for sampler in random.Random(rounds).sample(samplers, len(samplers)):
            yield f"run {rounds + 1:,}"
            if not shares_threads:
                time.sleep(_SETTLE_SECONDS)
            sampler.take()
        rounds += 1


def profiling(
    setup: Setup,
    seconds: float,
    expected: object = None,
    show: Callable[[Profile], None] | None = None,
) -> Work[Profile]:
    """`show` is given the profile so far, a few times a second."""
    [sampler] = yield from warming_up([setup])
    outputs = None if expected is None else agreement(sampler.result, expected)
    yield "measuring the ceilings"
    known: dict[str, Any] = {"ceilings": ceilings(sampler.vm.threads), "outputs": outputs}
    due = time.monotonic()
    for activity in taking_turns([sampler], seconds):
        if show and sampler.count and time.monotonic() >= due:
            show(replace(sampler.profile(), **known))
            due = time.monotonic() + _REFRESH_SECONDS
        yield activity
    return replace(sampler.profile(), **known)


def comparing(before: Setup, after: Setup, seconds: float) -> Work[Comparison]:
    old, new = yield from warming_up([before, after])
    yield from taking_turns([old, new], seconds, _FEWEST_PAIRS)
    comparison = compare_profiles(old.profile(), new.profile(), is_interleaved=True)
    try:
        return replace(comparison, outputs=agreement(new.result, old.result))
    except BadValueError:
        return comparison  # An edit may change the shapes of the results.


def sweeping(
    varied: str, values: Sequence[int], set_up: Callable[[int], Setup], seconds: float
) -> Work[Sweep]:
    setups = []
    for value in values:
        yield f"preparing {varied} = {value}"
        setups.append(set_up(value))
    samplers = yield from warming_up(setups)
    yield from taking_turns(samplers, seconds)
    return Sweep(varied, tuple(values), tuple(each.profile() for each in samplers))
