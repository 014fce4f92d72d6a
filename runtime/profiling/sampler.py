"""Profile a function, one run at a time.

Runs that are timed call by call take turns with runs that nothing watches, so both meet the same
noise, and the profile can say what profiling costs. Only the latest runs are kept, so a sampler
may go on for ever.
"""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorglass.runtime.core.processor import host_processor
from tensorglass.runtime.executable import Builtin
from tensorglass.runtime.profiling.description import Description
from tensorglass.runtime.profiling.profile import Profile
from tensorglass.runtime.profiling.rows import Row
from tensorglass.runtime.profiling.runners import Interpreted, Replayed, Run, timed
from tensorglass.runtime.vm import VirtualMachine
from tensorglass.runtime.vm.interpreter import Interpreter
from tensorglass.runtime.vm.recording import can_record, record
from tensorglass.runtime.vm.results import export

MOST_RUNS, FEWEST_RUNS = 200, 12  # that are kept
_MOST_SAMPLES = 200_000  # of all calls together, unless that leaves too few runs
_QUICK_SECONDS, _QUICK_RUNS = 0.5, 25


class Sampler:
    """`vm.sampler(name, *arrays)` makes one. `result` is what the function returned."""

    def __init__(
        self, vm: VirtualMachine, interpreter: Interpreter, name: str, arguments: Sequence[Any]
    ) -> None:
        self.vm, self.name, self._pools = vm, name, interpreter.pools
        self.count = 0  # of all the turns taken
        self._interpreted = Interpreted(interpreter, name, arguments, vm.threads)
        start = time.perf_counter()
        if can_record(interpreter.functions[name].function, interpreter):
            result, plan = record(interpreter, name, arguments)
        else:
            result, plan = self._interpreted.run_plainly(), None
        self._warm_up_us = 1e6 * (time.perf_counter() - start)
        self.result = export(result, interpreter.memory)
        self._runner = Replayed(plan, arguments, vm.threads) if plan else self._interpreted
        self._describe()

    def _describe(self) -> None:
        description = Description(self.vm)
        self._first, result = self._interpreted.run_with(description.instrument)
        self._rows, self._tensors = description.records, description.tensors(result)
        kept = min(max(_MOST_SAMPLES // (len(self._rows) or 1), FEWEST_RUNS), MOST_RUNS)
        self._turns: deque[tuple[Run, float]] = deque(maxlen=kept)

    def take(self) -> None:
        """Take one turn: a timed run and a plain one. Neither is always the first."""
        self._pools.claiming(self._take)

    def _take(self) -> None:
        runner = self._runner
        if self.count % 2:
            run, latency = runner.run_timed(), timed(runner.run_plainly)
        else:
            latency, run = timed(runner.run_plainly), runner.run_timed()
        self.count += 1
        called = (name for name, _, _ in self._interpreted.calls)
        if runner is self._interpreted and list(called) != [row.name for row in self._rows]:
            self._describe()  # A registered function has sent the program another way.
        else:
            self._turns.append((run, latency))

    def measure(self) -> Profile:
        """Take turns for a moment, unless the program calls Python, which may have effects."""
        deadline = time.perf_counter() + _QUICK_SECONDS
        if all(row.name != Builtin.CALL_REGISTERED for row in self._rows):
            self.take()
            while self.count < _QUICK_RUNS and time.perf_counter() < deadline:
                self.take()
        return self.profile()

    def profile(self) -> Profile:
        """The medians of the runs that are kept."""
        turns = list(self._turns)
        runs = [run for run, _ in turns] or [self._first]
        is_replayed = bool(turns) and self._runner is not self._interpreted
        rows = _with_times(self._rows, runs, is_replayed)
        if is_replayed:
            overhead_us = max(float(np.median([r.whole - r.durations.sum() for r in runs])), 0)
        else:
            overhead_us = sum(r.duration_us for r in rows if not r.is_work)
        vm = self.vm
        configuration = {
            "processor": vm.executable.processor.name,
            "host": host_processor().name,
            "threads": vm.threads,
            "allocators": {str(device): vm.allocator(device).kind for device in vm.devices},
            "replayed": is_replayed,
            "runs": self.count,
        }
        if gpus := [gpu for device in vm.devices if (gpu := vm.allocator(device).gpu)]:
            configuration["gpus"] = ", ".join(gpu.card.name for gpu in gpus)
        return Profile(
            self.name,
            rows,
            configuration,
            latencies_us=tuple(latency for _, latency in turns),
            profiled_us=tuple(run.whole for run in runs),
            overhead_us=overhead_us,
            warm_up_us=self._warm_up_us,
            tensors=self._tensors,
        )


def _with_times(rows: Sequence[Row], runs: Sequence[Run], is_replayed: bool) -> tuple[Row, ...]:
    """Lay the calls end to end. Replay does no builtin again, so those then take no time."""
    samples = np.array([run.durations for run in runs])
    gaps, durations, busy = (
        np.median(each, axis=0).round(3).tolist()
        for each in ([run.gaps for run in runs], samples, [run.busy for run in runs])
    )
    times = zip(gaps, durations, busy, samples.T.round(3).tolist(), strict=True)
    finished, clock = [], 0.0
    for row in rows:
        if is_replayed and row.kind != "kernel":
            finished.append(replace(row, start_us=clock))
            continue
        gap, duration_us, busy_us, samples_us = next(times)
        row = replace(row, start_us=round(clock + gap, 3), duration_us=duration_us)
        finished.append(replace(row, busy_us=tuple(busy_us), samples_us=tuple(samples_us)))
        clock = round(row.start_us + duration_us, 3)
    return tuple(finished)
