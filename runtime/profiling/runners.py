"""Two ways to run a function while timing each call, and to run it plainly in between."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from time import perf_counter_ns
from typing import Any, NamedTuple

import numpy as np

from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.cpu.call_table import ABSOLUTE, KernelCall, Slot, encode_table
from tensorglass.runtime.cpu.kernels import Words
from tensorglass.runtime.profiling.instruments import ThreadTime, Timer, combine
from tensorglass.runtime.profiling.meter import Meter, busy_time, stamp_kernel
from tensorglass.runtime.profiling.stopping import stop_if_asked
from tensorglass.runtime.vm import VirtualMachine
from tensorglass.runtime.vm.instrument import Instrument, instrumented_steps
from tensorglass.runtime.vm.interpreter import Interpreter
from tensorglass.runtime.vm.replay import Plan
from tensorglass.runtime.vm.steps import Step


class Run(NamedTuple):
    """One run, in microseconds. The arrays have an entry for each call that was timed."""

    whole: float
    gaps: Array  # between the call and the one before, or the start
    durations: Array
    busy: Array  # by call and thread


def timed(work: Callable[[], object]) -> float:
    start = perf_counter_ns()
    work()
    return (perf_counter_ns() - start) / 1000


class Replayed:
    """Replays a plan, as a warm machine does. Native stamps time its kernels; builtins are gone."""

    def __init__(self, plan: Plan, arguments: Sequence[Any], threads: int) -> None:
        def walk(table: Words, state: Words) -> int:
            stop_if_asked()
            return plan.walk(table, state)

        self._inputs = [tensor.numpy() for tensor in arguments]
        self._plain = replace(plan, walk=walk) if len(plan.pieces) > 1 else plan
        self._meter = Meter(threads)
        self._stamps = np.zeros((sum(len(c) + 1 for _, c, _, _ in plan.pieces), 1 + threads), "i8")
        places = iter(range(len(self._stamps)))
        ends, pieces = [], []
        for allocations, calls, _, releases in plan.pieces:
            stamped = [self._stamp(next(places))]
            for call in calls:
                ends.append(next(places))
                stamped += (call, self._stamp(ends[-1]))
            pieces.append((allocations, stamped, encode_table(stamped), releases))
        self._ends = np.array(ends, int)
        state = plan.new_state()
        self._meter.attach(state)
        new_state = partial(type(state).from_buffer_copy, bytes(state))
        self._stamped = replace(self._plain, pieces=pieces, new_state=new_state)

    def _stamp(self, place: int) -> KernelCall:
        addresses = (self._meter.address, self._stamps[place].ctypes.data)
        return KernelCall(stamp_kernel(), [Slot(ABSOLUTE, each) for each in addresses], 0)

    def run_plainly(self) -> object:
        return self._plain.replay(self._inputs)

    def run_timed(self) -> Run:
        whole = timed(partial(self._stamped.replay, self._inputs))
        before, after = self._stamps[self._ends - 1], self._stamps[self._ends]
        gains = (after - before) / 1000
        gaps = np.append(0, before[1:, 0] - after[:-1, 0])[: len(gains)] / 1000
        return Run(whole, gaps, gains[:, 0], busy_time(gains[:, 1:], gains[:, 0]))


class Interpreted:
    """Interprets the bytecode, with instruments on every call. The machine's own are left out."""

    def __init__(
        self, vm: VirtualMachine, interpreter: Interpreter, name: str, arguments: Sequence[Any]
    ) -> None:
        self._interpreter, self._threads = interpreter, vm.threads
        self._run = partial(interpreter.run, name, arguments)
        self._plain = {key: function.steps for key, function in interpreter.functions.items()}
        self.timer, self._thread_time = Timer(), ThreadTime(vm)
        self._timed = self._steps_with()

    def run_plainly(self) -> object:
        return self._run(self._plain)

    def run_timed(self) -> Run:
        return self._run_steps(self._timed)[0]

    def run_with(self, instrument: Instrument) -> tuple[Run, object]:
        """A timed run with one more instrument, and its result."""
        return self._run_steps(self._steps_with(instrument))

    def _steps_with(self, *instruments: Instrument) -> dict[str, list[Step]]:
        together = combine(stop_if_asked, *instruments, self._thread_time, self.timer)
        functions = self._interpreter.functions.items()
        return {name: instrumented_steps(function, together) for name, function in functions}

    def _run_steps(self, steps: dict[str, list[Step]]) -> tuple[Run, object]:
        """The gaps are the instruments' own time, so they are left out."""
        self.timer.records.clear()
        self._thread_time.records.clear()
        start = perf_counter_ns()
        result = self._run(steps)
        whole = (perf_counter_ns() - start) / 1000
        durations = np.array([each.duration_us for each in self.timer.records])
        busy = np.array([each.busy_us for each in self._thread_time.records])
        busy = np.minimum(busy.reshape(-1, self._threads), durations[:, None])
        return Run(whole, np.zeros_like(durations), durations, busy), result
