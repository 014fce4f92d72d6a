"""Checking and timing candidates. This runs on the device, in a process that may be lost."""

import ctypes
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import cycle, islice, repeat
from math import inf
from time import perf_counter
from typing import Any

import cloudpickle
import numpy as np

from tensorglass.compiler.driver.processes import Lost, Process
from tensorglass.compiler.records.record import ErrorNo, Result
from tensorglass.compiler.tuning.builder import Built, message_of
from tensorglass.compiler.tuning.inputs import Inputs, as_arrays
from tensorglass.compiler.tuning.shipping import Parcel
from tensorglass.runtime.core.closeness import TOLERANCE, allowed_error, largest_error
from tensorglass.runtime.core.devices import HOST
from tensorglass.runtime.core.dtypes import Array, holds_floats
from tensorglass.runtime.cpu.thread_pool import shared_pool
from tensorglass.runtime.vm import VirtualMachine
from tensorglass.runtime.vm.timing import make_timer

REFERENCE_SECONDS = 600  # naive loops are slow, and no candidate is to blame for that
_KEPT_BYTES = 1 << 30


@dataclass(frozen=True)
class Job:
    """One candidate to time, or several that take turns."""

    problem: Parcel
    candidates: Sequence[Built]
    number: int
    repeat: int
    min_repeat_ms: float
    threads: int | None
    tolerance: float | None  # None for no check
    timeout: float
    hopeless: float = inf  # the seconds of a call that is too slow to be worth repeating


def measure_in(process: Process, job: Job) -> list[Result]:
    """A result for each candidate, whatever becomes of the process."""
    start = perf_counter()
    answer = process.call(REFERENCE_SECONDS, _prepare, job.problem, job.tolerance is not None)
    if answer is not None:
        why = answer.message if isinstance(answer, Lost) else answer
        failure = ErrorNo.UNKNOWN_ERROR, f"The reference could not be computed. {why}"
    elif not isinstance(answer := process.call(job.timeout, _measure, job), Lost):
        return list(answer)
    elif answer.is_timeout:
        failure = ErrorNo.RUN_TIMEOUT, f"The run took over {job.timeout:g} s."
    else:
        failure = ErrorNo.RUNTIME_DEVICE, answer.message
    return [Result((), *failure, perf_counter() - start)] * len(job.candidates)


_prepared: dict[tuple[Parcel, bool], Inputs] = {}


def _prepare(problem: Parcel, is_checked: bool) -> str | None:
    """Return what went wrong, if anything did."""
    if (problem, is_checked) not in _prepared:
        while sum(each.nbytes for each in _prepared.values()) > _KEPT_BYTES:
            del _prepared[next(iter(_prepared))]
        try:
            _prepared[problem, is_checked] = Inputs(problem.open(), is_checked)
        except (Exception, SystemExit) as error:
            return message_of(error)
    return None


def _measure(job: Job) -> list[Result]:
    start, inputs = perf_counter(), _prepared[job.problem, job.tolerance is not None]
    ready = [_made_ready(each, inputs, job) for each in job.candidates]
    loaded = {at: each for at, each in enumerate(ready) if isinstance(each, _Loaded)}
    costs: dict[int, list[float]] = {at: [] for at in loaded}
    try:
        if len(ready) == 1 and loaded:
            first = loaded[0].time_once()
            if first > job.hopeless:  # or else something interrupted it
                first = min(first, loaded[0].time_once())
            costs[0] += [first] if first > job.hopeless else loaded[0].time(job, job.repeat)
        else:
            for turn in range(job.repeat):  # each round starts with another candidate
                for at in islice(cycle(loaded), turn, turn + len(loaded)):
                    costs[at] += loaded[at].time(job, 1)
    except Exception as error:
        return [Result((), ErrorNo.RUNTIME_DEVICE, message_of(error))] * len(ready)
    elapsed = perf_counter() - start
    return [
        each if isinstance(each, Result) else Result(tuple(costs[at]), elapsed=elapsed)
        for at, each in enumerate(ready)
    ]


# A pool would end with its last machine, and each trial would meet threads that have just started.
_kept_pool = cache(shared_pool)


class _Loaded:
    """A candidate on its device, with its inputs there too: transfers are not timed."""

    def __init__(self, built: Built, inputs: Inputs, threads: int | None) -> None:
        executable = cloudpickle.loads(built.executable)
        devices, pools = executable.devices[::-1], executable.allocate_pools()  # the host is last
        self._vm = VirtualMachine(executable, devices, threads=threads, pools=pools)
        _kept_pool(self._vm.threads)
        self._main = partial(self._vm["main"], *inputs.sizes)
        arrays = inputs.packed_as(built.panels)
        self._arrays: Sequence[object] = arrays
        if devices[0] == HOST.device:
            self._arguments: Iterator[Sequence[object]] = inputs.with_cold_weights(arrays)
        else:
            self._arrays = [self._vm.to_device(each, devices[0]) for each in arrays]
            self._arguments = repeat(self._arrays)
        next(self._arguments)  # the first may have to allocate

    def results(self) -> list[Array]:
        self._vm.set_instrument(self._poison_outputs)
        results = as_arrays(self._main(*self._arrays))
        self._vm.set_instrument(None)
        return results

    def time_once(self) -> float:
        start = perf_counter()
        self._call()
        self._vm.synchronize()
        return perf_counter() - start

    def time(self, job: Job, repeats: int) -> tuple[float, ...]:
        wait = self._vm.synchronize
        return make_timer(self._call, job.number, repeats, job.min_repeat_ms, wait)().results

    def _call(self) -> None:
        self._main(*next(self._arguments))

    def _poison_outputs(
        self, func: object, symbol: str, before_run: bool, ret: object, *args: Any
    ) -> None:
        """An element that a candidate forgets might otherwise hold an earlier one's answer."""
        [kernel] = self._vm.executable.kernels
        tensors = [each for each in args if hasattr(each, "fill")]
        for output in tensors[-kernel.outputs :] if before_run and symbol == kernel.name else ():
            if isinstance(output, np.ndarray):  # which an instrument is lent as read-only
                byte = 0xFF if holds_floats(output) else 0x55  # 0xFF makes a NaN of any float
                ctypes.memset(output.ctypes.data, byte, output.nbytes)
            else:
                output.fill(np.nan if holds_floats(output) else 0x55)


def _made_ready(built: Built, inputs: Inputs, job: Job) -> _Loaded | Result:
    blame = ErrorNo.COMPILE_DEVICE
    try:
        loaded = _Loaded(built, inputs, job.threads)
        blame = ErrorNo.RUNTIME_DEVICE
        results = loaded.results()
    except Exception as error:
        return Result((), blame, message_of(error))
    wrong = job.tolerance and _why_wrong(results, inputs.expected, job.tolerance)
    return Result((), ErrorNo.WRONG_ANSWER, wrong) if wrong else loaded


def _why_wrong(results: Sequence[Array], expected: Sequence[Array], tolerance: float) -> str:
    shapes = [[each.shape for each in side] for side in (results, expected)]
    if shapes[0] != shapes[1]:
        return f"The results have the shapes {shapes[0]}, and the reference's have {shapes[1]}."
    for result, right in zip(results, expected, strict=True):
        if not holds_floats(result):
            if differing := np.count_nonzero(result != right):
                return f"{differing:,} of {result.size:,} integers differ from the reference."
            continue
        allowed = allowed_error(right.astype(result.dtype)) * tolerance / TOLERANCE
        if (error := largest_error(result, right)) > allowed:
            return f"It is {error:.3g} from the reference, and may be {allowed:.3g}."
    return ""
