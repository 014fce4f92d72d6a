"""What has been measured of a session's branches, and the one measurement that is under way."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorglass.compiler.driver.checking.work import Work
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.stopping import stop_if_asked
from tensorglass.runtime.profiling import Profile
from tensorglass.runtime.profiling.comparison import Comparison
from tensorglass.runtime.profiling.instruments import combine
from tensorglass.runtime.vm import VirtualMachine
from tensorglass.runtime.vm.machine import self_contained
from tensorglass.runtime.vm.options import thread_count
from tensorglass.workbench.session.profiling import experiments
from tensorglass.workbench.session.profiling.background import Background
from tensorglass.workbench.session.profiling.experiments import Setup, Sweep
from tensorglass.workbench.session.profiling.sizes import main_function, resized, sizes_to_try
from tensorglass.workbench.session.profiling.values import Statistics, Values
from tensorglass.workbench.session.random_inputs import random_inputs
from tensorglass.workbench.session.session import Session

THREADS = "threads"


def desk_of(session: Session) -> "Desk":
    return session.remember("profiling", lambda: Desk(session))


def machine_for(trace: Trace, threads: int | None) -> VirtualMachine:
    if not trace.has_code:
        cause = "This branch has not compiled to the end, so there is nothing to run."
        raise BadValueError(cause, remedy="Choose another branch.")
    return self_contained(trace.executable, threads)


def _shape(value: object) -> object:
    return getattr(value, "shape", None)


class Desk:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.inputs: Sequence[Any] | None = None  # the user's own, for every branch
        self.expected: object = None
        self.threads = thread_count(None)
        self.profiles: dict[int, Profile] = {}
        self.sweeps: dict[int, Sweep] = {}
        self.values: dict[int, list[Statistics]] = {}
        self.comparisons: dict[tuple[int, int], Comparison] = {}
        self.task: Background | None = None
        self._is_announced = True

    def use(self, inputs: Sequence[Any]) -> None:
        """Keep copies. Measurements at other shapes could be taken for the new ones, so they go."""
        if self.inputs is None or list(map(_shape, inputs)) != list(map(_shape, self.inputs)):
            for measured in (self.profiles, self.sweeps, self.values, self.comparisons):
                measured.clear()
        self.inputs = [each.copy() if isinstance(each, np.ndarray) else each for each in inputs]

    @property
    def is_running(self) -> bool:
        return self.task is not None and self.task.is_running

    def start(self, title: str, work: Iterator[str]) -> None:
        self.task, self._is_announced = Background(title, work), False
        self.session.note_measurement()

    def announce_end(self) -> None:
        """The task's own thread must not speak to the views, so whoever looks next does."""
        if not self._is_announced and not self.is_running:
            self._is_announced = True
            self.session.note_measurement()

    def set_up(self, branch: int, threads: int | None = None) -> Setup:
        vm = machine_for(self.session.trace(branch), threads or self.threads)
        return vm, random_inputs(vm, {}, seed=0)[0] if self.inputs is None else self.inputs

    def profiling(self, branch: int, seconds: float) -> Work[None]:
        """The branch's profile is kept up to date meanwhile. `seconds` may be infinite."""
        passes = tuple((step.name, step.seconds) for step in self.session.trace(branch).steps)

        def keep(profile: Profile) -> None:
            self.profiles[branch] = replace(profile, passes=passes)

        keep((yield from experiments.profiling(self.set_up(branch), seconds, self.expected, keep)))

    def comparing(self, before: int, after: int, seconds: float) -> Work[None]:
        setups = self.set_up(before), self.set_up(after)
        self.comparisons[before, after] = yield from experiments.comparing(*setups, seconds)

    def sweeping(self, branch: int, varied: str, seconds: float) -> Work[None]:
        """Vary the threads, or a symbolic size. The inputs are then cut short or repeated."""
        vm, inputs = self.set_up(branch)
        if varied == THREADS:
            most = max(thread_count(None), self.threads, 2)
            values = sorted({min(2**power, most) for power in range(most.bit_length() + 1)})
            work = experiments.sweeping(varied, values, lambda n: self.set_up(branch, n), seconds)
        else:
            main = main_function(vm.executable)
            values = sizes_to_try(main, inputs, varied)
            work = experiments.sweeping(
                varied, values, lambda n: (vm, resized(main, inputs, varied, n)), seconds
            )
        self.sweeps[branch] = yield from work

    def checking_values(self, branch: int) -> Work[None]:
        vm, inputs = self.set_up(branch)
        values = Values(vm, self.session.trace(branch))
        self.values[branch] = values.records  # which the view shows as they come
        vm.set_instrument(combine(stop_if_asked, values))
        yield "interpreting each kernel"
        vm["main"](*inputs)
