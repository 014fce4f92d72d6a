"""Two ways to run a function while timing each call, and to run it plainly in between."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from time import perf_counter_ns
from typing import Any, NamedTuple

import numpy as np

from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.stopping import stop_if_asked
from tensorglass.runtime.cpu.call_table import ABSOLUTE, KernelCall, Slot, encode_table
from tensorglass.runtime.cpu.kernels import LoadedKernel
from tensorglass.runtime.cuda.gpu import Gpu
from tensorglass.runtime.cuda.kernels import CudaKernel
from tensorglass.runtime.executable import Builtin, Call
from tensorglass.runtime.executable.kernel import Words
from tensorglass.runtime.profiling.meter import Meter, busy_time, stamp_kernel
from tensorglass.runtime.vm.gpu_calls import GpuRunner, using_gpus
from tensorglass.runtime.vm.instrument import Instrument, instrumented_steps
from tensorglass.runtime.vm.interpreter import Interpreter
from tensorglass.runtime.vm.replay import Plan
from tensorglass.runtime.vm.steps import KERNEL_MEMORY, Frame, Step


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
        self._stamps = np.zeros((sum(len(c) + 1 for _, c, *_ in plan.pieces), 1 + threads), "i8")
        places = iter(range(len(self._stamps)))
        ends, pieces = [], []
        for allocations, calls, _, is_long, releases in plan.pieces:
            stamped = [self._stamp(next(places))]
            for call in calls:
                ends.append(next(places))
                stamped += (call, self._stamp(ends[-1]))
            pieces.append((allocations, stamped, encode_table(stamped), is_long, releases))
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
    """Interprets the bytecode, with a clock around each step that calls a kernel or a builtin.

    A `Timer` would do, but showing an instrument its arguments costs more than a small call.
    """

    def __init__(
        self, interpreter: Interpreter, name: str, arguments: Sequence[Any], threads: int
    ) -> None:
        self._run = partial(interpreter.run, name, arguments)
        self._run_on_gpus = partial(GpuRunner(interpreter, name).run, arguments)
        self._interpreter = interpreter
        self._meter = Meter(threads)
        # Each call of the latest run: its name, its nanoseconds, and the tallies after a kernel.
        self.calls: list[tuple[str, int, list[int] | None]] = []
        self._clocked = {key: copy(function) for key, function in interpreter.functions.items()}
        untimed = {*interpreter.functions, Builtin.INVOKE_CLOSURE}  # The calls that they make are.
        for function in self._clocked.values():
            function.steps = [
                self._with_clock(
                    step, call.function, function.find_callee(call.function, call.device)
                )
                if isinstance(call, Call) and call.function not in untimed
                else step
                for step, call in zip(function.steps, function.function.instructions, strict=True)
            ]

    def _with_clock(self, step: Step, name: str, callee: object) -> Step:
        if isinstance(callee, CudaKernel):
            return self._with_events(step, name, callee.gpu)
        meter, note, is_kernel = self._meter, self.calls.append, isinstance(callee, LoadedKernel)

        def clocked(frame: Frame) -> None:
            if is_kernel:
                stop_if_asked()
                meter.attach(frame[KERNEL_MEMORY].context)
            start = perf_counter_ns()
            step(frame)
            note((name, perf_counter_ns() - start, meter.tallies.tolist() if is_kernel else None))

        return clocked

    def _with_events(self, step: Step, name: str, gpu: Gpu) -> Step:
        note = self.calls.append

        def clocked(frame: Frame) -> None:
            stop_if_asked()
            with gpu.recording() as launches:  # so that Python's share is over before the clock
                step(frame)
            note((name, gpu.nanoseconds_of(launches), None))

        return clocked

    def run_plainly(self) -> object:
        gpus = self._interpreter.memory.gpus
        if not gpus:
            return self._run(self._interpreter.plain_steps)
        with using_gpus(self._interpreter):
            result = self._run_on_gpus()
            for gpu in gpus.values():
                gpu.wait()
        return result

    def run_timed(self) -> Run:
        return self._run_steps({name: each.steps for name, each in self._clocked.items()})[0]

    def run_with(self, instrument: Instrument) -> tuple[Run, object]:
        """A timed run and its result. The instrument works outside the clocks."""
        functions = self._clocked.items()
        return self._run_steps({key: instrumented_steps(f, instrument) for key, f in functions})

    def _run_steps(self, steps: dict[str, list[Step]]) -> tuple[Run, object]:
        self.calls.clear()
        tallies = [self._meter.tallies.tolist()]
        start = perf_counter_ns()
        result = self._run(steps)
        whole = (perf_counter_ns() - start) / 1000
        for _, _, after in self.calls:
            tallies.append(after or tallies[-1])
        durations = np.array([nanoseconds for _, nanoseconds, _ in self.calls]) / 1000
        busy = busy_time(np.diff(tallies, axis=0) / 1000, durations)
        return Run(whole, np.zeros_like(durations), durations, busy), result
