"""Checking and timing candidates. This runs on the device, in a process that may be lost."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from math import inf
from time import perf_counter
from typing import Any

import cloudpickle
import numpy as np

from tensorglass.compiler.records.record import ErrorNo, Result
from tensorglass.compiler.tuning.builder import Built, message_of
from tensorglass.compiler.tuning.inputs import Inputs, as_arrays
from tensorglass.compiler.tuning.processes import Lost, Process
from tensorglass.compiler.tuning.shipping import Parcel
from tensorglass.runtime.core.closeness import TOLERANCE, allowed_error, largest_error
from tensorglass.runtime.core.dtypes import Array, holds_floats
from tensorglass.runtime.vm import VirtualMachine
from tensorglass.runtime.vm.machine import self_contained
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
    calls = {at: each for at, each in enumerate(ready) if not isinstance(each, Result)}
    costs: dict[int, list[float]] = {at: [] for at in calls}
    try:
        if len(ready) == 1 and calls:
            timer = make_timer(calls[0], job.number, job.repeat, job.min_repeat_ms)
            first = _seconds_of(calls[0])
            costs[0] += [first] if first > job.hopeless else timer().results
        else:
            for turn in range(job.repeat):  # each round starts with another candidate
                for at in islice(cycle(calls), turn, turn + len(calls)):
                    costs[at] += make_timer(calls[at], job.number, 1, job.min_repeat_ms)().results
    except Exception as error:
        return [Result((), ErrorNo.RUNTIME_DEVICE, message_of(error))] * len(ready)
    return [
        each
        if isinstance(each, Result)
        else Result(tuple(costs[at]), elapsed=perf_counter() - start)
        for at, each in enumerate(ready)
    ]


def _seconds_of(call: Callable[[], object]) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


def _made_ready(built: Built, inputs: Inputs, job: Job) -> Callable[[], object] | Result:
    """Load a candidate and check it. Return the call to time, or how it failed."""
    blame = ErrorNo.COMPILE_DEVICE
    try:
        vm = self_contained(cloudpickle.loads(built.executable), job.threads)
        blame, arrays = ErrorNo.RUNTIME_DEVICE, inputs.packed_as(built.panels)
        vm.set_instrument(partial(_poison_outputs, vm))
        results = as_arrays(vm["main"](*inputs.sizes, *arrays))
        vm.set_instrument(None)
        if job.tolerance is not None and (
            wrong := _why_wrong(results, inputs.expected, job.tolerance)
        ):
            return Result((), ErrorNo.WRONG_ANSWER, wrong)
        return _call_of(vm, inputs, arrays)
    except Exception as error:
        return Result((), blame, message_of(error))


def _call_of(vm: VirtualMachine, inputs: Inputs, arrays: list[Array]) -> Callable[[], object]:
    main, arguments = vm["main"], inputs.with_cold_weights(arrays)
    next(arguments)  # the first may have to allocate
    return lambda: main(*inputs.sizes, *next(arguments))


def _poison_outputs(
    vm: VirtualMachine, func: object, symbol: str, before_run: bool, ret: object, *args: Any
) -> None:
    """An element that a candidate forgets might otherwise hold the answer of the one before."""
    for kernel in vm.executable.kernels:
        if before_run and kernel.name == symbol:
            for output in [each for each in args if isinstance(each, np.ndarray)][-kernel.outputs :]:
                # An instrument is lent read-only views. Bytes of 0xFF make a NaN of any float.
                ctypes.memset(output.ctypes.data, 0xFF if holds_floats(output) else 0x55, output.nbytes)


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
